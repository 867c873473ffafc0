"""The backend on ONNX Runtime. Needs no torch."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakSet

import numpy as np

from intentspace.backends.cascade import InferenceBackend, TokenBatch
from modeling_intent.fit_scoring import WEIGHTS, FitScorer, remove_fit

ONNX_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
MAX_THREADS_PER_BATCH = 4  # more only wait for each other

_live_backends: WeakSet[OnnxBackend] = WeakSet()


def has_onnx() -> bool:
    return all(map(find_spec, ONNX_PACKAGES))


def import_onnxruntime() -> ModuleType:
    if not has_onnx():
        raise ImportError('This needs the fast extra: pip install ".[fast]"')
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case it was imported before
    return onnxruntime


class OnnxBackend(InferenceBackend):
    """Several batches run side by side, a thread each, which wastes the least. Too few for that share the threads.

    Args:
        path: A graph from `pack_tokens`, quantized or not.
        thread_count: The threads of one call.
    """

    fit_scorer: FitScorer  # the graph ends at the head
    max_padding = 1 / 2  # only attention and the head compute on padding
    width_multiple = 4  # a scalar remainder after the SIMD loop would make the order of softmax's sum depend on padding

    def __init__(self, path: Path, thread_count: int) -> None:
        self.name, self.thread_count = path.stem, thread_count
        self.serial_session = self.parallel_session = create_session(path, 1)
        if thread_count > 1:
            self.parallel_session = create_session(path, min(thread_count, MAX_THREADS_PER_BATCH))
            _live_backends.add(self)

    def score_batches(self, batches: list[TokenBatch], labels: dict[str, Any]) -> np.ndarray:
        arrays = {name: np.asarray(tensor) for name, tensor in labels.items()}

        def score_batch(session: Any, batch: TokenBatch) -> np.ndarray:
            logits, vectors = session.run(["logits", "vectors"], build_feed(batch, arrays))
            return self.fit_scorer.rescore_chunks(np, *batch, vectors, logits, arrays) if WEIGHTS in arrays else logits

        return self._map_batches(score_batch, batches)

    def embed_batches(self, batches: list[TokenBatch]) -> np.ndarray:
        labels = {  # the graph requires a label, which `vectors` does not depend on
            value.name: np.zeros([1, *value.shape[1:]], value.type[len("tensor(") : -1].replace("float", "float32"))
            for value in self.serial_session.get_inputs()[2:]
        }
        return self._map_batches(lambda session, batch: session.run(["vectors"], build_feed(batch, labels))[0], batches)

    def _map_batches(self, function: Callable[[Any, TokenBatch], np.ndarray], batches: list[TokenBatch]) -> np.ndarray:
        if self.thread_count == 1 or len(batches) <= 2:
            return np.concatenate([function(self.parallel_session, batch) for batch in batches])
        with ThreadPoolExecutor(self.thread_count) as pool:
            return np.concatenate(list(pool.map(partial(function, self.serial_session), batches)))


def build_feed(batch: TokenBatch, labels: dict[str, Any]) -> dict[str, np.ndarray]:
    arrays = {name: np.asarray(tensor) for name, tensor in remove_fit(labels).items()}
    return {"input_ids": batch[0], "attention_mask": batch[1]} | arrays


def create_session(path: Path, thread_count: int) -> Any:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.enable_mem_pattern = False  # a plan for every shape of batch
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to torch between calls
    slow_fusions = ["SkipLayerNormFusion", "BiasGeluFusion"]  # slower than the operators that they join
    return runtime.InferenceSession(path, options, ["CPUExecutionProvider"], disabled_optimizers=slow_fusions)


def _leak_parallel_sessions() -> None:
    """A forked process has none of their threads, which both a run and the destructor would wait for."""
    for backend in _live_backends:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(backend.parallel_session))
        backend.parallel_session, backend.thread_count = backend.serial_session, 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_parallel_sessions)
