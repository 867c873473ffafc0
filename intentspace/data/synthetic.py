"""Our model-labelled intent sets and off-topic texts. `synthetic_sets/README.md` has their format."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from intentspace.data.examples import Example

DIRECTORY = Path(__file__).parent / "synthetic_sets"


class IntentSet(NamedTuple):
    """One assistant's intents, each with its spellings and description, and its rows."""

    names: dict[str, list[str]]
    descriptions: dict[str, str]
    rows: list[Example]


def load_off_topic_texts() -> list[str]:
    """Texts with no intent, to train on."""
    return _read_lines("off-topic.txt")


def load_calibration_negatives() -> list[str]:
    """Texts with no intent that no model trains on, so that they show how it treats a text that it has not seen."""
    return _read_lines("background.txt")


def load_synthetic_datasets() -> list[IntentSet]:
    """The sets in the numbered files."""
    return read_intent_sets(DIRECTORY.glob("*-[0-9]*.txt"))


def read_intent_sets(paths: Iterable[Path]) -> list[IntentSet]:
    """The sets in the files at `paths`."""
    return [_parse_set(block) for path in sorted(paths) for block in path.read_text(encoding="utf-8").split("## ")[1:]]


def _read_lines(name: str) -> list[str]:
    return [line for line in (DIRECTORY / name).read_text(encoding="utf-8").splitlines() if line]


def _parse_set(block: str) -> IntentSet:
    dataset = IntentSet({}, {}, [])
    for line in filter(None, block.splitlines()[1:]):
        head, *fields = line.split(" | ")
        if head.startswith("> "):
            dataset.rows.append(Example(fields[0], tuple(name for name in head[2:].split(" + ") if name != "none")))
        else:
            names = head.split("; ")
            dataset.names[names[0]], dataset.descriptions[names[0]] = names, fields[0]
            dataset.rows.extend(Example(text, (names[0],)) for text in fields[1:])
    return dataset
