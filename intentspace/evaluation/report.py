"""A model's results on a test set, rendered for the terminal, as JSON and as HTML."""

import random
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rich.console import Group

from intentspace.data.examples import Example
from intentspace.evaluation.comparison import Comparison
from intentspace.evaluation.confidence import PrecisionCoverage
from intentspace.evaluation.errors import Confusion, Error, count_confusions, find_errors, select_diverse_errors
from intentspace.evaluation.formatting import METRIC_NAMES
from intentspace.evaluation.page import render_page
from intentspace.evaluation.terminal import render_tables
from intentspace.metrics import (
    IntentScore,
    compute_binomial_interval,
    compute_calibration_error,
    compute_intervals,
    compute_metrics,
    per_intent,
    sweep_thresholds,
)
from intentspace.metrics.uncertainty import Interval
from modeling_intent.decision import Result

SAMPLE_SIZE = 1_000
MAX_CONFUSIONS = 15
MAX_ERRORS = 25
THRESHOLDS = [step / 100 for step in range(1, 100)]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Test rows and the pipeline's result for each, in order. `rich.print(evaluation)` shows the tables."""

    examples: Sequence[Example]
    results: Sequence[Result]
    labels: Sequence[str]
    unseen: Collection[str] = ()
    threshold: float = 0.5
    multi_label: bool = True
    title: str = "Evaluation"
    baseline: Evaluation | None = None  # another model's evaluation on the same rows

    def __post_init__(self) -> None:
        if not self.examples:
            raise ValueError("There are no test rows to evaluate.")
        if len(self.results) != len(self.examples):
            raise ValueError(f"There are {len(self.results)} results for {len(self.examples)} test rows.")
        if self.baseline and list(self.baseline.examples) != list(self.examples):
            raise ValueError("`baseline` must be an evaluation on the same rows.")

    def __repr__(self) -> str:
        return f"Evaluation(rows={len(self.examples)}, metrics={self.metrics})"

    @cached_property
    def predictions(self) -> list[Sequence[str]]:
        return [result["intents"] for result in self.results]

    @cached_property
    def references(self) -> list[Sequence[str]]:
        return [example.intents for example in self.examples]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return compute_metrics(self.predictions, self.references, self.labels, self.unseen)

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """The 95% confidence intervals of the main `metrics`, under the same keys."""
        return compute_intervals(self.predictions, self.references, self.labels, self.unseen)

    @cached_property
    def is_correct(self) -> np.ndarray:
        """(rows,) whether the predicted intents are exactly those expected."""
        return np.array([set(a) == set(b) for a, b in zip(self.predictions, self.references, strict=True)])

    @cached_property
    def calibration_error(self) -> float:
        """The expected calibration error of the top score, as the probability that the top label is expected."""
        is_expected = [result["labels"][0] in row for result, row in zip(self.results, self.references, strict=True)]
        return compute_calibration_error([result["scores"][0] for result in self.results], is_expected)

    @cached_property
    def precision_coverage(self) -> PrecisionCoverage:
        return PrecisionCoverage(self.results, self.is_correct)

    @cached_property
    def comparison(self) -> Comparison | None:
        return Comparison(self, self.baseline) if self.baseline else None

    @cached_property
    def per_intent(self) -> dict[str, IntentScore]:
        """The intents that were expected or predicted, those with the most errors first."""
        scores = per_intent(self.predictions, self.references)
        return dict(sorted(scores.items(), key=lambda item: -(item[1].missed + item[1].extra)))

    @cached_property
    def per_intent_intervals(self) -> dict[str, dict[str, Interval | None]]:
        """The 95% confidence intervals of each intent's `precision` and `recall`."""
        return {
            name: {
                key: compute_binomial_interval(score.correct, trials) if trials else None
                for key, trials in (("precision", score.predicted), ("recall", score.support))
            }
            for name, score in self.per_intent.items()
        }

    @cached_property
    def errors(self) -> list[Error]:
        """Every misclassified row, the most confident first."""
        return find_errors(self.examples, self.results, self.threshold)

    @cached_property
    def worst_errors(self) -> list[Error]:
        return select_diverse_errors(self.errors, MAX_ERRORS)

    @cached_property
    def confused_pairs(self) -> list[Confusion]:
        return count_confusions(self.errors)[:MAX_CONFUSIONS]

    @cached_property
    def threshold_curve(self) -> list[dict[str, float]]:
        """The metrics that each threshold would give."""
        limit = None if self.multi_label else 1  # ties for the best label are broken as in the results
        rows = (dict(zip(result["labels"][:limit], result["scores"], strict=False)) for result in self.results)
        scores = np.array([[row.get(label, 0.0) for label in self.labels] for row in rows])
        thresholds = sorted({*THRESHOLDS, self.threshold})
        sweep = sweep_thresholds(scores, self.references, self.labels, thresholds, self.multi_label)
        del sweep["exact_match"]  # the curve has its in-scope and out-of-scope parts
        pairs = (zip(["threshold", *sweep], point, strict=True) for point in np.c_[thresholds, *sweep.values()])
        return [{key: float(value) for key, value in point if not np.isnan(value)} for point in pairs]

    @cached_property
    def sample_indices(self) -> list[int]:
        """The indices of the rows that the page's map shows."""
        count = len(self.examples)
        return sorted(random.Random(0).sample(range(count), min(count, SAMPLE_SIZE)))

    @cached_property
    def intent_tags(self) -> dict[str, str]:
        """Tag the `unseen` intents, and as `unknown` those that were not among the candidate labels."""
        unknown = self.per_intent.keys() - set(self.labels)
        return dict.fromkeys(self.unseen, "unseen") | dict.fromkeys(unknown, "unknown")

    @cached_property
    def overview(self) -> dict[str, list[float | None]]:
        """The headline metrics: overall, then on the seen and the unseen intents if there are any."""
        suffixes = ["", "_seen", "_unseen"] if self.unseen else [""]
        # Exact match within a small group is inflated by the true negatives.
        metrics = {key: value for key, value in self.metrics.items() if not key.startswith("exact_match_")}
        return {key: [metrics.get(key + suffix) for suffix in suffixes] for key in METRIC_NAMES if key in metrics}

    def __rich__(self) -> Group:
        return Group(*render_tables(self))

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain values, ready for JSON."""
        return {
            "title": self.title,
            "rows": len(self.examples),
            "threshold": self.threshold,
            "multi_label": self.multi_label,
            "unseen": sorted(self.unseen),
            "metrics": self.metrics,
            "per_intent": {
                name: {"precision": score.precision, "recall": score.recall, "f1": score.f1, "support": score.support}
                for name, score in self.per_intent.items()
            },
            "confused_pairs": [_serialize_record(confusion) for confusion in self.confused_pairs],
            "worst_errors": [_serialize_record(error) for error in self.worst_errors],
            "threshold_curve": self.threshold_curve,
            "intervals": self.intervals,
            "per_intent_intervals": self.per_intent_intervals,
            "expected_calibration_error": self.calibration_error,
            "precision_coverage": self.precision_coverage.curve,
            "operating_point": self.precision_coverage.operating_point,
            "comparison": self.comparison.to_dict() if self.comparison else None,
        }

    def to_html(self, text_vectors: np.ndarray, label_vectors: np.ndarray) -> str:
        """Render the report as one self-contained page.

        Args:
            text_vectors: (len(sample_indices), H) embeddings for the map.
            label_vectors: (len(labels), H) embeddings for the map.
        """
        return render_page(self, text_vectors, label_vectors)


def _serialize_record(record: Error | Confusion) -> dict[str, Any]:
    """In report.json, the key of the predicted intents is `found`."""
    return {"found" if key == "predicted" else key: value for key, value in asdict(record).items()}
