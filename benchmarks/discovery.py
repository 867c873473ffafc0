"""`discover` and `review`, with a corpus's labels standing in for the person."""

import random
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from scipy.optimize import linear_sum_assignment
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics.cluster import contingency_matrix

import intentspace
from benchmarks.corpus import load_corpus
from benchmarks.peers import sample_rows
from benchmarks.runs import Metrics, Run
from benchmarks.tables import Cell, Table, build_percent_cell
from intentspace.data import Example, Row
from intentspace.discovery import suggest_corrections, suggest_labels
from intentspace.discovery.texts import embed_texts

PAGE = "docs/from-logs.md"
DOMAINS = ("insurance", "banking", "finance")
BUDGETS = (50, 100, 200, 400)
POOL_SIZE, ROUND_SIZE = 900, 50
FLIPPED_FRACTION, CHECKED_FRACTION = 0.05, 0.1

load_default_model = cache(intentspace.load)


def compute_cluster_accuracy(references: Sequence[str], clusters: Sequence[str]) -> float:
    """Accuracy under the best one-to-one matching. An unassigned row, whose cluster is "", is an error."""
    table = contingency_matrix(references, clusters)[:, int("" in clusters) :]
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(references)


def measure_discovery(data: str, config: str | None = None, split: str = "test") -> Metrics:
    """Cluster accuracy of `discover`, and of two other algorithms on the same vectors."""
    rows = _load_single_intent_rows(data, config, split)
    texts, references = [row.text for row in rows], [row.intents[0] for row in rows]
    discovery = intentspace.discover(texts, model=load_default_model())
    clusters = {"discover": ["".join(intents) for intents in discovery.assignments]}
    vectors, intent_count = embed_texts(load_default_model(), texts), len(set(references))
    for name, peer in {
        "k_means": KMeans(intent_count, n_init=10, random_state=0),
        "hdbscan": HDBSCAN(copy=True),
    }.items():
        clusters[name] = ["" if label < 0 else str(label) for label in peer.fit_predict(vectors)]
    metrics = {name: compute_cluster_accuracy(references, labels) for name, labels in clusters.items()}
    return metrics | {
        "intents": intent_count,
        "clusters": len(discovery),
        "unassigned": discovery.unassigned_count / len(rows),
    }


def measure_review(data: str, config: str | None, use_review: bool, seed: int = 0) -> Metrics:
    """Top-1 test accuracy by the number of labeled rows, which are chosen in rounds, starting from names alone."""
    corpus, detector, metrics = load_corpus(data, config), load_default_model(), {}
    pool = random.Random(seed).sample(_load_single_intent_rows(data, config, "validation"), POOL_SIZE)
    test = _load_single_intent_rows(data, config, "test")
    labeled: list[Example] = []
    while len(labeled) < _get_budgets(use_review)[-1]:
        indices = set(range(ROUND_SIZE))
        if use_review:
            suggestions = suggest_labels(detector, [Row(row.text, {}) for row in pool], corpus.labels, ROUND_SIZE)
            indices = {suggestion.row_index for suggestion in suggestions}
        labeled += [pool[index] for index in sorted(indices)]
        pool = [row for index, row in enumerate(pool) if index not in indices]
        if use_review or len(labeled) in BUDGETS:
            detector = intentspace.train(labeled, corpus.labels)
        if len(labeled) in BUDGETS:
            results = detector([row.text for row in test])
            metrics[str(len(labeled))] = fmean(
                x["labels"][0] in row.intents for row, x in zip(test, results, strict=True)
            )
    return metrics


def measure_mislabels(data: str, config: str | None, split: str = "test", seed: int = 0) -> Metrics:
    """Flip 5% of the labels at random, and report the fraction of them in the first 10% of the list."""
    rows, rng = _load_single_intent_rows(data, config, split), random.Random(seed)
    labels = {row.intents for row in rows}
    flipped = rng.sample(range(len(rows)), round(FLIPPED_FRACTION * len(rows)))
    for index in flipped:
        rows[index] = rows[index]._replace(intents=rng.choice(sorted(labels - {rows[index].intents})))
    checked = suggest_corrections(load_default_model(), rows)[: round(CHECKED_FRACTION * len(rows))]
    return {"recall": len({suggestion.row_index for suggestion in checked}.intersection(flipped)) / len(flipped)}


def _get_budgets(use_review: bool) -> tuple[int, ...]:
    """`review` is compared with twice as many random rows."""
    return BUDGETS[:-1] if use_review else BUDGETS


def _load_single_intent_rows(data: str, config: str | None, split: str) -> list[Example]:
    return sample_rows([row for row in getattr(load_corpus(data, config), split) if len(row.intents) == 1], 2_000)


def _build_discovery_row(name: str, run: Run) -> list[str | Cell]:
    counts = [Cell(run, metric, template="{:.0f}") for metric in ("intents", "clusters")]
    return [name, *counts, *(build_percent_cell(run, x) for x in ("unassigned", "discover", "k_means", "hdbscan"))]


_DSTC11 = {f"DSTC11, {domain}": {"data": "dstc11", "config": domain} for domain in DOMAINS}
TABLES = {
    "discover": Table(
        ["Corpus", "Intents", "Found", "Unassigned", "`discover`", "k-means, told the count", "HDBSCAN"],
        [_build_discovery_row(name, Run(measure_discovery, **source)) for name, source in _DSTC11.items()],
        PAGE,
    ),
    "review": Table(
        ["Corpus", "Rows chosen", *(f"{budget} rows" for budget in BUDGETS)],
        [
            [
                name,
                "by `review`" if use_review else "at random",
                *(
                    build_percent_cell(Run(measure_review, use_review=use_review, **source), str(x))
                    for x in _get_budgets(use_review)
                ),
                *[""] * use_review,
            ]
            for name, source in _DSTC11.items()
            for use_review in (False, True)
        ],
        PAGE,
    ),
    "mislabels": Table(
        list(_DSTC11), [[build_percent_cell(Run(measure_mislabels, **x), "recall") for x in _DSTC11.values()]], PAGE
    ),
}
