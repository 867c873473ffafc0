"""Classification metrics over intent names, computed by scikit-learn on sparse indicator matrices."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

Rows = Sequence[Collection[str]]


class IntentScore(NamedTuple):
    """One intent's row counts and ratios. A ratio whose denominator is zero is None."""

    correct: int
    predicted: int
    support: int
    missed: int
    extra: int
    precision: float | None
    recall: float | None
    f1: float | None


def per_intent(predictions: Rows, references: Rows, labels: Iterable[str] | None = None) -> dict[str, IntentScore]:
    """Compute the precision, recall, F1 and support of each intent.

    Args:
        predictions: The predicted intents of each row.
        references: The expected intents of each row.
        labels: Intents to list first, in this order, even if no row has them.
    """
    names = list(dict.fromkeys(chain(() if labels is None else labels, _collect_names(predictions, references))))
    predicted, expected = _binarize(predictions, names), _binarize(references, names)
    counts = (np.ravel(matrix.sum(0)).tolist() for matrix in (predicted.multiply(expected), predicted, expected))
    return {name: _score_intent(*row) for name, *row in zip(names, *counts, strict=False)}


def compute_metrics(
    predictions: Rows, references: Rows, labels: Iterable[str] | None = None, unseen: Iterable[str] = ()
) -> dict[str, float]:
    """Score predicted intents against expected intents.

    Args:
        predictions: The predicted intents of each row, best first.
        references: The expected intents of each row. An empty row is out of scope.
        labels: The candidate labels; by default every name that occurs. Other names still count in overall metrics.
        unseen: The labels without training rows. Adds the first three lines below for the seen and the unseen labels,
            with the suffixes `_seen` and `_unseen`, and as LABAN's `f1_s` and `f1_u`.

    Returns:
        The metrics that are defined, out of:
        - `exact_match`, `micro_f1`, `macro_f1`. The macro average is over the predicted or expected intents.
        - `f1_a`: LABAN's F1, averaged over rows. A row with nothing predicted and nothing expected scores 0.
        - `accuracy`, `weighted_f1`: DIR's metrics, on each row's first prediction, if no row expects several intents.
        - `in_scope_accuracy` (exact match on in-scope rows) and `out_of_scope_recall`, if some row is out of scope.
    """
    from sklearn.metrics import accuracy_score, f1_score, recall_score  # takes a second to import

    names = _collect_names(predictions, references)
    if not len(references):
        return {}
    groups = [("", "f1_a", names)]
    if unseen := set(unseen):
        seen = set(names if labels is None else labels) - unseen
        for suffix, row_f1_key, members in (("_seen", "f1_s", seen), ("_unseen", "f1_u", unseen)):
            if group := [name for name in names if name in members]:
                groups.append((suffix, row_f1_key, group))
    support = np.array([len(set(row)) for row in references])

    metrics = {}
    for suffix, row_f1_key, group in groups:
        expected, predicted = _binarize(references, group), _binarize(predictions, group)
        metrics[f"exact_match{suffix}"] = accuracy_score(expected, predicted)
        for average in ("micro", "macro"):
            metrics[f"{average}_f1{suffix}"] = f1_score(expected, predicted, average=average, zero_division=np.nan)
        metrics[row_f1_key] = f1_score(expected, predicted, average="samples", zero_division=0)
        if support.max() <= 1:
            # Counted over all rows: an unseen row that is predicted as a seen intent lowers the seen F1.
            first = _binarize([list(row)[:1] for row in predictions], group)
            if not suffix:
                metrics["accuracy"] = accuracy_score(expected, first)
            if expected.nnz:
                metrics.setdefault(f"accuracy{suffix}", recall_score(expected, first, average="micro"))
                metrics[f"weighted_f1{suffix}"] = f1_score(expected, first, average="weighted", zero_division=0)
        if not suffix and not support.all():
            for key, subset in (("in_scope_accuracy", support > 0), ("out_of_scope_recall", support == 0)):
                metrics[key] = accuracy_score(expected[subset], predicted[subset]) if subset.any() else np.nan
    return {key: float(value) for key, value in metrics.items() if not np.isnan(value)}


def _collect_names(predictions: Rows, references: Rows) -> list[str]:
    """Validate the rows, and return every name in them, sorted."""
    if len(predictions) != len(references):
        raise ValueError(f"There are {len(predictions)} predictions for {len(references)} references.")
    if any(isinstance(row, str) for row in chain(predictions, references)):
        raise ValueError("Each row must be a list of intent names, not a string.")
    return sorted(set(chain(*predictions, *references)))


def _binarize(rows: Rows, names: Sequence[str]) -> Any:
    """Build a sparse (rows, names + 2) matrix. scikit-learn needs two columns to treat it as multi-label."""
    from sklearn.preprocessing import MultiLabelBinarizer

    columns = {name: index for index, name in enumerate(names)}
    binarizer = MultiLabelBinarizer(classes=range(len(names) + 2), sparse_output=True)
    return binarizer.fit_transform([columns[name] for name in row if name in columns] for row in rows)


def _score_intent(correct: int, predicted: int, support: int) -> IntentScore:
    fractions = (correct, predicted), (correct, support), (2 * correct, predicted + support)
    ratios = (numerator / denominator if denominator else None for numerator, denominator in fractions)
    return IntentScore(correct, predicted, support, support - correct, predicted - correct, *ratios)
