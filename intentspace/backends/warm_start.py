"""A detector for a process that scores a few texts and ends, where imports and conversion are nearly all the time."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from intentspace.backends import standalone
from intentspace.backends.cache import compute_source_key, get_cache_root
from intentspace.backends.cascade import score_in_cascade
from intentspace.backends.runtime import OnnxBackend, build_feed
from modeling_intent.chunking import TokenChunk
from modeling_intent.detection import DecisionOptions, DetectionMixin
from modeling_intent.fit_scoring import remove_fit
from modeling_intent.labels import LabelEncoding

logger = logging.getLogger(__name__)

CONVERSION_SCRIPT = "import sys, intentspace; intentspace.load(*sys.argv[1:], device='cpu')"


class CachedModel(standalone.Detector):
    """What `DetectionMixin` needs of a model, from a cache `directory` and its float32 `backend`."""

    def __init__(self, directory: Path, backend: OnnxBackend) -> None:
        super().__init__(directory)
        self.backend, self.config.uses_softmax = backend, self.config.softmax

    def _embed_label_texts(self, texts: list[str], roles: list[int]) -> np.ndarray:
        return self.backend.embed_texts(self, texts, by_sentence=True)

    def pool_chunks(self, chunks: Sequence[TokenChunk]) -> np.ndarray:
        return self._map_sorted_chunks(self.backend.embed_batches, chunks)

    def _run_head(self, chunks: list[TokenChunk], tensors: dict[str, np.ndarray]) -> np.ndarray:
        return self._map_sorted_chunks(partial(self.backend.score_batches, labels=remove_fit(tensors)), chunks)

    def _map_sorted_chunks(self, function: Callable[..., np.ndarray], chunks: Sequence[TokenChunk]) -> np.ndarray:
        order = np.argsort([len(chunk.ids) for chunk in chunks])
        return function(self.backend.build_batches(self, [chunks[index] for index in order.tolist()]))[order.argsort()]


class CachedDetector(DetectionMixin):
    """`Detector` without torch, on the backends whose names and margins `record` holds."""

    def __init__(self, record: Path) -> None:
        self.backends, self._postprocess_params = [], {}
        for name, margin in json.loads(record.read_text()).items():
            self.backends.append(OnnxBackend(record.with_name(f"{name}.onnx"), thread_count=1))
            self.backends[-1].margin = margin
        self.model = CachedModel(record.parent, self.backends[-1])
        for backend in self.backends:
            backend.fit_scorer = self.model.fit_scorer

    def _forward(self, chunks: list[TokenChunk], labels: LabelEncoding, options: DecisionOptions) -> np.ndarray:
        return score_in_cascade(self.model, self.backends, chunks, labels, options)

    def _locate_evidence(self, batch: list[TokenChunk], labels: LabelEncoding) -> Sequence[np.ndarray]:
        feed = build_feed(self.model.chunker.pad_chunks(batch), labels.tensors)
        return self.backends[-1].serial_session.run(["evidence", "bounds"], feed)


def load_without_converting(source: str | None) -> DetectionMixin:
    """`load(source, device="cpu")`, without torch if it is cached, and with `exact=True` if it is not converted yet."""
    key = compute_source_key(source)
    for record in get_cache_root().glob(f"*/{key}.json"):
        with suppress(OSError):  # a read-only cache
            record.parent.touch()
        try:
            return CachedDetector(record)
        except Exception as error:  # ONNX Runtime has many kinds; `select_backends` drops what is corrupt
            logger.debug("The cached model does not open: %s", error)

    from intentspace.backends.detector import Detector
    from intentspace.backends.selection import NotConvertedError
    from intentspace.pretrained.loading import load_model

    model = load_model(source)
    try:
        return Detector(model, source_key=key, convert=False, device="cpu")
    except NotConvertedError:
        _start_conversion(source)
        return Detector(model, exact=True, device="cpu")


def _start_conversion(source: str | None) -> None:
    """Convert the model in a process that outlives this one, unless the cache is locked or read-only."""
    with suppress(OSError), FileLock(get_cache_root() / "lock", blocking=False):
        command = [sys.executable, "-P", "-c", CONVERSION_SCRIPT, *([source] if source else [])]
        streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        process = subprocess.Popen(command, env=environment, start_new_session=True, **streams)
        logger.info("Process %d is converting the model, so that later runs start faster.", process.pid)
