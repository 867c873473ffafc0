"""Our head for LABAN, which projects each window of an utterance, so that every intent finds its own words."""

from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from modeling_intent.heads import HiddenStates, LabelFeatures
from modeling_intent.softmax_head import SoftmaxConfig, SoftmaxHead


@dataclass
class WindowSoftmaxConfig(SoftmaxConfig):
    """`SoftmaxConfig` has the other fields.

    Args:
        window_sizes: The number of tokens in each type of window. The whole text is always one more type.
        window_sharpness: The b of a label's logit, which is the sum over windows of softmax(b z) z.
        ridge: What is added to the diagonal of the labels' Gram matrix.
        ridge_labels: Past this many labels the ridge grows in proportion, so that a large set is no more whitened.
    """

    neighbor_fraction: float = 0.0
    whitening_strength: float = 15.0
    unseen_logit_gain: float = 8.0
    window_sizes: list[int] = field(default_factory=lambda: [3, 9])
    window_sharpness: float = 0.5
    ridge: float = 1.0
    ridge_labels: int = 32


class WindowSoftmaxHead(SoftmaxHead):
    """`SoftmaxHead` in each window, on a ridge basis, with a margin for each type of window."""

    Config = WindowSoftmaxConfig

    def __init__(self, model_config: Any, size: int) -> None:
        super().__init__(model_config, size, margin_count=len(model_config.head_config.window_sizes) + 1)

    def encode_labels(self, labels: LabelFeatures) -> dict[str, Tensor]:
        label_count = torch.ones_like(labels.own_ids).sum()  # a tensor, so that a trace does not fix it
        ridge = self.config.ridge * (label_count / self.config.ridge_labels).clamp(min=1)
        return self.calibrate_unseen(compute_ridge_basis(labels.vectors, ridge), labels.is_trained)

    def forward(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        logits = self.score_windows(hidden, labels)
        # A soft maximum, so that one outlier does not decide alone.
        return ((self.config.window_sharpness * logits).softmax(1) * logits).sum(1)

    def locate_evidence(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        logits, best_windows = self.score_windows(hidden, labels).max(1)
        centers, radii, _ = self._list_windows(hidden.mask)
        whole_text = centers.new_tensor([[0, hidden.mask.shape[1] - 1]])
        return logits, torch.cat([whole_text, torch.stack([centers - radii, centers + radii], 1)])[best_windows]

    def score_windows(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        """Each label's log-odds in each window: (batch, windows, labels)."""
        vectors, types, is_in_text = self._pool_windows(hidden)
        return self.compute_log_odds(vectors, self.margins[types], labels).masked_fill(~is_in_text[..., None], -1e4)

    def collect_vectors(self, hidden: HiddenStates) -> Tensor:
        vectors, _, is_in_text = self._pool_windows(hidden)
        return vectors[is_in_text]

    def _pool_windows(self, hidden: HiddenStates) -> tuple[Tensor, Tensor, Tensor]:
        """Each window's vector (batch, windows, size), its type (windows,), and whether it is in the text."""
        centers, radii, types = self._list_windows(hidden.mask)
        positions = torch.arange(hidden.mask.shape[1], device=centers.device)
        members = ((positions - centers[:, None]).abs() <= radii[:, None]).to(hidden.features.dtype)
        sums = members @ (hidden.features * hidden.mask[..., None].to(hidden.features.dtype))
        is_in_text = F.pad(hidden.mask[:, centers], (1, 0), value=1) > 0
        return torch.cat([hidden.pooled[:, None], sums], 1), F.pad(types, (1, 0)), is_in_text

    def _list_windows(self, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The center, radius and type of each window but the whole text. Those of one type overlap by about half."""
        positions, sizes = torch.arange(mask.shape[1], device=mask.device), self.config.window_sizes
        centers = [positions[:: size // 2 + 1] for size in sizes]
        radii = [torch.full_like(group, size // 2) for group, size in zip(centers, sizes, strict=True)]
        types = [torch.full_like(group, index) for index, group in enumerate(centers, 1)]
        return torch.cat(centers), torch.cat(radii), torch.cat(types)


def compute_ridge_basis(vectors: Tensor, ridge: Tensor | float) -> Tensor:
    """(RRᵀ + ridge I)⁻¹R with unit rows, for the unit rows R of `vectors` (labels, size), in float32."""
    unit = F.normalize(vectors.float(), dim=-1)
    count, size = unit.shape
    if not torch.onnx.is_in_onnx_export() and count <= size:  # the same matrix from the smaller system
        basis = torch.linalg.solve(unit @ unit.T + ridge * torch.eye(count, device=unit.device), unit)
    else:
        basis = torch.linalg.solve(unit.T @ unit + ridge * torch.eye(size, device=unit.device), unit.T).T
    return F.normalize(basis, dim=-1).contiguous()
