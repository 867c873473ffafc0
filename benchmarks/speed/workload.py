"""What the sections share: texts that are used once, the systems, and the timers."""

import math
import random
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

import intentspace
from benchmarks.corpus import load_corpus
from benchmarks.runs import Metrics
from intentspace.backends.runtime import import_onnxruntime
from intentspace.data import SplitConfig
from intentspace.pretrained.registry import ENGLISH

ROUNDS, WARMUP_ROWS, PEER_BATCH_SIZE = 3, 16, 32

type System = Callable[[list[str]], Any]


def get_labels() -> list[str]:
    return load_corpus("mixsnips", None).labels


def sample_texts(count: float, utterances: int = 1) -> list[str]:
    """`count` new texts, rounded up, each of so many MixSNIPS training rows."""
    return [". ".join(islice(_get_text_stream(), utterances)) for _ in range(math.ceil(count))]


@cache
def _get_text_stream() -> Iterator[str]:
    """Every row once; then the first half of one row with the second half of another."""
    rng, texts = random.Random(0), sorted({row.text for row in load_corpus("mixsnips", None).train})

    def generate_texts() -> Iterator[str]:
        yield from rng.sample(texts, len(texts))
        while True:
            first, second = (text.split() for text in rng.sample(texts, 2))
            yield " ".join(first[: len(first) // 2] + second[len(second) // 2 :])

    return generate_texts()


def sample_training_rows(shots: int) -> list[dict[str, Any]]:
    rows = SplitConfig(shots=shots).apply(load_corpus("mixsnips", None)).train
    return [{"text": row.text, "intents": list(row.intents)} for row in rows]


def time_call(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = perf_counter()
    function(*arguments, **options)
    return perf_counter() - start


def measure_rates(systems: Mapping[str, tuple[System, float]], utterances: int = 1) -> Metrics:
    """Rows a second of each system on its row count: the median of rounds in which the systems alternate."""
    rates: dict[str, list[float]] = {name: [] for name in systems}
    for system, row_count in systems.values():
        system(sample_texts(min(row_count, WARMUP_ROWS), utterances))
    for _ in range(ROUNDS):
        for name, (system, row_count) in systems.items():
            texts = sample_texts(row_count, utterances)
            rates[name].append(len(texts) / time_call(system, texts))
    return {name: median(values) for name, values in rates.items()}


def add_unit(metrics: Metrics, unit: str = "rows/s") -> Metrics:
    return {f"{name}, {unit}": value for name, value in metrics.items()}


@cache
def load_detector(model: str | Path | None = None, exact: bool = False) -> Any:
    return intentspace.load(model, exact=exact, device="cpu")


def load_system(model: str | Path | None = None, exact: bool = False) -> System:
    return partial(load_detector(model, exact), candidate_labels=get_labels())


@cache
def _create_temporary_directory() -> TemporaryDirectory:
    return TemporaryDirectory()


def get_temporary_path(name: str) -> Path:
    """A path in a directory that is removed at exit."""
    return Path(_create_temporary_directory().name) / name


@cache
def train_model(name: str, shots: int, **settings: Any) -> Path:
    intentspace.train(sample_training_rows(shots), output_dir=get_temporary_path(name), **settings)
    return get_temporary_path(name)


def train_compact_model(scale: float) -> Path:
    return train_model("compact", 200, preset="compact", max_steps=math.ceil(200 * scale))


@cache
def load_sentence_transformers() -> System:
    from sentence_transformers import SentenceTransformer

    return _build_ranker(SentenceTransformer(ENGLISH.encoder, device="cpu").encode)


@cache
def load_int8_peer() -> System:
    """What sentence-transformers' ONNX backend does: dynamic int8, in sorted batches of 32, then mean pooling.

    That backend needs optimum, which does not install beside this version of transformers.
    """
    runtime, path = import_onnxruntime(), get_temporary_path("peer.onnx")
    from onnxruntime.quantization import quantize_dynamic

    encoder = AutoModel.from_pretrained(ENGLISH.encoder, dtype=torch.float32)
    tokenize = partial(
        AutoTokenizer.from_pretrained(ENGLISH.encoder), padding=True, truncation=True, return_token_type_ids=False
    )
    inputs = dict(tokenize(sample_texts(3), return_tensors="pt"))
    shapes = {name: {0: "batch", 1: "tokens"} for name in inputs}
    program: Any = torch.onnx.export(encoder, kwargs=inputs, dynamic_shapes=shapes, opset_version=20, verbose=False)
    graph = program.model_proto
    del graph.graph.value_info[:]  # the quantizer infers its own
    quantize_dynamic(graph, path, per_channel=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # The one setting of ours that speeds the peer up too.
    session = runtime.InferenceSession(path, options, disabled_optimizers=["SkipLayerNormFusion"])

    def embed_texts(texts: list[str]) -> np.ndarray:
        texts, vectors = sorted(texts, key=len), []
        for start in range(0, len(texts), PEER_BATCH_SIZE):
            batch = dict(tokenize(texts[start : start + PEER_BATCH_SIZE], return_tensors="np"))
            sums = (batch["attention_mask"][:, None].astype(np.float32) @ session.run(None, batch)[0])[:, 0]
            vectors.append(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return np.concatenate(vectors)

    return _build_ranker(embed_texts)


def _build_ranker(embed_texts: System) -> System:
    label_vectors = embed_texts(get_labels())
    return lambda texts: np.argsort(-embed_texts(texts) @ label_vectors.T)
