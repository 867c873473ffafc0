"""The features of the closed-form fit, and its logits. The same code runs on numpy arrays and on torch tensors."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from modeling_intent.chunking import ChunkingTokenizer
from modeling_intent.validation import check_number

WEIGHTS, COEFFICIENTS = "fit_weights", "fit_coefficients"  # the label tensors of a fit
# The columns of the coefficients. The first four multiply the terms of `FitScorer.compute_terms`.
BIAS, SCORE, RIVAL, HEAD, PAIR_BIAS, PRIOR_WEIGHT = range(6)
HEAD_COEFFICIENTS = [0.0, 6.0, 0.0, 1.0, -100.0, 0.0]  # with zero weights, these give the head's logits
# Part of the saved format:
TOKEN_CHARACTERS, HASH_FACTORS, HASH_MODULUS = 12, (1_103_515_245, 134_775_813, 22_695_477), 2_147_483_647

Array = Any  # of the library that is passed as `xp`


@dataclass
class FitConfig:
    """The numbers of the fit, saved as `fit_config`. docs/training.md has the equations.

    Args:
        max_labels: In a larger label set, examples only move the label vectors; 0 turns the fit off.
        is_stored: Whether the model holds the fit of its training rows.
        kernel_gamma: The g of the kernel exp(g (cosine - 1)).
        random_features: The number of random features that approximate its even part.
        trigram_buckets: The number of buckets that character trigrams are hashed into.
        lexical_weight: The weight of the trigrams' cosine in the kernel.
        ridge: What is added to the diagonal of the kernel matrix.
        head_logit_range: The head's logits are clipped to this range.
        pair_slopes: The weights of the score and of the head in the logit of one intent of several.
        max_pair_score: The score is clipped to this there, since two intents share it.
        seen_coefficients: Those of a label with rows, from `BIAS` to `PRIOR_WEIGHT`. Calibration starts from them.
        unseen_coefficients: Those of a label without rows.
    """

    max_labels: int = 2_000
    is_stored: bool = False
    kernel_gamma: float = 2.0
    random_features: int = 1_024
    trigram_buckets: int = 2_048
    lexical_weight: float = 0.25
    ridge: float = 0.1
    head_logit_range: list[float] = field(default_factory=lambda: [-8.0, 5.0])
    pair_slopes: list[float] = field(default_factory=lambda: [8.8, 0.55])
    max_pair_score: float = 0.4
    seen_coefficients: list[float] = field(default_factory=lambda: [-2.1, 7.5, -3.5, 0.45, -3.0, 0.0])
    unseen_coefficients: list[float] = field(default_factory=lambda: [-0.5, 5.5, -2.4, 0.5, -3.0, 0.7])

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            for number in value if isinstance(value, list) else [] if name == "is_stored" else [value]:
                check_number(name, number, -math.inf if isinstance(value, list) else 0)

    def count_features(self, vector_size: int) -> int:
        return vector_size + self.random_features + self.trigram_buckets


class FitScorer:
    """Turns a head's logits into those of a fit.

    Args:
        config: The numbers.
        chunker: The model's tokenizer.
        vector_size: The length of a pooled vector.
        separator_id: The token after which the context starts, if the model reads one.
    """

    def __init__(
        self, config: FitConfig, chunker: ChunkingTokenizer, vector_size: int, separator_id: int | None
    ) -> None:
        self.config, self.chunker, self.vector_size, self.separator_id = config, chunker, vector_size, separator_id

    @cached_property
    def projection(self) -> np.ndarray:
        """(vector size, random features). numpy guarantees that the stream of `RandomState` never changes."""
        normal = np.random.RandomState(0).standard_normal((self.vector_size, self.config.random_features))
        return (normal * math.sqrt(self.config.kernel_gamma)).astype(np.float32)

    @cached_property
    def characters(self) -> np.ndarray:
        """The code points of each token, padded with zeros, and then of its last two characters: (vocabulary, 14)."""
        backend = self.chunker.backend
        continuation = getattr(backend.model, "continuing_subword_prefix", None)
        tokens = [(backend.id_to_token(index) or "").lower() for index in range(backend.get_vocab_size())]
        if continuation:  # other tokenizers mark the start of a word themselves
            tokens = [x.removeprefix(continuation) if x.startswith(continuation) else f" {x}" for x in tokens]
        for index, token in backend.get_added_tokens_decoder().items():
            tokens[index] = "" if token.special else tokens[index]
        rows = [f"{token:\0<{TOKEN_CHARACTERS}.{TOKEN_CHARACTERS}}{token[-2:]:>2}" for token in tokens]
        return np.frombuffer("".join(rows).encode("utf-32-le"), np.int32).reshape(len(rows), -1).copy()

    def compute_features(self, xp: Any, input_ids: Array, attention_mask: Array, vectors: Array) -> Array:
        """(batch, features), whose dot products approximate (1 - w) exp(g (cosine - 1)) + w trigram cosine.

        The kernel's even part is exp(-g) cosh(g cosine) = E[cos(r x) cos(r y)]. Its odd part is taken as linear.
        """
        config, unit = self.config, _normalize_rows(vectors)
        linear = unit * math.sqrt(math.exp(-config.kernel_gamma) * math.sinh(config.kernel_gamma / 2) * 2)
        random = xp.cos(unit @ xp.asarray(self.projection, device=unit.device)) / math.sqrt(config.random_features)
        semantic = xp.concatenate([linear, random], 1) * math.sqrt(1 - config.lexical_weight)
        lexical = _normalize_rows(self._count_trigrams(xp, input_ids, attention_mask))
        return xp.concatenate([semantic, lexical * math.sqrt(config.lexical_weight)], 1)

    def _count_trigrams(self, xp: Any, input_ids: Array, attention_mask: Array) -> Array:
        """The hashed character trigrams of the text, without its context: (batch, buckets)."""
        table = xp.asarray(self.characters, device=input_ids.device)[input_ids]
        previous = xp.concatenate([table[:, :1], table[:, :-1]], 1)[..., TOKEN_CHARACTERS:]
        characters = xp.asarray(xp.concatenate([previous, table[..., :TOKEN_CHARACTERS]], 2), dtype=xp.int64)
        hashes: Array = sum(characters[..., i : i + TOKEN_CHARACTERS] * factor for i, factor in enumerate(HASH_FACTORS))
        is_text = attention_mask > 0
        if self.separator_id is not None:
            is_text = is_text & (((input_ids == self.separator_id) * 1).cumsum(1) == 0)
        shape = input_ids.shape[0], self.config.trigram_buckets
        buckets = (hashes % HASH_MODULUS % shape[1]).reshape(shape[0], -1)
        ones = xp.asarray((characters[..., 2:] > 0) & is_text[..., None], dtype=xp.float32).reshape(shape[0], -1)
        if xp is not np:
            return ones.new_zeros(shape).scatter_add(1, buckets, ones)
        counts = np.zeros(shape, np.float32)
        np.add.at(counts.reshape(-1), (buckets + shape[1] * np.arange(shape[0])[:, None]).ravel(), ones.ravel())
        return counts

    def compute_terms(self, xp: Any, ridge_scores: Array, head_logits: Array, coefficients: Array) -> list[Array]:
        """1, each label's score, its best rival's, and the head's logit. All are (batch, labels)."""
        head = head_logits.clip(*self.config.head_logit_range)
        score = ridge_scores + coefficients[:, PRIOR_WEIGHT] / (1 + xp.exp(-head))
        # Labels that both score about 1 occur together in the rows, and are no rivals.
        return [xp.ones_like(score), score, xp.minimum(_find_best_other(xp, score, 0.0), 1 - score), head]

    def compute_logits(self, xp: Any, ridge_scores: Array, head_logits: Array, coefficients: Array) -> Array:
        """The larger of a label's logit as the text's main intent, and as one of several: (batch, labels)."""
        terms = self.compute_terms(xp, ridge_scores, head_logits, coefficients)
        main = sum(term * coefficients[:, column] for column, term in enumerate(terms))
        return xp.maximum(main, self.compute_pair_evidence(xp, terms) + coefficients[:, PAIR_BIAS])

    def compute_pair_evidence(self, xp: Any, terms: list[Array]) -> Array:
        """The head sees each intent in its own window, so it is high where the head finds this label and another."""
        (score_slope, head_slope), head = self.config.pair_slopes, terms[HEAD]
        both = xp.minimum(head, _find_best_other(xp, head, self.config.head_logit_range[0]))
        return score_slope * terms[SCORE].clip(None, self.config.max_pair_score) + head_slope * both

    def rescore_chunks(
        self, xp: Any, input_ids: Array, attention_mask: Array, vectors: Array, head_logits: Array, labels: dict
    ) -> Array:
        """Logits (batch, labels), from the pooled `vectors` and the head's logits, under label tensors with a fit."""
        ridge_scores = self.compute_features(xp, input_ids, attention_mask, vectors) @ labels[WEIGHTS].T
        return self.compute_logits(xp, ridge_scores, head_logits, labels[COEFFICIENTS])


def remove_fit(labels: dict[str, Array]) -> dict[str, Array]:
    """The label tensors of the head alone."""
    return {name: tensor for name, tensor in labels.items() if name not in (WEIGHTS, COEFFICIENTS)}


def _normalize_rows(matrix: Array) -> Array:
    return matrix / (matrix * matrix).sum(1)[:, None].clip(1e-12, None) ** 0.5


def _find_best_other(xp: Any, values: Array, lowest: float) -> Array:
    """For each entry of (batch, labels), the maximum of `lowest` and the other entries in its row."""
    is_best = xp.ones_like(values).cumsum(1) == values.argmax(1)[:, None] + 1
    best, second = (xp.amax(x, 1)[:, None] for x in (values, xp.where(is_best, lowest, values)))
    return xp.where(is_best, second, best).clip(lowest, None)
