"""Fit a system to a corpus, and score it on the test split."""

import re
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value

import dataset_scripts
import intentspace
from benchmarks.peers import NLI_MODELS, PEERS, Detect, get_predictions, sample_rows
from benchmarks.runs import ROOT, Metrics
from intentspace.backends.hardware import disable_malloc_trim
from intentspace.data import Example, SplitConfig, Splits, load_splits
from intentspace.evaluation import render_tsne_svg
from intentspace.metrics import compute_metrics

FIGURES_DIRECTORY = ROOT / "docs" / "figures"
SAMPLE_ROWS = 60  # for the NLI peers, which score about one row a second
TEST_ROWS, PAPER_ROWS = 10_000, 2_000  # at most: only SGD's test split, and the LABAN paper's own rows, have more
UNRELATED_LABELS = ["reset_password", "feed_the_cat", "cancel_subscription", "translate_document", "water_plants"]

load_corpus = cache(load_splits)


def measure_corpus(
    data: str,
    dataset_config: str | None = None,
    system: str = "train",
    seed: int = 42,
    use_unlabeled: bool = False,
    score_test_split: bool = True,
    picture: str | None = None,
    **settings: Any,
) -> Metrics:
    """Fit and score one system.

    Args:
        data: A key of `dataset_scripts.CORPORA`.
        dataset_config: Its configuration.
        system: `train`; `default`, which is not trained; `examples`, the same with the training rows in the call; or a
            key of `PEERS`.
        seed: Seeds the split and the training.
        use_unlabeled: Also learn from the texts of all training rows, with no labels.
        score_test_split: False scores only the rows of `laban_split`.
        picture: The stem of the t-SNE picture to draw.
        settings: Fields of `SplitConfig`, and arguments of `intentspace.train`.
    """
    disable_malloc_trim()  # as the command does, and for the peers too
    split_settings = {x.name: settings.pop(x.name) for x in fields(SplitConfig) if x.name in settings}
    split_config, corpus = SplitConfig(seed=seed, **split_settings), load_corpus(data, dataset_config)
    splits = split_config.apply(corpus, data)
    unseen = split_config.select_unseen(corpus, data) or splits.unseen
    if system == "train":
        unlabeled = [{"text": row.text} for row in corpus.train] if use_unlabeled else None
        detect, metrics = _train_model(data, dataset_config, splits, unlabeled=unlabeled, seed=seed, **settings)
    else:
        start = time.monotonic()
        detect = PEERS[system](splits) if system in PEERS else _load_default(splits.train * (system == "examples"))
        metrics = {"seconds": time.monotonic() - start}

    subsets = {
        "sample_": sample_rows(corpus.test, SAMPLE_ROWS * (system in ("default", "frozen", *NLI_MODELS))),
        "": sample_rows(corpus.test, TEST_ROWS * (score_test_split and system not in NLI_MODELS)),
        "paper_": sample_rows(splits.test, PAPER_ROWS * bool(split_config.laban_split)),
    }
    for prefix, rows in subsets.items():
        if rows:
            metrics |= {prefix + name: value for name, value in score_rows(detect, rows, corpus, unseen).items()}
    rows = sample_rows(corpus.test, 500)
    if system in ("train", "default") and settings.get("preset") in (None, "compact") and "family" not in settings:
        metrics |= _score_stability(detect, [row.text for row in rows], corpus.labels)
    if picture:
        _draw_picture(detect.model, rows, corpus.labels, picture)
    return metrics


def score_rows(detect: Detect, rows: Sequence[Example], corpus: Splits, unseen: Sequence[str] = ()) -> Metrics:
    """Where every test row has an intent, an empty answer counts as the best label, except in the `strict` metrics."""
    is_zsid = all(row.intents and set(row.intents) <= set(unseen) for row in rows)
    results = detect([row.text for row in rows], list(unseen) if is_zsid else corpus.labels)
    expected, force_choice = [row.intents for row in rows], all(row.intents for row in corpus.test)
    metrics = compute_metrics(get_predictions(results, force_choice), expected, corpus.labels, unseen)
    matches = [set(result["intents"]) == set(intents) for result, intents in zip(results, expected, strict=True)]
    metrics["strict_exact_match"] = fmean(matches)
    if seen_matches := [x for x, intents in zip(matches, expected, strict=True) if set(intents).isdisjoint(unseen)]:
        metrics["strict_exact_match_seen_rows"] = fmean(seen_matches)
    return {name: value for name, value in metrics.items() if not name.startswith(("macro_f1", "exact_match_"))}


def _train_model(
    data: str, config: str | None, splits: Splits, labels: str | None = None, **settings: Any
) -> tuple[Any, Metrics]:
    """`train` gets no test rows: it would score them for the model card, inside the timed call."""
    features = Features(text=Value("string"), intents=List(ClassLabel(names=splits.labels)))
    dataset = DatasetDict(
        (name, Dataset.from_list([{"text": row.text, "intents": row.intents} for row in rows], features))
        for name, rows in (("train", splits.train), ("validation", splits.validation))
        if rows
    )
    descriptions = {name: x for name, x in dataset_scripts.descriptions(data, config).items() if name in splits.labels}
    start = time.monotonic()
    trained = intentspace.train(dataset, ROOT / labels if labels else descriptions or None, **settings)
    metrics = {"seconds": time.monotonic() - start, "steps": trained.model.config.provenance.get("steps", 0)}
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    metrics["peak_gigabytes"] = peak_memory / 2 ** (30 if sys.platform == "darwin" else 20)
    with TemporaryDirectory() as directory:
        trained.save_pretrained(directory)
        return intentspace.load(directory), metrics


def _load_default(rows: Sequence[Example]) -> Detect:
    detect = intentspace.load()
    if not rows:
        return detect
    return lambda texts, names: detect(
        texts, {name: {"examples": [row.text for row in rows if name in row.intents]} for name in names}
    )


def _score_stability(detect: Detect, texts: list[str], labels: list[str]) -> Metrics:
    pairs = zip(detect(texts, labels), detect(texts, labels + UNRELATED_LABELS), strict=True)
    off_topic = detect([row.text for row in load_corpus("clinc", None).test if not row.intents], labels)
    return {
        "changed_by_unrelated": fmean(set(before["intents"]) != set(after["intents"]) for before, after in pairs),
        "off_topic_left_empty": fmean(not result["intents"] for result in off_topic),
    }


@torch.no_grad()
def _draw_picture(model: Any, rows: Sequence[Example], labels: list[str], stem: str) -> None:
    encoding = model.encode_labels(labels)
    vectors = model.embed_texts([row.text for row in rows]), model.embed_labels(encoding.labels)[encoding.columns]
    text_vectors, label_vectors = (torch.nn.functional.normalize(x.float()).cpu().numpy() for x in vectors)
    svg = render_tsne_svg(rows, text_vectors, labels, label_vectors, model.config.unseen)
    svg = re.sub(r"<title>.*?</title>", "", svg, flags=re.DOTALL)  # tooltips would redistribute the corpus's texts
    (FIGURES_DIRECTORY / f"{stem}.svg").write_text(svg, encoding="utf-8")
