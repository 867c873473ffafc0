"""Finds intents with an exported intentspace model. Needs only onnxruntime, tokenizers and numpy."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from modeling_intent.chunking import ChunkingTokenizer, TokenChunk
from modeling_intent.decision import Result, build_results, compute_scores
from modeling_intent.fit_scoring import COEFFICIENTS, HEAD_COEFFICIENTS, WEIGHTS, FitConfig, FitScorer, remove_fit
from modeling_intent.fitting import fit_examples, list_example_rows
from modeling_intent.labels import (
    EXAMPLE,
    NAME,
    CandidateLabels,
    Label,
    LabelEncoding,
    list_label_texts,
    resolve_labels,
)


class Detector:
    """The export in `directory`, by default the one that holds this file."""

    def __init__(self, directory: str | Path = Path(__file__).parent) -> None:
        self.directory = directory = Path(directory)
        self.config = SimpleNamespace(**json.loads((directory / "detector.json").read_bytes()))
        self.own_labels = [Label(**label)._replace(examples=()) for label in self.config.labels]
        tokenizer_json = (directory / "tokenizer.json").read_text(encoding="utf-8")
        self.chunker = ChunkingTokenizer(tokenizer_json, **self.config.chunking)
        self.label_head = self._create_session("label_head")
        fit_config = FitConfig(**self.config.fit_config)
        self.fit_scorer = FitScorer(fit_config, self.chunker, self.config.vector_size, self.config.separator_id)

    @cached_property
    def scorer(self) -> Any:
        return self._create_session("model")

    @cached_property
    def encoder(self) -> Any:
        return self._create_session("label_encoder")

    def __call__(
        self, text: str, labels: LabelEncoding, threshold: float | None = None, context: Sequence[str] = ()
    ) -> Result:
        """The result of the `intent-detection` pipeline for `text`, given `labels` from `encode_labels`."""
        chunks = self.chunker.split_texts([text], contexts=[context])
        if chunks and WEIGHTS in labels.tensors and not self.fit_scorer.config.is_stored:  # the graph has no fit
            (input_ids, mask), vectors = self.chunker.pad_chunks(chunks), self.pool_chunks(chunks)
            head_logits = self._run_head(chunks, labels.tensors)
            logits = self.fit_scorer.rescore_chunks(np, input_ids, mask, vectors, head_logits, labels.tensors)
        else:
            logits = self._run_on_chunks(self.scorer, chunks, labels.tensors).reshape(-1, len(labels.labels))
        scores = compute_scores(logits, [0] * len(logits), 1, self.config.softmax)[:, labels.columns]
        threshold = self.config.threshold if threshold is None else threshold
        rule = threshold, self.config.multi_label, None, self.config.review_threshold
        return build_results([text], scores, labels.names, *rule)[0]

    def encode_labels(self, candidate_labels: CandidateLabels | None = None) -> LabelEncoding:
        """Encode names, or a mapping of names to descriptions and examples; by default the model's own labels."""
        encoding = resolve_labels(candidate_labels, self.own_labels, self.chunker.is_word, self.config.reads_labels)
        if rows := list_example_rows(encoding.labels, self.fit_scorer.config):
            fit = fit_examples(self, encoding.labels, rows)
            return encoding._replace(tensors=self.encode_head(*fit.head_inputs) | fit.tensors)
        texts, label_index, roles = list_label_texts(encoding.labels)
        if self.config.reads_labels:
            vectors = self._embed_label_texts(texts, roles)
        else:
            vectors = np.zeros((len(texts), self.config.vector_size), np.float32)
        own_ids = [label.own_id for label in encoding.labels]
        return encoding._replace(tensors=self.encode_head(vectors, label_index, roles, own_ids))

    # The `FitRuntime`

    def encode_head(self, *inputs: Any) -> dict[str, np.ndarray]:
        feed = {"vectors": inputs[0]} | {
            name: np.array(values, np.int64)
            for name, values in zip(("label_index", "roles", "own_ids"), inputs[1:], strict=True)
        }
        names = [output.name for output in self.label_head.get_outputs()]
        return dict(zip(names, self.label_head.run(None, feed), strict=True))

    def embed_label_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._embed_label_texts(list(texts), [NAME] * len(texts))

    def pool_chunks(self, chunks: Sequence[TokenChunk]) -> np.ndarray:
        return self._run_on_chunks(self.encoder, chunks, {})[:, -1]

    def convert_to_numpy(self, tensor: np.ndarray) -> np.ndarray:
        return tensor

    def score_head(self, chunks: Sequence[TokenChunk], tasks: list[tuple[np.ndarray, dict]]) -> list[np.ndarray]:
        return [self._run_head(list(compress(chunks, mask)), tensors) for mask, tensors in tasks]

    def _run_head(self, chunks: list[TokenChunk], tensors: dict[str, np.ndarray]) -> np.ndarray:
        inputs = remove_fit(tensors)
        if self.fit_scorer.config.is_stored:  # the graph applies a fit, so it gets one that changes nothing
            coefficients = np.tile(np.array(HEAD_COEFFICIENTS, np.float32), (len(tensors[WEIGHTS]), 1))
            inputs |= {WEIGHTS: 0 * tensors[WEIGHTS], COEFFICIENTS: coefficients}
        return self._run_on_chunks(self.scorer, chunks, inputs)

    def _embed_label_texts(self, texts: list[str], roles: list[int]) -> np.ndarray:
        vectors = (
            self._run_on_chunks(self.encoder, self.chunker.split_by_sentence([text]), {}).mean(0) for text in texts
        )
        return np.array([vector[-(role == EXAMPLE)] for vector, role in zip(vectors, roles, strict=True)])

    def _create_session(self, name: str) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        from onnxruntime import InferenceSession

        return InferenceSession(self.directory / f"{name}.onnx")

    def _run_on_chunks(self, session: Any, chunks: Sequence[TokenChunk], inputs: dict[str, Any]) -> np.ndarray:
        """The session's output for each chunk: (chunks, ...)."""
        batches = (self.chunker.pad_chunks([chunk]) for chunk in chunks)
        feeds = ({"input_ids": ids, "attention_mask": mask} | inputs for ids, mask in batches)
        return np.array([session.run(None, feed)[0][0] for feed in feeds])
