"""The backends that this machine can run, each built and checked once for a model."""

import inspect
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from xxhash import xxh3_128

from intentspace.backends.cache import compute_code_key, get_cache_root, lock_cache_directory
from intentspace.backends.cascade import InferenceBackend, compute_error_gains
from intentspace.backends.export import write_detector_files
from intentspace.backends.graphs import trace_scoring
from intentspace.backends.hardware import has_bfloat16, has_int8
from intentspace.backends.parity import estimate_margin, sample_calibration_batches
from intentspace.backends.runtime import OnnxBackend, build_feed, has_onnx
from intentspace.backends.torch_backends import HalfPrecisionBackend, TorchBackend
from intentspace.data import atomic_file
from modeling_intent.modeling_intent import IntentModel

logger = logging.getLogger(__name__)

MIN_STATE_SIZE = 128  # a narrower encoder spends too little of its time on products to gain
CALIBRATION_TEXTS = 200
MIN_MARGIN = 0.02  # other texts and labels have errors that the sample lacks, and so few rows cost little to rescore

type Converter = Callable[[IntentModel, Path], bytes]  # a model and its cache directory to a serialized graph


class NotConvertedError(Exception):
    """The cache has no conversion of the model."""


def select_backends(model: IntentModel, source_key: str | None = None, convert: bool = True) -> list[InferenceBackend]:
    """The fastest low-precision backend that keeps the intents of `model`, then float32 on ONNX Runtime, if usable.

    Args:
        model: The model.
        source_key: From `compute_source_key`. It lets a later process find the backends without loading the model.
        convert: If false, raise `NotConvertedError` instead of converting the model to ONNX.
    """
    config = model.config
    # An outlier test's errors are discontinuous, so no margin covers them.
    is_unsuited = config.word_vectors or config.state_size < MIN_STATE_SIZE or getattr(config, "first_stage", None)
    if is_unsuited or model.dtype != torch.float32:
        return []
    if model.device.type == "cuda":
        backend = HalfPrecisionBackend(model, torch.float16)
        margin = _measure_margin(model, backend)
        backend.margin = margin or 0
        return [] if margin is None else [backend]
    if model.device.type != "cpu" or not (has_onnx() or has_bfloat16(model.device)):
        return []
    directory = get_cache_root() / _compute_fingerprint(model)
    with suppress(NotConvertedError):  # without the lock, which another conversion may hold or the cache may refuse
        return _build_backends(model, directory, source_key, convert=False)
    if not convert and has_onnx():
        raise NotConvertedError
    with lock_cache_directory(directory) as directory:
        return _build_backends(model, directory, source_key, convert=True)


def _build_backends(model: IntentModel, directory: Path, key: str | None, convert: bool) -> list[InferenceBackend]:
    def build_backend(name: str, factory: Callable[[], InferenceBackend]) -> InferenceBackend | None:
        if not (record := directory / f"{name}.json").exists() and not convert:
            raise NotConvertedError
        return _build_backend(model, factory, record)

    def build_onnx_backend(name: str, converter: Converter) -> InferenceBackend | None:
        return build_backend(name, partial(_load_graph, model, directory / f"{name}.onnx", converter))

    exact = build_onnx_backend("float32", _convert_model) if has_onnx() else None
    fast = build_onnx_backend("int8", _quantize_model) if exact and has_int8() else None
    if not fast and has_bfloat16(model.device):
        fast = build_backend("bfloat16", partial(HalfPrecisionBackend, model, torch.bfloat16))
    backends = [backend for backend in (fast, exact) if backend]
    with suppress(OSError):  # a read-only cache
        directory.touch()
        is_torch_free = exact and not exact.margin and all(isinstance(backend, OnnxBackend) for backend in backends)
        if key and is_torch_free and (directory / "detector.json").exists():
            with atomic_file(directory / f"{key}.json") as temporary_path:
                temporary_path.write_text(json.dumps({backend.name: backend.margin for backend in backends}))
    return backends


def _build_backend(
    model: IntentModel, factory: Callable[[], InferenceBackend], record: Path
) -> InferenceBackend | None:
    """`record` holds the backend's margin, which is null for one that must not be used."""
    backend = None
    try:
        if not record.exists():
            logger.info("Preparing the model for %s. This happens once.", record.stem)
            backend = factory()
            with atomic_file(record) as temporary_path:
                temporary_path.write_text(json.dumps({"margin": _measure_margin(model, backend)}))
        if (margin := json.loads(record.read_text())["margin"]) is None:
            return None
        backend = backend or factory()
    except Exception as error:  # exporters raise all kinds, and torch is always there
        logger.warning("The %s backend is not used: %s", record.stem, str(error).strip().partition("\n")[0])
        with suppress(OSError):
            _record_failure(record, error)
        return None
    backend.margin = margin
    return backend


def _record_failure(record: Path, error: Exception) -> None:
    """A model that does not convert is not tried again. A corrupt cache or a full disk may be temporary."""
    if record.exists() or isinstance(error, OSError | MemoryError | ImportError):
        for file in record.parent.glob(f"{record.stem}.*"):
            file.unlink()
    else:
        record.write_text(json.dumps({"margin": None}))


def _load_graph(model: IntentModel, path: Path, converter: Converter) -> OnnxBackend:
    if not path.exists():
        with atomic_file(path) as temporary_path:
            temporary_path.write_bytes(converter(model, path.parent))
    backend = OnnxBackend(path, torch.get_num_threads())
    backend.fit_scorer = model.fit_scorer
    return backend


def _convert_model(model: IntentModel, directory: Path) -> bytes:
    from intentspace.backends.packing import pack_tokens

    graph = pack_tokens(trace_scoring(model, all_outputs=True))
    if model.config.shared_encoder and model.config.shared_pooler:  # the graph can then encode labels too
        try:
            write_detector_files(model, directory)
        except torch.onnx.OnnxExporterError as error:
            logger.debug("Encoding labels will need torch: %s", error)
    return graph.SerializeToString()


def _quantize_model(model: IntentModel, directory: Path) -> bytes:
    import onnx

    from intentspace.backends.quantization import quantize_graph

    batches, labels = sample_calibration_batches(model, 64, seed=1)  # not those that check the result
    feeds = [build_feed(batch, labels) for batch in batches]
    return quantize_graph(onnx.load(directory / "float32.onnx"), feeds).SerializeToString()


def _measure_margin(model: IntentModel, backend: InferenceBackend) -> float | None:
    text_count = 12 if backend.name == "float32" else CALIBRATION_TEXTS  # a faithful trace has no errors to sample
    batches, labels = sample_calibration_batches(model, text_count, seed=0)
    logits, exact_logits = (x.score_batches(batches, labels) for x in (backend, TorchBackend(model)))
    margin = estimate_margin(model, logits, exact_logits, compute_error_gains(labels))
    return margin and max(margin, MIN_MARGIN)


def _compute_fingerprint(model: IntentModel) -> str:
    """Hash all that a conversion depends on: configuration, tokenizer, weights and code."""
    config = model.config.to_dict()
    for key in ("_name_or_path", "architectures", "auto_map", "custom_pipelines", "tokenizer_size"):  # set by saving
        config.pop(key, None)
    digest = xxh3_128(json.dumps([config, model.chunker.backend.to_str(), compute_code_key()], sort_keys=True).encode())
    for weight in model.state_dict().values():
        digest.update(weight.contiguous().numpy().data)
    layers = {base for module in model.modules() for base in type(module).__mro__ if issubclass(base, torch.nn.Module)}
    for source in sorted({Path(inspect.getfile(layer)) for layer in layers}):  # which may be remote code
        digest.update(source.read_bytes())
    return digest.hexdigest()
