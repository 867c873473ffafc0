"""SGD: the dialogue acts of each turn in the Schema-Guided Dialogue corpus."""

from pathlib import Path

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_json


def read_turns(path: Path) -> list[Row]:
    with open_json(path) as dialogues:
        return [
            Row(turn["utterance"], [action["act"] for frame in turn["frames"] for action in frame["actions"]])
            for dialogue in dialogues
            for turn in dialogue["turns"]
        ]


def read_splits(files: RawFiles) -> RowsBySplit:
    return {
        split: [row for path in files.values() if path.parent.name == directory for row in read_turns(path)]
        for split, directory in zip(SPLITS, ("train", "dev", "test"), strict=True)
    }


CORPUS = Corpus(
    credit="Schema-Guided Dialogue (Rastogi et al., 2020)",
    terms="CC BY-SA 4.0",
    configs={"default": CorpusConfig("sgd/.*", read_splits, sharded=True)},
)
