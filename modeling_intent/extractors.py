"""The small networks that run over word vectors or over a transformer's states."""

import torch
from torch import Tensor, nn


class WordVectors(nn.Embedding):
    """A table of word vectors, called as a transformers encoder is."""

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor]:  # type: ignore[override]
        return (super().forward(input_ids),)

    def get_input_embeddings(self) -> nn.Module:
        return self


class Convolution(nn.Module):
    """Filters three tokens wide."""

    def __init__(self, in_size: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.filters = nn.Linear(3 * in_size, size)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """(batch, tokens, in_size) and (batch, tokens) to (batch, tokens, size), as all extractors here."""
        padded = nn.functional.pad(states * mask[..., None], (0, 0, 1, 1))
        return self.filters(torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], -1)).tanh()


class Recurrence(nn.Module):
    """An LSTM in one direction or both. The backward one starts at each text's last token, not in its padding."""

    def __init__(self, in_size: int, size: int, bidirectional: bool) -> None:
        super().__init__()
        self.size = size * (1 + bidirectional)
        self.forwards = nn.LSTM(in_size, size, batch_first=True)
        self.backwards = nn.LSTM(in_size, size, batch_first=True) if bidirectional else None

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        forward_states = self.forwards(states)[0]
        if self.backwards is None:
            return forward_states
        reversed_index = (mask.sum(1, keepdim=True) - mask.cumsum(1))[..., None]
        backward_states = self.backwards(states.gather(1, reversed_index.expand_as(states)))[0]
        return torch.cat([forward_states, backward_states.gather(1, reversed_index.expand_as(backward_states))], -1)


class Whitening(nn.Module):
    """Multiplies by a stored matrix. Only DIR models of format 1 and 2 have one."""

    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("matrix", torch.eye(size))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return states @ self.matrix


def build_extractor(kind: str, in_size: int, size: int) -> Convolution | Recurrence | Whitening:
    if kind == "whitening":
        return Whitening(in_size)
    if kind not in ("cnn", "lstm", "bilstm"):
        raise ValueError(f"Unknown extractor {kind!r}: expected cnn, lstm, bilstm or whitening.")
    return Convolution(in_size, size) if kind == "cnn" else Recurrence(in_size, size, kind == "bilstm")
