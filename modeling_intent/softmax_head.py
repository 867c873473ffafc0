"""A softmax over the labels and "no intent", with the calibration of labels that had no training rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modeling_intent.chunking import batch_chunks
from modeling_intent.heads import Head, HeadConfig, HiddenStates, LabelFeatures, attach_zero_bias

MAX_CENTROIDS, MIN_CLUSTER_SIZE, KMEANS_ITERATIONS = 512, 8, 10
MAX_CALIBRATION_CHUNKS = 1_500


@dataclass
class SoftmaxConfig(HeadConfig):
    """See `SoftmaxHead.calibrate_unseen`.

    Args:
        num_centroids: How many cluster centroids summarise the training rows.
        neighbor_fraction: The fraction of them that set the unseen labels' biases, shared among at least two labels.
        min_neighbors: The fewest that set one label's bias.
        whitening_strength: The a of (I + a CᵀC / n)⁻¹.
        unseen_logit_gain: An unseen label's logit over "no intent" is multiplied by 1 + this * `max_unseen_bias`.
        max_unseen_bias: The most that is added to an unseen label's cosine.
        gate_size: The hidden units of the gate, which adds to the logit of "no intent" whatever the labels; 0 is none.
    """

    num_centroids: int = 0
    neighbor_fraction: float = 0.12
    min_neighbors: int = 2
    whitening_strength: float = 0.0
    unseen_logit_gain: float = 3.0
    max_unseen_bias: float = 0.25
    gate_size: int = 0


class SoftmaxHead(Head):
    """p = softmax(s [cosine to each label + its bias, margin + gate]), where the last class is "no intent"."""

    Config: type[SoftmaxConfig] = SoftmaxConfig
    supports_fit = True
    centroids: Tensor

    def __init__(self, model_config: Any, size: int, margin_count: int = 1) -> None:
        super().__init__(model_config, size)
        self.log_scale = nn.Parameter(torch.tensor(math.log(20.0)))
        self.margins = nn.Parameter(torch.full((margin_count,), 0.25))
        self.register_buffer("centroids", torch.zeros(self.config.num_centroids, size))
        units = self.config.gate_size
        self.gate = nn.Sequential(nn.Linear(size, units), nn.ReLU(), nn.Linear(units, 1, bias=False)) if units else None

    def encode_labels(self, labels: LabelFeatures) -> dict[str, Tensor]:
        return self.calibrate_unseen(F.normalize(labels.vectors.float(), dim=-1), labels.is_trained)

    def forward(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        return self.compute_log_odds(hidden.pooled[:, None], self.margins, labels)[:, 0]

    def compute_log_odds(self, vectors: Tensor, margins: Tensor, labels: dict[str, Tensor]) -> Tensor:
        """(batch, windows, labels) from vectors (batch, windows, size) and margins (windows,), in float32."""
        scale = self.log_scale.float().exp()
        vectors = F.normalize(vectors.float(), dim=-1) * scale
        logits = F.linear(vectors, labels["basis"], labels["bias"] * scale)
        no_intent = (margins * scale)[..., None].expand(logits.shape[0], -1, 1)
        if self.gate:
            no_intent = no_intent + self.gate(vectors.to(self.margins))
        probabilities = torch.cat([logits, no_intent], -1).softmax(-1)[..., :-1]
        return torch.log((probabilities + 1e-20) / (1 - probabilities).clamp(min=1e-6))

    def calibrate_unseen(self, basis: Tensor, is_trained: Tensor) -> dict[str, Tensor]:
        """Adjust the rows of a unit basis (labels, size) that are not `is_trained` (labels,), if any other is.

        The centroids C of the training rows are known not to have an unseen label. So its row is whitened by
        (I + a CᵀC / n)⁻¹, and its bias makes it tie, on average, at the centroids where it comes closest to winning.
        The gain on its logit over "no intent" helps it against trained labels, and not on off-topic text.
        """
        config, centroids = self.config, self.centroids.float()
        if self.training or not len(centroids):
            return attach_zero_bias(basis)
        is_unseen = ~is_trained & is_trained.any()
        covariance = config.whitening_strength * centroids.T @ centroids / len(centroids)
        whitened = torch.linalg.solve(covariance + torch.eye(len(covariance), device=basis.device), basis.T).T
        basis = torch.where(is_unseen[:, None], F.normalize(whitened, dim=-1), basis)
        margin, gain = self.margins.float().mean(), 1 + config.unseen_logit_gain * config.max_unseen_bias
        logits = centroids @ basis.T - margin
        best_trained = logits.masked_fill(~is_trained, -1).amax(1, keepdim=True)
        # A centroid that no trained candidate wins may be the unseen label's under another name: it cannot lower it.
        gaps = torch.where(best_trained > 0, logits - best_trained / gain, logits.clamp(max=0))
        neighbor_count = (config.neighbor_fraction * len(centroids) / is_unseen.sum().clamp(min=2)).ceil()
        is_neighbor = torch.arange(len(centroids), device=basis.device) < neighbor_count.clamp(min=config.min_neighbors)
        offset = -(is_neighbor / is_neighbor.sum()) @ gaps.sort(0, descending=True).values
        bias = gain * (offset.clamp(max=config.max_unseen_bias) - margin) + margin
        return {"basis": torch.where(is_unseen[:, None], gain * basis, basis), "bias": bias * is_unseen}

    def collect_vectors(self, hidden: HiddenStates) -> Tensor:
        """Every vector that the head scores in a batch: (vectors, size)."""
        return hidden.pooled

    def fit_calibration(self, model: Any, texts: Sequence[str], targets: Tensor) -> None:
        """Summarise the rows by spherical k-means. No cluster of a single vector is kept."""
        chunks = model.chunker.split_texts(texts)
        batches = batch_chunks(chunks[:: 1 + len(chunks) // MAX_CALIBRATION_CHUNKS], 2048)
        vectors = torch.cat([self.collect_vectors(model.encode_chunks(*model.pad_chunks(batch))) for batch in batches])
        vectors = F.normalize(vectors, dim=-1)
        count = min(MAX_CENTROIDS, len(vectors) // MIN_CLUSTER_SIZE)
        centroids = vectors[torch.linspace(0, len(vectors) - 1, count).long()]
        for _ in range(KMEANS_ITERATIONS if count else 0):
            nearest = (vectors @ centroids.T).argmax(1)
            sums = torch.zeros_like(centroids).index_add(0, nearest, vectors)
            centroids = F.normalize(sums, dim=-1)[nearest.bincount(minlength=len(centroids)) > 1]
        self.centroids, self.config.num_centroids = centroids, len(centroids)

    def copy_weights(self, source: "SoftmaxHead") -> None:
        """Start from the scale, the margins and the gate of another model's head."""
        if self.gate and source.gate:
            self.gate.load_state_dict(source.gate.state_dict())
        self.log_scale.data.copy_(source.log_scale)
        count = min(len(self.margins), len(source.margins))
        self.margins.data[:count] = source.margins.data[:count]
