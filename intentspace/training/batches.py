"""The endless, seeded stream of batches that training draws from."""

import random
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from intentspace.data import Example
from intentspace.training.arguments import TrainingArguments
from modeling_intent.labels import Label

# A model that counts intents by the word "and" fails on real messages, so most joins have another word or none.
CONNECTORS = (" and ", " and ", " and also ", " and then ", ", ", ". ", " ", " ", " plus ", ". Also, ", " then ", "; ")
BATCHES_PER_SORT = 16
LABELS_PER_STEP = 64


class Batch(NamedTuple):
    """Rows, and the labels that they are scored against. Their other intents do not count."""

    examples: list[Example]
    labels: tuple[Label, ...]


def join_examples(parts: Sequence[Example], rng: random.Random) -> Example:
    """Make one utterance of several."""
    text = parts[0].text
    for part in parts[1:]:
        text = (text.rstrip(".?!") if rng.random() < 0.6 else text) + rng.choice(CONNECTORS) + part.text
    return Example(text, tuple(dict.fromkeys(intent for part in parts for intent in part.intents)), parts[0].context)


def group_by_length(rows: list[Example], size: int, rng: random.Random) -> list[list[Example]]:
    """Cut rows into batches of similar length, which need little padding, in random order."""
    rows = sorted(rows, key=lambda row: len(row.text) + sum(map(len, row.context)))
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    return rng.sample(groups, len(groups))


def generate_batches(
    rows: Sequence[Example], labels: Sequence[Label], negatives: Sequence[Example], arguments: TrainingArguments
) -> Iterator[Batch]:
    """Go through the rows again and again, mixing in off-topic text and joined rows as `arguments` says."""
    rng = random.Random(arguments.seed)
    shuffled = (row for _ in count() for row in rng.sample(rows, len(rows)))
    has_several = sum(len(row.intents) > 1 for row in rows) > len(rows) / 10
    joined_fraction = 0.0 if has_several else arguments.joined_fraction
    by_name = {label.name: label for label in labels}

    def sample_row() -> Example:
        return rng.choice(negatives) if negatives and rng.random() < arguments.negative_fraction else next(shuffled)

    def compose_row() -> Example:
        parts = rng.choice((2, 2, 2, 3)) if rng.random() < joined_fraction else 1
        return join_examples([sample_row() for _ in range(parts)], rng)

    def sample_labels(examples: list[Example]) -> tuple[Label, ...]:
        if not arguments.label_dropout:
            return tuple(labels)
        needed = [by_name[intent] for example in examples for intent in example.intents]
        chosen = list(dict.fromkeys(needed + rng.sample(labels, min(len(labels), LABELS_PER_STEP))))
        chosen = chosen[: max(LABELS_PER_STEP, len(set(needed)))]
        return tuple([label for label in chosen if rng.random() >= arguments.label_dropout] or chosen)

    while True:
        pool = [compose_row() for _ in range(arguments.train_batch_size * BATCHES_PER_SORT)]
        for examples in group_by_length(pool, arguments.train_batch_size, rng):
            yield Batch(examples, sample_labels(examples))
