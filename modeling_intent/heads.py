"""The interface of LABAN's heads and DIR's classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modeling_intent.validation import check_number


class HiddenStates(NamedTuple):
    """A batch of chunks, as the encoder and the pooler give it."""

    tokens: Tensor  # (batch, tokens, encoder size)
    features: Tensor  # (batch, tokens, feature size): `tokens` after the pooler's extractor, if it has one
    pooled: Tensor  # (batch, size)
    mask: Tensor  # (batch, tokens): 1 for a token of the text, 0 for context and padding


class LabelFeatures(NamedTuple):
    """A label set, as a head receives it."""

    vectors: Tensor  # (labels, size)
    own_ids: Tensor  # (labels,): the index among the model's own labels, or -1
    is_trained: Tensor  # (labels,): whether the label had training rows


@dataclass
class HeadConfig:
    """The numbers of one head, saved as `head_config`. Each field is a number, or a list of them, of at least 0."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            for number in value if isinstance(value, list | tuple) else [value]:
                check_number(name, number)


class Head(nn.Module):
    """Encodes a label set once into named tensors, then scores hidden states against them.

    `encode_labels` and `forward` are traced for ONNX, so neither may branch on a tensor's values or on the number of
    labels. The defaults are a dot product with each label's vector.

    Args:
        model_config: The model's `IntentConfig`.
        size: The length of a pooled vector.
    """

    Config: type[HeadConfig] = HeadConfig
    reads_labels = True  # False: it has one output for each own label, and can score no other
    supports_fit = False  # whether examples are also learned by the closed-form fit
    calibration_row_count = 1_000

    def __init__(self, model_config: Any, size: int) -> None:
        super().__init__()
        self.model_config, self.config = model_config, model_config.head_config

    def encode_labels(self, labels: LabelFeatures) -> dict[str, Tensor]:
        """Do all the work that depends on the labels alone. The first axis of each tensor is the labels."""
        return attach_zero_bias(labels.vectors)

    def forward(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> Tensor:
        """Logits (batch, labels), given the result of `encode_labels`."""
        return F.linear(hidden.pooled, labels["basis"], labels["bias"])

    def locate_evidence(self, hidden: HiddenStates, labels: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Each label's best logit (batch, labels), and the first and last token that gave it (batch, labels, 2)."""
        logits = self(hidden, labels)
        return logits, torch.tensor([0, hidden.mask.shape[1] - 1]).expand(*logits.shape, 2)

    def fit_calibration(self, model: Any, texts: Sequence[str], targets: Tensor) -> None:
        """After training, store the statistics of the rows that the head needs. `targets` is (texts, own labels)."""


def attach_zero_bias(basis: Tensor) -> dict[str, Tensor]:
    """The label tensors of a head that has a basis (labels, size) and no bias."""
    return {"basis": basis, "bias": torch.zeros_like(basis[:, 0])}
