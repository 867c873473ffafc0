"""Rasa NLU training data in YAML."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from .intents import split_names
from .rows import ReaderOptions, Record
from .text import get_mapping_entries, get_node_location, read_yaml

logger = logging.getLogger(__name__)

_ATTRIBUTES = r"""\{(?:"[^"]*"|[^{}"])*\}"""
_ENTITY = re.compile(
    rf"""\[([^][]+)\] (?:
        \((?:[^()]|\([^()]*\))+\)                           # [Rome](city), [NYC](city:New York)
        | {_ATTRIBUTES}                                     # [Rome]{{"entity": "city"}}
        | \[\s*{_ATTRIBUTES}(?:\s*,\s*{_ATTRIBUTES})*\s*\]  # several of those in a list
    )""",
    re.VERBOSE,
)


def read_rasa_records(path: Path, options: ReaderOptions) -> Iterator[Record]:
    """Read the examples of every `intent` block. Synonyms, patterns, lookup tables, domains and stories hold none."""
    for document in read_yaml(path, options.encoding):
        nlu = get_mapping_entries(document, path).get("nlu") if isinstance(document, yaml.MappingNode) else None
        for block in nlu.value if isinstance(nlu, yaml.SequenceNode) else []:
            entries = get_mapping_entries(block, path)
            if entries.keys() & {"synonym", "regex", "lookup"}:
                continue
            name = _get_field(block, "intent", path)
            intents = split_names(name, "+")
            examples = list(_read_examples(entries["examples"], path)) if "examples" in entries else []
            if not examples:
                logger.warning("%s: the intent %r has no examples", get_node_location(block, path), name)
            for location, text in examples:
                yield location, {"text": _ENTITY.sub(r"\1", text), "intents": intents}


def _read_examples(node: yaml.Node, path: Path) -> Iterator[tuple[str, str]]:
    if isinstance(node, yaml.SequenceNode):  # the form that gives each example its own metadata
        for item in node.value:
            yield (
                get_node_location(item, path),
                item.value if isinstance(item, yaml.ScalarNode) else _get_field(item, "text", path),
            )
        return
    if not isinstance(node, yaml.ScalarNode) or node.style == ">":
        raise ValueError(f"{get_node_location(node, path)}: expected `examples: |` and then one `- example` a line")
    for line_offset, line in enumerate(node.value.split("\n"), 1 if node.style == "|" else 0):
        line, location = line.strip(), get_node_location(node, path, line_offset)
        if line.startswith("-"):
            yield location, line[1:].strip()
        elif line and not line.startswith("#"):
            raise ValueError(f"{location}: an example must start with `- `")


def _get_field(node: yaml.Node, key: str, path: Path) -> str:
    value = get_mapping_entries(node, path).get(key)
    if not isinstance(value, yaml.ScalarNode) or not value.value.strip():
        raise ValueError(f"{get_node_location(node, path)}: expected `{key}:` followed by text")
    return value.value.strip()
