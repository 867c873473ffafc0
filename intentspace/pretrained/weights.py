"""A shipped model is stored as its difference from a public encoder, in 8 bits."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file, save
from torch import Tensor
from transformers import AutoTokenizer

from intentspace.data import atomic_directory
from intentspace.pretrained.registry import ShippedModel
from modeling_laban import LabanConfig, LabanModel


def load_shipped_model(shipped: ShippedModel, directory: Path | None = None, **hub_options: Any) -> LabanModel:
    """Add the difference in `directory`, by default the package's, to the encoder. A full cache needs no network."""
    directory = directory or shipped.directory
    weights = apply_difference(
        _load_encoder_weights(shipped, hub_options), load_file(directory / "difference.safetensors")
    )
    config = LabanConfig.from_json_file(directory / "config.json")
    model = LabanModel.from_pretrained(None, config=config, state_dict=weights, dtype=torch.float32)
    # From the snapshot, since a tokenizer asks the Hub about a repository even at a pinned revision.
    snapshot, _ = (_download_file(shipped, name, hub_options) for name in ("tokenizer.json", "tokenizer_config.json"))
    model.tokenizer = AutoTokenizer.from_pretrained(snapshot.parent, config=config.encoder_config)
    model.tokenizer.add_tokens((directory / "added_tokens.txt").read_text(encoding="utf-8").split())
    return model


def save_shipped_model(model: LabanModel, shipped: ShippedModel, directory: Path | None = None) -> None:
    """Write what `load_shipped_model` reads."""
    difference = compress_difference(model.state_dict(), _load_encoder_weights(shipped, {}))
    added_tokens = [token.content for token in model.tokenizer.added_tokens_decoder.values() if not token.special]
    with atomic_directory(directory or shipped.directory) as staging:
        (staging / "difference.safetensors").write_bytes(save(difference))
        (staging / "added_tokens.txt").write_text(" ".join(added_tokens), encoding="utf-8")
        model.config.to_json_file(staging / "config.json")


def compress_difference(weights: dict[str, Tensor], base: dict[str, Tensor]) -> dict[str, Tensor]:
    """`weights` less `base`. A matrix keeps only its rows that changed, in 8 bits with a scale for each."""
    difference = {}
    for name, weight in weights.items():
        if name not in base or weight.ndim < 2:
            difference[name] = weight.cpu() - base.get(name, 0)
            continue
        change = weight.cpu() - _pad_rows(base[name], len(weight))
        if len(rows := change.any(1).nonzero()[:, 0]):
            scales = change[rows].abs().amax(1, keepdim=True) / 127
            values = (change[rows] / scales).round().to(torch.int8)
            difference |= {name: values, f"{name}:rows": rows, f"{name}:scales": scales}
    return difference


def apply_difference(base: dict[str, Tensor], difference: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `compress_difference`."""
    weights = dict(base)
    for name, change in difference.items():
        if (rows := difference.get(f"{name}:rows")) is not None:
            weights[name] = _pad_rows(base[name], int(rows[-1]) + 1).index_add(
                0, rows, change * difference[f"{name}:scales"]
            )
        elif ":" not in name:
            weights[name] = base.get(name, 0) + change
    return weights


def _pad_rows(weight: Tensor, row_count: int) -> Tensor:
    """The embeddings of added tokens have a base of zero."""
    missing = row_count - len(weight)
    return torch.cat([weight, weight.new_zeros(missing, *weight.shape[1:])]) if missing > 0 else weight


def _load_encoder_weights(shipped: ShippedModel, hub_options: dict[str, Any]) -> dict[str, Tensor]:
    weights = load_file(_download_file(shipped, "model.safetensors", hub_options))
    unused = ("pooler.", "embeddings.position_ids")
    return {f"encoder.{name}": weight for name, weight in weights.items() if not name.startswith(unused)}


def _download_file(shipped: ShippedModel, name: str, hub_options: dict[str, Any]) -> Path:
    try:
        return Path(hf_hub_download(shipped.encoder, name, **hub_options | {"revision": shipped.revision}))
    except LocalEntryNotFoundError as error:
        raise OSError(
            f"{shipped} needs {shipped.encoder}, which is not in the cache, and the Hub cannot be reached: "
            "load it once with a network connection."
        ) from error
