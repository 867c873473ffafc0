"""One reader for `train`, `evaluate` and `predict`, whatever the source and its format."""

import json
import logging
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from modeling_intent.validation import replace_lone_surrogates

from .archives import read_archive_records
from .examples import Example
from .importers import VENDORS, import_records
from .intents import parse_intents, parse_quoted_list
from .mail import MBOX_SUFFIXES, is_mail_file, read_mail_records
from .rasa import read_rasa_records
from .rows import (
    DEFAULT_OPTIONS,
    ReaderOptions,
    Record,
    Row,
    UnlabeledColumns,
    deduplicate_columns,
    format_cell,
    quote_names,
)
from .spreadsheets import read_sheet_records
from .tables import read_delimited_records
from .text import STANDARD_INPUT, MultipleValuesError, get_source_name, read_json, read_lines
from .writing import unescape_formula

logger = logging.getLogger(__name__)

REVIEW_COLUMN = "runner_up_score"  # marks a table that `review` wrote

type DataSource = str | PathLike[str] | Iterable[Any]


def read_examples(source: DataSource, options: ReaderOptions = DEFAULT_OPTIONS, name: str = "data") -> list[Example]:
    """Read labeled utterances. A row with no intent is out of scope, and a row with no text is skipped.

    Args:
        source: A path, a `datasets.Dataset`, a pandas frame, or rows: dicts, `Example`s or (text, intents) pairs.
        options: Overrides for column names, encoding and separator.
        name: What messages call a source that is not a path.
    """
    options = resolve_options(source, options)
    rows: list[Row] = []
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for row in read_rows(source, options, name):
        if not row.text.strip() or isinstance(row.columns, UnlabeledColumns):
            skipped["annotation" if row.text.strip() else "text"].append(row.location)
        else:
            rows.append(row)
    if isinstance(source, str | PathLike):
        name = get_source_name(Path(source))
        if _get_reader(Path(source)) is _read_plain_records and not any(len(row.columns) > 1 for row in rows):
            raise ValueError(f"{name}: plain text has no intents; use .csv, .tsv, .xlsx, .jsonl or Rasa's .yml")
    for missing, locations in skipped.items():
        logger.warning("%s: skipped because it has no %s (%d in all)", locations[0], missing, len(locations))
    if not rows:
        raise ValueError(f"{name}: no examples found")
    intents = parse_intents(rows, name, options)
    return [Example(_normalize_text(row.text), names, row.context) for row, names in zip(rows, intents, strict=True)]


def read_rows(source: DataSource, options: ReaderOptions = DEFAULT_OPTIONS, name: str = "data") -> Iterator[Row]:
    """Stream one `Row` for each input row, blank texts included. A missing file or an unknown format fails at once.

    Args:
        source: Anything that `read_examples` takes, strings, or the path "-" for standard input.
        options: Overrides for column names and encoding.
        name: What messages call a source that is not a path.
    """
    options = resolve_options(source, options)
    if isinstance(source, str | PathLike):
        return _build_rows(_get_reader(Path(source))(Path(source), options), options)
    return _build_rows(_read_memory_records(source, options, name), options)


def resolve_options(source: DataSource, options: ReaderOptions) -> ReaderOptions:
    """Return `options`, or the defaults for a review table, so that it can go beside a file that needs overrides."""
    path = Path(source) if isinstance(source, str | PathLike) else Path()
    if options == DEFAULT_OPTIONS or path.suffix.lower() not in (".csv", ".tsv", ".xlsx") or not path.is_file():
        return options
    with path.open("rb") as file:
        defaults = ReaderOptions(encoding="utf-8" if file.read(3) == BOM_UTF8 else options.encoding)
    with suppress(ValueError, StopIteration):
        if REVIEW_COLUMN in next(_get_reader(path)(path, defaults))[1]:
            return defaults
    return options


def get_class_names(source: Any) -> dict[str, list[str]]:
    """Return the names of each column of a `datasets.Dataset` that is a `ClassLabel` or a list of them."""
    features = getattr(source, "features", None)
    return {
        column: names
        for column, feature in (features.items() if isinstance(features, dict) else ())
        if (names := getattr(getattr(feature, "feature", feature), "names", None))
    }


def _normalize_text(text: str) -> str:
    """Collapse the whitespace of one line. Several lines keep their layout, which marks quoted history."""
    text = text.replace("\r\n", "\n").strip()
    return text if "\n" in text else " ".join(text.split())


def _parse_context(cell: Any, location: str) -> tuple[str, ...]:
    """Return the turns in a list, a list printed in a cell, or one turn a line. A turn may be a chat message."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        cell = parse_quoted_list(cell.strip(), location) or cell
        with suppress(TypeError, ValueError):
            cell = json.loads(cell)
    if isinstance(cell, Mapping):  # logs also use the name for metadata
        return ()
    turns = cell if isinstance(cell, list | tuple) else format_cell(cell).split("\n")
    turns = [turn.get("content", turn.get("text", turn)) if isinstance(turn, Mapping) else turn for turn in turns]
    if any(isinstance(turn, Mapping | list | tuple) for turn in turns):
        raise ValueError(f"{location}: 'context' should be a list of texts, not {quote_names([str(cell)])}")
    return tuple(replace_lone_surrogates(text) for turn in turns if (text := format_cell(turn).strip()))


def _build_rows(records: Iterable[Record], options: ReaderOptions) -> Iterator[Row]:
    text_columns: list[str] = []
    for location, columns in records:
        if not any(column in columns for column in text_columns):
            text_columns = options.find_text_columns(columns) or text_columns  # exports often omit a null field
        if not text_columns:
            raise options.build_text_column_error(location, columns)
        if len(text_columns) > len((options.text_column or "").split(",")):
            candidates = quote_names(text_columns)
            raise ValueError(f"{location}: each of {candidates} could hold the text; choose with `text_column`")
        for column in text_columns:
            if isinstance(cell := columns.get(column), dict | list):
                raise ValueError(f"{location}: {column!r} should be text, not {quote_names([str(cell)])}")
        text = "\n\n".join(filter(None, (format_cell(columns.get(column)) for column in text_columns)))
        text = unescape_formula(text) if REVIEW_COLUMN in columns else text
        names = [name for name in columns if name.strip().casefold() == "context" and name not in text_columns]
        context = _parse_context(columns[names[0]], location) if names else ()
        yield Row(replace_lone_surrogates(text), columns, location, context)


def _read_memory_records(source: Any, options: ReaderOptions, name: str) -> Iterator[Record]:
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise ValueError(f"{name}: expected a path, a Dataset, a data frame or rows, not a {type(source).__name__}")
    class_names = get_class_names(source)
    if hasattr(source, "with_format"):
        source = source.with_format(None)
    if hasattr(source, "itertuples"):
        header = deduplicate_columns(map(str, source.columns))
        source = (dict(zip(header, cells, strict=True)) for cells in source.itertuples(index=False, name=None))
    for number, item in enumerate(source, 1):
        location = f"{name}, row {number}"
        if not isinstance(item := _convert_to_builtin(item), Mapping):
            if isinstance(item, tuple | list) and len(item) not in (2, 3):
                raise ValueError(f"{location}: expected a (text, intents) pair, not {len(item)} values")
            cells = item if isinstance(item, tuple | list) else [item]
            keys = [options.text_column or "text", options.label_column or "intents", "context"]
            item = dict(zip(keys, cells, strict=False))
        columns = {str(column): _convert_to_builtin(cell) for column, cell in item.items()}
        for column, names in class_names.items():
            ids = columns[column] if isinstance(columns[column], list) else [columns[column]]
            columns[column] = [names[index] for index in ids if index is not None and index >= 0]
        yield location, columns


def _convert_to_builtin(value: Any) -> Any:
    """Convert arrays, NumPy scalars, sets and `pandas.NA` without importing their libraries."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else None if type(value).__name__ == "NAType" else value


def _read_plain_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    name = get_source_name(path)
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        is_header = number == 1 and "\t" in line and options.find_text_columns(line.split("\t"))
        if is_header and path.suffix.lower() == ".txt":
            yield from read_delimited_records(path, options)  # Excel's "Unicode Text" and "Tab delimited"
            return
        yield f"{name}, line {number}", {options.text_column or "text": line.removesuffix("\n")}


def _read_json_lines_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        if not line.isspace():
            location = f"{path}, line {number}"
            try:
                yield _build_json_record(location, json.loads(line), options)
            except json.JSONDecodeError as error:
                raise ValueError(f"{location}: not one complete JSON value: {error.msg}") from None


def _read_json_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    try:
        items = read_json(path, options.encoding)
    except MultipleValuesError:
        yield from _read_json_lines_records(path, options)  # which `datasets` and others save as .json
        return
    if (records := import_records(items, path, options)) is not None:
        yield from records
        return
    if isinstance(items, dict) and not (options.find_text_columns(items) and options.find_label_columns(items)):
        lists = [value for value in items.values() if isinstance(value, list)]
        is_nested = len(lists) == 1 and any(isinstance(row, dict) for row in lists[0])
        if len(lists) == 1 and (not options.find_text_columns(items) or is_nested):
            items = lists[0]
        elif not options.find_text_columns(items):
            keys = quote_names(items)
            raise ValueError(f"{path}: expected one list of rows or an export from {VENDORS}, not the keys {keys}")
    items = items if isinstance(items, list) else [items]
    if (
        items
        and isinstance(first := items[0], dict)
        and not options.find_text_columns(first)
        and not options.text_column
    ):
        raise ValueError(
            f"{path}: not an export from {VENDORS}, and its first item has no text among {quote_names(first)}; "
            "if each item is one utterance, name its key with `text_column`"
        )
    for number, item in enumerate(items, 1):
        yield _build_json_record(f"{path}, item {number}", item, options)


def _build_json_record(location: str, item: Any, options: ReaderOptions) -> Record:
    return location, item if isinstance(item, dict) else {options.text_column or "text": item}


def _read_parquet_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            rows = (row for batch in file.iter_batches(batch_size=4096) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield f"{path}, row {number}", row
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path}: not a readable Parquet file ({' '.join(str(error).split())})") from None


def _read_yaml_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    if not (records := list(read_rasa_records(path, options))):
        raise ValueError(
            f"{path}: no Rasa examples found; expected `nlu:` with `- intent:` blocks. "
            "A Rasa domain or a list of labels is a labels file"
        )
    yield from records


type _Reader = Callable[[Path, ReaderOptions], Iterator[Record]]
_READERS: dict[str, _Reader] = {
    **dict.fromkeys([".csv", ".tsv"], read_delimited_records),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_sheet_records),
    **dict.fromkeys([".jsonl", ".ndjson"], _read_json_lines_records),
    ".json": _read_json_records,
    ".parquet": _read_parquet_records,
    **dict.fromkeys([".yml", ".yaml"], _read_yaml_records),
    ".zip": read_archive_records,
    **dict.fromkeys([".eml", *MBOX_SUFFIXES], read_mail_records),
    **dict.fromkeys([".txt", ".log", ""], _read_plain_records),
}


def has_known_suffix(path: Path) -> bool:
    """Return whether the suffix of `path` names a format."""
    return bool(path.suffix) and path.suffix.lower() in _READERS


def _get_reader(path: Path) -> _Reader:
    if path != STANDARD_INPUT and not path.exists():
        raise FileNotFoundError(f"{path}: no such file or directory")
    if path.is_dir():
        return read_archive_records
    if is_mail_file(path):
        return read_mail_records
    if path.suffix.lower() not in _READERS:
        raise ValueError(f"{path}: unknown format; the name must end in one of {' '.join(_READERS).strip()}")
    return _READERS[path.suffix.lower()]
