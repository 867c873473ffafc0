"""Trains a shipped model."""

import random
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import set_seed

from intentspace.data import Splits, get_credit
from intentspace.general.episodes import EpisodeSampler
from intentspace.general.sources import NEGATIVE_CORPORA, PUBLIC_WEIGHTS, Sources, load_sources
from intentspace.general.vocabulary import add_emoji, fit_language_test
from intentspace.pretrained.registry import ENGLISH, MULTILINGUAL, ShippedModel
from intentspace.training.arguments import TrainingArguments
from intentspace.training.initialization import CONTEXT_TOKENS, initialize_model
from intentspace.training.loop import prepare_model, run_training_loop
from modeling_intent.modeling_intent import IntentModel

HEAD_CONFIG = {"gate_size": 64}
LANGUAGE_PENALTY = 100.0  # more than twice the range of the head's logits
ARGUMENTS = TrainingArguments(
    model_config={"head_config": HEAD_CONFIG, "context_tokens": CONTEXT_TOKENS},
    train_batch_size=24,
    learning_rate=1e-4,
    head_learning_rate=2e-3,
    weight_decay=0.0,
    prototypes=False,
)


@dataclass(frozen=True)
class Recipe:
    """What differs between the shipped models. The thresholds were chosen on validation splits."""

    max_steps: int
    threshold: float
    frozen_layers: int = 0
    multilingual_fraction: float = 0.0


RECIPES = {ENGLISH: Recipe(6_000, 0.35), MULTILINGUAL: Recipe(600, 0.35, frozen_layers=6, multilingual_fraction=0.4)}


def build_shipped_model(shipped: ShippedModel, **overrides: Any) -> IntentModel:
    """Train `shipped` anew. `overrides` are fields of `TrainingArguments`, such as an `encoder` to continue from."""
    sources, recipe = load_sources(), RECIPES[shipped]
    arguments = replace(replace(ARGUMENTS, encoder=shipped.encoder, max_steps=recipe.max_steps), **overrides)
    model = pretrain_model(shipped, recipe, sources, arguments).cpu()
    if model.config.language_penalty:
        fit_language_test(model, sources)
    credits = [get_credit(*corpus) for corpus in (*PUBLIC_WEIGHTS, *NEGATIVE_CORPORA, ("massive", None))]
    credits.append("Model-written and model-labelled intent sets of intentspace's own.")
    model.config.provenance = {"encoder": shipped.encoder, "base_model": shipped.encoder, "data": credits}
    model.config.threshold = recipe.threshold
    return model


def pretrain_model(
    shipped: ShippedModel, recipe: Recipe, sources: Sources, arguments: TrainingArguments
) -> IntentModel:
    """One run on episodes from `sources`."""
    set_seed(arguments.seed)
    is_english = not recipe.multilingual_fraction
    config = arguments.model_config | {"language_penalty": LANGUAGE_PENALTY * is_english}
    model = initialize_model(replace(arguments, model_config=config), Splits([]), {}, shipped.revision)
    emoji = add_emoji(model) if is_english else []
    prepare_model(model, arguments)
    if recipe.frozen_layers:
        model.encoder.embeddings.requires_grad_(False)
        model.encoder.encoder.layer[: recipe.frozen_layers].requires_grad_(False)
    if emoji:  # only their embeddings are trained
        table = model.get_input_embeddings().weight.requires_grad_()
        is_emoji = torch.arange(len(table), device=table.device)[:, None] >= len(table) - len(emoji)
        table.register_hook(lambda gradient: gradient * is_emoji)
    rng = random.Random(arguments.seed)
    sampler = EpisodeSampler(sources, arguments.train_batch_size, rng, emoji, recipe.multilingual_fraction)
    run_training_loop(model, sampler.generate_batches(), arguments)
    return model
