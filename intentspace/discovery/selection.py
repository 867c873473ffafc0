"""Chooses the rows that a person should label, and ranks labeled rows by how likely their label is wrong."""

import heapq
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from intentspace.backends.detector import Detector
from intentspace.data import Example, Row
from intentspace.discovery.api import discover_intents
from intentspace.discovery.texts import detect_intents, embed_texts, group_duplicates, sample_indices
from modeling_intent.labels import CandidateLabels

logger = logging.getLogger(__name__)

MAX_POOL_ROWS = 5_000  # their similarities take 100 MB
MAX_SCORED_ROWS = 20_000
KERNEL_GAMMA, KERNEL_FEATURES, RIDGE_ALPHA, FOLD_COUNT = 1.0, 1_000, 1.0, 10


class Suggestion(NamedTuple):
    """A row to review.

    Args:
        row_index: The row's index in the input.
        intents: The intents to fill in: the predicted ones, or in a labeled file the given ones.
        score: The lowest score among `intents`; None if there are none.
        runner_up: The best label that is not among `intents`; empty for out of scope.
        runner_up_score: Its score; None if there is no other label.
    """

    row_index: int
    intents: Sequence[str]
    score: float | None
    runner_up: str
    runner_up_score: float | None


def suggest_labels(
    detector: Detector, rows: Sequence[Row], labels: CandidateLabels | None = None, count: int = 100
) -> list[Suggestion]:
    """Return the `count` distinct rows whose labels would teach the model most, the most useful first.

    Args:
        detector: The model that is to improve.
        rows: Unlabeled messages.
        labels: The candidate labels; by default the model's own, or if it has none those that `discover` finds.
        count: The number of rows to choose.
    """
    groups = group_duplicates(rows)
    if labels is None and not detector.model.config.own_labels:
        if not (labels := discover_intents(detector, rows)):
            raise ValueError("The messages form no cluster to suggest as an intent: give `labels`.")
        logger.info("No labels were given: suggesting the %d intents that `discover` finds.", len(labels))
    groups = [groups[index] for index in sample_indices(len(groups), max(count, MAX_SCORED_ROWS))]
    suggestions, uncertainties = [], []
    for group, result in zip(groups, detect_intents(detector, [rows[g[0]] for g in groups], labels), strict=True):
        names, scores, found = [*result["labels"], ""], [*result["scores"], None], len(result["intents"])
        score = scores[found - 1] if found else None
        suggestions.append(Suggestion(group[0], result["intents"], score, names[found], scores[found]))
        uncertainties.append((1 - result["scores"][0] + (scores[1] or 0)) ** 2)
    weights = np.array(uncertainties) * np.sqrt([len(group) for group in groups])
    order = np.argsort(-weights, kind="stable")
    pool = order[:MAX_POOL_ROWS]
    vectors = embed_texts(detector, [rows[groups[index][0]].text for index in pool])
    selected = [*pool[select_representatives(vectors, weights[pool], count)], *order[MAX_POOL_ROWS:count]]
    return [suggestions[index] for index in selected]


def select_representatives(vectors: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Greedy facility location: maximize sum_i weights[i] max_j similarity(i, j) over the `count` selected rows j.

    `vectors` is (rows, size) and `weights` is (rows,). A gain can only shrink, so a stale one is an upper bound.
    """
    centered = normalize(vectors - vectors.mean(0))
    similarities = (centered @ centered.T).clip(min=0) ** 2
    coverage = np.zeros(len(vectors), np.float32)
    selected: list[int] = []
    heap = sorted((-gain, index) for index, gain in enumerate((similarities @ weights).tolist()))
    while heap and len(selected) < count:
        _, index = heapq.heappop(heap)
        gain = float((similarities[index] - coverage).clip(min=0) @ weights)
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, index))
        else:
            selected.append(index)
            np.maximum(coverage, similarities[index], out=coverage)
    return selected


def suggest_corrections(detector: Detector, examples: Sequence[Example]) -> list[Suggestion]:
    """Return every row, the likeliest mislabels first: by the margin of the runner-up over the given intents.

    The scores are those of a kernel ridge regression that did not train on the row. The model only embeds the texts:
    if it trained on these rows, its own scores would repeat their errors.

    Args:
        detector: Embeds the texts.
        examples: The labeled rows.
    """
    # Copies of a row are scored once, so that they cannot confirm each other's label from different folds.
    groups = group_duplicates([Row(row.text, {}, "", (*row.context, *sorted(row.intents))) for row in examples])
    if len(groups) < 2:
        raise ValueError(f"Finding mislabels takes at least 2 distinct labeled rows, got {len(groups)}.")
    distinct = [examples[group[0]] for group in groups]
    binarizer = MultiLabelBinarizer()
    targets = binarizer.fit_transform([row.intents or [""] for row in distinct]).astype(bool)
    scores = _predict_held_out(embed_texts(detector, [row.text for row in distinct]), targets)
    given, others = np.where(targets, scores, np.inf).min(1), np.where(targets, -np.inf, scores)
    margins, suggestions = given - others.max(1), []
    for index in np.argsort(margins, kind="stable"):
        best = others[index].argmax()
        runner_up = (
            (binarizer.classes_[best], _clip_score(others[index, best])) if np.isfinite(margins[index]) else ("", None)
        )
        suggestions += [
            Suggestion(i, examples[i].intents, _clip_score(given[index]), *runner_up) for i in groups[index]
        ]
    return suggestions


def _clip_score(value: float) -> float:
    return min(1.0, max(0.0, float(value)))


def _predict_held_out(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Cross-validated scores (rows, labels), from unit `vectors` (rows, size) and 0/1 `targets` (rows, labels)."""
    kernel = Nystroem(gamma=KERNEL_GAMMA, n_components=min(len(vectors), KERNEL_FEATURES), random_state=0)
    features = kernel.fit_transform(vectors)
    folds = KFold(min(len(vectors), FOLD_COUNT), shuffle=True, random_state=0)
    regression = Ridge(RIDGE_ALPHA, fit_intercept=False)
    return cross_val_predict(regression, features, targets.astype(np.float32), cv=folds).reshape(targets.shape)
