"""Loads a text encoder, with the pooling and the prompt that sentence-transformers would give it."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import processors
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerFast

from intentspace.pretrained.loading import FAMILIES, load_model, read_config
from intentspace.pretrained.registry import ModelSource, ShippedModel
from modeling_intent.chunking import ChunkingTokenizer
from modeling_intent.modeling_intent import IntentModel
from modeling_intent.persistence import read_file

LEGACY_POOLING_KEYS = {"pooling_mode_cls_token": "cls", "pooling_mode_max_tokens": "max"}
E5_MODELS = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2)?")  # only their cards state their prompt


class Encoder(NamedTuple):
    """What a new model starts from."""

    network: PreTrainedModel
    tokenizer: PreTrainedTokenizerFast
    pooling: str = "mean"
    source_model: IntentModel | None = None  # the intent model that it is part of


def load_encoder(source: ModelSource, revision: str | None = None) -> Encoder:
    """Load a Hub or local text encoder, or that of an intent model. One that cannot work raises a `ValueError`."""
    if not isinstance(source, ShippedModel) and Path(source).is_file():
        raise ValueError(f"{source}: a file of word vectors needs a preset that uses them, such as `preset` zsdnn.")
    if isinstance(source, ShippedModel) or read_config(source, revision=revision).get("model_type") in FAMILIES:
        model = load_model(source)
        if model.config.word_vectors:
            raise ValueError(f"{source}: a model on word vectors cannot be the start of another.")
        pooling = model.config.pooler.get("pooling")
        is_reusable = pooling in ("cls", "max") and model.pooler.extractor is None
        return Encoder(model.encoder, model.tokenizer, pooling if is_reusable else "mean", model)
    options = {"revision": revision, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **options)
    if config.is_encoder_decoder or not hasattr(config, "hidden_size"):
        raise ValueError(
            f"{source}: `encoder` must be an encoder-only text model such as BERT, not {config.model_type}."
        )
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, **options)
        network = AutoModel.from_pretrained(source, config=config, dtype=torch.float32, **options)
    except Exception as error:  # the tokenizers library raises the base class
        raise OSError(f"{source}: `encoder` does not load: {error}") from error
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(f"{source}: `encoder` must have a fast tokenizer (a tokenizer.json).")
    if len(tokenizer) > (table_size := network.get_input_embeddings().num_embeddings):
        raise ValueError(f"{source}: its tokenizer has {len(tokenizer):,} tokens, and its weights {table_size:,}.")
    pooling, prompt = _read_sentence_transformers_config(source, revision)
    return Encoder(network, _add_prompt(tokenizer, prompt) if prompt else tokenizer, pooling)


def _read_sentence_transformers_config(source: str | Path, revision: str | None) -> tuple[str, str]:
    """The pooling mode and the prompt for queries."""

    def read_json(name: str) -> Any:
        try:
            is_local = Path(source).is_dir()
            path = Path(source) / name if is_local else Path(hf_hub_download(str(source), name, revision=revision))
        except EntryNotFoundError:
            return {}
        return json.loads(read_file(path.parent, path.name) or "{}")

    paths = [module["path"] for module in read_json("modules.json") if module["type"].endswith("Pooling")]
    config = read_json(f"{paths[0]}/config.json") if paths else {}
    legacy_modes = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
    legacy_mode = LEGACY_POOLING_KEYS.get(legacy_modes[0], legacy_modes[0]) if legacy_modes else "mean"
    mode = str(config.get("pooling_mode", legacy_mode))
    if mode not in ("cls", "max") and ("mean" not in mode or "weighted" in mode):
        raise ValueError(f"{source}: its pooling, {mode}, is not supported; `encoder` must use mean, max or cls.")
    settings = read_json("config_sentence_transformers.json") if paths else {}
    prompt = (settings.get("prompts") or {}).get(settings.get("default_prompt_name") or "query")
    default_prompt = "query: " if E5_MODELS.fullmatch(Path(source).name) else ""
    return mode if mode in ("cls", "max") else "mean", prompt or default_prompt


def _add_prompt(tokenizer: PreTrainedTokenizerFast, prompt: str) -> PreTrainedTokenizerFast:
    """Put the prompt among the leading special tokens, so that every interface adds it and no span includes it."""
    chunker = ChunkingTokenizer(tokenizer.backend_tokenizer.to_str(), 128, 0, 0)
    backend = chunker.backend
    parts = {
        "prefix": chunker.prefix + backend.encode(prompt.strip(), add_special_tokens=False).ids,
        "suffix": chunker.suffix,
    }
    tokens = [{"id": key, "ids": ids, "tokens": [backend.id_to_token(i) for i in ids]} for key, ids in parts.items()]
    backend.post_processor = processors.TemplateProcessing("prefix $A suffix", "prefix $A suffix $B:1 suffix:1", tokens)
    # The generic class, since a model's own rebuilds its post-processor on loading.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, model_max_length=tokenizer.model_max_length, **tokenizer.special_tokens_map
    )
