"""FSPS, also called TOP: navigation and event queries whose intents nest."""

import re

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import read_table


def read_splits(files: RawFiles) -> RowsBySplit:
    return {
        split: [
            Row(text, re.findall(r"\[IN:(\w+)", tree))
            for text, _, tree, *_ in read_table(files[f"fsps/{stem}.tsv"], columns=3)
        ]
        for split, stem in zip(SPLITS, ("train", "eval", "test"), strict=True)
    }


CORPUS = Corpus(
    credit="Facebook's task-oriented parsing corpus, TOP (Gupta et al., 2018)",
    terms="CC BY-SA",
    configs={"default": CorpusConfig("fsps/.*", read_splits)},
)
