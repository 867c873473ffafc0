"""The backends on torch."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from intentspace.backends.cascade import InferenceBackend, TokenBatch
from modeling_intent.modeling_intent import ACCELERATOR_BATCH_TOKENS, IntentModel


class TorchBackend(InferenceBackend):
    """The model as it is, on any device."""

    name = "torch"

    def __init__(self, model: IntentModel) -> None:
        self.model = model
        if model.device.type != "cpu":
            self.batch_tokens, self.max_padding = ACCELERATOR_BATCH_TOKENS, 1 / 4  # kernel launches cost more

    def score_batches(self, batches: list[TokenBatch], labels: dict[str, Tensor]) -> np.ndarray:
        return self._map_batches(partial(self.model.score_chunks, labels=labels), batches)

    def embed_batches(self, batches: list[TokenBatch]) -> np.ndarray:
        return self._map_batches(lambda *batch: self.model.encode_chunks(*batch).pooled, batches)

    @torch.inference_mode()
    def _map_batches(self, function: Callable[..., Tensor], batches: list[TokenBatch]) -> np.ndarray:
        """A copy waits for the device, so all batches go there before the first runs, and return after the last."""
        tensors = [[torch.from_numpy(array).to(self.model.device) for array in batch] for batch in batches]
        return torch.cat([function(*batch) for batch in tensors]).float().cpu().numpy()


class HalfPrecisionBackend(TorchBackend):
    """A copy of the encoder in `dtype`, float16 or bfloat16, under the model's own head."""

    def __init__(self, model: IntentModel, dtype: torch.dtype) -> None:
        super().__init__(copy.copy(model))
        self.name, encoder = str(dtype).removeprefix("torch."), copy.deepcopy(model.encoder).to(dtype)
        self.model._modules = model._modules | {"encoder": encoder}
        if model.device.type != "cpu":
            return
        self.max_padding = 0  # bfloat16 magnifies a change in the order of sums: a score would depend on its batch
        for parent in list(encoder.modules()):
            for name, child in parent.named_children():
                if type(child) is nn.Linear and dtype == torch.bfloat16 and torch.backends.mkldnn.is_available():
                    setattr(parent, name, PackedLinear(child))


class PackedLinear(nn.Module):
    """Keeps its weights in oneDNN's layout, into which `nn.Linear` copies them at every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256), linear.bias

    def forward(self, states: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(states, self.packed, self.bias, "none", [], "")
