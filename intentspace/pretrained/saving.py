"""Writes a model or an export over an earlier one, and keeps every other file in the directory."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from intentspace.data import atomic_directory, check_output_directory
from modeling_intent.model_card import is_generated
from modeling_intent.persistence import read_file
from modeling_intent.remote_code import list_code_files


def check_replaceable(directory: Path, overwrite: bool, marker: str = "modeling_intent.py") -> None:
    """Raise unless `directory` is writable and empty, or holds the file `marker` and `overwrite` is set."""
    check_output_directory(directory)
    if directory.is_dir() and any(directory.iterdir()):
        if not (directory / marker).exists():
            raise FileExistsError(f"{directory}: holds other files; name a new or empty directory.")
        if not overwrite:
            raise FileExistsError(f"{directory}: holds a model already; name another directory, or pass `overwrite`.")


@contextmanager
def stage_directory(directory: Path, obsolete: Collection[str]) -> Iterator[Path]:
    """`atomic_directory`, except that a README.md which someone edited stays."""
    with atomic_directory(directory, obsolete) as staging:
        yield staging
        if not is_generated(read_file(directory, "README.md")):
            (staging / "README.md").unlink()


def save_model(model: Any, directory: str | Path, **save_options: Any) -> None:
    """Call `model.save_pretrained` atomically."""
    directory = Path(directory)
    with stage_directory(directory, list_code_files(partial(read_file, directory))) as staging:
        try:
            model.save_pretrained(staging, **save_options)
        except Exception as error:  # for a full disk, safetensors and tokenizers raise no `OSError`
            raise OSError(f"{directory}: the model was not saved: {error}") from error
