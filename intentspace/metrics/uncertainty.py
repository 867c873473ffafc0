"""Confidence intervals, a paired significance test, and the calibration of scores."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from intentspace.metrics.scores import Rows

type Interval = tuple[float, float]


def compute_binomial_interval(
    successes: ArrayLike, trials: ArrayLike, confidence: float = 0.95, one_sided: bool = False
) -> tuple[Any, Any]:
    """Compute the exact (Clopper-Pearson) bounds of a proportion, element-wise. Zero trials give (0, 1).

    Args:
        successes: The number of successes.
        trials: The number of trials.
        confidence: The probability that the interval contains the true proportion.
        one_sided: Give each bound that probability by itself, as a guaranteed minimum or maximum needs.

    Returns:
        The lower bounds and the upper bounds: floats, if the arguments are scalars.
    """
    from scipy.special import betaincinv

    successes = np.asarray(successes, dtype=float)
    failures = np.asarray(trials) - successes
    if not 0 < confidence < 1 or np.any(successes < 0) or np.any(failures < 0):
        raise ValueError("Expected 0 <= `successes` <= `trials` and 0 < `confidence` < 1.")
    tail = (1 - confidence) / (1 if one_sided else 2)
    lower = np.where(successes > 0, betaincinv(successes, failures + 1, tail), 0.0)
    upper = np.where(failures > 0, betaincinv(successes + 1, failures, 1 - tail), 1.0)
    return lower[()], upper[()]


def compute_intervals(
    predictions: Rows, references: Rows, labels: Iterable[str] = (), unseen: Collection[str] = ()
) -> dict[str, Interval]:
    """Compute 95% confidence intervals, under the keys of `compute_metrics`, treating rows as independent samples.

    Args:
        predictions: The predicted intents of each row.
        references: The expected intents of each row.
        labels: The candidate labels, which are needed with `unseen`.
        unseen: The labels without training rows.

    Returns:
        Those that are defined of `exact_match`, `in_scope_accuracy`, `out_of_scope_recall` and `micro_f1`, and with
        `unseen` of `micro_f1_seen` and `micro_f1_unseen`.
    """
    pairs = [(set(predicted), set(expected)) for predicted, expected in zip(predictions, references, strict=True)]
    is_correct = np.array([predicted == expected for predicted, expected in pairs], dtype=bool)
    in_scope = np.array([bool(expected) for _, expected in pairs], dtype=bool)
    ratios: dict[str, tuple[np.ndarray, np.ndarray]] = {"exact_match": (is_correct, np.ones(len(pairs)))}
    if not in_scope.all():
        ratios["in_scope_accuracy"] = is_correct & in_scope, in_scope
        ratios["out_of_scope_recall"] = is_correct & ~in_scope, ~in_scope
    groups = {"": set().union(*predictions, *references)}
    if unseen:
        groups |= {"_seen": set(labels) - set(unseen), "_unseen": set(unseen)}
    for suffix, group in groups.items():
        ratios[f"micro_f1{suffix}"] = (
            np.array([2 * len(predicted & expected & group) for predicted, expected in pairs]),
            np.array([len(predicted & group) + len(expected & group) for predicted, expected in pairs]),
        )
    return {key: _compute_ratio_interval(*terms) for key, terms in ratios.items() if terms[1].any()}


def _compute_ratio_interval(numerators: np.ndarray, denominators: np.ndarray) -> Interval:
    """Bound r = sum(a) / sum(b), whose terms are (rows,), as a proportion of r (1 - r) / Var(r) effective rows.

    By the delta method, Var(r) = sum((a - r b)^2) / sum(b)^2. For terms of 0 or 1 this is the exact interval.
    """
    ratio, row_count = numerators.sum() / denominators.sum(), np.count_nonzero(denominators)
    variance = np.square((numerators - ratio * denominators) / denominators.sum()).sum()
    effective_count = min(row_count, ratio * (1 - ratio) / variance) if variance else row_count
    lower, upper = compute_binomial_interval(ratio * effective_count, effective_count)
    return lower, upper


def compute_mcnemar_p_value(fixed_count: int, broken_count: int) -> float:
    """Compute the two-sided p-value of the exact McNemar test, whose null hypothesis is equal accuracy.

    Args:
        fixed_count: The number of rows on which only the second model is correct.
        broken_count: The number of rows on which only the first model is correct.
    """
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(fixed_count, broken_count), fixed_count + broken_count, 0.5)))


def compute_calibration_error(scores: ArrayLike, is_correct: ArrayLike, bin_count: int = 10) -> float:
    """Compute the expected calibration error: the mean of |accuracy - mean score| over bins, weighted by their size.

    Args:
        scores: (rows,) scores between 0 and 1.
        is_correct: (rows,) whether each scored label is correct.
        bin_count: The number of equally wide bins.
    """
    scores = np.asarray(scores, dtype=float)
    bins = (scores * bin_count).astype(int).clip(max=bin_count - 1)
    return float(np.abs(np.bincount(bins, weights=scores - np.asarray(is_correct))).sum() / len(scores))
