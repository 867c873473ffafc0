"""A torch model as the `FitRuntime` of the closed-form fit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from modeling_intent.chunking import TokenChunk, batch_indices
from modeling_intent.heads import HiddenStates


class TorchFitRuntime:
    """Runs `model`, an `IntentModel`, on numpy arrays. Call it without gradients."""

    def __init__(self, model: Any) -> None:
        self.model, self.fit_scorer = model, model.fit_scorer

    def pool_chunks(self, chunks: Sequence[TokenChunk]) -> np.ndarray:
        vectors = np.empty((len(chunks), self.model.pooler.size), np.float32)
        for indices, _, hidden in self._encode_batches(chunks):
            vectors[indices] = self.convert_to_numpy(hidden.pooled)
        return vectors

    def embed_label_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.convert_to_numpy(self.model.embed_texts(texts, as_label=True))

    def encode_head(self, *inputs: np.ndarray) -> dict[str, Tensor]:
        return self.model.encode_label_texts(*self.convert_head_inputs(*inputs))

    def convert_head_inputs(self, vectors: np.ndarray, *indices: np.ndarray) -> tuple[Tensor, ...]:
        device = self.model.device
        return torch.from_numpy(vectors).to(self.model.prototypes), *(torch.from_numpy(x).to(device) for x in indices)

    def convert_to_numpy(self, tensor: Tensor) -> np.ndarray:
        return tensor.float().cpu().numpy()

    def score_head(self, chunks: Sequence[TokenChunk], tasks: list[tuple[np.ndarray, dict]]) -> list[np.ndarray]:
        outputs = [np.empty((mask.sum(), len(labels["basis"])), np.float32) for mask, labels in tasks]
        positions = [mask.cumsum() - 1 for mask, _ in tasks]
        for indices, input_ids, hidden in self._encode_batches(chunks):
            for (mask, labels), output, position in zip(tasks, outputs, positions, strict=True):
                if kept := np.flatnonzero(mask[indices]).tolist():
                    logits = self.model.score_head(input_ids[kept], HiddenStates(*(x[kept] for x in hidden)), labels)
                    output[position[indices][kept]] = self.convert_to_numpy(logits)
        return outputs

    def _encode_batches(self, chunks: Sequence[TokenChunk]) -> Iterator[tuple[list[int], Tensor, HiddenStates]]:
        for indices in batch_indices([len(chunk.ids) for chunk in chunks], self.model.batch_tokens):
            input_ids, attention_mask = self.model.pad_chunks([chunks[index] for index in indices])
            yield indices, input_ids, self.model.encode_chunks(input_ids, attention_mask)
