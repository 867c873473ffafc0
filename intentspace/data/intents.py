"""Parse each row's intents from a list, a delimited cell, or 0/1 columns."""

import ast
import json
import logging
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .rows import LABEL_COLUMNS, ReaderOptions, Row, check_cell, find_listed_columns, format_cell, quote_names

logger = logging.getLogger(__name__)

_TRUE_VALUES = {"1", "1.0", "true", "yes", "y", "x", "✓", "✔"}
_BINARY_VALUES = _TRUE_VALUES | {"0", "0.0", "false", "no", "n", "-"}
_VECTOR_VALUES = {"0", "1", "0.0", "1.0", "False", "True"}
_ID_COLUMN = re.compile(r"(?i:(.*[ _])?(id|idx|index)|row|#|column \d+|unnamed: \d+|__index.*)|.*[a-z]I[dD]|")
NUMBERED_COLUMN = re.compile(r"(intent|label)s?[ _.]?\(?\d+\)?", re.IGNORECASE)
_QUOTED = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_QUOTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[\s,]*)+[\])}}]")
# `+` and `#` separate only when a name follows, and never as a part of `C++`, `C#` or `F#`.
_SEPARATOR_PATTERNS = {
    "+": r"(?:(?<!\+)|(?<=\+\+))\+(?=\s*[^\s_./+-])",
    "#": r"(?<!(?<![^\W_])[CF])#(?=\s*[^\s_./#-])",
    "none": "(?!)",
    "": "(?!)",
}


class MissingLabelsError(ValueError):
    """The rows have no column that holds intents."""


def parse_intents(rows: list[Row], source: str, options: ReaderOptions) -> list[tuple[str, ...]]:
    """Return each row's intents. Rows are parsed together, since one cell cannot tell whether its comma separates."""
    columns = list(dict.fromkeys(column for row in rows for column in row.columns))
    text_columns = options.find_text_columns(columns)
    others = [column for column in columns if column not in text_columns]
    named = options.find_label_columns(others)
    if options.label_column and not named:
        if not (listed := find_listed_columns(options.label_column, others)):
            raise ValueError(f"{source}: `label_column` {options.label_column!r} is not among {quote_names(others)}")
        return _parse_binary_columns(rows, listed)

    numbered = [] if options.label_column else [name for name in others if NUMBERED_COLUMN.fullmatch(name)]
    numbered = [name for name in numbered if not _is_binary_column(rows, name)]
    named = [name for name in named if name not in numbered]
    if len(named) > 1:
        raise ValueError(f"{source}: each of {quote_names(named)} could hold the intents; choose with `label_column`")
    if named or numbered:
        return _parse_label_columns(rows, named + numbered, options.label_separator)

    binary = [name for name in others if not _ID_COLUMN.fullmatch(name) and _is_binary_column(rows, name)]
    if len(binary) < 2:  # a single yes/no column is more likely "resolved" than an intent
        raise MissingLabelsError(
            f"{source}: no column for the intents ({', '.join(LABEL_COLUMNS)}, or 0/1 columns) "
            f"among {quote_names(columns)}; name one with `label_column`"
        )
    logger.info("%s: reading the 0/1 columns %s as intents", source, quote_names(binary))
    return _parse_binary_columns(rows, binary)


def split_names(cell: str, separator: str) -> list[str]:
    """Split `cell` at `separator` into names with normalized whitespace."""
    parts = re.split(_SEPARATOR_PATTERNS.get(separator, re.escape(separator)), cell)
    return [name for part in parts if (name := " ".join(part.split()))]


def _get_binary_value(row: Row, column: str) -> str:
    return format_cell(row.columns.get(column)).strip().casefold()


def _is_binary_column(rows: list[Row], column: str) -> bool:
    """A majority of 0/1 values suffices, so that a typo is reported instead of dropping its whole column."""
    values = [value for row in rows if (value := _get_binary_value(row, column))]
    return sum(value in _BINARY_VALUES for value in values) > len(values) / 2


def _parse_binary_columns(rows: list[Row], columns: list[str]) -> list[tuple[str, ...]]:
    def is_true(row: Row, column: str) -> bool:
        check_cell(row, column)
        if (value := _get_binary_value(row, column)) and value not in _BINARY_VALUES:
            raise ValueError(
                f"{row.location}: {quote_names([value])} in the column {column!r} is neither 0 nor 1; "
                "correct it, or list the intents' columns as `label_column` a,b,c"
            )
        return value in _TRUE_VALUES

    return [tuple(column.strip() for column in columns if is_true(row, column)) for row in rows]


def _parse_label_columns(rows: list[Row], columns: list[str], separator: str | None) -> list[tuple[str, ...]]:
    table = []
    locations: dict[str, str] = {}  # the first location of each distinct delimited cell
    whole_names: set[str] = set()
    for row in rows:
        if not any(column in row.columns for column in columns):
            raise ValueError(f"{row.location}: {columns[0]!r} is missing; for out of scope, give it an empty value")
        table.append([_parse_cell(check_cell(row, column), row.location) for column in columns])
        for cell in table[-1]:
            if isinstance(cell, str):
                locations.setdefault(cell, row.location)
            else:
                whole_names.update(cell)
    _check_vectors([cells[0] for cells in table], rows)
    names = _split_cells(locations, whole_names, separator)
    return [
        tuple(dict.fromkeys(name for cell in cells for name in (names[cell] if isinstance(cell, str) else cell)))
        for cells in table
    ]


def _check_vectors(cells: list[str | list[str]], rows: list[Row]) -> None:
    """Reject 0/1 vectors. `[0, 1]` can be two class ids, unless every row has that form."""
    vectors = [
        (cell, row)
        for cell, row in zip(cells, rows, strict=True)
        if isinstance(cell, list) and len(cell) > 1 and set(cell) <= _VECTOR_VALUES
    ]
    for cell, row in vectors:
        if len(vectors) == len(rows) or len(set(cell)) < len(cell):
            raise ValueError(
                f"{row.location}: a 0/1 vector names no intent; list the names, or give each intent a 0/1 column"
            )


def parse_quoted_list(cell: str, location: str) -> list[str] | None:
    """Return the strings of a list as JSON, Python or NumPy print it, or None if `cell` is not one."""
    if not _QUOTED_LIST.fullmatch(cell):
        return None
    try:
        return [json.loads(item) if item[0] == '"' else ast.literal_eval(item) for item in re.findall(_QUOTED, cell)]
    except ValueError, SyntaxError:
        raise ValueError(f"{location}: the list {quote_names([cell])} has a stray backslash") from None


def _parse_cell(cell: Any, location: str) -> str | list[str]:
    """Return a list of whole names, or a string that may still have to be split."""
    if isinstance(cell, str):
        cell = cell.strip()
        if names := parse_quoted_list(cell, location):
            cell = names
        elif re.fullmatch(r"\[[\d\s,.]*\]", cell):
            cell = cell[1:-1].replace(",", " ").split()
        elif re.match(r"""\[\s*["'{]|\{\s*["']""", cell):
            with suppress(ValueError, SyntaxError):
                cell = ast.literal_eval(cell)
            if isinstance(cell, str):
                raise ValueError(f"{location}: the intents {quote_names([cell])} are not a complete list of names")
        elif re.fullmatch(r"\[[^][]*\]", cell):
            cell = cell[1:-1].split(",")
    if isinstance(cell, Mapping):
        cell = cell.get("choices", cell)  # Label Studio's form for several choices
    items = cell if isinstance(cell, list | tuple) else [cell]
    if any(isinstance(item, Mapping | list | tuple | set) for item in items):
        raise ValueError(f"{location}: expected an intent's name or a list of names, not {quote_names([str(cell)])}")
    return [name for item in items if (name := format_cell(item).strip())] if items is cell else format_cell(cell)


def _split_cells(locations: dict[str, str], whole_names: set[str], separator: str | None) -> dict[str, list[str]]:
    """Return the names in each delimited cell."""
    if separator is not None:
        return {cell: split_names(cell, separator) for cell in locations}
    names = {cell: split_names(re.sub(r"[|\n]", ";", cell.strip(",")), ";") for cell in locations}
    for candidate in ",+#":  # these also occur inside names
        name_locations = {name: locations[cell] for cell in reversed(names) for name in names[cell]}
        parts = _split_if_separator(candidate, name_locations, whole_names)
        names = {cell: [part for name in names[cell] for part in parts.get(name, [name])] for cell in names}
    return names


def _split_if_separator(separator: str, locations: dict[str, str], whole_names: set[str]) -> dict[str, list[str]]:
    """Split at `separator` if the resulting parts also occur in other cells, or are identifiers."""
    parts = {cell: split_names(cell, separator) for cell in locations if cell not in whole_names}
    counts = Counter(name for names in parts.values() for name in set(names)) + Counter(whole_names)
    parts = {cell: names for cell, names in parts.items() if len(names) > 1}
    recurs = {cell: [counts[name] > 1 for name in names] for cell, names in parts.items()}
    lists = {cell for cell in parts if all(recurs[cell]) or _is_identifier_list(cell, parts[cell])}
    # Ambiguous: cells with no evidence in a file that has lists, or with partial evidence in a file that has none.
    if ambiguous := [cell for cell in parts if cell not in lists and any(recurs[cell]) != bool(lists)]:
        raise ValueError(
            f"{locations[ambiguous[-1]]}: {quote_names(ambiguous[-1:])} could be one intent or several; "
            f"say which with `label_separator` none or `label_separator` '{separator}'"
        )
    if parts and not lists:
        cell = list(parts)[-1]
        logger.warning("%s: %r is read as one intent; `label_separator` %r splits it", locations[cell], cell, separator)
        return {}
    return parts


def _is_identifier_list(cell: str, names: list[str]) -> bool:
    """Names with a comma are prose ("Returns, refunds"), unlike "a,b" or "play_music, GetWeather"."""
    has_spaces = any(" " in name for name in names)
    return not has_spaces and (" " not in cell or bool(re.search(r"_|[a-z][A-Z]|^\d+\b", cell)))
