"""Learns from examples in closed form: a ridge regression, calibrated by cross-validation. Needs no torch."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from modeling_intent.chunking import TokenChunk, batch_indices
from modeling_intent.decision import compute_scores
from modeling_intent.fit_scoring import COEFFICIENTS, HEAD, PAIR_BIAS, SCORE, WEIGHTS, FitConfig, FitScorer
from modeling_intent.labels import EXAMPLE, Label, list_label_texts

FOLD_COUNT, MAX_FOLD_ROWS = 5, 25_000  # the folds of a larger set are run only until they have this many rows in all
OUT_OF_SCOPE_WEIGHT = 0.2  # in the calibration, of the rows of held-out labels beside 1 for the other rows
PRIOR_PRECISIONS = np.array([2.0, 0.2, 0.2, 20.0])  # of the Gaussian prior on the first four coefficients
MANY_UNSEEN_FRACTION, MANY_ROWS = 0.1, 40  # of the labels; rows a label
FALSE_PAIR_RATE, PAIR_BIAS_RANGE = 0.03, 1.5
MIN_EXAMPLE_LOGIT, MAX_CORRECTIONS, INTERPOLATION_FACTOR = 0.5, 60, 0.02

Tensors = dict[str, Any]


class FitRow(NamedTuple):
    """A text, with the indices of its labels; none means out of scope."""

    text: str
    labels: tuple[int, ...]
    context: tuple[str, ...] = ()


class FitRuntime(Protocol):
    """What the fit needs of a model, which is in torch or in ONNX."""

    fit_scorer: FitScorer

    def pool_chunks(self, chunks: Sequence[TokenChunk]) -> np.ndarray:
        """The pooled vectors: (chunks, size)."""

    def embed_label_texts(self, texts: Sequence[str]) -> np.ndarray:
        """The vectors of names and descriptions: (texts, size)."""

    def encode_head(self, *inputs: np.ndarray) -> Tensors:
        """The label tensors, given the arguments of `IntentModel.combine_label_texts`."""

    def convert_to_numpy(self, tensor: Any) -> np.ndarray:
        """One of those tensors as an array."""

    def score_head(self, chunks: Sequence[TokenChunk], tasks: list[tuple[np.ndarray, Tensors]]) -> list[np.ndarray]:
        """The head's logits for each task, which is a mask (chunks,) and label tensors: (masked chunks, labels)."""


class Fit(NamedTuple):
    """The result of `fit_examples`."""

    head_inputs: tuple[np.ndarray, ...]  # the arguments of `FitRuntime.encode_head`
    tensors: dict[str, np.ndarray]  # `WEIGHTS` (labels, features) and `COEFFICIENTS` (labels, 6)
    config: FitConfig  # with the calibrated coefficients
    held_out_scores: np.ndarray  # (held-out rows, labels), from cross-validation
    held_out_targets: np.ndarray
    error_count: int  # of the rows that do not get their own labels


class Fold(NamedTuple):
    """Masks over the rows and over the labels."""

    train: np.ndarray
    test: np.ndarray
    held_out_labels: np.ndarray  # they lose all their rows
    candidates: np.ndarray


class RidgeSolver:
    """Maps targets Y (rows, labels) to (XᵀX + ridge I)⁻¹XᵀY transposed, through the smaller of the two systems."""

    def __init__(self, features: np.ndarray, ridge: float) -> None:
        self.features, self.is_dual = features, len(features) <= features.shape[1]
        self.gram = (features @ features.T if self.is_dual else features.T @ features).astype(float)
        self.ridge = ridge

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """The weights (labels, features)."""
        return self._apply(partial(np.linalg.solve, self.gram + self.ridge * np.eye(len(self.gram))), targets)

    def interpolate(self, targets: np.ndarray) -> np.ndarray:
        """`solve` with almost no ridge. Calls after the first are cheap."""
        return self._apply(self.inverse.dot, targets)

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.gram + INTERPOLATION_FACTOR * self.ridge * np.eye(len(self.gram)))

    def _apply(self, solve: Callable[[np.ndarray], np.ndarray], targets: np.ndarray) -> np.ndarray:
        solution = np.ascontiguousarray(solve(targets if self.is_dual else self.features.T @ targets).T, np.float32)
        return solution @ self.features if self.is_dual else solution


class EncodedRows:
    """Rows in a canonical order, so that theirs has no effect. Those with equal tokens are merged, with all labels."""

    def __init__(self, runtime: FitRuntime, rows: Sequence[FitRow], label_count: int) -> None:
        scorer, by_text, chunks = runtime.fit_scorer, defaultdict(list), {}
        labels: dict[tuple[int, bytes], set[int]] = defaultdict(set)
        for chunk in scorer.chunker.split_texts([x.text for x in rows], True, [x.context for x in rows]):
            by_text[chunk.text_index].append(chunk)
        for index, text_chunks in by_text.items():
            tokens = np.array([token for chunk in text_chunks for token in chunk.ids], "<i4").tobytes()
            chunks[key := (zlib.crc32(tokens), tokens)] = text_chunks
            labels[key].update(rows[index].labels)
        keys = sorted(chunks)
        self.chunks = [chunk for key in keys for chunk in chunks[key]]
        self.row_index = np.repeat(np.arange(len(keys)), [len(chunks[key]) for key in keys])  # of each chunk
        self.targets = np.zeros((len(keys), label_count), bool)
        for targets, key in zip(self.targets, keys, strict=True):
            targets[list(labels[key])] = True
        vectors = runtime.pool_chunks(self.chunks)
        self.chunk_features = np.empty((len(vectors), scorer.config.count_features(scorer.vector_size)), np.float32)
        for batch in batch_indices([len(chunk.ids) for chunk in self.chunks], 16_384):
            inputs = scorer.chunker.pad_chunks([self.chunks[index] for index in batch])
            self.chunk_features[batch] = scorer.compute_features(np, *inputs, vectors[batch])
        self.vectors, self.features = self._average_chunks(vectors), self._average_chunks(self.chunk_features)

    def _average_chunks(self, values: np.ndarray) -> np.ndarray:
        if len(values) == len(self.targets):
            return values
        return self.reduce_chunks(np.add, values) / np.bincount(self.row_index)[:, None].astype(np.float32)

    def reduce_chunks(self, operation: np.ufunc, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """(chunks, n) to (rows, n), for all rows or for those in the mask `rows`."""
        index = self.row_index if rows is None else self.row_index[rows[self.row_index]]
        return operation.reduceat(values, np.flatnonzero(np.diff(index, prepend=-1)))


def list_example_rows(labels: Sequence[Label], config: FitConfig) -> list[FitRow]:
    """The examples of `labels`; none if the fit does not apply."""
    if len(labels) > config.max_labels:
        return []
    return [FitRow(text, (index,)) for index, label in enumerate(labels) for text in label.examples]


def fit_examples(runtime: FitRuntime, labels: Sequence[Label], rows: Sequence[FitRow]) -> Fit:
    """Fit `rows`, on top of the fit that the model stores, if it has one. docs/training.md has the equations.

    Args:
        runtime: The model.
        labels: Resolved labels. Their `examples` are not read.
        rows: At least one.
    """
    scorer, config = runtime.fit_scorer, runtime.fit_scorer.config
    data = EncodedRows(runtime, rows, len(labels))
    names = EncodedRows(runtime, [FitRow(label.text, (index,)) for index, label in enumerate(labels)], len(labels))
    texts, *indices = list_label_texts([label._replace(examples=()) for label in labels])
    text_vectors, (label_index, roles) = runtime.embed_label_texts(texts), map(np.array, indices)
    own_ids, has_rows = np.array([label.own_id for label in labels]), data.targets.any(0)
    # A name loses to a centroid. So beside many labels without rows, those with many leave them to the ridge.
    has_many_unseen = not config.is_stored and (~has_rows).mean() >= MANY_UNSEEN_FRACTION
    centroid_vectors = data.vectors * (not has_many_unseen or data.targets.sum() < MANY_ROWS * has_rows.sum())

    def build_head_inputs(fold: Fold) -> tuple[np.ndarray, ...]:
        row_index, columns = np.nonzero(data.targets & fold.train[:, None] & fold.candidates)
        is_kept, new_index = fold.candidates[label_index], fold.candidates.cumsum() - 1
        return (
            np.concatenate([text_vectors[is_kept], centroid_vectors[row_index]]),
            new_index[np.concatenate([label_index[is_kept], columns])],
            np.concatenate([roles[is_kept], np.full(len(columns), EXAMPLE)]),
            own_ids[fold.candidates],
        )

    def select_rows(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """The features and the targets of the training rows. The name of a label with rows is one more row."""
        is_used = (names.targets & has_rows & ~fold.held_out_labels).any(1)
        features = np.concatenate([data.features[fold.train], names.features[is_used]])
        return features, np.concatenate([data.targets[fold.train], names.targets[is_used]]).astype(np.float32)

    all_rows, all_labels = np.ones(len(data.targets), bool), np.ones(len(labels), bool)
    whole = Fold(all_rows, all_rows, ~all_labels, all_labels)
    folds = [] if config.is_stored else _list_folds(data.targets, labels)
    tasks = [(fold.test[data.row_index], runtime.encode_head(*build_head_inputs(fold))) for fold in [whole, *folds]]
    head_logits, *fold_head_logits = runtime.score_head(data.chunks, tasks)

    outputs, solved = [], None
    for fold, logits in zip(folds, fold_head_logits, strict=True):
        if fold.train is not solved:
            features, targets = select_rows(fold)
            weights, solved = RidgeSolver(features, config.ridge).solve(targets), fold.train
        outputs.append((data.chunk_features[fold.test[data.row_index]] @ weights[fold.candidates].T, logits))
    config, held_out_scores, held_out_targets = _calibrate(scorer, data, folds, outputs)

    stored = {name: runtime.convert_to_numpy(tasks[0][1][name]) for name in (WEIGHTS, COEFFICIENTS) if config.is_stored}
    coefficients = _select_coefficients(config, has_rows)
    if stored:
        coefficients[~has_rows] = stored[COEFFICIENTS][~has_rows]

    def score_rows(weights: np.ndarray) -> np.ndarray:
        logits = scorer.compute_logits(np, data.chunk_features @ weights.T, head_logits, coefficients)
        return data.reduce_chunks(np.maximum, logits)

    features, targets = select_rows(whole)
    prior_weights = stored.get(WEIGHTS, np.zeros((len(labels), features.shape[1]), np.float32))
    solver = RidgeSolver(features, config.ridge)
    weights, error_count = _solve_with_corrections(solver, targets, prior_weights, score_rows, data.targets)
    tensors = {WEIGHTS: weights, COEFFICIENTS: coefficients}
    return Fit(build_head_inputs(whole), tensors, config, held_out_scores, held_out_targets, error_count)


def _list_folds(targets: np.ndarray, labels: Sequence[Label]) -> list[Fold]:
    """Stratified folds. Each is run again without some labels' rows: as out of scope, then as unseen labels."""
    has_rows, all_labels, folds = targets.any(0), np.ones(len(labels), bool), []
    order = sorted(range(len(labels)), key=lambda i: (not has_rows[i], labels[i].text, labels[i].description))
    strata = np.where(targets.any(1), targets[:, order].argmax(1), -1)
    row_folds, label_folds = strata.argsort(kind="stable").argsort() % FOLD_COUNT, np.argsort(order) % FOLD_COUNT
    for index in range(min(FOLD_COUNT, len(targets), 1 + MAX_FOLD_ROWS // (1 + len(targets)))):
        test = row_folds == index
        folds.append(Fold(~test, test, ~all_labels, all_labels))
        held_out = has_rows & (label_folds == index)
        if held_out.any() and (has_rows & ~held_out).sum() > 1:
            train = ~test & ~targets[:, held_out].any(1)
            folds += [Fold(train, test, held_out, ~held_out), Fold(train, test, held_out, all_labels)]
    return folds


def _select_coefficients(config: FitConfig, has_rows: np.ndarray) -> np.ndarray:
    return np.where(has_rows[:, None], config.seen_coefficients, config.unseen_coefficients).astype(np.float32)


def _calibrate(
    scorer: FitScorer, data: EncodedRows, folds: list[Fold], outputs: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[FitConfig, np.ndarray, np.ndarray]:
    """The calibrated numbers, and the held-out rows' scores and targets. `outputs` are the ridge's and the head's."""
    config, has_rows = scorer.config, data.targets.any(0)
    samples: dict[str, list] = {"seen": [], "out_of_scope": [], "unseen": []}
    false_pairs, plain_folds = [], []
    for fold, output in zip(folds, outputs, strict=True):
        is_seen = (has_rows & ~fold.held_out_labels)[fold.candidates]
        terms = scorer.compute_terms(np, *output, _select_coefficients(config, is_seen))
        targets = data.targets[data.row_index[fold.test[data.row_index]]]
        is_single = (np.bincount(data.row_index) == 1)[data.row_index[fold.test[data.row_index]]]
        if not fold.held_out_labels.any():
            group, is_used = "seen", is_single[:, None] & is_seen
            false_pairs += scorer.compute_pair_evidence(np, terms).max(1, where=~targets, initial=-99).tolist()
            plain_folds.append((fold, output))
        elif fold.candidates.all():
            group, is_used = "unseen", is_single[:, None] & fold.held_out_labels
        else:
            group, is_used = "out_of_scope", (is_single & targets[:, fold.held_out_labels].any(1))[:, None] & is_seen
        samples[group].append(np.stack([*terms, targets[:, fold.candidates]], -1)[is_used])
    seen, out_of_scope, unseen = (np.concatenate([np.empty((0, 5)), *group]) for group in samples.values())
    weight = min(1, OUT_OF_SCOPE_WEIGHT * len(seen) / max(1, len(out_of_scope)))
    weights = np.repeat([1, weight], [len(seen), len(out_of_scope)])
    # The largest bias at which few held-out rows get a false second intent; with few rows, near the default.
    shift = -float(np.quantile(false_pairs or [0], 1 - FALSE_PAIR_RATE)) - config.seen_coefficients[PAIR_BIAS]
    shift = float(np.clip(shift, -PAIR_BIAS_RANGE, PAIR_BIAS_RANGE)) * min(1, len(false_pairs) * FALSE_PAIR_RATE)
    calibrated = []
    for default, sample, sample_weights in (
        (config.seen_coefficients, np.concatenate([seen, out_of_scope]), weights),
        (config.unseen_coefficients, unseen, np.ones(len(unseen))),
    ):
        fitted = _fit_logistic_regression(sample[:, :-1], sample[:, -1], sample_weights, np.array(default[:PAIR_BIAS]))
        calibrated.append(np.round([*fitted, default[PAIR_BIAS] + shift, *default[PAIR_BIAS + 1 :]], 3).tolist())
    config = replace(config, seen_coefficients=calibrated[0], unseen_coefficients=calibrated[1])

    scores, targets = [np.empty((0, len(has_rows)))], [data.targets[:0]]
    for fold, output in plain_folds:
        logits = scorer.compute_logits(np, *output, _select_coefficients(config, has_rows))
        logits = data.reduce_chunks(np.maximum, logits, fold.test)
        scores.append(compute_scores(logits, range(len(logits)), len(logits), softmax=False))
        targets.append(data.targets[fold.test])
    return config, np.concatenate(scores), np.concatenate(targets)


def _fit_logistic_regression(terms: np.ndarray, y: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The posterior mode, by Newton's method with a bounded step. The score's and the head's weights stay positive."""
    coefficients, lowest = prior, np.full(len(prior), -np.inf)
    lowest[[SCORE, HEAD]] = prior[[SCORE, HEAD]] / 2
    for _ in range(50):
        p = 0.5 + 0.5 * np.tanh(terms @ coefficients / 2)
        gradient = terms.T @ (weights * (p - y)) + PRIOR_PRECISIONS * (coefficients - prior)
        hessian = (terms.T * (weights * p * (1 - p))) @ terms + np.diag(PRIOR_PRECISIONS)
        is_free, step = (coefficients > lowest) | (gradient < 0), np.zeros(len(prior))
        step[is_free] = np.linalg.solve(hessian[is_free][:, is_free], gradient[is_free])
        if (size := np.abs(terms @ step).max(initial=0)) < 1e-4:
            break
        coefficients = np.maximum(coefficients - step / max(1, size / 2), lowest)
    return coefficients


def _solve_with_corrections(
    solver: RidgeSolver,
    targets: np.ndarray,
    prior_weights: np.ndarray,
    score_rows: Callable[[np.ndarray], np.ndarray],
    expected: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Solve, and then push the scores of wrong decisions outwards, in growing steps, until every row is right.

    Returns the weights and the number of rows that are still wrong. `expected` (rows, labels) covers the first rows.
    """
    weights = prior_weights + solver.solve(targets - solver.features @ prior_weights.T)
    signs, steps = np.where(expected, 1, -1).astype(np.float32), np.full(expected.shape, 0.1, np.float32)
    best, changes = (weights, len(expected) + 1), np.zeros_like(targets)
    for _ in range(MAX_CORRECTIONS):
        margins = signs * score_rows(weights)
        if (error_count := int((margins < MIN_EXAMPLE_LOGIT / 2).any(1).sum())) < best[1]:
            best = weights, error_count
        if not error_count:
            break
        is_wrong = margins < MIN_EXAMPLE_LOGIT
        changes[: len(expected)] = signs * steps * is_wrong
        weights = weights + solver.interpolate(changes)
        steps = np.where(is_wrong, np.minimum(1.3 * steps, 2), np.maximum(steps / 1.3, 0.1))
    return best
