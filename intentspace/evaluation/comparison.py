"""A paired comparison of a model with a baseline on the same rows."""

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from intentspace.metrics import compute_mcnemar_p_value

if TYPE_CHECKING:
    from intentspace.evaluation.report import Evaluation

SIGNIFICANCE_LEVEL = 0.05


class IntentChange(NamedTuple):
    """One intent's F1 under both models, and the rows on which the decision about it became correct or incorrect."""

    baseline_f1: float | None
    f1: float | None
    fixed: int
    broken: int


class Comparison:
    """What changed between the `baseline` evaluation and the `current` one.

    Attributes:
        fixed: The indices of the rows that only the current model gets exactly right.
        broken: The indices of the rows that only the baseline gets exactly right.
        p_value: The exact McNemar test's two-sided p-value for those two counts.
        per_intent: The change of each intent that either model predicts or a row expects, the largest net loss first.
    """

    def __init__(self, current: Evaluation, baseline: Evaluation) -> None:
        self.current, self.baseline = current, baseline
        self.fixed: list[int] = np.flatnonzero(current.is_correct & ~baseline.is_correct).tolist()
        self.broken: list[int] = np.flatnonzero(baseline.is_correct & ~current.is_correct).tolist()
        self.p_value = compute_mcnemar_p_value(len(self.fixed), len(self.broken))

        old, new = (
            {(error.index, name) for error in evaluation.errors for name in error.missed + error.extra}
            for evaluation in (baseline, current)
        )
        fixed, broken = Counter(name for _, name in old - new), Counter(name for _, name in new - old)
        old_f1, new_f1 = ({name: score.f1 for name, score in x.per_intent.items()} for x in (baseline, current))
        names = sorted(old_f1 | new_f1, key=lambda name: (fixed[name] - broken[name], name))
        self.per_intent = {
            name: IntentChange(old_f1.get(name), new_f1.get(name), fixed[name], broken[name]) for name in names
        }

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def changed_intents(self) -> dict[str, IntentChange]:
        return {name: change for name, change in self.per_intent.items() if change.fixed or change.broken}

    def describe_result(self) -> str:
        """State the counts and the conclusion of the test."""
        direction = "better" if len(self.fixed) > len(self.broken) else "worse"
        conclusion = f"Significantly {direction} than" if self.is_significant else "No significant difference from"
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        counts = f"{len(self.fixed):,} fixed, {len(self.broken):,} broken"
        return f"{conclusion} the baseline: {counts} (exact McNemar test, {p_value})."

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values, ready for JSON."""
        return {
            "baseline_threshold": self.baseline.threshold,
            "baseline_metrics": self.baseline.metrics,
            "p_value": self.p_value,
            "significant": self.is_significant,
            "per_intent": {name: change._asdict() for name, change in self.per_intent.items()},
            "fixed": [self.describe_row(index) for index in self.fixed],
            "broken": [self.describe_row(index) for index in self.broken],
        }

    def describe_row(self, index: int) -> dict[str, Any]:
        """Return the row at `index` with both models' intents, under the keys of report.json."""
        return {
            "index": index,
            "text": self.current.examples[index].text,
            "context": list(self.current.examples[index].context),
            "expected": list(self.current.references[index]),
            "found": list(self.current.predictions[index]),
            "baseline_found": list(self.baseline.predictions[index]),
        }
