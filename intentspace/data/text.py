"""Text files as lines, JSON and YAML, with errors that name the line."""

import codecs
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

STANDARD_INPUT = Path("-")

# Undecodable bytes become NUL, which no text holds, so that the error can name their line even in a pipe.
codecs.register_error("intentspace.nul", lambda error: ("\0", error.end))  # type: ignore[attr-defined]


def get_source_name(path: Path) -> str:
    """Return what messages call `path`."""
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Stream a file's lines, with any line ending as "\\n" and no byte-order mark."""
    is_stdin = path == STANDARD_INPUT
    number = 0
    try:
        open_file = partial(open, sys.stdin.fileno(), closefd=False) if is_stdin else path.open
        with open_file(encoding=encoding, errors="intentspace.nul") as file:
            for line in file:
                if "\0" in line:
                    raise UnicodeError
                number += 1
                if line := line.removeprefix("\ufeff"):
                    yield line
    except LookupError:
        raise ValueError(f"`encoding` {encoding!r} is unknown; usual ones are utf-8, cp1252 and utf-16") from None
    except UnicodeError:
        raise ValueError(
            f"{get_source_name(path)}, line {number + 1}: this is not {encoding} text, or it holds a NUL; "
            "name the file's encoding with `encoding`, such as cp1252, utf-16 or utf-16-le"
        ) from None


class MultipleValuesError(ValueError):
    """A JSON file holds more than one value, as JSON Lines does."""


def read_json(path: Path, encoding: str, **hooks: Any) -> Any:
    """Return a file's one JSON value. `hooks` go to `json.loads`."""
    try:
        return json.loads("".join(read_lines(path, encoding)), **hooks)
    except json.JSONDecodeError as error:
        error_type = MultipleValuesError if error.msg == "Extra data" else ValueError
        raise error_type(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"{path}: the JSON is nested too deeply") from None


def read_yaml(path: Path, encoding: str) -> list[yaml.Node]:
    """Return a file's documents as nodes, which know their line and leave `no` and `007` as they were typed."""
    text = "".join(read_lines(path, encoding))
    try:
        return list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ValueError(f"{path}, line {line}: not valid YAML: {error.reason}") from None


def get_node_location(node: yaml.Node, path: Path, line_offset: int = 0) -> str:
    """Return the file and line of a YAML node, for a message."""
    return f"{path}, line {node.start_mark.line + 1 + line_offset}"


def get_mapping_entries(node: yaml.Node, path: Path) -> dict[str, yaml.Node]:
    """Return a YAML mapping's nodes by key. A repeated key is refused, because one of its values would be lost."""
    if not isinstance(node, yaml.MappingNode):
        raise ValueError(f"{get_node_location(node, path)}: expected `name: value` entries")
    entries = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise ValueError(f"{get_node_location(key, path)}: expected a name; put it in quotes if it has brackets")
        if key.value in entries:
            raise ValueError(f"{get_node_location(key, path)}: {key.value!r} is given twice")
        entries[key.value] = value
    return entries
