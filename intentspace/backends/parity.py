"""How far a backend's logits are from float32's."""

import json
import random
from importlib.resources import files

import numpy as np
from torch import Tensor

from intentspace.backends.cascade import TokenBatch, compute_log_odds, find_low_margin_rows
from modeling_intent.chunking import batch_chunks
from modeling_intent.decision import apply_threshold, compute_scores
from modeling_intent.modeling_intent import IntentModel

MIN_AGREEMENT = 0.99  # the fraction of rows with the same intents
ERROR_QUANTILE = 0.8  # of the errors that the margin covers; only the largest of the rest can change an answer
MAX_MARGIN = 0.5  # in log-odds


def sample_calibration_inputs(model: IntentModel, count: int, seed: int = 0) -> tuple[list[str], dict[str, str]]:
    """Texts of one to three requests, some made of the model's own labels; and described labels that fit others."""
    inputs, rng = json.loads((files(__package__) / "calibration_inputs.json").read_bytes()), random.Random(seed)
    own = [f"{label.text} {label.description}" for label in model.config.own_labels] or inputs["texts"]
    texts = [" and ".join(rng.choices(own if i % 4 == 3 else inputs["texts"], k=i % 3 + 1)) for i in range(count)]
    return texts, inputs["labels"]


def sample_calibration_batches(model: IntentModel, count: int, seed: int) -> tuple[list[TokenBatch], dict[str, Tensor]]:
    """Those texts as batches, with a very short one and long ones, and the tensors of a label set."""
    texts, labels = sample_calibration_inputs(model, count, seed)
    chunks = model.chunker.split_texts([*texts, "a", *(" ".join(texts[start::10]) for start in range(3))])
    batches = [model.chunker.pad_chunks(batch) for batch in batch_chunks(chunks, 512)]
    return batches, model.encode_labels(None if model.config.intents else labels).tensors


def estimate_margin(
    model: IntentModel, logits: np.ndarray, exact_logits: np.ndarray, gains: np.ndarray
) -> float | None:
    """The margin, per unit of `gains`, that covers most errors of the least certain scores; None if none is enough."""
    log_odds, exact_log_odds = compute_log_odds(model, logits), compute_log_odds(model, exact_logits)
    least_certain = np.abs(exact_log_odds).argsort(None)[: len(logits)]
    errors = np.abs(log_odds - exact_log_odds)
    if not np.quantile(errors.flat[least_certain], ERROR_QUANTILE) <= MAX_MARGIN or np.isnan(logits).any():
        return None
    margin = round(float(np.quantile((errors / gains).flat[least_certain], ERROR_QUANTILE)), 4)  # 0 in float32
    rule = model.config.threshold, model.config.multi_label
    predicted, expected = (
        apply_threshold(compute_scores(x, range(len(x)), len(x), model.config.uses_softmax), *rule)
        for x in (logits, exact_logits)
    )
    agrees = (predicted == expected).all(1) | find_low_margin_rows(log_odds, margin * gains, *rule)
    return margin if agrees.mean() >= MIN_AGREEMENT else None
