"""DSTC11, track 2: spoken customer service requests in three domains."""

from functools import partial

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_json_lines
from ..splitting import build_evaluation_splits

DIRECTORIES = {"insurance": "development", "banking": "test-banking", "finance": "test-finance"}


def read_splits(directory: str, files: RawFiles) -> RowsBySplit:
    with open_json_lines(files[f"dstc11/{directory}/test-utterances.jsonl"]) as records:
        test = [Row(record["utterance"], [record["intent"]]) for record in records]
    with open_json_lines(files[f"dstc11/{directory}/dialogues.jsonl"]) as dialogues:
        turns = [Row(turn["utterance"], turn["intents"]) for dialogue in dialogues for turn in dialogue["turns"]]
    return build_evaluation_splits(test, validation=[turn for turn in turns if turn.intents])


CORPUS = Corpus(
    credit="DSTC11 track 2 (Gung et al., 2023)",
    terms="CDLA-Permissive-2.0",
    configs={
        domain: CorpusConfig(f"dstc11/{directory}/.*", partial(read_splits, directory), splits=("validation", "test"))
        for domain, directory in DIRECTORIES.items()
    },
)
