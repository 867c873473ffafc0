"""The row type that every format is read into, and the matching of column names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

TEXT_COLUMNS = ("text", "utterance", "sentence", "message", "query")
LABEL_COLUMNS = ("intent", "intents", "label", "labels", "category")
_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"}

type Record = tuple[str, Mapping[str, Any]]  # a row's location and its columns


@dataclass(frozen=True)
class ReaderOptions:
    """Overrides for the reader's conventions.

    Args:
        text_column: The column that holds the utterance, or comma-separated columns to join.
        label_column: The column that holds the intents, or comma-separated 0/1 columns.
        encoding: The encoding of a text file.
        label_separator: The separator between the intents in a cell. `"none"` never splits a cell.
    """

    text_column: str | None = None
    label_column: str | None = None
    encoding: str = "utf-8"
    label_separator: str | None = None

    def find_text_columns(self, columns: Iterable[str]) -> list[str]:
        """Return the columns that could hold the utterance, or all those that `text_column` lists."""
        if not self.text_column:
            return find_columns(TEXT_COLUMNS, columns)
        return find_columns([self.text_column], columns) or find_listed_columns(self.text_column, columns)

    def find_label_columns(self, columns: Iterable[str]) -> list[str]:
        """Return the columns that could hold the intents."""
        return find_columns([self.label_column] if self.label_column else LABEL_COLUMNS, columns)

    def build_text_column_error(self, location: str, columns: Iterable[str]) -> ValueError:
        """Return the error for `columns` that include no text column."""
        expected = repr(self.text_column) if self.text_column else f"for the text ({', '.join(TEXT_COLUMNS)})"
        remedy = "name one with `text_column`, or add a header row if there is none"
        return ValueError(f"{location}: no column {expected} among {quote_names(columns)}; {remedy}")


DEFAULT_OPTIONS = ReaderOptions()


class Row(NamedTuple):
    """An utterance, its row's original columns, its location ("chats.csv, line 7"), and the earlier turns."""

    text: str
    columns: Mapping[str, Any]
    location: str = ""
    context: tuple[str, ...] = ()


class UnlabeledColumns(dict[str, Any]):
    """The columns of an exported row that has no annotation, which is not the same as being out of scope."""


class ErrorCell(str):
    """A spreadsheet cell without a valid value: its displayed text, and a `reason` that names the cell."""

    reason: str

    def __new__(cls, text: str, reason: str = "") -> ErrorCell:
        cell = super().__new__(cls, text)
        cell.reason = reason
        return cell


def check_cell(row: Row, column: str) -> Any:
    """Return a cell's value, unless it is a spreadsheet error, which CSV exports keep as text."""
    cell = row.columns.get(column)
    if isinstance(cell, ErrorCell) or (isinstance(cell, str) and cell.strip() in _SPREADSHEET_ERRORS):
        reason = cell.reason if isinstance(cell, ErrorCell) else f"{column!r} holds the error {cell.strip()}"
        raise ValueError(f"{row.location}: the cell {reason}; correct it, or recalculate and save the spreadsheet")
    return cell


def find_columns(names: Sequence[str], columns: Iterable[str]) -> list[str]:
    """Return the columns with one of `names`, ignoring case, spacing and a duplicate's suffix, as in "text (2)"."""
    keys = {_get_column_key(name) for name in names}
    columns = list(columns)
    if len(names) == 1 and names[0] in columns:
        return [names[0]]
    return [column for column in columns if _get_column_key(re.sub(r" \(\d+\)$", "", column)) in keys]


def find_listed_columns(names: str, columns: Iterable[str]) -> list[str]:
    """Return the columns for the comma-separated `names`, or none if any is missing."""
    matches = [find_columns([name], columns) for name in names.split(",")]
    return [column for match in matches for column in match] if all(matches) else []


def _get_column_key(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def deduplicate_columns(header: Iterable[str]) -> list[str]:
    """Give unnamed and duplicate columns unique names, so that none is lost."""
    names: dict[str, None] = {}
    for position, name in enumerate(header, 1):
        name = name or f"column {position}"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def format_cell(cell: Any) -> str:
    """Return a cell as a spreadsheet displays it: 17 rather than 17.0, and "" for a missing value."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:  # data frames use NaN for a missing value
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def quote_names(names: Iterable[str], limit: int = 8) -> str:
    """Return at most `limit` names on one line, for a message."""
    names = list(names)
    shown = ", ".join(repr(name if len(name) <= 60 else f"{name[:57]}...") for name in names[:limit])
    return f"{shown} and {len(names) - limit:,} more" if len(names) > limit else shown or "none"
