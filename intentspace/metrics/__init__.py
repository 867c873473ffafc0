"""Metrics for intent detection, as plain functions over label names.

`evaluate.load(EVALUATE_MODULE)` gives the same metrics through Hugging Face's `evaluate`.
"""

from pathlib import Path

from intentspace.metrics.scores import IntentScore, compute_metrics, per_intent
from intentspace.metrics.thresholds import sweep_thresholds
from intentspace.metrics.uncertainty import (
    compute_binomial_interval,
    compute_calibration_error,
    compute_intervals,
    compute_mcnemar_p_value,
)

EVALUATE_MODULE = str(Path(__file__).parent / "intent_metrics")

__all__ = [
    "EVALUATE_MODULE",
    "IntentScore",
    "compute_binomial_interval",
    "compute_calibration_error",
    "compute_intervals",
    "compute_mcnemar_p_value",
    "compute_metrics",
    "per_intent",
    "sweep_thresholds",
]
