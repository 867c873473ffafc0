"""Synthetic-Persona-Chat: model-written small talk, as text with no intent."""

import re
from pathlib import Path

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import read_table


def read_turns(path: Path) -> list[Row]:
    """Skip turns with an unfilled placeholder, such as "[user 1's name]"."""
    return [
        Row(text.strip(), [])
        for _, _, dialogue, *_ in read_table(path, columns=3, delimiter=",", quoted=True)[1:]
        for text in re.findall(r"^User \d: ([^\[\s][^\[\n]*)$", dialogue, re.MULTILINE)
    ]


def read_splits(files: RawFiles) -> RowsBySplit:
    return {
        split: read_turns(files[f"persona_chat/Synthetic-Persona-Chat_{stem}.csv"])
        for split, stem in zip(SPLITS, ("train", "valid", "test"), strict=True)
    }


CORPUS = Corpus(
    credit="Synthetic-Persona-Chat (Jandaghi et al., 2023)",
    terms="CC BY 4.0",
    configs={"default": CorpusConfig("persona_chat/.*", read_splits)},
)
