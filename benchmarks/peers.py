"""What users would pick instead. Each is called like our pipeline: `detect(texts, labels)`."""

import random
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from intentspace.backends.hardware import has_bfloat16
from intentspace.data import Splits
from intentspace.metrics import compute_metrics
from modeling_intent.decision import build_results
from modeling_intent.labels import get_label_texts

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
NLI_MODELS = {"bart": "facebook/bart-large-mnli", "deberta": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"}
USE_BFLOAT16 = has_bfloat16(torch.device("cpu"))  # as our own training does

type Detect = Callable[..., list[dict[str, Any]]]  # each result has `labels`, best first, and `intents`


def fit_constant(splits: Splits) -> Detect:
    """Always predicts the unseen intents: all of them, or one alone if that scores better."""
    expected = [row.intents for row in splits.test]
    guess = max(
        [splits.unseen, *([name] for name in splits.unseen)],
        key=lambda names: compute_metrics([names] * len(expected), expected, None, splits.unseen).get("f1_u", 0),
    )
    return lambda texts, labels: [{"labels": guess, "intents": guess}] * len(texts)


def load_cosine(encoder: str) -> Detect:
    """Ranks labels by a sentence encoder's cosine to their names, and their descriptions if `labels` is a mapping."""
    embed = load_encoder(encoder)

    def detect(texts: list[str], labels: Sequence[str] | Mapping[str, str]) -> list[dict[str, Any]]:
        label_texts = _clean_names(names := list(labels))
        if isinstance(labels, Mapping):
            label_texts = [f"{text}: {labels[name]}" for text, name in zip(label_texts, names, strict=True)]
        return build_results(texts, embed(texts) @ embed(label_texts).T, names, -1, False)

    return detect


def fit_frozen(splits: Splits) -> Detect:
    """MiniLM's cosines to each label's name, plus the centroid of its rows if it has any, with a fitted threshold."""
    embed = load_encoder(MINILM)
    vectors = dict(zip(splits.labels, embed(_clean_names(splits.labels)), strict=True))
    multi_label = any(len(row.intents) > 1 for row in splits.test)
    if not multi_label and not splits.unseen:  # beside bare names, centroids would win every row
        for name in splits.labels:
            vectors[name] = vectors[name] + embed([row.text for row in splits.train if name in row.intents][:20]).sum(0)

    def compute_cosines(texts: list[str], names: list[str]) -> np.ndarray:
        return embed(texts) @ np.stack([vectors[name] / np.linalg.norm(vectors[name]) for name in names]).T

    def score_threshold(threshold: float) -> float:
        results = build_results(texts, cosines, splits.labels, threshold, multi_label)
        metrics = compute_metrics(get_predictions(results, all(expected)), expected)
        if multi_label or all(expected):
            return metrics["micro_f1"]
        return 4 * metrics["in_scope_accuracy"] + metrics["out_of_scope_recall"]

    rows = sample_rows(splits.validation or splits.train, 600 if multi_label else 3100)
    texts, expected = [row.text for row in rows], [row.intents for row in rows]
    cosines = compute_cosines(texts, splits.labels)
    threshold = max(np.arange(0.1, 0.7, 0.02), key=score_threshold)
    return lambda texts, names: build_results(texts, compute_cosines(texts, names), names, threshold, multi_label)


def load_nli(model: str, splits: Splits | None = None) -> Detect:
    """transformers' zero-shot pipeline with its default template, several labels a text, and a threshold of 0.5."""
    from transformers import pipeline

    classify = pipeline("zero-shot-classification", model, dtype=torch.bfloat16 if USE_BFLOAT16 else torch.float32)

    def detect(texts: list[str], names: list[str]) -> list[dict[str, Any]]:
        label_texts = _clean_names(names)
        results = classify(texts, label_texts, multi_label=True, batch_size=len(names))
        scores = [[result["scores"][result["labels"].index(text)] for text in label_texts] for result in results]
        return build_results(texts, np.array(scores), names, 0.5, True)

    return detect


def fit_setfit(splits: Splits) -> Detect:
    """SetFit on MiniLM, with its paper's 20 pairs a row."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MINILM)
    rows = Dataset.from_list([{"text": row.text, "label": splits.labels.index(row.intents[0])} for row in splits.train])
    # A cache of cast weights would outlive the steps that change them.
    with TemporaryDirectory() as directory, torch.autocast("cpu", torch.bfloat16, USE_BFLOAT16, cache_enabled=False):
        arguments = TrainingArguments(directory, num_iterations=20, save_strategy="no", report_to="none")
        Trainer(model, arguments, rows).train()
    return lambda texts, names: build_results(texts, model.predict_proba(texts, as_numpy=True), splits.labels, 0, False)


PEERS: dict[str, Callable[[Splits], Detect]] = {"constant": fit_constant, "frozen": fit_frozen, "setfit": fit_setfit}
PEERS |= {name: partial(load_nli, model) for name, model in NLI_MODELS.items()}


def get_predictions(results: Sequence[dict[str, Any]], force_choice: bool) -> list[list[str]]:
    """Each result's intents. With `force_choice`, the best label replaces an empty answer."""
    return [result["intents"] or result["labels"][:1] * force_choice for result in results]


def sample_rows[Row](rows: Sequence[Row], count: int) -> list[Row]:
    """The same sample for every system."""
    return random.Random(0).sample(rows, min(len(rows), count))


def load_encoder(name: str) -> Callable[[list[str]], np.ndarray]:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(name)

    def embed_texts(texts: list[str]) -> np.ndarray:
        with torch.autocast("cpu", torch.bfloat16, enabled=USE_BFLOAT16):
            return encoder.encode(texts, normalize_embeddings=True, convert_to_tensor=True).float().cpu().numpy()

    return embed_texts


def _clean_names(names: list[str]) -> list[str]:
    """Peers read the same cleaned names that we do."""
    return get_label_texts(names, lambda word: True)
