"""Write predictions beside the rows that they answer, as JSON Lines, CSV or TSV."""

import csv
import json
import math
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from .atomic import atomic_file, is_stream
from .rows import Row, format_cell

_RESULT_KEYS = ("sequence", "labels", "scores", "intents", "spans")
_RESULT_COLUMNS = ("intents", "scores", "best_label", "best_score")
DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
# A sign alone, a signed number or a phone number: these have no function call and no reference to evaluate.
_LITERAL = re.compile(r" *([-+]|[-+](\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?|\+([ ()./-]*\d){6,}) *")

type Pairs = Iterable[tuple[Row, Mapping[str, Any]]]


def write_results(pairs: Pairs, output: str | Path | None) -> None:
    """Write one result for each row, in flat memory.

    Args:
        pairs: Each input row with its result.
        output: A .jsonl, .csv or .tsv path, or None for JSON Lines on standard output. It is replaced only after the
            last row, so it may be the input file.
    """
    if output is None:
        sys.stdout.flush()
        _write_json_lines(pairs, sys.stdout.buffer)
        return
    output = Path(output)
    suffix = output.suffix.lower()
    if suffix not in (".jsonl", ".ndjson", *DELIMITERS) and not is_stream(output):
        raise ValueError(f"{output}: unknown output format; the name must end in .jsonl, .csv or .tsv")
    with atomic_file(output) as path:
        if suffix in DELIMITERS:
            _write_table(pairs, path, DELIMITERS[suffix])
        else:
            with path.open("ab") as file:  # appending spares a file that /dev/stdout is redirected to
                _write_json_lines(pairs, file)


def _write_json_lines(pairs: Pairs, file: BinaryIO) -> None:
    for row, result in pairs:
        names = prefix_conflicts(row.columns, {*_RESULT_KEYS, *result})
        line = _dump_json(dict(zip(names, row.columns.values(), strict=True)) | dict(result))
        file.write(line.encode(errors="backslashreplace") + b"\n")
        file.flush()  # the next program in a pipe is waiting for it


def _write_table(pairs: Pairs, path: Path, delimiter: str) -> None:
    # A late JSON row can add a column, so the rows are buffered on disk until the header is known.
    columns: dict[str, None] = {}
    result_columns: dict[str, None] = {}
    with tempfile.TemporaryFile("w+", dir=None if is_stream(path) else path.parent) as buffer:
        for row, result in pairs:
            result_cells = _format_result(result)
            columns.update(dict.fromkeys(row.columns))
            result_columns.update(dict.fromkeys(result_cells))
            cells = [_format_table_cell(row.columns.get(column)) for column in columns]
            buffer.write(json.dumps([cells, result_cells]) + "\n")
        buffer.seek(0)
        result_columns = result_columns or dict.fromkeys(_RESULT_COLUMNS)
        with open_table_writer(path, delimiter) as write_row:
            write_row([*prefix_conflicts(columns, result_columns), *result_columns])
            for cells, result_cells in map(json.loads, buffer):
                padding = [""] * (len(columns) - len(cells))
                write_row([*cells, *padding, *map(result_cells.get, result_columns)])


@contextmanager
def open_table_writer(path: Path, delimiter: str) -> Iterator[Callable[[Iterable[Any]], Any]]:
    """Yield a function that writes a row of values to the CSV or TSV file `path`, none of them as a formula."""
    # Excel reads a file as UTF-8 only if it starts with a byte-order mark.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        yield lambda values: writer.writerow(map(_format_table_cell, values))


def _format_result(result: Mapping[str, Any]) -> dict[str, str]:
    if "labels" not in result:  # a cluster assignment
        return {"intents": "; ".join(result["intents"])}
    scores = {name: f"{score:.4f}" for name, score in zip(result["labels"], result["scores"], strict=True)}
    intents = result["intents"]  # `top_k` can exclude some of these from `scores`
    cells = {"intents": "; ".join(intents), "scores": "; ".join(scores.get(name, "") for name in intents)}
    cells["best_label"], cells["best_score"] = next(iter(scores.items()), ("", ""))
    if "needs_review" in result:
        cells["needs_review"] = "TRUE" if result["needs_review"] else "FALSE"
    if "spans" in result:
        cells["spans"] = "; ".join((result["spans"].get(name) or {}).get("text", "") for name in intents)
    return cells


def prefix_conflicts(columns: Collection[str], reserved: Collection[str]) -> list[str]:
    """Return the input's column names, with `input_` before those that the result needs for itself."""
    names: list[str] = []
    for column in columns:
        name = column
        while name in reserved or (name != column and (name in columns or name in names)):
            name = f"input_{name}"
        names.append(name)
    return names


def _format_table_cell(value: Any) -> str:
    """Return a value as a spreadsheet cell. A leading apostrophe keeps it from running as a formula."""
    text = _dump_json(value) if isinstance(value, dict | list | tuple) else format_cell(value)
    return f"'{text}" if _FORMULA.match(text) and not _LITERAL.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that keeps a cell from running as a formula."""
    bare = text.lstrip("'")
    return text.removeprefix("'") if _format_table_cell(bare) != bare else text


def _dump_json(value: Any) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=format_cell)
    except ValueError:
        text = json.dumps(_replace_non_finite(value), ensure_ascii=False, default=format_cell)
    # Valid JSON as they are, but many readers would end the line at them.
    return text.replace("\u2028", r"\u2028").replace("\u2029", r"\u2029").replace("\x85", r"\u0085")


def _replace_non_finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
