"""The model that training starts from: a task's labels on pretrained weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from intentspace.data import Example, Splits
from intentspace.pretrained.loading import FAMILIES
from intentspace.pretrained.registry import ShippedModel
from intentspace.training.arguments import TrainingArguments
from intentspace.training.encoders import load_encoder
from intentspace.training.word_vectors import read_word_vectors, standardize_vectors
from modeling_intent.chunking import batch_chunks
from modeling_intent.configuration_intent import IntentConfig
from modeling_intent.labels import get_label_texts
from modeling_intent.modeling_intent import IntentModel
from modeling_intent.softmax_head import SoftmaxHead

CONTEXT_TOKENS = 64
MAX_FOREIGN_FRACTION, MAX_LANGUAGE_ROWS = 0.05, 5_000


def initialize_model(
    arguments: TrainingArguments, splits: Splits, descriptions: Mapping[str, str], revision: str | None = None
) -> IntentModel:
    """Build the untrained model that `arguments` describes.

    Args:
        arguments: Its family, configuration and encoder.
        splits: Its own labels are those of the splits.
        descriptions: Descriptions by label name.
        revision: The encoder's revision on the Hub.
    """
    unseen, source = set(splits.unseen), arguments.encoder
    intents = [
        {"name": name, "text": "", "description": descriptions.get(name, ""), "seen": name not in unseen}
        for name in splits.labels
    ]
    is_local = not isinstance(source, ShippedModel) and Path(source).exists()  # a local path must not be published
    provenance = (
        {"encoder": Path(str(source)).name} if is_local else dict.fromkeys(("encoder", "base_model"), str(source))
    )
    settings = {"intents": intents, "provenance": provenance} | arguments.model_config
    if not arguments.word_vectors and any(row.context for row in splits.train):
        settings.setdefault("context_tokens", CONTEXT_TOKENS)
    if arguments.family == "dir":
        settings["transductive"] = arguments.pseudo_utterances
    model = (_build_on_word_vectors if arguments.word_vectors else _build_on_transformer)(arguments, settings, revision)
    for intent, text in zip(model.config.intents, get_label_texts(splits.labels, model.chunker.is_word), strict=True):
        intent["text"] = text
        if arguments.keyword_labels:
            intent |= {"text": intent["description"] or text, "description": ""}
    return model.eval()


def has_foreign_rows(model: IntentModel, rows: Sequence[Example]) -> bool:
    """Whether the model cannot read many of the rows, or most rows of one intent. One alone may be a name."""
    if not model.config.language_penalty:
        return False
    totals, foreign = Counter[str | None](), Counter[str | None]()
    rows = sorted(rows)[:: 1 + len(rows) // MAX_LANGUAGE_ROWS]
    for batch in batch_chunks(model.chunker.split_texts([row.text for row in rows]), model.batch_tokens):
        for chunk, is_foreign in zip(batch, model.detect_foreign_text(*model.pad_chunks(batch)).tolist(), strict=True):
            keys = None, *rows[chunk.text_index].intents
            totals.update(keys)
            foreign.update(keys * is_foreign)
    return any(
        count > max(1, totals[key] * (MAX_FOREIGN_FRACTION if key is None else 0.5)) for key, count in foreign.items()
    )


def _build_on_transformer(arguments: TrainingArguments, settings: dict[str, Any], revision: str | None) -> IntentModel:
    network, tokenizer, pooling, source_model = load_encoder(arguments.encoder, revision)
    settings["pooler"] = {"pooling": pooling} | settings.get("pooler", {})
    config_class = FAMILIES[arguments.family].config_class
    if source_model is not None and "head" not in settings:  # our recipes keep what a shipped model has learned
        settings = _get_inherited_settings(source_model) | settings
    config = config_class(encoder_config=network.config, **settings)
    if layer_count := arguments.num_hidden_layers:
        config.encoder_config.num_hidden_layers = min(layer_count, network.config.num_hidden_layers)
        if getattr(network.config, "layer_types", None):
            config.encoder_config.layer_types = network.config.layer_types[:layer_count]
    position_count = getattr(network.config, "max_position_embeddings", tokenizer.model_max_length)
    config.max_tokens = min(config.max_tokens, position_count - 2)  # RoBERTa and MPNet keep two for padding
    if config.context_tokens:
        config.context_tokens = min(config.context_tokens, position_count // 4)
        config.separator_id = tokenizer.sep_token_id
        config.max_tokens = min(config.max_tokens, position_count - 2 - config.context_tokens)
    model = _build_model(config, tokenizer, network.state_dict())
    if source_model is not None:
        inherited = source_model.config.provenance
        config.provenance |= {"data": list(inherited.get("data", [])), "base_model": inherited.get("base_model")}
        if isinstance(model.head, SoftmaxHead) and isinstance(source_model.head, SoftmaxHead):
            model.head.copy_weights(source_model.head)
        if config.language_penalty and source_model.config.language_penalty:
            model.foreign_log_odds.copy_(source_model.foreign_log_odds)
    return model


def _get_inherited_settings(source_model: IntentModel) -> dict[str, Any]:
    source = source_model.config
    head_config = {"gate_size": getattr(source.head_config, "gate_size", 0)}
    inherited = ("context_tokens", "language_penalty")
    return {"head_config": head_config} | {name: getattr(source, name) for name in inherited}


def _build_on_word_vectors(arguments: TrainingArguments, settings: dict[str, Any], revision: str | None) -> IntentModel:
    if (path := Path(str(arguments.encoder))).is_file():
        table, tokenizer = read_word_vectors(path)
    else:
        network, tokenizer, *_ = load_encoder(arguments.encoder, revision)
        table = network.get_input_embeddings().weight.detach()
    table = standardize_vectors(table, tokenizer.all_special_ids)
    config = FAMILIES[arguments.family].config_class(word_vectors=list(table.shape), **settings)
    return _build_model(config, tokenizer, {"weight": table})


def _build_model(
    config: IntentConfig, tokenizer: PreTrainedTokenizerBase, weights: Mapping[str, Tensor]
) -> IntentModel:
    model = FAMILIES[config.model_type](config)
    for encoder in filter(None, (model.encoder, model.label_encoder)):
        encoder.load_state_dict({name: weights[name] for name in encoder.state_dict()})
    model.tokenizer = tokenizer
    return model
