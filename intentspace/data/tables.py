"""Read CSV and TSV, and find the header of any table."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from .rows import ReaderOptions, Record, deduplicate_columns, format_cell
from .text import read_lines

logger = logging.getLogger(__name__)

MAX_HEADER_LINE = 50
_MAX_CELL_LENGTH = 2**24  # characters; bounds the memory that an unclosed quote can take
_NO_DELIMITER = "\0"  # no line contains it
_IMPLIED_HEADER = (0, ["text", "intent"])

type TableRow = tuple[int, Sequence[Any]]  # a row's number in the file, and its cells


def read_delimited_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    """Stream CSV or TSV. The delimiter is the one that gives the best header."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    lines = read_lines(path, options.encoding)
    head = list(islice(lines, MAX_HEADER_LINE))
    delimiters = ",;\t|" if path.suffix.lower() == ".csv" else "\t,;|"
    if head and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', head[0], re.IGNORECASE)):
        delimiters, head[0] = declared[1], "\n"

    samples = {delimiter: list(_split_lines(iter(head), delimiter, path, strict=False)) for delimiter in delimiters}
    if not any(samples.values()):
        return
    headers = {delimiter: header for delimiter, rows in samples.items() if (header := find_header(rows, options))}
    if not options.text_column:
        headers = {key: _IMPLIED_HEADER for key, rows in samples.items() if _is_headerless(rows, options)} or headers
    if not headers:
        raise build_header_error(f"{path}, line", chain(*samples.values()), options)
    delimiter = min(headers, key=lambda candidate: _rank_header(headers[candidate], options))
    number, names = header = headers[delimiter]
    # Some exporters end every data row with a delimiter. In one row alone, that is an unquoted delimiter in a cell.
    widths = [len(cells) for row_number, cells in samples[delimiter] if row_number > number]
    max_width = max(len(names), min(widths) if len(widths) > 1 else 0) if names[-1] else None
    if len(names) == 1:
        delimiter = _NO_DELIMITER
    # CSV has a standard for quotes. TSV and one-column lists have none, so there a stray quote is part of the text.
    strict = delimiter not in ("\t", _NO_DELIMITER)
    is_quoted = min(sum(line.startswith('"') for line in head), sum(line.endswith('"\n') for line in head)) > 1
    rows = _split_lines(chain(head[max(number - 1, 0) :], lines), delimiter, path, strict, number or 1, is_quoted)
    yield from build_records(header, (row for row in rows if row[0] > number), f"{path}, line", max_width)


def _is_headerless(rows: list[TableRow], options: ReaderOptions) -> bool:
    """Return whether `rows` are Watson's `example,intent` pairs. A header's second cell would not recur below."""
    pairs = [pair for _, cells in rows if (pair := get_nonempty_cells(cells))]
    if not pairs or not all(len(pair) == 2 and re.fullmatch(r"(?![\d.-]+$)[\w.-]+", pair[1]) for pair in pairs):
        return False
    (first_text, first_intent), *others = pairs
    return (
        not options.find_text_columns([first_text])
        and any(intent == first_intent and text != first_text for text, intent in others)
        and any(" " in text or not text.isascii() for text, _ in pairs)
    )


def _split_lines(
    lines: Iterator[str], delimiter: str, path: Path, strict: bool, number: int = 1, is_quoted: bool = False
) -> Iterator[TableRow]:
    """Split lines into cells. An unpaired quote is an error if `strict`, and otherwise part of the text."""
    row_lines: list[str] = []
    pushed_back: list[str] = []

    def read_line() -> str:
        row_lines.append(pushed_back.pop() if pushed_back else next(lines, ""))
        return row_lines[-1]

    while line := read_line():
        cells = line.removesuffix("\n").split(delimiter)
        if '"' in line:
            try:
                source = chain([line], iter(read_line, ""))
                parsed = next(csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True))
                if len(row_lines) > 1 and _are_separate_rows(row_lines, delimiter, len(parsed), is_quoted):
                    if delimiter == _NO_DELIMITER:
                        logger.warning("%s, line %d: the quote mark is read as text, not as quoting", path, number)
                    raise csv.Error
                cells = parsed
            except csv.Error:
                if strict:
                    raise ValueError(
                        f"{path}, line {number}: a quote mark opens a cell but does not close it; "
                        'put the whole cell in quotes and double those inside it ("")'
                    ) from None
                pushed_back.extend(reversed(row_lines[1:]))
                del row_lines[1:]
        if not line.isspace():
            yield number, cells
        number += len(row_lines)
        row_lines.clear()


def _are_separate_rows(lines: list[str], delimiter: str, width: int, is_quoted: bool) -> bool:
    """Return whether lines that parse as one row are several rows, joined by two stray quotes."""
    if delimiter == _NO_DELIMITER:
        # Evidence of real quoting: other quoted cells, a paragraph break, an escaped quote, or no whole line enclosed.
        return not (is_quoted or "\n" in lines or '""' in "".join(lines) or len(lines) == 2)
    return delimiter == "\t" and width > 1 and all(line.count("\t") >= width - 1 for line in lines if line != "\n")


def find_header(rows: Iterable[TableRow], options: ReaderOptions) -> TableRow | None:
    """Return the row that names the text column, below any title."""
    candidates = []
    max_width = header_width = 0
    for number, cells in rows:
        names = [format_cell(cell).strip() for cell in cells]
        width = len(get_nonempty_cells(names))
        # Below a row of the same width, a row with "message" in it is more likely data than a header.
        names_labels = options.find_label_columns(names) and not any(name.isdigit() for name in names)
        is_plausible = names_labels or width > max_width or max_width == 1
        if is_plausible and width > header_width and options.find_text_columns(names):
            candidates.append((number, names))
            header_width = width
        max_width = max(max_width, width)
    return min(candidates, key=lambda header: _rank_header(header, options), default=None)


def _rank_header(header: TableRow, options: ReaderOptions) -> tuple[bool, int, int]:
    """Sort key: a header that also names the intents, then the earliest, then the widest."""
    number, names = header
    return not options.find_label_columns(names), number, -len(names)


def build_header_error(prefix: str, rows: Iterable[TableRow], options: ReaderOptions) -> ValueError:
    """Return the error for a table with no text column, which quotes its likeliest header."""
    number, cells = min(rows, key=lambda row: (len(get_nonempty_cells(row[1])) < 2, row[0], -len(row[1])))
    return options.build_text_column_error(f"{prefix} {number}", get_nonempty_cells(cells))


def build_records(
    header: TableRow, rows: Iterable[TableRow], prefix: str, max_width: int | None = None
) -> Iterator[Record]:
    """Name each row's cells by `header`. A location is `prefix` and the row's number."""
    if header[0] > 1:
        level = logging.INFO if len(header[1]) > 1 else logging.WARNING  # a single word may be an utterance
        logger.log(level, "%s %d: read as the header, and what is above it as a title", prefix, header[0])
    names = deduplicate_columns(header[1])
    for number, cells in rows:
        # Concatenated files repeat their header.
        if len(names) > 1 and (cells == header[1] or not any(format_cell(cell).strip() for cell in cells)):
            continue
        if len(cells) > (max_width or len(cells)) or get_nonempty_cells(cells[len(names) :]):
            raise ValueError(
                f"{prefix} {number}: {len(cells)} cells under a header of {len(names)}; "
                "a cell that holds the delimiter needs quotes around it"
            )
        yield f"{prefix} {number}", dict(zip(names, cells, strict=False))


def get_nonempty_cells(cells: Iterable[Any]) -> list[str]:
    """Return the stripped text of each cell that has any."""
    return [text for cell in cells if (text := format_cell(cell).strip())]
