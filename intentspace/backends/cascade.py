"""The backend interface, and the rule that sends a row from one backend to the next. Needs no torch."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from modeling_intent.chunking import TokenChunk, batch_chunks
from modeling_intent.decision import compute_scores
from modeling_intent.detection import BATCH_SCORES, DecisionOptions
from modeling_intent.labels import LabelEncoding

CONFIDENT = 2.0  # in log-odds: two labels above it are two intents, and not two candidates for one

type TokenBatch = tuple[np.ndarray, np.ndarray]  # `input_ids` and `attention_mask`


class InferenceBackend:
    """Computes `IntentModel.score_chunks`."""

    name: str
    margin = 0.0  # the error in log-odds that a decision must tolerate, per unit of `compute_error_gains`
    batch_tokens = 1024
    max_padding = 1 / 16  # as a fraction of `batch_tokens`
    width_multiple = 1  # of a batch's padded length

    def score_batches(self, batches: list[TokenBatch], labels: dict[str, Any]) -> np.ndarray:
        """The logits of all rows of `batches`: (rows, labels)."""
        raise NotImplementedError

    def embed_batches(self, batches: list[TokenBatch]) -> np.ndarray:
        """The pooled vectors of all rows of `batches`: (rows, size)."""
        raise NotImplementedError

    def build_batches(self, model: Any, chunks: list[TokenChunk], label_count: int = 1) -> list[TokenBatch]:
        """Batch `chunks`, which are sorted by length, in their order."""
        max_tokens = min(self.batch_tokens, BATCH_SCORES // label_count)
        batches = batch_chunks(chunks, max_tokens, self.max_padding)
        return [model.chunker.pad_chunks(batch, self.width_multiple) for batch in batches]

    def embed_texts(self, model: Any, texts: Sequence[str], by_sentence: bool = False) -> np.ndarray:
        """`IntentModel.embed_texts`: (texts, size)."""
        chunks = model.chunker.split_by_sentence(texts) if by_sentence else model.chunker.split_texts(texts, True)
        chunks.sort(key=lambda chunk: len(chunk.ids))
        index = np.array([chunk.text_index for chunk in chunks])
        chunk_vectors = self.embed_batches(self.build_batches(model, chunks))
        vectors = np.zeros((len(texts), chunk_vectors.shape[1]), np.float32)
        np.add.at(vectors, index, chunk_vectors / np.bincount(index)[index, None].astype(np.float32))
        return vectors


def score_in_cascade(
    model: Any,
    backends: Sequence[InferenceBackend],
    chunks: list[TokenChunk],
    labels: LabelEncoding,
    options: DecisionOptions,
) -> np.ndarray:
    """Score `chunks` on the first backend, and the rows with a low margin again on the next: (chunks, columns)."""
    if not chunks:
        return np.empty((0, len(labels.labels)))
    backend = backends[0]
    logits = backend.score_batches(backend.build_batches(model, chunks, len(labels.labels)), labels.tensors)
    if backend.margin:
        log_odds, margin = compute_log_odds(model, logits), backend.margin * compute_error_gains(labels.tensors)
        is_close = find_low_margin_rows(log_odds, margin, options.threshold, options.multi_label)
        logits[is_close] = score_in_cascade(model, backends[1:], list(compress(chunks, is_close)), labels, options)
    return logits


def compute_log_odds(model: Any, logits: np.ndarray) -> np.ndarray:
    """The log-odds of the scores for `logits` (rows, labels). NaN stays NaN."""
    if not model.config.uses_softmax:
        return logits
    return _compute_logit(compute_scores(np.nan_to_num(logits), range(len(logits)), len(logits), True)) + 0 * logits


def compute_error_gains(labels: dict[str, Any]) -> np.ndarray:
    """A logit's error is proportional to the norm of its row of the basis, if the head has one: (labels,)."""
    return np.sqrt((labels["basis"] ** 2).sum(1).tolist()).clip(min=1e-6) if "basis" in labels else np.ones(1)


def find_low_margin_rows(log_odds: np.ndarray, margin: np.ndarray, threshold: float, multi_label: bool) -> np.ndarray:
    """Mark the rows of `log_odds` (rows, labels) with a label within its `margin` of `threshold` or of the best."""
    best, boundary = log_odds.max(1, keepdims=True), _compute_logit(threshold)
    has_candidates = (best > boundary) & (best < (CONFIDENT if multi_label else np.inf))
    best_margin = np.broadcast_to(margin, log_odds.shape[1])[log_odds.argmax(1), None]
    is_tied = (has_candidates & (log_odds > best - np.maximum(margin, best_margin))).sum(1) > 1
    return is_tied | (np.abs(log_odds - boundary) < margin).any(1) | np.isnan(best[:, 0])


def _compute_logit(probability: np.ndarray | float) -> np.ndarray:
    clipped = np.clip(probability, 1e-12, 1 - 1e-12)
    return np.log(clipped / (1 - clipped))
