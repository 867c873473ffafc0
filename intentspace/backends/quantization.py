"""Rewrites an ONNX graph to multiply by its weights in 8 bits.

Each token has its own scale. With one scale a batch, as ONNX Runtime's own quantizer has it, a score depends on the
other texts and its error is three times as large.
"""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from intentspace.backends.packing import GraphWriter
from intentspace.backends.runtime import import_onnxruntime

SMOOTHING = 0.6  # how much of a channel's range moves into the weights (SmoothQuant, Xiao et al. 2023)
GELU_FLOOR, GELU_ZERO = 0.17, 32  # GELU is never below -0.17, so most of the 256 steps can lie above zero


class QuantizedTensor(NamedTuple):
    """The names of `(steps - zero) * scale`, which is a product's input divided by `smoothing`."""

    steps: str
    zero: str
    scale: str
    smoothing: np.ndarray  # (channels,)


def quantize_graph(model: onnx.ModelProto, feeds: list[dict[str, np.ndarray]]) -> onnx.ModelProto:
    """Quantize the products on packed tokens. `feeds` are typical inputs, which show the channels with large values."""
    graph, writer = model.graph, _Quantizer("int8")
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    unpacked = {value.name for value in graph.value_info}
    products = {
        node.output[0]: node.input[0]
        for node in graph.node
        if node.op_type == "MatMul" and node.input[1] in weights and node.input[0] not in unpacked
    }
    producers = {output: node.op_type for node in graph.node for output in node.output}
    peaks = _measure_channel_peaks(model, sorted(set(products.values())), feeds)
    quantized: dict[str, QuantizedTensor] = {}
    for node in graph.node:
        if source := products.get(node.output[0]):
            if source not in quantized:
                quantized[source] = writer.quantize_input(source, peaks[source], producers.get(source) == "Gelu")
            writer.add_product(quantized[source], numpy_helper.to_array(weights[node.input[1]]), node.output[0])
        else:
            writer.nodes.append(node)
    return writer.build_model(model, [value.name for value in graph.output[:2]])  # evidence comes from float32


def _measure_channel_peaks(model: onnx.ModelProto, names: list[str], feeds: list[dict]) -> dict[str, np.ndarray]:
    """The largest magnitude in each channel of the named tensors."""
    runtime, outputs = import_onnxruntime(), len(model.graph.output)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = runtime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    del model.graph.output[outputs:]
    peaks: dict[str, np.ndarray] = {}
    for feed in feeds:
        for name, values in zip(names, session.run(names, feed), strict=True):
            peaks[name] = np.maximum(peaks.get(name, 1e-3), np.abs(values).max(0))
    return peaks


class _Quantizer(GraphWriter):
    def quantize_input(self, source: str, peaks: np.ndarray, after_gelu: bool) -> QuantizedTensor:
        """Bring a tensor (tokens, channels) to 8 bits."""
        add, last = self.add_node, np.array([-1])
        if after_gelu:
            smoothing, zero, below = np.ones_like(peaks), GELU_ZERO, np.float32(GELU_FLOOR / GELU_ZERO)
        else:
            smoothing, zero = peaks**SMOOTHING, 128
            source = add("Mul", source, 1 / smoothing)
            below = add("Mul", add("ReduceMin", source, last), np.float32(-1 / zero))
        above = add("Mul", add("ReduceMax", source, last), np.float32(1 / (255 - zero)))
        scale = add("Max", above, below)
        scales = add("Reshape", scale, last)
        steps = add("QuantizeLinear", source, scales, add("Expand", np.uint8(zero), add("Shape", scales)), axis=0)
        return QuantizedTensor(steps, self.get_name(np.uint8(zero)), scale, smoothing)

    def add_product(self, quantized: QuantizedTensor, weight: np.ndarray, output: str) -> None:
        """Multiply by a weight (channels, outputs), which has a scale for each output."""
        weight = weight * quantized.smoothing[:, None]
        # Without VNNI, x86 adds adjacent channels' products in 16 bits, which two large weights would overflow.
        pair_sums = np.add.reduceat(weight, np.arange(0, len(weight), 2))
        scales = np.abs(np.concatenate([weight, pair_sums])).max(0).clip(min=1e-12) / 127
        inputs = quantized.steps, np.round(weight / scales).astype(np.int8), np.float32(1), scales, quantized.zero
        self.add_node(
            "Mul",
            self.add_node("MatMulIntegerToFloat", *inputs, domain="com.microsoft"),
            quantized.scale,
            output=output,
        )
