"""`intentspace.discover`, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from sklearn.preprocessing import normalize

from intentspace.backends.detector import Detector, load
from intentspace.data import DataSource, Example, ReaderOptions, Row, read_labels_file, read_rows
from intentspace.data.rows import DEFAULT_OPTIONS
from intentspace.data.synthetic import load_off_topic_texts
from intentspace.discovery.clustering import cluster_texts
from intentspace.discovery.coverage import Coverage
from intentspace.discovery.naming import name_clusters
from intentspace.discovery.report import render_page
from intentspace.discovery.texts import detect_intents, embed_texts, group_duplicates, sample_indices
from modeling_intent.emails import mask_email
from modeling_intent.labels import CandidateLabels, parse_labels
from modeling_intent.validation import check_number

EXAMPLE_COUNT = 10
MAX_EXAMPLE_LENGTH = 500  # characters
MAX_NAMING_TEXTS = 200  # of a cluster
ORIGIN_TEXTS = 128  # their mean vector is what the encoder gives to any text
NO_RESULT = {"intents": [], "labels": [""], "scores": [0.0]}
MAP_SIZE = 1_000


class Cluster(NamedTuple):
    """A discovered intent: its name, its number of rows, and its most typical messages."""

    name: str
    size: int
    examples: list[str]


@dataclass(eq=False, repr=False)
class Discovery(dict[str, dict[str, Any]]):
    """A mapping of each discovered intent to its examples, which `candidate_labels` and `train` take as it is.

    Args:
        assignments: Each input row's intents: its cluster's name, the known intents that cover it, or none.
        clusters: The discovered intents, largest first.
        centroids: (clusters, size) vectors, for the map.
        map_examples: A sample of the messages that have no known intent.
        map_vectors: (map_examples, size).
    """

    assignments: list[list[str]]
    clusters: Sequence[Cluster]
    centroids: np.ndarray
    map_examples: Sequence[Example]
    map_vectors: np.ndarray

    def __post_init__(self) -> None:
        self.update({cluster.name: {"examples": list(cluster.examples)} for cluster in self.clusters})

    @property
    def unassigned_count(self) -> int:
        """The number of rows that have neither a known nor a discovered intent."""
        return sum(not intents for intents in self.assignments)

    @property
    def covered_count(self) -> int:
        """The number of rows that have a known intent."""
        return len(self.assignments) - self.unassigned_count - sum(cluster.size for cluster in self.clusters)

    def to_yaml(self) -> str:
        """Return the text of a labels file, with each cluster's size in a comment."""
        comments = {cluster.name: f"# {cluster.size:,} messages\n" for cluster in self.clusters}
        return "\n".join(
            comments.get(name, "") + yaml.safe_dump({name: details}, allow_unicode=True, width=float("inf"))
            for name, details in self.items()
        )

    def to_html(self, title: str = "Discovered intents") -> str:
        """Return the report as one self-contained page.

        Args:
            title: The page's heading.
        """
        return render_page(self, title)


def discover(
    texts: DataSource,
    labels: CandidateLabels | Path | None = None,
    *,
    model: Detector | str | Path | None = None,
    min_cluster_size: int | None = None,
    cluster_count: int | None = None,
    reader_options: ReaderOptions = DEFAULT_OPTIONS,
) -> Discovery:
    """Cluster raw messages into named intents, and leave noise unassigned.

    Args:
        texts: A list of messages, a path, a `datasets.Dataset` or a pandas frame.
        labels: Known intents, as `candidate_labels` or a labels file; by default the model's own. Only the clusters
            that they do not cover are returned.
        model: A loaded model, or anything that `intentspace.load` takes.
        min_cluster_size: The fewest rows that make an intent; by default 3 to 10, depending on the number of rows.
        cluster_count: The number of clusters to form; by default it is estimated.
        reader_options: Overrides for a file's text column and encoding.
    """
    for name, value in (("min_cluster_size", min_cluster_size), ("cluster_count", cluster_count)):
        check_number(name, 1 if value is None else value, minimum=1)
    rows = list(read_rows(texts, reader_options, "texts"))
    if isinstance(labels, Path) or (isinstance(labels, str) and labels.endswith((".yml", ".yaml", ".json", ".txt"))):
        labels = read_labels_file(labels, reader_options.encoding)
    detector = model if isinstance(model, Detector) else load(model)
    return discover_intents(detector, rows, labels, min_cluster_size, cluster_count)


def discover_intents(
    detector: Detector,
    rows: Sequence[Row],
    labels: CandidateLabels | None = None,
    min_cluster_size: int | None = None,
    cluster_count: int | None = None,
) -> Discovery:
    """`discover`, for rows that are read and a model that is loaded."""
    groups = group_duplicates(rows)
    distinct = [rows[group[0]] for group in groups]
    texts, counts = [row.text for row in distinct], np.array([len(group) for group in groups])
    known_labels = detector.model.config.own_labels if labels is None else parse_labels(labels)
    results = detect_intents(detector, distinct, labels) if known_labels else [NO_RESULT] * len(distinct)
    coverage = Coverage.from_results(results)
    weights = counts * coverage.compute_sampling_weights()
    pool = np.flatnonzero(weights)
    pool_texts = [texts[index] for index in pool]
    vectors = np.zeros((len(texts), detector.model.pooler.size), np.float32)
    vectors[pool] = embed_texts(detector, pool_texts)
    off_topic = load_off_topic_texts()
    origin = embed_texts(detector, [off_topic[i] for i in sample_indices(len(off_topic), ORIGIN_TEXTS)]).mean(0)

    min_cluster_size = min_cluster_size or int(np.clip(counts.sum() ** 0.5 / 6, 3, 10))
    members = [
        pool[x] for x in cluster_texts(pool_texts, normalize(vectors[pool] - origin), weights[pool], cluster_count)
    ]
    is_new = coverage.score_clusters(members, weights) <= detector.model.config.threshold
    members = [indices[~coverage.is_confident[indices]] for indices in compress(members, is_new)]
    members = sorted((x for x in members if counts[x].sum() >= min_cluster_size), key=lambda x: -counts[x].sum())

    centroids = np.array([vectors[indices].mean(0) for indices in members])
    repeated = [np.repeat(indices, counts[indices]) for indices in members]  # a text counts once for each row
    samples = [[texts[i] for i in indices[sample_indices(len(indices), MAX_NAMING_TEXTS)]] for indices in repeated]
    names = name_clusters(detector, samples, normalize(centroids), [x.name for x in known_labels]) if members else []
    clusters, intents = [], list(coverage.intents)
    for name, indices in zip(names, members, strict=True):
        examples = [shorten_text(texts[indices[i]]) for i in _select_examples(vectors[indices])]
        clusters.append(Cluster(name, int(counts[indices].sum()), examples))
        for index in indices:
            intents[index] = [name]
    by_row = {index: names for group, names in zip(groups, intents, strict=True) for index in group}
    uncovered = np.array([index for index in pool if set(intents[index]).issubset(names)], dtype=int)
    shown = uncovered[sample_indices(len(uncovered), MAP_SIZE)]
    map_examples = [Example(texts[index], tuple(intents[index])) for index in shown]
    return Discovery(
        [list(by_row.get(i, ())) for i in range(len(rows))], clusters, centroids, map_examples, vectors[shown]
    )


def _select_examples(vectors: np.ndarray) -> list[int]:
    """Kernel herding in the more typical half of a cluster: each pick moves the examples' mean toward the cluster's."""
    typicality = vectors @ vectors.mean(0)
    typicality[np.argsort(-typicality)[max(EXAMPLE_COUNT, len(vectors) // 2) :]] = -np.inf
    redundancy, selected = np.zeros(len(vectors)), []
    for step in range(1, min(EXAMPLE_COUNT, len(vectors)) + 1):
        selected.append(best := int((typicality - redundancy / step).argmax()))
        redundancy += vectors @ vectors[best]
        typicality[best] = -np.inf
    return selected


def shorten_text(text: str, max_length: int = MAX_EXAMPLE_LENGTH) -> str:
    """Return `text` on one line of at most `max_length` characters, without an e-mail's quoted history."""
    text = " ".join(mask_email(text).split()) or " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
