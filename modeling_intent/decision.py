"""Logits to scores, and scores to intents. Needs no torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Result = dict[str, Any]


def compute_scores(chunk_logits: np.ndarray, text_index: Sequence[int], text_count: int, softmax: bool) -> np.ndarray:
    """Score each text by its chunks' highest logits: (chunks, labels) to (texts, labels). No chunk gives zeros."""
    if np.isnan(chunk_logits).any():
        raise ValueError("The model gave NaN logits: its weights are corrupt, or overflow in this precision.")
    logits = np.full((text_count, chunk_logits.shape[1]), -np.inf)
    np.maximum.at(logits, np.array(text_index, dtype=int), chunk_logits.astype(float))
    log_total = np.logaddexp.reduce(logits, 1, keepdims=True) if softmax else np.logaddexp(0, logits)
    return np.exp(logits - np.nan_to_num(log_total))


def apply_threshold(scores: np.ndarray, threshold: float, multi_label: bool) -> np.ndarray:
    """Mark the labels that score above `threshold`; without `multi_label`, only the best. Both are (rows, labels)."""
    predicted = scores > threshold
    if not multi_label:
        predicted &= np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
    return predicted


def compute_confidences(scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each row's least certain decision, min(lowest predicted score, 1 - highest other score): (rows,)."""
    return np.where(predicted, scores, 1 - scores).min(1)


def build_results(
    texts: Sequence[str],
    scores: np.ndarray,
    names: Sequence[str],
    threshold: float,
    multi_label: bool,
    top_k: int | None = None,
    review_threshold: float | None = None,
) -> list[Result]:
    """One result of the pipeline for each row of `scores` (texts, names). `top_k` cuts all but `intents`."""
    order = np.argsort(-scores, axis=1)
    scores = np.take_along_axis(scores, order, axis=1)
    predicted = apply_threshold(scores, threshold, multi_label)
    counts = predicted.sum(1).tolist()
    ranked_names = np.array(names, dtype=object)[order[:, : top_k and max(top_k, *counts, 0)]].tolist()
    results = [
        {
            "sequence": text,
            "labels": labels[:top_k] if top_k else labels,
            "scores": text_scores,
            "intents": labels[:count],
        }
        for text, labels, text_scores, count in zip(
            texts, ranked_names, scores[:, :top_k].tolist(), counts, strict=True
        )
    ]
    if review_threshold is not None:
        for result, confidence in zip(results, compute_confidences(scores, predicted).tolist(), strict=True):
            result["needs_review"] = confidence <= review_threshold
    return results
