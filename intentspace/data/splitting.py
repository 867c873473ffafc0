"""Zero-shot and few-shot experiments on any data: seeded functions from `Splits` to `Splits` that keep every label."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from .examples import Example, Splits, get_text_key

VALIDATION_FRACTION = 0.1
MAX_VALIDATION_ROWS = 2_000
MIN_TRAINING_ROWS = 7  # validation never takes a label below this

_FSPS_UNSEEN = (
    "UPDATE_DIRECTIONS",
    "GET_CONTACT",
    "GET_LOCATION_SCHOOL",
    "GET_INFO_ROUTE",
    "NEGATION",
    "GET_EVENT_ATTENDEE_AMOUNT",
    "GET_LOCATION_WORK",
    "GET_INFO_ROAD_CONDITION",
    "GET_DIRECTIONS",
    "GET_ESTIMATED_DEPARTURE",
    "GET_LOCATION",
)

# The unseen intents of the LABAN paper's Figure 2, by corpus and number of seen intents.
LABAN_UNSEEN: dict[str, dict[int, tuple[str, ...]]] = {
    "mixatis": {
        16: ("atis_airfare",),
        14: ("atis_flight", "atis_distance", "atis_airfare"),
        13: ("atis_ground_fare", "atis_cheapest", "atis_distance", "atis_airfare"),
        12: ("atis_flight_no", "atis_flight_time", "atis_cheapest", "atis_distance", "atis_airfare"),
    },
    "mixsnips": {
        6: ("GetWeather",),
        5: ("AddToPlaylist", "BookRestaurant"),
        4: ("SearchCreativeWork", "SearchScreeningEvent", "BookRestaurant"),
        3: ("PlayMusic", "RateBook", "SearchScreeningEvent", "BookRestaurant"),
    },
    "fsps": {19: _FSPS_UNSEEN[:6], 17: _FSPS_UNSEEN[:8], 15: _FSPS_UNSEEN[:10], 14: _FSPS_UNSEEN},
}
LABAN_TABLE_3_SEEN = {"mixatis": 14, "mixsnips": 5, "fsps": 17}


def hold_out_intents(splits: Splits, unseen: Collection[str], fraction: float = 0.0, seed: int = 42) -> Splits:
    """Drop every training and validation row that has one of these intents, but for a random `fraction` of them."""
    _check_unseen(splits, unseen, fraction)
    rng = random.Random(seed)

    def drop_rows(rows: list[Example]) -> list[Example]:
        held_out = _find_rows(rows, unseen)
        rng.shuffle(held_out)
        return _partition_rows(rows, held_out[_count_fraction(len(held_out), fraction) :])[1]

    return replace(splits, train=drop_rows(splits.train), validation=drop_rows(splits.validation))


def sample_intents(splits: Splits, count: int, seed: int = 42) -> list[str]:
    """Draw `count` of the intents that have training rows."""
    seen = sorted(set(splits.labels) - set(splits.unseen))
    if not 0 <= count <= len(seen):
        raise ValueError(f"Cannot draw {count} intents: {len(seen)} have training rows.")
    return sorted(random.Random(seed).sample(seen, count))


def sample_few_shot(splits: Splits, rows_per_label: int, seed: int = 42) -> Splits:
    """Keep `rows_per_label` training rows of each intent, and as many out of scope. Validation is untouched.

    A row counts for each of its intents, so an intent gets more only when another cannot be filled without it.
    """
    if rows_per_label < 1:
        raise ValueError(f"`shots` must be at least 1, not {rows_per_label}.")
    order = random.Random(seed).sample(range(len(splits.train)), len(splits.train))
    counts: Counter[str | None] = Counter()
    kept: set[int] = set()
    for quantifier in (all, any):  # first the rows that overfill no intent, then those that some intent still needs
        for index in order:
            classes = _get_classes(splits.train[index])
            if index not in kept and quantifier(counts[name] < rows_per_label for name in classes):
                kept.add(index)
                counts.update(classes)
    return replace(splits, train=_partition_rows(splits.train, kept)[0])


def build_laban_split(splits: Splits, unseen: Collection[str], fraction: float = 0.0, seed: int = 42) -> Splits:
    """The LABAN paper's split_function, which uses the training rows alone.

    Every row with an unseen intent is a test row, but for the first `fraction` of them. The rest is split 70/30 into
    training and validation.
    """
    from sklearn.model_selection import train_test_split

    _check_unseen(splits, unseen, fraction)
    held_out, pool = _partition_rows(splits.train, _find_rows(splits.train, unseen))
    kept_count = _count_fraction(len(held_out), fraction)
    pool, test = pool + held_out[:kept_count], held_out[kept_count:]
    if len(pool) < 2 or not test:
        raise ValueError(f"Holding out these intents leaves {len(pool)} rows to train on and {len(test)} to test on.")
    train, validation = train_test_split(pool, test_size=0.3, random_state=seed)
    return replace(splits, train=train, validation=validation, test=test)


def split_validation(splits: Splits, seed: int = 42) -> Splits:
    """Move about a tenth of the training rows to validation, unless there is validation data already.

    Rare labels give no rows, so a tiny set may get no validation. Copies of a text stay on one side.

    Args:
        splits: The data to split.
        seed: The seed for the choice of rows.
    """
    if splits.validation:
        return splits
    copies = defaultdict(list)
    for index, example in enumerate(splits.train):
        copies[get_text_key(example)].append(index)
    groups = list(copies.values())
    random.Random(seed).shuffle(groups)

    size = min(round(VALIDATION_FRACTION * len(splits.train)), MAX_VALIDATION_ROWS)
    remaining = Counter(name for example in splits.train for name in _get_classes(example))
    moved: list[int] = []
    for group in groups:
        if len(moved) + len(group) > size:
            continue
        taken = Counter(name for index in group for name in _get_classes(splits.train[index]))
        if all(remaining[name] - count >= MIN_TRAINING_ROWS for name, count in taken.items()):
            remaining.subtract(taken)
            moved += group
    validation, train = _partition_rows(splits.train, moved)
    return replace(splits, train=train, validation=validation)


@dataclass(frozen=True)
class SplitConfig:
    """A zero-shot or few-shot experiment. The default changes nothing.

    Args:
        unseen: The intents to hold out.
        random_unseen: Or the number of intents to hold out, sampled at random.
        laban_split: Or the number of seen intents in the LABAN paper's split.
        shots: The number of training rows to keep for each label.
        unseen_fraction: The fraction of the held-out rows to keep.
        seed: The seed for every random choice.
    """

    unseen: Sequence[str] = ()
    random_unseen: int | None = None
    laban_split: int | None = None
    shots: int | None = None
    unseen_fraction: float = 0.0
    seed: int = 42

    def __post_init__(self) -> None:
        mode_count = bool(self.unseen) + (self.random_unseen is not None) + (self.laban_split is not None)
        if mode_count > 1:
            raise ValueError("Give only one of `unseen`, `random_unseen` and `laban_split`.")
        if self.unseen_fraction and not mode_count:
            raise ValueError("`unseen_fraction` needs one of `unseen`, `random_unseen` and `laban_split`.")
        if self.unseen_fraction and self.shots is not None:
            raise ValueError("`shots` and `unseen_fraction` both say how many rows an intent gets: give only one.")

    def select_unseen(self, splits: Splits, corpus_name: str | None = None) -> list[str]:
        """Return the intents that `apply` holds out, given the same arguments."""
        if self.random_unseen is not None:
            return sample_intents(splits, self.random_unseen, self.seed)
        if self.laban_split is None:
            return list(self.unseen)
        if corpus_name not in LABAN_UNSEEN:
            raise ValueError(f"`laban_split` is defined only for these corpora: {', '.join(LABAN_UNSEEN)}.")
        by_count = LABAN_UNSEEN[corpus_name]
        if self.laban_split not in by_count:
            counts = ", ".join(map(str, by_count))
            raise ValueError(f"`laban_split` on {corpus_name} takes one of {counts}, not {self.laban_split}.")
        return list(by_count[self.laban_split])

    def apply(self, splits: Splits, corpus_name: str | None = None) -> Splits:
        """Return the experiment's splits.

        Args:
            splits: The whole data.
            corpus_name: The bundled corpus that it is, which `laban_split` requires.
        """
        split = hold_out_intents if self.laban_split is None else build_laban_split
        splits = split(splits, self.select_unseen(splits, corpus_name), self.unseen_fraction, self.seed)
        # Someone with K rows a label has no validation set either.
        return splits if self.shots is None else replace(sample_few_shot(splits, self.shots, self.seed), validation=[])


def _check_unseen(splits: Splits, unseen: Collection[str], fraction: float) -> None:
    if unknown := sorted(set(unseen) - set(splits.labels)):
        hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(unknown[0], splits.labels, n=1))
        raise ValueError(f"Cannot hold out {unknown[0]!r}: the data has no such intent.{hint}")
    if not 0 <= fraction < 1:
        raise ValueError(f"`unseen_fraction` must be at least 0 and below 1 (0.05 is 5%), not {fraction}.")


def _count_fraction(count: int, fraction: float) -> int:
    """Round up, so that a few-shot run never silently becomes a zero-shot one."""
    return math.ceil(round(count * fraction, 6))


def _get_classes(example: Example) -> set[str | None]:
    """Return a row's intents, with out of scope as a class of its own."""
    return set(example.intents) or {None}


def _find_rows(rows: list[Example], intents: Collection[str]) -> list[int]:
    names = set(intents)
    return [index for index, example in enumerate(rows) if not names.isdisjoint(example.intents)]


def _partition_rows(rows: list[Example], indices: Collection[int]) -> tuple[list[Example], list[Example]]:
    """Return the rows at `indices` and the others, each in their original order."""
    chosen = set(indices)
    return [rows[index] for index in sorted(chosen)], [row for index, row in enumerate(rows) if index not in chosen]
