"""Labeled utterances and their splits."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from modeling_intent.labels import get_name_key


class Example(NamedTuple):
    """An utterance, its intents, and the earlier turns, oldest first. No intent means out of scope."""

    text: str
    intents: tuple[str, ...]
    context: tuple[str, ...] = ()


@dataclass(frozen=True)
class Splits:
    """A task: its labels and its rows. A label with no training row is an unseen intent."""

    labels: list[str]
    train: list[Example] = field(default_factory=list)
    validation: list[Example] = field(default_factory=list)
    test: list[Example] = field(default_factory=list)

    @property
    def unseen(self) -> list[str]:
        """The labels with no training row."""
        seen = {intent for example in self.train for intent in example.intents}
        return [label for label in self.labels if label not in seen]


class LabelCanonicalizer:
    """Maps a name in any letter case and with any separator to its first spelling in `names`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, str] = {}
        for name in names:
            self._names.setdefault(get_name_key(name), name)
        self._cache: dict[str, str] = {}

    def canonicalize(self, name: str) -> str:
        """Return the canonical spelling of `name`, or `name` itself if it is unknown."""
        if name not in self._cache:
            self._cache[name] = self._names.get(get_name_key(name), name)
        return self._cache[name]

    def canonicalize_examples(self, rows: Iterable[Example]) -> list[Example]:
        """Return `rows` with each intent once, in its canonical spelling."""
        return [row._replace(intents=tuple(dict.fromkeys(map(self.canonicalize, row.intents)))) for row in rows]


def get_text_key(example: Example) -> str:
    """Return a key that is equal for examples whose turns differ only in letter case and whitespace."""
    return "\n".join(" ".join(turn.casefold().split()) for turn in (*example.context, example.text))
