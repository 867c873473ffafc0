"""Gradient checkpointing that builds no graph in the forward pass.

`torch.utils.checkpoint` keeps a graph for each batch. Its small nodes lie between the freed activations and fragment
the heap, so that resident memory still grows with the number of batches. Its reentrant form fails under DDP.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Recomputation(torch.autograd.Function):
    """`apply(function, input_ids, mask, *weights)` is `function(input_ids, mask)`, differentiable in `weights`."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Tensor], input_ids: Tensor, mask: Tensor, *weights: Tensor) -> Tensor:
        device, seed = input_ids.device, int(torch.randint(2**62, ()))
        precision = torch.get_autocast_dtype(device.type), torch.is_autocast_enabled(device.type)

        def compute_output() -> Tensor:
            """Both passes have the same dropout and precision."""
            with torch.random.fork_rng([device] * (device.type != "cpu"), device_type=device.type):
                torch.manual_seed(seed)
                with torch.autocast(device.type, *precision, cache_enabled=False):
                    return function(input_ids, mask)

        ctx.compute_output, ctx.weights = compute_output, weights
        return compute_output()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        with torch.enable_grad():
            output = ctx.compute_output()
        if not output.requires_grad:  # all the weights that it reads are frozen
            return (None,) * (3 + len(ctx.weights))
        # The graph of the label tensors, which `function` may read, serves every batch.
        return None, None, None, *torch.autograd.grad(output, ctx.weights, gradients, True, allow_unused=True)
