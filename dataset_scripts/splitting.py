"""Splits that upstream does not give. They are hash-based, so identical across Python versions and machines."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Literal

from .corpus import SPLITS, RawFiles, Row, RowsBySplit
from .formats import read_table

SEED = 0

SplitSizes = dict[str, int]  # split -> number of rows


def hash_to_unit_interval(key: object) -> float:
    """Map `key` to a deterministic, uniformly distributed number in [0, 1)."""
    return int.from_bytes(hashlib.sha256(f"{SEED}:{key}".encode()).digest()[:6]) / 2**48


def split_stratified(rows: list[Row], get_split_sizes: Callable[[str, int], SplitSizes]) -> RowsBySplit:
    """Assign single-intent rows to splits pseudo-randomly, preserving their order.

    `get_split_sizes(intent, count)` returns each split's row count for an intent. Remaining rows are dropped.
    """
    by_intent = defaultdict(list)
    for index, row in enumerate(rows):
        by_intent[row.intents[0]].append(index)
    indices_by_split: dict[str, list[int]] = {split: [] for split in SPLITS}
    for intent, indices in by_intent.items():
        shuffled = sorted(indices, key=hash_to_unit_interval)
        for split, count in get_split_sizes(intent, len(shuffled)).items():
            indices_by_split[split] += shuffled[:count]
            shuffled = shuffled[count:]
    return {split: [rows[index] for index in sorted(indices)] for split, indices in indices_by_split.items()}


def compute_holdout_sizes(count: int, percent: int) -> SplitSizes:
    """Divide `count` rows between train and validation; neither is empty if `count` is at least 2."""
    validation = min(max(1, count * percent // 100), count // 2)
    return {"validation": validation, "train": count - validation}


def deduplicate_rows(rows: list[Row]) -> list[Row]:
    """Collapse whitespace, and merge rows whose texts differ only in case. If their intents differ, the later wins."""
    unique: dict[str, Row] = {}
    for text, intents in rows:
        row = Row(" ".join(text.split()), intents)
        if unique.setdefault(row.text.lower(), row).intents != intents:
            unique[row.text.lower()] = row
    return list(unique.values())


def build_evaluation_splits(test: list[Row], validation: list[Row]) -> RowsBySplit:
    """Deduplicate both splits, and drop the validation rows with a text of `test` or a label that `test` lacks."""
    test = deduplicate_rows(test)
    labels = {intent for row in test for intent in row.intents}
    validation = [row for row in validation if labels.issuperset(row.intents)]
    return {"validation": deduplicate_rows(test + validation)[len(test) :], "test": test}


def read_dir_paper_splits(
    files: RawFiles, *, setting: Literal["zsid", "gzsid", "table4"], seen: Collection[str], unseen: Collection[str]
) -> RowsBySplit:
    """Split a pooled `label<TAB>text` file as Si et al. (2021) do, with 5% of the training rows for validation."""

    def get_split_sizes(intent: str, count: int) -> SplitSizes:
        training = count if setting == "zsid" else count * 7 // 10
        # The paper's GZSID takes one row fewer than 30% from every class, seen or not.
        sampled = max(0, count * 3 // 10 - 1)
        if intent in seen:
            test = sampled if setting == "gzsid" else count - training
            return compute_holdout_sizes(training, percent=5) | {"test": test}
        if intent in unseen:
            return {"test": sampled if setting == "gzsid" else count}
        return {}

    (path,) = files.values()
    return split_stratified([Row(text, [label]) for label, text, *_ in read_table(path, columns=2)], get_split_sizes)
