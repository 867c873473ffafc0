"""IntentCapsNet's classifier: attention heads vote for intents, and agree by dynamic routing."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modeling_dir.classifiers import TransformationClassifier
from modeling_dir.transduction import pool_groups
from modeling_intent.heads import HeadConfig, HiddenStates
from modeling_intent.pooling import mask_padding

ATTENTION_HEADS, ATTENTION_PENALTY = 3, 1e-4


@dataclass
class CapsuleConfig(HeadConfig):
    """The numbers of `CapsuleClassifier`.

    Args:
        capsule_size: The size of a label's capsule.
        routing_iterations: The iterations of routing before eq. 7.
        transfer_iterations: Those after it.
        length_scale: Logits per unit of a capsule's length.
        squash_offset: The c of a capsule's length, |s|² / (c + |s|²).
    """

    capsule_size: int = 16
    routing_iterations: int = 2
    transfer_iterations: int = 3
    length_scale: float = 10.0
    squash_offset: float = 0.5


class CapsuleClassifier(TransformationClassifier):
    """Eqs. 2, 4 and 7."""

    Config = CapsuleConfig

    def __init__(self, model_config: Any, size: int) -> None:
        super().__init__(model_config, size)
        self.attention = nn.Sequential(
            nn.Linear(size, 32, bias=False), nn.Tanh(), nn.Linear(32, ATTENTION_HEADS, bias=False)
        )
        self.dropout = nn.Dropout(0.2)
        shape = ATTENTION_HEADS, size, len(model_config.intents), self.config.capsule_size
        self.weights = nn.Parameter(torch.randn(shape) / size**0.5)

    def forward(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        config, outputs = self.config, self.trained_outputs
        votes = self._compute_votes(hidden)[0][:, :, outputs]
        votes = transfer_votes(votes, labels["basis"][:, outputs], config.routing_iterations, config.squash_offset)
        lengths = route_votes(votes, config.transfer_iterations, config.squash_offset)[0]
        return config.length_scale * lengths + labels["bias"]

    def score_outputs(
        self, hidden: HiddenStates, labels: dict[str, Tensor], own_ids: list[int]
    ) -> tuple[Tensor, Tensor]:
        votes, attention = self._compute_votes(hidden)
        lengths = route_votes(votes[:, :, own_ids], self.config.routing_iterations, self.config.squash_offset)[0]
        return self.config.length_scale * lengths, ATTENTION_PENALTY * compute_attention_penalty(attention)

    def compute_losses(self, model: Any, logits: Tensor, targets: Tensor, is_seen: Tensor) -> tuple[Tensor, Tensor]:
        lengths = logits / self.config.length_scale
        group_loss = compute_margin_loss(pool_groups(lengths, is_seen, mean=True), pool_groups(targets, is_seen), 0.99)
        return compute_margin_loss(lengths, targets, 0.9), group_loss

    def pool_features(self, hidden: HiddenStates) -> Tensor:
        return (self._compute_attention(hidden) @ hidden.features).mean(1)

    def _compute_attention(self, hidden: HiddenStates) -> Tensor:
        """(batch, heads, tokens)."""
        return mask_padding(self.attention(hidden.features), hidden.mask).softmax(1).transpose(1, 2)

    def _compute_votes(self, hidden: HiddenStates) -> tuple[Tensor, Tensor]:
        """Eq. 2: the votes (batch, heads, own labels, capsule), and the attention."""
        attention = self._compute_attention(hidden)
        return torch.einsum("bhs,hslc->bhlc", self.dropout(attention @ hidden.features), self.weights), attention


def route_votes(votes: Tensor, iterations: int, squash_offset: float) -> tuple[Tensor, Tensor]:
    """Dynamic routing. Returns the capsules' lengths (batch, labels) and the coupling (batch, heads, labels)."""
    agreement = torch.zeros_like(votes[..., 0])
    for _ in range(iterations):
        coupling = agreement.softmax(-1)
        total = (coupling[..., None] * votes).sum(1)
        squared = total.square().sum(-1, keepdim=True)
        lengths = squared / (squash_offset + squared)
        capsules = lengths * total / (squared + 1e-12).sqrt()
        agreement = agreement + (votes * capsules[:, None]).sum(-1)
    return lengths[..., 0], coupling


def transfer_votes(votes: Tensor, similarity: Tensor, iterations: int, squash_offset: float) -> Tensor:
    """Eq. 7: mix the coupled votes by `similarity` (candidates, labels). (batch, heads, candidates, capsule)."""
    coupling = route_votes(votes, iterations, squash_offset)[1]
    return torch.einsum("jl,bhlc->bhjc", similarity, coupling[..., None] * votes)


def compute_margin_loss(lengths: Tensor, targets: Tensor, margin: float) -> Tensor:
    """One term of eq. 4, a row: right capsules longer than `margin`, wrong ones shorter than 1 - `margin`."""
    deficit, excess = F.relu(margin - lengths), F.relu(lengths - (1 - margin))
    return (targets * deficit.square() + 0.5 * (1 - targets) * excess.square()).sum(1).mean()


def compute_attention_penalty(attention: Tensor) -> Tensor:
    """|AAᵀ - I|² of each row (batch,), which makes the heads attend to different words."""
    overlap = attention @ attention.transpose(1, 2)
    return (overlap - torch.eye(overlap.shape[1], device=overlap.device)).square().sum((1, 2))
