"""What a corpus is: its raw files, the code that reads them, its credit and its terms."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SPLITS = ("train", "validation", "test")


class Row(NamedTuple):
    text: str
    intents: list[str]


RawFiles = dict[str, Path]  # name in the manifest -> file on disk, in the manifest's order
RowsBySplit = dict[str, list[Row]]


@dataclass(frozen=True)
class CorpusConfig:
    """One arrangement of a corpus into train, validation and test rows."""

    files: str  # a regular expression for names in the manifest
    read: Callable[[RawFiles], RowsBySplit]
    describe: Callable[[RawFiles], dict[str, str]] | None = None
    sharded: bool = False  # a local copy that lacks some of the files is still usable
    splits: tuple[str, ...] = SPLITS


@dataclass(frozen=True)
class Corpus:
    credit: str
    terms: str
    configs: dict[str, CorpusConfig]  # the first is the default
    restricted: bool = False  # the terms are shown on first use
