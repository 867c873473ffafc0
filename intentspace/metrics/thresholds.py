"""Metrics as functions of the decision threshold."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike


def sweep_thresholds(
    scores: ArrayLike,
    references: Sequence[Collection[str]],
    labels: Sequence[str],
    thresholds: ArrayLike,
    multi_label: bool,
) -> dict[str, np.ndarray]:
    """Compute the metrics that each threshold would give, with a binary search for each threshold.

    Args:
        scores: (rows, labels) scores. A label is predicted when its score is above the threshold.
        references: The expected intents of each row. A row that expects a name outside `labels` never matches.
        labels: The name of each column of `scores`.
        thresholds: (T,) thresholds, in any order.
        multi_label: If false, only the best label of a row can be predicted.

    Returns:
        (T,) arrays: `exact_match`, `micro_f1`, `in_scope_accuracy` and `out_of_scope_recall`. A metric that no row
        defines is omitted. `micro_f1` is NaN at a threshold where nothing is predicted and nothing is expected.
    """
    scores, thresholds = np.asarray(scores, dtype=float), np.asarray(thresholds, dtype=float)
    if not len(references):
        return {}
    if scores.shape != (shape := (len(references), len(labels))):
        raise ValueError(f"`scores` has shape {scores.shape}; expected (rows, labels) = {shape}.")
    if not multi_label:
        scores = np.where(np.arange(len(labels)) == scores.argmax(1)[:, None], scores, -np.inf)
    columns = {label: index for index, label in enumerate(labels)}
    expected = np.zeros(shape, dtype=bool)
    for row, names in zip(expected, references, strict=True):
        row[[columns[name] for name in names if name in columns]] = True
    support = np.array([len(set(names)) for names in references])

    def count_above(values: np.ndarray) -> np.ndarray:
        return values.size - np.searchsorted(np.sort(values, axis=None), thresholds, side="right")

    # A row matches exactly when: its highest unexpected score <= threshold < its lowest expected score.
    lower = scores.max(1, where=~expected, initial=-np.inf)
    upper = scores.min(1, where=expected, initial=np.inf)
    can_match = (lower < upper) & (expected.sum(1) == support)
    subsets = {"exact_match": support >= 0, "in_scope_accuracy": support > 0, "out_of_scope_recall": support == 0}
    metrics = {
        key: (count_above(upper[subset & can_match]) - count_above(lower[subset & can_match])) / subset.sum()
        for key, subset in subsets.items()
        if subset.any()
    }
    if (denominator := count_above(scores) + support.sum()).any():
        metrics["micro_f1"] = 2 * count_above(scores[expected]) / np.where(denominator, denominator, np.nan)
    return metrics
