"""The first stage of the two-stage method: a large-margin cosine classifier, and a local outlier factor on it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modeling_intent.heads import HiddenStates
from modeling_intent.pooling import Pooler

MARGIN, CONTAMINATION = 0.35, 0.05


class OutlierFactor(nn.Module):
    """scikit-learn's `LocalOutlierFactor(novelty=True)` in tensors, so that it is saved without pickle."""

    points: Tensor
    reaches: Tensor
    densities: Tensor
    limit: Tensor

    def __init__(self, count: int, size: int, num_neighbors: int) -> None:
        super().__init__()
        self.num_neighbors = num_neighbors
        self.register_buffer("points", torch.zeros(count, size))
        self.register_buffer("reaches", torch.zeros(count))
        self.register_buffer("densities", torch.ones(count))
        self.register_buffer("limit", torch.tensor(torch.inf))

    def fit(self, points: Tensor) -> None:
        self.points = points
        results = [
            self._find_neighbors(chunk, skip=1) for chunk in points.split(1024)
        ]  # a point is not its own neighbour
        distances, neighbors = (torch.cat(parts) for parts in zip(*results, strict=True))
        self.reaches = distances[:, -1].clone()
        self.densities = self._compute_density(distances, neighbors)
        self.limit = torch.quantile(self.densities[neighbors].mean(1) / self.densities, 1 - CONTAMINATION)

    def forward(self, vectors: Tensor) -> Tensor:
        """Whether each vector (batch, size) has a lower local density than its neighbors: (batch,)."""
        if not len(self.points):  # still training
            return vectors.new_zeros(len(vectors), dtype=torch.bool)
        distances, neighbors = self._find_neighbors(vectors)
        return self.densities[neighbors].mean(1) / self._compute_density(distances, neighbors) > self.limit

    def _find_neighbors(self, vectors: Tensor, skip: int = 0) -> tuple[Tensor, Tensor]:
        squared = vectors.square().sum(1, keepdim=True) + self.points.square().sum(1) - 2 * vectors @ self.points.T
        nearest, neighbors = squared.topk(min(self.num_neighbors, len(self.points) - 1) + skip, largest=False)
        return nearest[:, skip:].clamp(min=0).sqrt(), neighbors[:, skip:]

    def _compute_density(self, distances: Tensor, neighbors: Tensor) -> Tensor:
        return 1 / (torch.maximum(distances, self.reaches[neighbors]).mean(1) + 1e-10)


class FirstStage(nn.Module):
    """Classifies an utterance among the seen intents, or finds that it is an outlier.

    Args:
        size: The length of a token's state.
        label_count: The number of own labels.
        num_points: The number of vectors that the outlier factor was fitted on.
        num_neighbors: The size of its neighborhoods.
        scale: What a cosine is multiplied by.
    """

    def __init__(self, size: int, label_count: int, num_points: int, num_neighbors: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.dropout = nn.Dropout(0.2)
        self.pooler = Pooler(size, "max", extractor="bilstm", extractor_size=64)
        self.classes = nn.Parameter(torch.randn(label_count, self.pooler.size) / self.pooler.size**0.5)
        self.outliers = OutlierFactor(num_points, self.pooler.size, num_neighbors)

    def forward(self, hidden: HiddenStates) -> Tensor:
        """Unit vectors (batch, size). No gradient reaches the encoder."""
        return F.normalize(self.pooler(self.dropout(hidden.tokens.detach()), hidden.mask).pooled, dim=-1)

    def compute_loss(self, cosines: Tensor, targets: Tensor) -> Tensor:
        """The large-margin cosine loss. A row with no target adds nothing. Both are (batch, classes)."""
        return F.cross_entropy(self.scale * (cosines - MARGIN * targets), targets)
