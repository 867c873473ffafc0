"""Writes a model as ONNX, with all that it takes to use it without torch, and checks the result."""

import inspect
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from intentspace.backends import standalone
from intentspace.backends.graphs import trace_embedding, trace_label_encoding, trace_scoring
from intentspace.backends.parity import sample_calibration_inputs
from intentspace.pretrained.loading import load_model
from intentspace.pretrained.saving import check_replaceable, stage_directory
from modeling_intent import chunking, decision, emails, fit_scoring, fitting, labels, validation
from modeling_intent.model_card import append_checksum
from modeling_intent.modeling_intent import IntentModel
from modeling_intent.pipeline_intent import IntentPipeline

TOLERANCE = 1e-3  # in scores
COPIED_SETTINGS = "threshold", "review_threshold", "multi_label", "context_tokens", "separator_id", "language_penalty"
MODULES = {
    "detector": standalone,
    "chunking": chunking,
    "decision": decision,
    "emails": emails,
    "fit_scoring": fit_scoring,
    "fitting": fitting,
    "labels": labels,
    "validation": validation,
}

README = """\
# An intent detector in ONNX

Exported by intentspace. After `pip install onnxruntime tokenizers numpy`, run this in the directory:

```python
from intent_detector import Detector

detect = Detector()
labels = detect.encode_labels({labels})  # once for each label set
print(detect("book a table and play some jazz", labels))
```

| File | Holds |
|---|---|
| `model.onnx` | `input_ids`, `attention_mask` (batch, tokens), `basis` (labels, size), `bias` (labels) to `logits` |
| | One fitted to rows takes `fit_weights` and `fit_coefficients`. `labels.tensors` holds all of these |
| `label_encoder.onnx` | `input_ids`, `attention_mask` to `vectors`; only if the model can read new labels |
| `label_head.onnx` | The vectors of a label set's texts to `basis` and `bias`, with ONNX Runtime's `Inverse` operator |
| `detector.json` | The model's own labels, its threshold, and whether scores are a softmax or a sigmoid of the logits |
| `tokenizer.json` | The tokenizer |
| `intent_*.py` | Texts to tokens, the fit of examples in the call, and logits to intents |
"""


def export_model(source: str | Path | None, output_dir: Path, overwrite: bool = False) -> float:
    """Export a model, and return the largest difference of a score from the model's. Nothing is written on failure.

    Args:
        source: The model, as `load` takes it.
        output_dir: Where to write. Files that are not part of an export stay.
        overwrite: Replace an export that is there.
    """
    check_replaceable(output_dir, overwrite, "detector.json")
    model = load_model(source)
    with stage_directory(output_dir, obsolete=["label_encoder.onnx", "labels.npz"]) as staging:
        try:
            _write_files(model, staging)
            difference = _measure_difference(model, standalone.Detector(staging))
        except OSError, ImportError:
            raise
        except Exception as error:  # the exporter and the runtime have many kinds, and long messages
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ValueError(f"This model does not convert to ONNX, so nothing was written: {reason}") from error
        if not difference <= TOLERANCE:
            raise ValueError(f"The ONNX model's scores are off by up to {difference:.2g}, so nothing was written.")
    return difference


def _write_files(model: IntentModel, directory: Path) -> None:
    write_detector_files(model, directory)
    (directory / "model.onnx").write_bytes(trace_scoring(model).SerializeToString())
    if model.head.reads_labels:
        (directory / "label_encoder.onnx").write_bytes(trace_embedding(model).SerializeToString())
    labels = '["book_table", "play_music", "get_weather"]' * model.head.reads_labels
    (directory / "README.md").write_text(append_checksum(README.format(labels=labels)), encoding="utf-8")
    for name, module in MODULES.items():
        source = inspect.getsource(module).replace("from modeling_intent.", "from intent_")
        (directory / f"intent_{name}.py").write_text(source, encoding="utf-8")


def write_detector_files(model: IntentModel, directory: Path) -> None:
    """Write what `standalone.Detector` opens first: all but the graphs that hold the encoder."""
    config = model.config
    settings = {
        "labels": [label._asdict() for label in config.own_labels],
        "softmax": config.uses_softmax,
        "reads_labels": model.head.reads_labels,
        "vector_size": model.pooler.size,
        "chunking": model.chunker.settings,
        "fit_config": asdict(config.fit_config),
    } | {name: getattr(config, name) for name in COPIED_SETTINGS}
    (directory / "label_head.onnx").write_bytes(trace_label_encoding(model).SerializeToString())
    (directory / "tokenizer.json").write_text(model.chunker.backend.to_str(), encoding="utf-8")
    (directory / "detector.json").write_text(json.dumps(settings, indent=2))


@torch.inference_mode()
def _measure_difference(model: IntentModel, exported: standalone.Detector) -> float:
    """Over own, new and mixed label sets, texts from blank to long, and a padded batch."""
    samples, described = sample_calibration_inputs(model, 12)
    samples += ["", "a", " ".join(samples * 2)]
    own = [label.name for label in model.config.own_labels]
    label_sets: list[Any] = [None, own[:1], own[::-2]] if own else []
    if model.head.reads_labels:
        new = dict(list(described.items())[:4]) | {"with examples": {"examples": [*samples[:2], samples[-1]]}}
        label_sets += [list(new)[:1], list(described), dict.fromkeys(own) | new]
    detect, differences = IntentPipeline(model, device="cpu"), []
    for candidates in label_sets:
        encoding = exported.encode_labels(candidates)
        for text, expected in zip(samples, detect(samples, candidates), strict=True):
            differences += list(np.subtract(_sort_scores(exported(text, encoding)), _sort_scores(expected)))
    input_ids, mask = model.pad_chunks(model.chunker.split_texts(samples[:7]))
    if not model.config.fit_config.is_stored:  # `model.onnx` takes no examples' fit
        encoding = exported.encode_labels(candidates := candidates and list(candidates))
    (logits,) = exported.scorer.run(
        None, {"input_ids": input_ids.numpy(), "attention_mask": mask.numpy()} | encoding.tensors
    )
    expected_logits = model(input_ids, mask, candidate_labels=candidates).logits
    padded = model.probabilities(torch.from_numpy(logits))[:, encoding.columns] - model.probabilities(expected_logits)
    return float(np.abs([*differences, padded.abs().max()]).max())


def _sort_scores(result: Any) -> list[float]:
    return [score for _, score in sorted(zip(result["labels"], result["scores"], strict=True))]
