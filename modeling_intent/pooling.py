"""Token states to one vector a text."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from modeling_intent.extractors import build_extractor
from modeling_intent.heads import HiddenStates


def mean_pool(states: Tensor, mask: Tensor) -> Tensor:
    """(batch, tokens, size) and (batch, tokens) to (batch, size), as all poolings here."""
    weights = mask[..., None].to(states.dtype)
    return (states * weights).sum(1) / weights.sum(1).clamp(min=1)


def sum_pool(states: Tensor, mask: Tensor) -> Tensor:
    """A word counts as much in a long text as it does alone, as in a mean over a fixed padded length."""
    return (states * mask[..., None]).sum(1)


def max_pool(states: Tensor, mask: Tensor) -> Tensor:
    return mask_padding(states, mask).amax(1)


def cls_pool(states: Tensor, mask: Tensor) -> Tensor:
    return states[:, 0]


def mask_padding(values: Tensor, mask: Tensor) -> Tensor:
    return values.masked_fill(mask[..., None] == 0, torch.finfo(values.dtype).min)


class AttentivePooling(nn.Module):
    """LABAN's equations 2 to 4. The joined heads are mapped back to the encoder's size, which the paper leaves out."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.affine = nn.Linear(size, size // 3)
        self.contexts = nn.Linear(size // 3, heads, bias=False)
        self.merge = nn.Linear(heads * size, size)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        attention = mask_padding(self.contexts(self.affine(states)), mask).softmax(1)  # eqs. 2 and 3
        return self.merge((attention.transpose(1, 2) @ states).flatten(1))  # eq. 4


class Pooler(nn.Module):
    """An optional extractor, a pooling and optional tanh layers: every backbone of the two papers is one of these.

    Args:
        size: The length of a token's state.
        pooling: `mean`, `sum`, `max`, `cls` or `attentive`.
        heads: The number of attention heads of `attentive`.
        extractor: `cnn`, `lstm`, `bilstm` or `whitening`.
        extractor_size: Its number of filters or units.
        dense: The output size of each tanh layer.
    """

    def __init__(
        self,
        size: int,
        pooling: str = "mean",
        heads: int = 4,
        extractor: str | None = None,
        extractor_size: int = 0,
        dense: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.extractor = build_extractor(extractor, size, extractor_size) if extractor else None
        size = self.extractor.size if self.extractor else size
        functions = {"mean": mean_pool, "sum": sum_pool, "max": max_pool, "cls": cls_pool}
        if pooling != "attentive" and pooling not in functions:
            raise ValueError(f"Unknown pooling {pooling!r}: expected mean, sum, max, cls or attentive.")
        self.pool = functions.get(pooling) or AttentivePooling(size, heads)
        self.dense = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([size, *dense]))
        self.size = [size, *dense][-1]

    def forward(self, states: Tensor, mask: Tensor) -> HiddenStates:
        features = self.extractor(states, mask) if self.extractor else states
        pooled = self.pool(features, mask)
        for layer in self.dense:
            pooled = layer(pooled).tanh()
        return HiddenStates(states, features, pooled.to(states.dtype), mask)
