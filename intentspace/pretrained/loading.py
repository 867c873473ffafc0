"""Loads a model from the registry, a directory or the Hub."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModel, PretrainedConfig

from intentspace.pretrained.registry import ModelSource, ShippedModel, resolve_source
from intentspace.pretrained.weights import load_shipped_model
from modeling_dir import DirModel
from modeling_intent.migrations import FORMAT_VERSION
from modeling_intent.modeling_intent import IntentModel
from modeling_laban import LabanModel

FAMILIES: dict[str, type[IntentModel]] = {"laban": LabanModel, "dir": DirModel}


def load_model(source: ModelSource | None = None, trust_remote_code: bool = False, **hub_options: Any) -> IntentModel:
    """Load a model in float32.

    Args:
        source: A directory, the name of a shipped model, or a Hub id; by default the English model.
        trust_remote_code: Run the code that came with the model, unless that is of an earlier format.
        hub_options: Such as `revision`, `token`, `cache_dir` and `local_files_only`.
    """
    source = resolve_source(source)
    if isinstance(source, ShippedModel):
        return load_shipped_model(source, **hub_options)
    config = read_config(source, **hub_options)
    if trust_remote_code and config.get("format_version", 0) >= FORMAT_VERSION:
        return AutoModel.from_pretrained(source, trust_remote_code=True, dtype=torch.float32, **hub_options)
    if (family := config.get("model_type")) not in FAMILIES:
        raise ValueError(f"{source}: not an intentspace model (its type is {family!r}); it can be an encoder to train.")
    try:
        return FAMILIES[family].from_pretrained(source, dtype=torch.float32, use_safetensors=True, **hub_options)
    except (SafetensorError, RuntimeError, KeyError, TypeError, AttributeError) as error:
        raise OSError(f"{source}: the model is corrupt: {error}") from error
    except ValueError as error:
        raise ValueError(f"{source}: config.json: {str(error).replace('`', '')}") from error


def read_config(source: str | Path, **hub_options: Any) -> dict[str, Any]:
    """The content of the `config.json` of a directory or a Hub id."""
    is_local = isinstance(source, Path) or source.startswith((".", "/", "~")) or Path(source).is_dir()
    if is_local and not (Path(source) / "config.json").is_file():
        raise FileNotFoundError(f"{source}: no model here (config.json is missing).")
    try:
        return PretrainedConfig.get_config_dict(source, **hub_options)[0]
    except OSError as error:  # the message for an unreachable Hub names no model
        raise OSError(f"{source}: {error}") from error
