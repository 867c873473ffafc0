"""DIR's classifiers. A compatibility classifier compares an utterance with each label's vector. A transformation
classifier has an output for each own label, which the similarity matrix maps to the candidates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modeling_dir.transduction import compute_compatibility_loss, compute_probability_loss, compute_similarity
from modeling_intent.heads import Head, HeadConfig, HiddenStates, LabelFeatures, attach_zero_bias
from modeling_intent.pooling import mean_pool
from modeling_intent.softmax_head import SoftmaxHead


class Classifier(Head):
    """A head with DIR's losses. The defaults are a compatibility classifier's."""

    calibration_row_count = 5_000

    def score_outputs(
        self, hidden: HiddenStates, labels: dict[str, Tensor], own_ids: list[int]
    ) -> tuple[Tensor, Tensor]:
        """The logits that training reads (batch, labels), and each row's regularization penalty (batch,)."""
        return self(hidden, labels), hidden.pooled.new_zeros(len(hidden.pooled))

    def compute_losses(self, model: Any, logits: Tensor, targets: Tensor, is_seen: Tensor) -> tuple[Tensor, Tensor]:
        """The loss over the intents, and the seen-or-unseen loss: here eq. 9. `is_seen` is (labels,)."""
        return model.compute_cross_entropy(logits, targets), compute_compatibility_loss(logits, targets, is_seen)


class SoftmaxClassifier(Classifier, SoftmaxHead):
    """Our recipe: `SoftmaxHead` on the whole utterance."""


@dataclass
class CosineConfig(HeadConfig):
    """`scale`: what a cosine is multiplied by before the softmax."""

    scale: float = 5.0


class CosineClassifier(Classifier):
    """Eq. 8."""

    Config = CosineConfig

    def encode_labels(self, labels: LabelFeatures) -> dict[str, Tensor]:
        return attach_zero_bias(F.normalize(labels.vectors, dim=-1))

    def forward(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        return F.linear(self.config.scale * F.normalize(hidden.pooled, dim=-1), labels["basis"], labels["bias"])


class TransformationClassifier(Classifier):
    """Its basis is the candidates' rows of the similarity matrix (labels, own labels). Training does not use it."""

    reads_labels = False
    similarity: Tensor

    def __init__(self, model_config: Any, size: int) -> None:
        super().__init__(model_config, size)
        self.register_buffer("similarity", torch.eye(len(model_config.intents)))

    @property
    def trained_outputs(self) -> list[int]:
        config = self.model_config
        return [index for index, intent in enumerate(config.intents) if intent["seen"] or config.transductive]

    def encode_labels(self, labels: LabelFeatures) -> dict[str, Tensor]:
        return attach_zero_bias(self.similarity[labels.own_ids])

    def pool_features(self, hidden: HiddenStates) -> Tensor:
        """What the similarity scorer averages over an intent's rows: (batch, size)."""
        return mean_pool(hidden.features, hidden.mask)

    def fit_calibration(self, model: Any, texts: Sequence[str], targets: Tensor) -> None:
        """Fit the similarity matrix. An unseen intent's name stands in for its rows."""
        names = [label.text for label in model.config.own_labels]
        is_seen = model.get_trained_mask(list(range(len(names))))
        if model.config.similarity == "learned":
            means = targets.T @ model.embed_texts(texts, pool=self.pool_features) / targets.sum(0).clamp(min=1)[:, None]
            vectors = torch.where(is_seen[:, None], means, model.embed_texts(names, pool=self.pool_features))
        elif model.config.similarity == "embedding":
            chunks = {chunk.text_index: chunk for chunk in model.chunker.split_texts(names, keep_blank=True)}
            input_ids, mask = model.pad_chunks(list(chunks.values()))
            vectors = mean_pool(model.get_input_embeddings().weight[input_ids], mask)
        else:
            return
        self.similarity = compute_similarity(vectors, is_seen | model.config.transductive)


class LinearClassifier(TransformationClassifier):
    """Eqs. 1, 3 and 6."""

    def __init__(self, model_config: Any, size: int) -> None:
        super().__init__(model_config, size)
        self.linear = nn.Linear(size, len(model_config.intents))
        nn.init.zeros_(self.linear.weight)  # one pseudo utterance would never train the noise away

    def forward(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        logits = self.linear(hidden.pooled)[:, self.trained_outputs]
        return F.linear(logits - logits.mean(1, keepdim=True), labels["basis"][:, self.trained_outputs], labels["bias"])

    def score_outputs(
        self, hidden: HiddenStates, labels: dict[str, Tensor], own_ids: list[int]
    ) -> tuple[Tensor, Tensor]:
        return self.linear(hidden.pooled)[:, own_ids], hidden.pooled.new_zeros(len(hidden.pooled))

    def compute_losses(self, model: Any, logits: Tensor, targets: Tensor, is_seen: Tensor) -> tuple[Tensor, Tensor]:
        return model.compute_cross_entropy(logits, targets), compute_probability_loss(logits, targets, is_seen)
