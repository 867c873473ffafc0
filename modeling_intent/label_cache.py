"""The label sets that a model encoded last."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import torch

from modeling_intent.labels import CandidateLabels, LabelEncoding, parse_labels

MAX_CACHED_SETS, MAX_CACHED_LABELS = 32, 200_000


class LabelCache:
    """A least-recently-used cache, which a change to the model's weights invalidates.

    `entries` is replaced and never mutated, so threads need no lock, and a forked process can inherit none that is
    held. A race only encodes a label set twice.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.entries: list[tuple[Any, LabelEncoding]] = []
        self.weights: list[torch.Tensor] = []

    def get_encoding(self, model: Any, candidates: CandidateLabels | None, embed: Any) -> LabelEncoding:
        """The encoding of `candidates` under the present weights of `model`. `embed` is that of `encode_labels`."""
        self.weights = self.weights or [x for x in (*model.parameters(), *model.buffers()) if not x.is_inference()]
        key = sum(weight._version for weight in self.weights), _freeze_labels(candidates), embed
        entries = self.entries
        entry = next((entry for entry in entries if entry[0] == key), None)
        if entry is None:
            with torch.inference_mode(False), torch.no_grad():
                entry = key, model.encode_labels(key[1], use_cache=False, embed=embed)
        entries = [entry, *(other for other in entries if other is not entry)][:MAX_CACHED_SETS]
        totals = accumulate(len(encoding.names) for _, encoding in entries)
        self.entries = [kept for kept, total in zip(entries, totals, strict=True) if total <= MAX_CACHED_LABELS]
        return entry[1]

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), ()


def _freeze_labels(candidates: CandidateLabels | None) -> Any:
    """An immutable form of the labels. Plain names, the usual case, are not parsed for it."""
    if candidates is None:
        return None
    if isinstance(candidates, str | Mapping):
        return parse_labels(candidates)
    names = tuple(candidates)
    return names if set(map(type, names)) == {str} else parse_labels(names)
