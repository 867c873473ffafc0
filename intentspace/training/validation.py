"""Scores a model on held-out rows, and fits its decision threshold and its review threshold there."""

import logging
import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from intentspace.backends.distributed import detect_sharded
from intentspace.data import Example
from intentspace.metrics import compute_binomial_interval, sweep_thresholds
from modeling_intent.configuration_intent import IntentConfig
from modeling_intent.decision import apply_threshold, compute_confidences
from modeling_intent.modeling_intent import IntentModel
from modeling_intent.pipeline_intent import IntentPipeline

logger = logging.getLogger(__name__)

MIN_OUT_OF_SCOPE_WEIGHT = 0.2  # labelled sets hold far fewer such rows than real traffic does
PRECISION_CONFIDENCE = 0.975  # above the usual 0.95, because the bound is taken at every cutoff


class ScoredRows(NamedTuple):
    """Rows that a model did not train on."""

    scores: np.ndarray  # (rows, labels)
    targets: np.ndarray  # (rows, labels)
    labels: Sequence[str]

    def list_names(self, mask: np.ndarray) -> list[list[str]]:
        """The labels that each row of `mask` (rows, labels) marks."""
        return [list(compress(self.labels, row)) for row in mask.tolist()]

    def predict_intents(self, config: IntentConfig) -> np.ndarray:
        return apply_threshold(self.scores, config.threshold, config.multi_label)

    def find_exact_matches(self, config: IntentConfig) -> np.ndarray:
        return (self.predict_intents(config) == self.targets).all(1)


def score_rows(model: IntentModel, rows: Sequence[Example], labels: Sequence[str]) -> ScoredRows:
    """Score `rows` against `labels`."""
    texts, contexts = [row.text for row in rows], [row.context for row in rows]
    results = detect_sharded(IntentPipeline(model, device=model.device), texts, contexts, candidate_labels=labels)
    by_name = (dict(zip(result["labels"], result["scores"], strict=True)) for result in results)
    scores = np.array([[row_scores[label] for label in labels] for row_scores in by_name])
    return ScoredRows(scores, np.array([[label in row.intents for label in labels] for row in rows]), labels)


def score_thresholds(rows: ScoredRows, thresholds: Sequence[float], multi_label: bool) -> np.ndarray:
    """Exact match at each of `thresholds`."""
    metrics = sweep_thresholds(rows.scores, rows.list_names(rows.targets), rows.labels, thresholds, multi_label)
    if not 0 < (fraction := 1 - rows.targets.any(1).mean()) < 1:
        return metrics["exact_match"]
    weight = max(MIN_OUT_OF_SCOPE_WEIGHT, fraction)
    return (1 - weight) * metrics["in_scope_accuracy"] + weight * metrics["out_of_scope_recall"]


def fit_threshold(rows: ScoredRows, config: IntentConfig) -> float:
    """The best threshold. That of `config` is left only for a gain of more than one row."""
    # Without out-of-scope rows nothing shows the cost of a low threshold.
    lowest = 5 if not rows.targets.any(1).all() else 30 if config.multi_label else 20
    thresholds = np.arange(lowest, 96) / 100
    scores = score_thresholds(rows, thresholds.tolist(), config.multi_label)
    smoothed = np.convolve(np.pad(scores, 3, mode="edge"), np.ones(7) / 7, mode="valid")
    is_good = smoothed >= smoothed.max() - 1 / len(rows.scores)
    return float(thresholds[np.where(is_good, np.abs(thresholds - config.threshold), np.inf).argmin()])


def fit_review_threshold(rows: ScoredRows, config: IntentConfig, target_precision: float) -> float:
    """The lowest confidence above which the precision's lower bound reaches the target; 1 if there is none."""
    predicted = rows.predict_intents(config)
    has_intent = predicted.any(1)
    confidences = compute_confidences(rows.scores, predicted)[has_intent]
    order = np.argsort(-confidences)
    correct_counts, counts = rows.find_exact_matches(config)[has_intent][order].cumsum(), np.arange(len(order)) + 1
    lower_bounds, _ = compute_binomial_interval(correct_counts, counts, PRECISION_CONFIDENCE, one_sided=True)
    cutoffs = np.nextafter(confidences[order], 0)
    is_valid = (lower_bounds >= target_precision) & (np.diff(cutoffs, append=-1) < 0)  # equal confidences go together
    if not is_valid.any():
        logger.warning(
            "Every result will need review: `target_precision` %g takes at least %d confident held-out answers "
            "without an error, and more with errors; %d of %d were right. Add labelled rows, or lower the target.",
            target_precision,
            math.ceil(math.log(1 - PRECISION_CONFIDENCE) / math.log(target_precision)),
            correct_counts.max(initial=0),
            len(counts),
        )
        return 1.0
    index = np.flatnonzero(is_valid)[-1]
    logger.info(
        "%.1f%% of the held-out rows are answered without review, with precision %.3f (at least %.3f)",
        *(100 * counts[index] / len(predicted), correct_counts[index] / counts[index], lower_bounds[index]),
    )
    return float(cutoffs[index])
