"""Read Excel and OpenDocument workbooks."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from string import ascii_uppercase
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from .rows import ErrorCell, ReaderOptions, Record, quote_names
from .tables import MAX_HEADER_LINE, TableRow, build_header_error, build_records, find_header, get_nonempty_cells


def read_sheet_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    """Read the one visible sheet that has a text column."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            merges = path.suffix.lower() != ".ods"  # calamine does not read that format's merged cells
            sheets = {
                name: rows
                for name in names
                if (rows := _read_sheet(book.get_sheet_by_name(name, load_merged_cells=merges), path, merges))
            }
    except CalamineError as error:
        raise ValueError(f"{path}: not a readable spreadsheet ({error})") from None
    headers = {name: header for name in sheets if (header := find_header(sheets[name][:MAX_HEADER_LINE], options))}
    if len(headers) > 1:
        raise ValueError(f"{path}: the sheets {quote_names(headers)} each hold utterances; hide or remove all but one")
    if sheets:
        name = next(iter(headers or sheets))
        prefix = f"{path}, sheet {name!r}, row"
        if not headers:
            raise build_header_error(prefix, sheets[name][:MAX_HEADER_LINE], options)
        yield from build_records(headers[name], (row for row in sheets[name] if row[0] > headers[name][0]), prefix)


def _read_sheet(sheet: Any, path: Path, has_merges: bool) -> list[TableRow]:
    from python_calamine import CellError

    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    uncomputed = _find_uncomputed_formulas(path, sheet.name)
    letters = ["".join(name) for length in (1, 2, 3) for name in product(ascii_uppercase, repeat=length)]
    for number, cells in enumerate(grid, 1):
        for index, cell in enumerate(cells):
            if isinstance(cell, CellError):
                cells[index] = ErrorCell(cell.value, f"{letters[index]}{number} holds the error {cell.value}")
            elif cell == "" and (reference := f"{letters[index]}{number}") in uncomputed:
                cells[index] = ErrorCell("", f"{reference} holds a formula with no stored value")
            elif isinstance(cell, float) and cell.is_integer():
                cells[index] = int(cell)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else []:
        for cells in grid[top + 1 : bottom + 1]:  # a vertically merged cell applies to every row that it spans
            if left < len(cells) and get_nonempty_cells(cells):
                cells[left] = grid[top][left]
    return [(number, cells) for number, cells in enumerate(grid, 1) if get_nonempty_cells(cells)]


def _find_uncomputed_formulas(path: Path, sheet_name: str) -> set[str]:
    """Return the references of the formulas that a library wrote without a result, which calamine reads as empty."""
    if path.suffix.lower() not in (".xlsx", ".xlsm") or not is_zipfile(path):
        return set()
    with ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return set()
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        [attributes] = [sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name]
        [sheet_id] = [value for key, value in attributes.items() if key.endswith("}id")]
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        [target] = [relation.attrib["Target"] for relation in relations if relation.get("Id") == sheet_id]
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    cells = ElementTree.fromstring(xml).iterfind(".//{*}c[{*}f]") if re.search(rb"<(\w+:)?f[ >]", xml) else []
    return {cell.get("r", "") for cell in cells if cell.get("t") != "str" and not cell.findtext("{*}v")}
