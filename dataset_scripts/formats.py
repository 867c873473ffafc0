"""Readers for the file formats that several corpora share."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .corpus import SPLITS, RawFiles, Row, RowsBySplit


@contextmanager
def open_raw_file(path: Path, parser_error: type[Exception] = csv.Error) -> Iterator[IO[str]]:
    """Open a raw file, and name it in any error caused by its content."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except (ValueError, LookupError, TypeError, AttributeError, parser_error) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not in upstream's format: {cause}") from error


@contextmanager
def open_json(path: Path) -> Iterator[Any]:
    with open_raw_file(path) as file:
        yield json.load(file)


@contextmanager
def open_json_lines(path: Path) -> Iterator[Iterator[Any]]:
    with open_raw_file(path) as file:
        yield (json.loads(line) for line in file if line.strip())


@contextmanager
def open_yaml(path: Path) -> Iterator[Any]:
    import yaml

    with open_raw_file(path, yaml.YAMLError) as file:
        yield yaml.safe_load(file)


def read_table(path: Path, columns: int, *, delimiter: str = "\t", quoted: bool = False) -> list[list[str]]:
    """Read rows of at least `columns` cells. Unless `quoted`, a quote mark is part of the text."""
    with open_raw_file(path) as file:
        reader = csv.reader(file, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
        rows = []
        for cells in filter(None, reader):
            if len(cells) < columns:
                raise ValueError(f"line {reader.line_num} has {len(cells)} of {columns} columns")
            rows.append(cells)
        return rows


def read_labeled_csv(path: Path) -> list[Row]:
    """Read `text,label` rows below a header."""
    return [Row(text, [label]) for text, label, *_ in read_table(path, columns=2, delimiter=",", quoted=True)[1:]]


def read_tagged_file(path: Path) -> list[Row]:
    """Read blocks of `token tag` lines, each closed by a line of intents joined by `#`."""
    rows: list[Row] = []
    tokens: list[str] = []
    with open_raw_file(path) as file:
        for number, line in enumerate(file, start=1):
            match line.split():
                case [token, _]:
                    tokens.append(token)
                case [intents]:
                    rows.append(Row(" ".join(tokens), intents.split("#")))
                    tokens = []
                case cells if cells or tokens:
                    raise ValueError(f"line {number} is neither a token with its tag nor an utterance's intents")
        if tokens:
            raise ValueError("the last utterance has no intents")
    return rows


def read_tagged_splits(files: RawFiles) -> RowsBySplit:
    paths = {path.stem: path for path in files.values()}
    return {split: read_tagged_file(paths[stem]) for split, stem in zip(SPLITS, ("train", "dev", "test"), strict=True)}
