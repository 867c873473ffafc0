"""Learns from unlabelled texts, whose nearest neighbours vote on which label gets each text's best score.

Self-training raises that score, and so pulls out-of-scope texts into the nearest intent. This never raises it.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from intentspace.data import Example
from intentspace.training.closed_form import convert_rows, store_fit
from intentspace.training.fine_tuning import sample_rows
from modeling_intent.decision import compute_scores
from modeling_intent.fit_runtime import TorchFitRuntime
from modeling_intent.fit_scoring import COEFFICIENTS, HEAD_COEFFICIENTS, PRIOR_WEIGHT, SCORE, WEIGHTS
from modeling_intent.fitting import EncodedRows, FitRow, RidgeSolver
from modeling_intent.modeling_intent import IntentModel

logger = logging.getLogger(__name__)

MAX_ROWS = 5_000  # of each kind
NEIGHBOR_COUNT, RIVAL_FACTOR, RIDGE = 4, 0.3, 1.0


@torch.no_grad()
def learn_from_unlabeled(model: IntentModel, rows: Sequence[Example], texts: Sequence[str]) -> None:
    """Add to the fit of `model`, or give it one. The labelled `rows` keep their scores as far as possible."""
    config, label_count = model.config.fit_config, len(model.config.intents)
    if not config.is_stored:
        identity = dict.fromkeys(("seen_coefficients", "unseen_coefficients"), HEAD_COEFFICIENTS)
        weights = np.zeros((label_count, config.count_features(model.pooler.size)), np.float32)
        store_fit(model, replace(config, head_logit_range=[-30.0, 30.0], **identity), weights)
    runtime, scorer = TorchFitRuntime(model), model.fit_scorer
    encoding = model.encode_labels()
    columns = encoding.columns
    weights, coefficients = (runtime.convert_to_numpy(encoding.tensors[x])[columns] for x in (WEIGHTS, COEFFICIENTS))
    data = EncodedRows(runtime, [FitRow(x, ()) for x in sample_rows(sorted(set(texts)), MAX_ROWS, 0)], label_count)
    logger.info("Learning from %d unlabelled texts", len(data.features))
    (head_logits,) = runtime.score_head(data.chunks, [(np.ones(len(data.chunks), bool), encoding.tensors)])
    inputs = data.chunk_features @ weights.T, head_logits[:, columns], coefficients
    probabilities = compute_scores(
        scorer.compute_logits(np, *inputs), data.row_index.tolist(), len(data.features), False
    )
    if config.is_stored:
        scores = data.reduce_chunks(np.maximum, scorer.compute_terms(np, *inputs)[SCORE])
    else:
        scores = config.unseen_coefficients[PRIOR_WEIGHT] * probabilities

    votes = probabilities[np.argsort(-data.features @ data.features.T, axis=1)[:, :NEIGHBOR_COUNT]].mean(1)
    targets = np.where(votes > model.config.threshold, scores, RIVAL_FACTOR * scores)  # a text may have several intents
    targets[np.arange(len(votes)), votes.argmax(1)] = scores.max(1)
    anchors = EncodedRows(runtime, convert_rows(model, sample_rows(sorted(rows), MAX_ROWS, 0)), label_count)
    changes = np.concatenate([targets - scores, 0 * anchors.targets])
    solver = RidgeSolver(np.concatenate([data.features, anchors.features]), RIDGE)
    store_fit(model, model.config.fit_config, weights + solver.solve(changes.astype(np.float32)))
