"""Stores the closed-form fit of a task's rows in a model."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from intentspace.data import Example
from intentspace.training.validation import ScoredRows
from modeling_intent.fit_runtime import TorchFitRuntime
from modeling_intent.fit_scoring import WEIGHTS, FitConfig
from modeling_intent.fitting import FitRow, fit_examples
from modeling_intent.modeling_intent import IntentModel

logger = logging.getLogger(__name__)


@torch.no_grad()
def fit_model(model: IntentModel, rows: Sequence[Example]) -> ScoredRows:
    """Make `model` answer as it would with `rows` as examples in the call. Returns the cross-validation's scores."""
    runtime, labels = TorchFitRuntime(model), model.config.own_labels
    fit = fit_examples(runtime, labels, convert_rows(model, rows))
    if fit.error_count:
        logger.warning(
            "%d rows are not answered with their own intents: similar rows contradict them.", fit.error_count
        )
    # Doubling a label's vector changes no score. It mixes the name in, so that no prototype is one row's vector.
    vectors, base = (
        model.combine_label_texts(*runtime.convert_head_inputs(*fit.head_inputs)),
        model.embed_labels(labels),
    )
    name_norms = model.embed_texts([label.text for label in labels], as_label=True).norm(dim=-1, keepdim=True)
    has_rows = model.get_trained_mask(list(range(len(labels))))[:, None]
    model.prototypes.copy_(has_rows * (2 * vectors - base) / name_norms)
    store_fit(model, fit.config, fit.tensors[WEIGHTS])
    return ScoredRows(fit.held_out_scores, fit.held_out_targets, [label.name for label in labels])


def convert_rows(model: IntentModel, rows: Sequence[Example]) -> list[FitRow]:
    return [FitRow(x.text, tuple(model.config.label2id[name] for name in x.intents), x.context) for x in rows]


def store_fit(model: IntentModel, config: FitConfig, weights: np.ndarray) -> None:
    """`weights` is (own labels, features)."""
    model.config.fit_config = model.fit_scorer.config = replace(config, is_stored=True)
    model.register_buffer("fit_weights", torch.from_numpy(weights).to(model.device))
    model.label_cache.clear()
