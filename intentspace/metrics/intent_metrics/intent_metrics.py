"""`intentspace.metrics.compute_metrics` as an `evaluate` module."""

import datasets
import evaluate

from intentspace.metrics import compute_metrics


class IntentMetrics(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        names = datasets.Sequence(datasets.Value("string"))
        return evaluate.MetricInfo(
            description="Exact match and F1 for intent detection, over all, seen and unseen intents.",
            citation="",
            inputs_description=compute_metrics.__doc__,
            features=datasets.Features({"predictions": names, "references": names}),
        )

    _compute = staticmethod(compute_metrics)
