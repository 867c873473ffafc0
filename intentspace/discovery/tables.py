"""Writes the rows to review as a table that `train` reads: CSV, TSV or Excel."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intentspace.data import ReaderOptions, Row, atomic_file
from intentspace.data.intents import NUMBERED_COLUMN
from intentspace.data.rows import LABEL_COLUMNS, TEXT_COLUMNS, find_columns, format_cell
from intentspace.data.writing import DELIMITERS, open_table_writer, prefix_conflicts, unescape_formula

if TYPE_CHECKING:
    from intentspace.discovery.selection import Suggestion

logger = logging.getLogger(__name__)

COLUMNS = ("text", "intents", "score", "runner_up", "runner_up_score", "source")
COLUMN_WIDTHS = {"text": 70, "context": 40, "intents": 32, "runner_up": 32, "source": 28}
MAX_EXCEL_CHARACTERS = 32_767


def write_review_table(
    path: Path, rows: Sequence[Row], suggestions: Sequence[Suggestion], options: ReaderOptions
) -> None:
    """Write one line for each suggestion, followed by its row's other columns.

    Args:
        path: A .csv, .tsv or .xlsx file.
        rows: The input rows, which the suggestions index.
        suggestions: The rows to write, in order.
        options: Those that `rows` were read with.
    """
    selected = [rows[suggestion.row_index] for suggestion in suggestions]
    columns = list(dict.fromkeys(column for row in selected for column in row.columns))
    replaced = {
        *options.find_text_columns(columns),
        *find_columns(["context", "runner_up", "runner_up_score"], columns),
    }
    columns = [column for column in columns if column not in replaced]
    context = ["context"] if any(row.context for row in selected) else []
    # The reader would take these for a second text or label column.
    reserved = find_columns([*COLUMNS, *TEXT_COLUMNS, *LABEL_COLUMNS], columns)
    reserved += filter(NUMBERED_COLUMN.fullmatch, columns)
    table: list[list[Any]] = [[*context, *COLUMNS, *prefix_conflicts(columns, reserved)]]
    for row, (_, intents, score, runner_up, runner_up_score) in zip(selected, suggestions, strict=True):
        turns = [_format_list(row.context, "\n", r"\n|^\[")] if context else []
        scores = [None if value is None else round(value, 2) for value in (score, runner_up_score)]
        text = row.text if unescape_formula(row.text) == row.text else f"'{row.text}"  # its own apostrophe stays
        cells = [text, _format_list(intents, "; ", r"[;|,+#\n]|^[^\w]"), scores[0], runner_up, scores[1]]
        table.append([*turns, *cells, row.location, *map(row.columns.get, columns)])
    with atomic_file(path) as temporary_path:
        if path.suffix.lower() in DELIMITERS:
            with open_table_writer(temporary_path, DELIMITERS[path.suffix.lower()]) as write_row:
                for cells in table:
                    write_row(cells)
        else:
            names = {name for item in suggestions for name in (*item.intents, item.runner_up) if name}
            _write_workbook(temporary_path, table, sorted(names))


def _format_list(items: Sequence[str], separator: str, ambiguous_pattern: str) -> str:
    """Join `items`, or write them as JSON if the reader could split one of them."""
    is_ambiguous = any(re.search(ambiguous_pattern, item) for item in items)
    return json.dumps(list(items), ensure_ascii=False) if is_ambiguous else separator.join(items)


def _write_workbook(path: Path, table: list[list[Any]], names: Iterable[str]) -> None:
    """One sheet with a frozen header, whose `intents` cells offer `names` and accept any other text."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet, choices = book.active, book.create_sheet("intents")
    sheet.title, sheet.freeze_panes, choices.sheet_state = "review", "A2", "hidden"
    alignment = Alignment(vertical="top", wrap_text=True)
    for row_number, cells in enumerate(table, 1):
        for column_number, value in enumerate(cells, 1):
            _set_cell(sheet.cell(row_number, column_number), value).alignment = alignment
    for row_number, name in enumerate(names, 1):
        _set_cell(choices.cell(row_number, 1), name)
    validation = DataValidation("list", f"intents!$A$1:$A${choices.max_row}", allow_blank=True)
    for cell in sheet[1]:
        cell.font = Font(bold=True)
        sheet.column_dimensions[cell.column_letter].width = COLUMN_WIDTHS.get(cell.value, 16)
        if cell.value == "intents":
            validation.add(f"{cell.column_letter}2:{cell.column_letter}{max(2, len(table))}")
    sheet.add_data_validation(validation)
    book.save(path)


def _set_cell(cell: Any, value: Any) -> Any:
    """Store anything but a score as a string, so that it is never evaluated, not even after an edit."""
    if isinstance(value, float) and 0 <= value <= 1:
        cell.value = value
        return cell
    text = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else format_cell(value)
    if len(text) > MAX_EXCEL_CHARACTERS:
        logger.warning(
            "Cell %s is cut to Excel's %d characters; CSV has no limit.", cell.coordinate, MAX_EXCEL_CHARACTERS
        )
    cell.value = re.sub("[\0-\b\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]", " ", text) or None  # XML forbids these
    cell.data_type, cell.number_format = "s", "@"
    return cell
