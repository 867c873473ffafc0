"""Read a directory or a zip file of Rasa data, other vendors' exports, or e-mail."""

import logging
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import cast

from .importers import VENDORS, import_records
from .mail import is_mail_file, read_mail_records
from .rasa import read_rasa_records
from .rows import ReaderOptions, Record, quote_names
from .text import MultipleValuesError, read_json

logger = logging.getLogger(__name__)

MAX_ZIP_BYTES = 2**27  # uncompressed, in the files that are read
MAX_ZIP_FILES = 100_000
_EXPORT_SUFFIXES = (".json", ".yml", ".yaml")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".md")  # .md is Rasa 1's format


def read_archive_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    """Read every export and message below `path`. Configuration, entities, stories and domains are skipped."""
    is_empty = True
    for record in _read_archive(path, options):
        is_empty = False
        yield record
    if is_empty:
        raise ValueError(
            f"{path}: holds no examples from {VENDORS}, and no e-mail; "
            "for a table or a list of rows, name the file itself, outside any zip"
        )


def is_export_directory(path: Path, options: ReaderOptions) -> bool:
    """Return whether `path` is a directory that `read_archive_records` reads, rather than one for `datasets`."""
    return path.is_dir() and any(_read_archive(path, options))


def _read_archive(path: Path, options: ReaderOptions) -> Iterator[Record]:
    if path.is_dir():
        files = {file.relative_to(path): file for file in path.rglob("*") if file.is_file()}
        yield from _read_files(cast("dict[PurePath, Path]", files), options)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            size = sum(
                each.file_size for each in members if each.filename.lower().endswith((*_EXPORT_SUFFIXES, ".eml"))
            )
            if size > MAX_ZIP_BYTES or len(members) > MAX_ZIP_FILES:
                raise ValueError(
                    f"{path}: holds {size:,} bytes of data in {len(members):,} files; the limits are "
                    f"{MAX_ZIP_BYTES:,} and {MAX_ZIP_FILES:,}. Extract it, and name the directory"
                )
            root = cast("Path", zipfile.Path(archive))  # has every method of `Path` that the readers call
            yield from _read_files({PurePath(each.filename): root / each.filename for each in members}, options)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last is for encryption
        raise ValueError(f"{path}: not a readable zip file ({error})") from None


def _read_files(files: dict[PurePath, Path], options: ReaderOptions) -> Iterator[Record]:
    names = sorted(name for name in files if not any(part.startswith(".") for part in name.parts))
    directories = {parent for name in names for parent in name.parents}
    for project in [name.parent for name in names if name.name == "config.yml" and name.parent / "data" in directories]:
        # In a Rasa project, only data/ is training data: its tests must not be trained on.
        names = [name for name in names if name.is_relative_to(project / "data") or not name.is_relative_to(project)]
    has_records, skipped = False, []
    for name in names:
        file, suffix = files[name], name.suffix.lower()
        records: Iterator[Record] | None = None
        if suffix == ".json":
            with suppress(MultipleValuesError):  # JSON Lines, which no export uses
                records = import_records(document := read_json(file, options.encoding), file, options)
                if records is None and isinstance(document, list) and "entities" not in name.parts:
                    skipped.append(str(name))
        elif suffix in _EXPORT_SUFFIXES:
            records = read_rasa_records(file, options)
        elif suffix == ".eml" or (isinstance(file, Path) and is_mail_file(file)):
            records = read_mail_records(file, options)
        elif suffix in (*_TABLE_SUFFIXES, ".mbox") and name.stem.lower() != "readme":
            skipped.append(str(name))
        for record in records or ():
            has_records = True
            yield record
    if has_records and skipped:
        logger.warning("Skipped because they are not in a known export format: %s", quote_names(skipped))
