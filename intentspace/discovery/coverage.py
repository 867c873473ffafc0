"""Which messages and clusters the known intents cover.

A model often gives a message of a missing intent to a related known one, and misses some messages of a known one.
Coverage is therefore judged for whole clusters, in which these errors average out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from intentspace.discovery.texts import sample_indices
from modeling_intent.decision import Result

CONFIDENT_SCORE = 0.9
MAX_CONFIDENT_TEXTS = 2_000


@dataclass(frozen=True)
class Coverage:
    """Each distinct text's predicted `intents`, and the index and the score of its best label."""

    intents: list[list[str]]
    labels: np.ndarray
    scores: np.ndarray

    @classmethod
    def from_results(cls, results: Iterable[Result]) -> Coverage:
        intents, labels, scores = zip(*((x["intents"], x["labels"][0], x["scores"][0]) for x in results), strict=True)
        return cls(list(intents), np.unique(labels, return_inverse=True)[1], np.array(scores))

    @property
    def is_confident(self) -> np.ndarray:
        """The texts that keep their known intents in any cluster: (texts,)."""
        return self.scores > CONFIDENT_SCORE

    def compute_sampling_weights(self) -> np.ndarray:
        """1 for each text, except that a sample stands for all the confident ones and the rest get 0: (texts,)."""
        confident, weights = np.flatnonzero(self.is_confident), 1.0 - self.is_confident
        weights[confident[sample_indices(len(confident), MAX_CONFIDENT_TEXTS)]] = max(
            1, len(confident) / MAX_CONFIDENT_TEXTS
        )
        return weights

    def score_clusters(self, clusters: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """Each cluster's mean best score, where a label counts less if it fits another cluster better: (clusters,).

        With m[c, l] the part of cluster c's mean best score that label l gives, it is sum_l m[c, l]^2 / max_c m[c, l].
        """
        means = np.zeros((len(clusters), self.labels.max() + 1))
        for row, indices in zip(means, clusters, strict=True):
            np.add.at(row, self.labels[indices], self.scores[indices] * weights[indices] / weights[indices].sum())
        return (means**2 / means.max(0, initial=1e-9)).sum(1)
