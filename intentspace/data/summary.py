"""Summarize the splits, and the problems in them that would hurt training."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from modeling_intent.labels import get_name_key

from .examples import Splits, get_text_key
from .rows import quote_names

_MIN_LABEL_ROWS = 5
_MEANINGLESS = re.compile(r"(label|class|intent|category|cat|topic|cluster|id|[a-z])?[\s_-]*\d+|[a-z]?")
_OUT_OF_SCOPE = {"oos", "outofscope", "outofdomain", "nlufallback", "nointent", "none"}


def describe_splits(splits: Splits) -> list[str]:
    """Return the lines to show before training: the sizes, then one line for each kind of problem.

    Args:
        splits: The data to describe.
    """
    return [*_describe_sizes(splits), *_describe_label_problems(splits), *_describe_row_problems(splits)]


def _describe_sizes(splits: Splits) -> Iterator[str]:
    for name, rows in (("Training", splits.train), ("Validation", splits.validation), ("Test", splits.test)):
        if rows:
            multi_intent_count = sum(len(row.intents) > 1 for row in rows)
            out_of_scope_count = sum(not row.intents for row in rows)
            size = _format_count(len(rows), "row")
            yield f"{name}: {size}, {multi_intent_count:,} with several intents, {out_of_scope_count:,} out of scope"
    yield f"{_format_count(len(splits.labels), 'label')}: {quote_names(splits.labels)}"
    if unseen := splits.unseen:
        yield f"{_format_count(len(unseen), 'unseen label')}, with no training row: {quote_names(unseen)}"


def _describe_label_problems(splits: Splits) -> Iterator[str]:
    counts = Counter(intent for row in splits.train for intent in row.intents)
    if rare := sorted((label for label in counts if counts[label] < _MIN_LABEL_ROWS), key=counts.__getitem__):
        count = _format_count(len(rare), "rare label")
        yield f"{count}, with fewer than {_MIN_LABEL_ROWS} training rows: {quote_names(rare)}"
    if meaningless := [label for label in splits.labels if _MEANINGLESS.fullmatch(get_name_key(label))]:
        yield (
            f"Labels whose names carry no meaning: {quote_names(meaningless)}. "
            "The model reads names, so rename them or describe them in `labels`."
        )
    if fallback_labels := [label for label in splits.labels if get_name_key(label) in _OUT_OF_SCOPE]:
        yield f"Trained as ordinary intents: {quote_names(fallback_labels)}. An out-of-scope row has no intent."


def _describe_row_problems(splits: Splits) -> Iterator[str]:
    intent_sets: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
    for row in splits.train:
        intent_sets[get_text_key(row)].add(frozenset(row.intents))
    if contradictory := [text for text, intents in intent_sets.items() if len(intents) > 1]:
        yield (
            f"Contradictory duplicates: {_format_count(len(contradictory), 'training text')} "
            f"repeated with different intents: {quote_names(contradictory, limit=3)}"
        )
    for name, rows in (("validation", splits.validation), ("test", splits.test)):
        if overlap := [row.text for row in rows if get_text_key(row) in intent_sets]:
            yield (
                f"Overlap: {len(overlap):,} of {_format_count(len(rows), f'{name} row')} also in the training rows, "
                f"which inflates the metrics: {quote_names(dict.fromkeys(overlap), limit=3)}"
            )


def _format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
