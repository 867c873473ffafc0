"""What DIR adds to a backbone: the seen-or-unseen task, and the similarity between intents."""

import torch
import torch.nn.functional as F
from torch import Tensor

SHARPNESS = 2.0  # 1 / sigma^2


def pool_groups(values: Tensor, is_seen: Tensor, mean: bool = False) -> Tensor:
    """Add up, or average, the seen and the unseen labels' columns: (batch, labels) to (batch, 2)."""
    groups = torch.stack([is_seen, ~is_seen], 1).to(values.dtype)
    return values @ (groups / groups.sum(0).clamp(min=1) if mean else groups)


def compute_probability_loss(logits: Tensor, targets: Tensor, is_seen: Tensor) -> Tensor:
    """The second term of eq. 3: a group's probability is the sum of its labels'."""
    return -(pool_groups(targets, is_seen) * (pool_groups(logits.softmax(1), is_seen) + 1e-9).log()).sum(1).mean()


def compute_compatibility_loss(logits: Tensor, targets: Tensor, is_seen: Tensor) -> Tensor:
    """The second term of eq. 9, on each group's mean similarity: sums would favour the larger group."""
    return F.cross_entropy(pool_groups(logits, is_seen, mean=True), pool_groups(targets, is_seen))


def compute_similarity(vectors: Tensor, is_output: Tensor) -> Tensor:
    """Relate intents by their vectors (labels, size). Each row of the result shares 1 among the `is_output` (labels,).

    Eq. 5 prints the distance itself, which ranks backwards.
    """
    unit = F.normalize(vectors - vectors.mean(0), dim=-1)
    return (-SHARPNESS * torch.cdist(unit, unit).square()).masked_fill(~is_output, -torch.inf).softmax(1)
