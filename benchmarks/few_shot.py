"""Learning from a few examples: out-of-scope accuracy, calibration, target precision and unlabelled logs."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import intentspace
from benchmarks.corpus import load_corpus
from benchmarks.peers import MINILM, Detect, fit_setfit, load_encoder
from benchmarks.runs import Metrics, Run
from benchmarks.tables import Cell, Table, build_percent_cell
from intentspace.data import Example, Splits
from intentspace.data.splitting import sample_few_shot
from intentspace.metrics import compute_calibration_error, compute_metrics
from modeling_intent.decision import build_results

DOMAINS, PAGE = ("insurance", "banking", "finance"), "docs/training.md"
SPLIT_COUNT, TARGET_PRECISION = 20, 0.95


def build_task(domain: str, withheld_fraction: float, seed: int) -> Splits:
    """Five rows of each kept intent to train on. Of the other rows, a third are `validation` and the rest `test`."""
    corpus, rng = load_corpus("dstc11", domain), random.Random(seed)
    labels = sorted(rng.sample(corpus.labels, round((1 - withheld_fraction) * len(corpus.labels))))
    rows = [Example(row.text, tuple(name for name in row.intents if name in labels)) for row in corpus.test]
    train = sample_few_shot(Splits(labels, [row for row in rows if row.intents]), 5, seed).train
    others = [row for row in rng.sample(rows, len(rows)) if row not in train]
    return Splits(labels, train, others[: len(others) // 3], others[len(others) // 3 :])


def measure_few_shot(domain: str, system: str = "train", withheld_fraction: float = 0.25, seed: int = 42) -> Metrics:
    """`train` sees only the examples, and `logs` also the validation texts. The others fit a threshold on those."""
    task = build_task(domain, withheld_fraction, seed)
    if system in ("train", "validated", "logs"):
        logs = [{"text": row.text} for row in task.validation] if system == "logs" else None
        validation = _list_records(task.validation) if system == "validated" else None
        detect = intentspace.train(_list_records(task.train), None, validation, logs)
        results = detect([row.text for row in task.test])
    else:
        results = _detect_with_fitted_threshold({"setfit": fit_setfit, "logistic": fit_logistic}[system](task), task)
    metrics = compute_metrics([result["intents"] for result in results], [row.intents for row in task.test])
    is_correct = [result["labels"][0] in row.intents for result, row in zip(results, task.test, strict=True)]
    metrics["calibration_error"] = compute_calibration_error([result["scores"][0] for result in results], is_correct)
    names = ("exact_match", "in_scope_accuracy", "out_of_scope_recall", "calibration_error")
    return {name: metrics[name] for name in names if name in metrics}


def fit_logistic(task: Splits) -> Detect:
    """Logistic regression on frozen MiniLM, weakly regularized, as unit vectors need."""
    embed = load_encoder(MINILM)
    model = LogisticRegression(alpha=0.01, max_iter=1000)
    model.fit(embed([row.text for row in task.train]), [row.intents[0] for row in task.train])
    return lambda texts, _: build_results(texts, model.predict_proba(embed(texts)), model.classes_.tolist(), 0, False)


def _detect_with_fitted_threshold(detect: Detect, task: Splits) -> list[dict[str, Any]]:
    def apply_threshold(results: list[dict[str, Any]], threshold: float) -> list[dict[str, Any]]:
        return [x | {"intents": x["labels"][: int(x["scores"][0] >= threshold)]} for x in results]

    validation, test = (detect([row.text for row in rows], task.labels) for rows in (task.validation, task.test))
    thresholds = [result["scores"][0] for result in validation]
    accuracies = [fmean(_list_matches(apply_threshold(validation, x), task.validation)) for x in thresholds]
    return apply_threshold(test, thresholds[np.argmax(accuracies)])


def measure_target_precision(domain: str) -> Metrics:
    """Train on a random half of the rows, and score the results of the other half that need no review."""
    rows, precisions, coverages = load_corpus("dstc11", domain).test, [], []
    for seed in range(SPLIT_COUNT):
        shuffled = random.Random(seed).sample(rows, len(rows))
        train, test = shuffled[::2], shuffled[1::2]
        results = intentspace.train(_list_records(train), target_precision=TARGET_PRECISION)([x.text for x in test])
        pairs = zip(results, _list_matches(results, test), strict=True)
        accepted = [is_correct for result, is_correct in pairs if result["intents"] and not result["needs_review"]]
        precisions.append(fmean(accepted or [1]))
        coverages.append(len(accepted) / len(test))
    held_count = sum(precision >= TARGET_PRECISION for precision in precisions)
    return {"held": held_count, "lowest_precision": min(precisions), "coverage": fmean(coverages)}


def _list_records(rows: Sequence[Example]) -> list[dict[str, Any]]:
    return [{"text": row.text, "intents": row.intents} for row in rows]


def _list_matches(results: Sequence[dict[str, Any]], rows: Sequence[Example]) -> list[bool]:
    return [set(result["intents"]) == set(row.intents) for result, row in zip(results, rows, strict=True)]


def _build_row(name: str, metric: str = "exact_match", **arguments: Any) -> list[str | Cell]:
    return [name, *(build_percent_cell(Run(measure_few_shot, domain=x, **arguments), metric) for x in DOMAINS)]


_HEADER = [domain.title() for domain in DOMAINS]
TABLES = {
    "examples": Table(
        ["Exact match, %", *_HEADER],
        [
            _build_row("intentspace, examples alone"),
            _build_row("intentspace, fitted threshold", system="validated"),
            _build_row("Logistic regression, fitted threshold", system="logistic"),
            _build_row("SetFit, fitted threshold", system="setfit"),
        ],
        PAGE,
    ),
    "calibration": Table(
        ["Expected calibration error, %", *_HEADER],
        [
            _build_row("All intents kept", "calibration_error", withheld_fraction=0),
            _build_row("A quarter out of scope", "calibration_error"),
        ],
        PAGE,
    ),
    "target-precision": Table(
        ["Domain", f"Splits of {SPLIT_COUNT} in which it held", "Lowest precision", "Mean coverage"],
        [
            [run.arguments["domain"].title(), Cell(run, "held", template="{:.0f}")]
            + [Cell(run, metric) for metric in ("lowest_precision", "coverage")]
            for run in (Run(measure_target_precision, domain=domain) for domain in DOMAINS)
        ],
        PAGE,
    ),
    "logs": Table(
        ["Exact match, %", *_HEADER],
        [
            _build_row(f"{fraction:.0%} out of scope, {name}", system=system, withheld_fraction=fraction)
            for fraction in (0, 0.5)
            for name, system in {"examples alone": "train", "with logs": "logs"}.items()
        ],
        PAGE,
    ),
}
