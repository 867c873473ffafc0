"""Labels files: names, with or without descriptions and examples."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from .rows import quote_names
from .text import get_mapping_entries, get_node_location, read_json, read_lines, read_yaml


def read_labels_file(path: str | Path, encoding: str = "utf-8") -> list[Any] | dict[str, Any]:
    """Read YAML, JSON, a Rasa domain or one name a line (.txt) into a form that `candidate_labels` takes.

    Args:
        path: The labels file. A name with no value gets an empty description.
        encoding: Its encoding.
    """
    path = Path(path)
    match path.suffix.lower():
        case ".txt":
            labels: Any = [name for line in read_lines(path, encoding) if (name := line.strip())]
        case ".json":
            labels = _read_json_labels(path, encoding)
        case ".yaml" | ".yml" | "":
            documents = [
                _get_domain_intents(node, path) or _convert_node(node, path) for node in read_yaml(path, encoding)
            ]
            if any(documents[1:]):
                raise ValueError(f"{path}: holds several YAML documents; remove the `---` between the labels")
            labels = documents[0] if documents else None
        case _:
            raise ValueError(f"{path}: a labels file is .yaml, .json, or .txt with one name a line")
    if not labels or not isinstance(labels, list | dict):
        raise ValueError(f"{path}: no labels found; expected a list of names, or `name: description` entries")
    return labels


def _get_domain_intents(node: yaml.Node, path: Path) -> list[str]:
    """Return the names under a Rasa domain's `intents`, where an item is a name or `name: settings`."""
    intents = get_mapping_entries(node, path).get("intents") if isinstance(node, yaml.MappingNode) else None
    return [
        name
        for item in (intents.value if isinstance(intents, yaml.SequenceNode) else [])
        for name in ([item.value] if isinstance(item, yaml.ScalarNode) else list(get_mapping_entries(item, path))[:1])
    ]


def _convert_node(node: yaml.Node, path: Path, depth: int = 0) -> Any:
    if depth > 3:  # labels > label > examples > example; this also stops an alias that refers to itself
        raise ValueError(f"{get_node_location(node, path)}: expected text; quote it if it has a colon or brackets")
    if isinstance(node, yaml.SequenceNode):
        return [item.value if _is_null(item) else _convert_node(item, path, depth + 1) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        entries = get_mapping_entries(node, path).items()
        return _drop_nulls({key: _convert_node(value, path, depth + 1) for key, value in entries}, depth == 0)
    return None if _is_null(node) else node.value.strip()


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _drop_nulls(entries: dict[str, Any], are_labels: bool) -> dict[str, Any]:
    """A label with no value is still a label, whereas a field with no value is no field."""
    return {key: "" if value is None else value for key, value in entries.items() if are_labels or value is not None}


def _read_json_labels(path: Path, encoding: str) -> Any:
    def reject_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise ValueError(f"{path}: {quote_names(repeated)} is given twice")
        return dict(pairs)

    labels = read_json(path, encoding, object_pairs_hook=reject_duplicates, parse_int=str, parse_float=str)
    if not isinstance(labels, dict):
        return labels
    labels = {name: _drop_nulls(v, False) if isinstance(v, dict) else v for name, v in labels.items()}
    return _drop_nulls(labels, True)
