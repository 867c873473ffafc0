"""HWU64: requests to a home assistant."""

from pathlib import Path

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_raw_file


def read_parallel_files(texts_path: Path, labels_path: Path) -> list[Row]:
    with open_raw_file(labels_path) as file:
        labels = [line.strip() for line in file]
    with open_raw_file(texts_path) as file:
        texts = [line.strip() for line in file]
    if len(texts) != len(labels):
        raise ValueError(f"{texts_path} has {len(texts)} lines, but {labels_path} has {len(labels)}")
    return [Row(text, [label]) for text, label in zip(texts, labels, strict=True)]


def read_splits(files: RawFiles) -> RowsBySplit:
    return {
        split: read_parallel_files(files[f"hwu64/{directory}/seq.in"], files[f"hwu64/{directory}/label"])
        for split, directory in zip(SPLITS, ("train", "valid", "test"), strict=True)
    }


CORPUS = Corpus(
    credit="HWU64 (Liu et al., 2019)",
    terms="CC BY 4.0",
    configs={"default": CorpusConfig("hwu64/.*", read_splits)},
)
