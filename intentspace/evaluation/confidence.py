"""Precision against coverage: how many results can be acted on, if those with a low confidence are deferred."""

from collections.abc import Sequence

import numpy as np

from intentspace.metrics import compute_binomial_interval
from modeling_intent.decision import Result

SUMMARY_CUTOFFS = (0.0, 0.6, 0.8, 0.9, 0.95, 0.99)
CURVE_POINT_COUNT = 100


def compute_confidence(result: Result) -> float:
    """Return the least certain decision of a result: min(lowest predicted score, 1 - highest other score)."""
    scores, count = result["scores"], len(result["intents"])  # the intents are the first labels
    return min([*scores[:count], *(1 - score for score in scores[count : count + 1])])


class PrecisionCoverage:
    """Among the results that have an intent, the fraction that is exactly right against their fraction of all rows.

    Each point has `rows`, `coverage`, `precision` and the 95% interval `precision_lower` to `precision_upper`. A
    selection of no rows has no precision.

    Attributes:
        curve: A point for each percentile of the confidence, with its `min_confidence`.
        summary: A point for each of `SUMMARY_CUTOFFS`, with its `min_confidence`.
        operating_point: The point of the results that do not need review, if the results have `needs_review`.
    """

    def __init__(self, results: Sequence[Result], is_correct: np.ndarray) -> None:
        has_intent = np.array([bool(result["intents"]) for result in results])
        confidences = np.array([compute_confidence(result) for result in results])

        def measure_cutoff(cutoff: float) -> dict[str, float]:
            return {"min_confidence": float(cutoff)} | _measure_rows(has_intent & (confidences >= cutoff), is_correct)

        ranked = np.sort(confidences[has_intent])
        self.curve = [measure_cutoff(cutoff) for cutoff in np.unique(ranked[:: len(ranked) // CURVE_POINT_COUNT + 1])]
        self.summary = [measure_cutoff(cutoff) for cutoff in SUMMARY_CUTOFFS]
        self.operating_point = None
        if "needs_review" in results[0]:
            is_accepted = np.array([not result["needs_review"] for result in results])
            self.operating_point = _measure_rows(has_intent & is_accepted, is_correct)

    @property
    def table_rows(self) -> dict[str, dict[str, float]]:
        """The summary and the operating point, by their headings in the terminal and the page."""
        rows = {f"Confidence >= {point['min_confidence']:g}": point for point in self.summary}
        return rows | ({"No review needed": self.operating_point} if self.operating_point else {})


def _measure_rows(is_selected: np.ndarray, is_correct: np.ndarray) -> dict[str, float]:
    count, correct_count = int(is_selected.sum()), int(is_correct[is_selected].sum())
    point = {"rows": count, "coverage": count / len(is_selected)}
    if count:
        lower, upper = map(float, compute_binomial_interval(correct_count, count))
        point |= {"precision": correct_count / count, "precision_lower": lower, "precision_upper": upper}
    return point
