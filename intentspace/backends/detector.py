"""`intentspace.load`, and the pipeline that it returns."""

import logging
from collections.abc import Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from intentspace.backends.cache import compute_source_key
from intentspace.backends.cascade import InferenceBackend, score_in_cascade
from intentspace.backends.hardware import check_device
from intentspace.backends.selection import select_backends
from intentspace.backends.torch_backends import TorchBackend
from intentspace.pretrained.loading import load_model
from intentspace.pretrained.saving import save_model
from modeling_intent.chunking import TokenChunk
from modeling_intent.detection import GROUP_ROWS, DecisionOptions
from modeling_intent.labels import CandidateLabels, LabelEncoding
from modeling_intent.modeling_intent import IntentModel
from modeling_intent.pipeline_intent import IntentPipeline

logger = logging.getLogger(__name__)

MAX_EXACT_LABELS = 2_500  # rescoring cannot correct an error in a label's vector, so only a large set accepts one


class Detector(IntentPipeline):
    """Scores every text on the fastest backend, and the rows with a low margin again in float32.

    `model` stays in full precision: it is the last backend, and is what is saved.

    Args:
        model: The model.
        exact: Use no other backend.
        source_key, convert: Those of `select_backends`.
        kwargs: Those of `transformers.Pipeline`.
    """

    def __init__(
        self, model: Any, exact: bool = False, source_key: str | None = None, convert: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(model, **kwargs)
        self.exact = exact
        self._select_backends(source_key, convert)

    def _select_backends(self, source_key: str | None = None, convert: bool = True) -> None:
        self.backends = [] if self.exact else select_backends(self.model, source_key, convert)
        self._weights_signature = get_weights_signature(self.model) if self.backends else None
        self._last_labels: LabelEncoding | None = None

    def _get_backends(self, check_weights: bool = True) -> list[InferenceBackend]:
        """Fastest first, down to the model itself."""
        if self.backends and check_weights and get_weights_signature(self.model) != self._weights_signature:
            logger.info("The model has changed since it was loaded: it now runs as it is.")
            self.backends, self.exact = [], True
        return [*self.backends, TorchBackend(self.model)]

    def _encode_labels(self, labels: CandidateLabels | None) -> LabelEncoding:
        is_large = isinstance(labels, Sized) and not isinstance(labels, str) and len(labels) > MAX_EXACT_LABELS
        if is_large and self.backends and self.model.config.shared_encoder and self.model.config.shared_pooler:
            return self.model.encode_labels(labels, embed=self._embed_label_texts)
        return super()._encode_labels(labels)

    def _embed_label_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._get_backends()[0].embed_texts(self.model, texts, by_sentence=True)

    def _forward(self, chunks: list[TokenChunk], labels: LabelEncoding, options: DecisionOptions) -> np.ndarray:
        # A label set is encoded anew after any change to the model, so only another encoding calls for a check.
        backends = self._get_backends(check_weights=labels is not self._last_labels)
        self._last_labels = labels
        return score_in_cascade(self.model, backends, chunks, labels, options)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's vector, the mean over its chunks, from the fastest backend: (texts, size)."""
        backend, vectors = self._get_backends()[0], np.zeros((len(texts), self.model.pooler.size), np.float32)
        for start in range(0, len(texts), GROUP_ROWS):
            vectors[start : start + GROUP_ROWS] = backend.embed_texts(self.model, texts[start : start + GROUP_ROWS])
        return vectors

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        """Save the model atomically. Other files in `save_directory` stay."""
        save_model(self.model, save_directory, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"backends": [], "_last_labels": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._select_backends()


def get_weights_signature(model: IntentModel) -> list[tuple]:
    """Changes when weights are trained, replaced or moved. Fused optimizers change values but not `_version`."""
    weights = (*model.parameters(), *model.buffers())
    return [(id(x), x.dtype, x.device, x.is_inference() or x._version, x.flatten()[-4:].tolist()) for x in weights]


def load(
    model: str | Path | None = None,
    *,
    exact: bool = False,
    device: str | None = None,
    trust_remote_code: bool = False,
    **hub_options: Any,
) -> Detector:
    """Load a model as an `intent-detection` pipeline.

    Args:
        model: A directory, the name of a shipped model, or a Hub id; by default the English model.
        exact: Compute everything on torch in float32. Otherwise lower precisions are used where they are safe.
        device: Such as `cpu` or `cuda:1`; by default an accelerator, if there is one.
        trust_remote_code: Run the code that came with the model, not this package's.
        hub_options: Such as `revision`, `token`, `cache_dir` and `local_files_only`.
    """
    source_key = None if exact or trust_remote_code else compute_source_key(model)
    return Detector(load_model(model, trust_remote_code, **hub_options), exact, source_key, device=check_device(device))
