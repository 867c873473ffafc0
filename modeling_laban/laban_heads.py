"""The heads of the LABAN paper, which score one vector for the whole utterance."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from modeling_intent.heads import Head, HeadConfig, LabelFeatures, attach_zero_bias


@dataclass
class ProjectionConfig(HeadConfig):
    """`rtol`: singular values below this fraction of the largest count as zero."""

    rtol: float = 1e-5


class ProjectionHead(Head):
    """Eqs. 5 and 6: the basis is sqrt(H) G⁻¹R, for label vectors R (labels, H) and G = RRᵀ.

    The pseudo-inverse is the same where G is invertible, and stays finite where it is not.
    """

    Config = ProjectionConfig

    def encode_labels(self, labels: LabelFeatures) -> dict[str, Tensor]:
        basis = torch.linalg.pinv(labels.vectors.cpu().double(), rtol=self.config.rtol).T  # MPS has no float64
        return attach_zero_bias(math.sqrt(basis.shape[1]) * basis.to(labels.vectors))


class LinearHead(Head):
    """One output for each own label."""

    reads_labels = False

    def __init__(self, model_config: Any, size: int) -> None:
        super().__init__(model_config, size)
        self.linear = nn.Linear(size, len(model_config.intents))

    def encode_labels(self, labels: LabelFeatures) -> dict[str, Tensor]:
        bias = self.linear.bias[labels.own_ids].masked_fill(~labels.is_trained, -100)  # an untrained output is noise
        return {"basis": self.linear.weight[labels.own_ids], "bias": bias}
