"""Writes the report files, and never replaces a file that is not an earlier report."""

import os
from collections.abc import Mapping
from pathlib import Path

from intentspace.data import atomic_file

# Every version's reports contain all of these. The indentation marks the JSON keys as top-level.
REPORT_SIGNATURES = {
    "report.json": (b'\n  "per_intent": ', b'\n  "worst_errors": ', b'\n  "threshold_curve": '),
    "report.html": (b'<section id="advice">', b'aria-label="t-SNE map of utterances and labels"'),
}


def check_report_directory(directory: Path) -> None:
    """Raise an `OSError` if `write_reports` would fail or replace an unrelated file. Creates nothing."""
    ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not ancestor.is_dir():
        raise NotADirectoryError(f"{ancestor}: is not a directory; choose another `output_dir`.")
    existing = [directory / name for name in REPORT_SIGNATURES if (directory / name).exists()]
    for path in (ancestor, *existing):
        if not os.access(path, os.W_OK):
            raise PermissionError(f"{path}: is read-only; choose another `output_dir`.")
    for path in existing:
        content = path.read_bytes() if path.is_file() else b""
        if not all(signature in content for signature in REPORT_SIGNATURES[path.name]):
            raise FileExistsError(f"{path}: is not an intentspace report; move it, or choose another `output_dir`.")


def write_reports(directory: Path, contents: Mapping[str, str]) -> None:
    """Write each file of `contents`, a mapping of file name to text, atomically."""
    check_report_directory(directory)  # again, since a file can appear during a long evaluation
    for name, content in contents.items():
        with atomic_file(directory / name) as temporary_path:
            temporary_path.write_text(content, encoding="utf-8", errors="replace")
