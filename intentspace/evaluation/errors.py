"""Error analysis: the misclassified rows and the most confused pairs of intents."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

from intentspace.data.examples import Example
from modeling_intent.decision import Result

MAX_ERRORS_PER_TYPE = 3  # one recurring error must not fill the list of worst errors


@dataclass(frozen=True)
class Error:
    """A row whose intents are not exactly those expected."""

    index: int
    text: str
    expected: list[str]
    predicted: list[str]
    scores: dict[str, float]  # of the intents expected or predicted, if the model was offered them
    spans: dict[str, dict[str, Any]]
    context: tuple[str, ...]

    @property
    def missed(self) -> list[str]:
        return [intent for intent in self.expected if intent not in self.predicted]

    @property
    def extra(self) -> list[str]:
        return [intent for intent in self.predicted if intent not in self.expected]

    def compute_margin(self, threshold: float) -> float:
        """The distance of the highest extra intent above `threshold`, plus that of the lowest missed one below it."""
        highest = max((self.scores[intent] for intent in self.extra), default=threshold)
        lowest = min((self.scores.get(intent, 0.0) for intent in self.missed), default=threshold)
        return highest - lowest

    def segment_text(self) -> list[tuple[str, list[str]]]:
        """Split the text at every span boundary, and pair each segment with the intents that it supports."""
        offsets = {0, len(self.text), *(span[edge] for span in self.spans.values() for edge in ("start", "end"))}
        return [
            (self.text[start:end], [name for name, span in self.spans.items() if span["start"] <= start < span["end"]])
            for start, end in pairwise(sorted(offsets))
        ]


@dataclass(frozen=True)
class Confusion:
    """`predicted` was returned instead of `expected`, or as well as it. None is out of scope."""

    expected: str | None
    predicted: str
    count: int
    example: str


def find_errors(examples: Sequence[Example], results: Sequence[Result], threshold: float) -> list[Error]:
    """Every misclassified row, the most confident first."""
    errors = []
    for index, (example, result) in enumerate(zip(examples, results, strict=True)):
        expected, predicted = list(dict.fromkeys(example.intents)), list(result["intents"])
        if set(expected) != set(predicted):
            relevant = {*expected, *predicted}
            scored = zip(result["labels"], result["scores"], strict=True)
            scores = {label: float(score) for label, score in scored if label in relevant}
            spans = result.get("spans", {})
            errors.append(Error(index, example.text, expected, predicted, scores, spans, example.context))
    return sorted(errors, key=lambda error: -error.compute_margin(threshold))


def select_diverse_errors(errors: Iterable[Error], count: int) -> list[Error]:
    """The first `count` errors, with at most `MAX_ERRORS_PER_TYPE` that have the same missed and extra intents."""
    type_counts: Counter[tuple[frozenset[str], frozenset[str]]] = Counter()
    selected = []
    for error in errors:
        error_type = frozenset(error.missed), frozenset(error.extra)
        type_counts[error_type] += 1
        if type_counts[error_type] <= MAX_ERRORS_PER_TYPE:
            selected.append(error)
    return selected[:count]


def count_confusions(errors: Iterable[Error]) -> list[Confusion]:
    """The pairs of an expected intent and a false positive, the most frequent first."""
    texts: dict[tuple[str | None, str], list[str]] = defaultdict(list)
    for error in errors:
        expected: Sequence[str | None] = error.missed or error.expected
        for pair in product(expected or [None], error.extra):
            texts[pair].append(error.text)
    ranked = sorted(texts.items(), key=lambda item: -len(item[1]))
    return [Confusion(*pair, count=len(rows), example=rows[0]) for pair, rows in ranked]
