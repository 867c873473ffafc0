"""Turns the flags that several commands share into the library's arguments."""

from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from intentspace.data import read_labels_file
from modeling_intent.labels import Label, parse_labels

if TYPE_CHECKING:
    from intentspace.backends.detector import Detector


def build_dataclass[Options](cls: type[Options], options: Namespace) -> Options:
    """An instance of `cls` from the flags that have its fields' names."""
    return cls(**{field.name: getattr(options, field.name) for field in fields(cls)})  # type: ignore[arg-type]


def get_candidate_labels(options: Namespace) -> tuple[Label, ...] | None:
    """The checked labels of `--labels-file` or `--labels`, or None."""
    if options.labels_file is None:
        return None if getattr(options, "label_names", None) is None else parse_labels(options.label_names)
    labels = read_labels_file(options.labels_file, getattr(options, "encoding", "utf-8"))
    try:
        return parse_labels(labels)
    except ValueError as error:
        raise ValueError(f"{options.labels_file}: {error}") from None


def get_decision_options(options: Namespace) -> dict[str, Any]:
    return {"threshold": options.threshold, "multi_label": False if options.single_intent else None}


def check_outputs(options: Namespace, **suffixes: tuple[str, ...]) -> None:
    """Before any work, check each named flag's file: its suffix, and that writing it would lose nothing."""
    paths = {name: path for name in suffixes if (path := getattr(options, name))}
    for name, path in paths.items():
        if path.suffix.lower() not in suffixes[name]:
            raise ValueError(f"{path}: the name of `{name}` must end in {' or '.join(suffixes[name])}")
        if path.is_dir():
            raise IsADirectoryError(f"{path}: is a directory; name a file to write")
    # A person edits this file, so a repeated command must not replace it.
    if options.output.exists() and options.output.stat().st_size and not options.overwrite:
        raise FileExistsError(f"{options.output}: exists; choose another `output`, or replace it with `overwrite`")


def load_detector(options: Namespace) -> Detector:
    from intentspace.backends.detector import load
    from intentspace.backends.distributed import get_distributed_state
    from intentspace.backends.hardware import use_all_cores

    use_all_cores()
    device = options.device or str(get_distributed_state().device)
    return load(options.model, exact=options.exact, device=device, trust_remote_code=options.trust_remote_code)
