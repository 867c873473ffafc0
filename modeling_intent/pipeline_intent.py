"""The `intent-detection` pipeline."""

import os
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from transformers import Pipeline

from modeling_intent.chunking import TokenChunk
from modeling_intent.detection import DecisionOptions, DetectionMixin
from modeling_intent.labels import LabelEncoding


class IntentPipeline(DetectionMixin, Pipeline):
    """Finds every intent in a text. It can be shared by threads, inherited by a forked process, and pickled.

    ```python
    detect = pipeline("intent-detection", model="my-model", trust_remote_code=True)
    detect("book a table and play some jazz", candidate_labels=["BookRestaurant", "play_music", "get weather"])
    ```
    """

    _load_tokenizer = False  # the model brings its own
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: Any, tokenizer: Any = None, device: Any = None, **kwargs: Any) -> None:
        if device not in (None, -1) and torch.distributed.is_available() and torch.distributed.is_initialized():
            model.to(device)  # in a process group the base class keeps the model's device
        super().__init__(model=model.eval(), tokenizer=tokenizer or model.tokenizer, device=device, **kwargs)
        if self.device.type != "cpu":
            self.batch_tokens = 16_384
        _register_fork_handler()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _register_fork_handler()

    @torch.inference_mode()
    def _forward(self, chunks: list[TokenChunk], labels: LabelEncoding, options: DecisionOptions) -> np.ndarray:
        batches = map(self.model.pad_chunks, self._batch_chunks(chunks, labels))
        logits = [self.model.score_chunks(*batch, labels.tensors) for batch in batches]
        return torch.cat(logits).float().cpu().numpy() if logits else np.empty((0, len(labels.labels)))

    @torch.inference_mode()
    def _locate_evidence(self, batch: list[TokenChunk], labels: LabelEncoding) -> list[np.ndarray]:
        hidden = self.model.encode_chunks(*self.model.pad_chunks(batch))
        logits, bounds = self.model.head.locate_evidence(hidden, labels.tensors)
        return [logits.float().cpu().numpy(), bounds.cpu().numpy()]

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.push_to_hub(*args, **kwargs)


@cache
def _register_fork_handler() -> None:
    """A forked process inherits OpenMP's pool without its threads, and hangs in its first parallel operation."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))
