"""Rewrites an ONNX graph so that its linear layers skip padding."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

TOKENWISE_OPERATORS = {"Add", "Mul", "Gelu", "Relu", "LayerNormalization"}


def pack_tokens(model: onnx.ModelProto) -> onnx.ModelProto:
    """Run each product by a weight, and the token-wise operators after it, on the real tokens as (tokens, size).

    The other operators, such as attention, read (batch, tokens, size) again, where padding repeats a real token.
    """
    graph, writer = model.graph, GraphWriter("packed")
    add, flat = writer.add_node, np.array([-1])
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}
    sizes = {name: x[2].dim_value for name, x in shapes.items() if [y.dim_param for y in x] == ["batch", "tokens", ""]}
    guards = {node.output[0] for node in graph.node if node.op_type == "IsNaN"}
    mask = add("Reshape", "attention_mask", flat)
    pack_index = add("Reshape", add("NonZero", mask), flat)
    unpack_index = add("Reshape", add("Sub", add("CumSum", mask, np.int64(0)), np.int64(1)), add("Shape", "input_ids"))
    packed: dict[str, str] = {}
    for node in graph.node:
        is_product = node.op_type == "MatMul" and node.input[0] in sizes and ranks.get(node.input[1]) == 2
        if is_product and (source := node.input[0]) not in packed:
            packed[source] = add("Gather", add("Reshape", source, np.array([-1, sizes[source]])), pack_index)
        variables = {name for name in node.input if ranks.get(name, 2) > 1}
        if is_product or (node.op_type in TOKENWISE_OPERATORS and variables and variables <= packed.keys()):
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            packed[node.output[0]] = add(node.op_type, *(packed.get(name, name) for name in node.input), **attributes)
            add("Gather", packed[node.output[0]], unpack_index, output=node.output[0])
        elif node.op_type == "Where" and node.input[0] in guards:  # attention's guard against rows with no token
            add("Identity", node.input[2], output=node.output[0])
        else:
            writer.nodes.append(node)
    return writer.build_model(model, [value.name for value in graph.output])


class GraphWriter:
    """Collects the nodes and constants of a rewritten graph, with names that start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names = (f"{prefix}_{number}" for number in count())

    def add_node(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> Any:
        """Append a node, whose inputs are names or arrays, and return the name of its output."""
        output = output or next(self.names)
        self.nodes.append(
            helper.make_node(operator, [self.get_name(value) for value in inputs], [output], **attributes)
        )
        return output

    def get_name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), next(self.names)))
        return self.constants[-1].name

    def build_model(self, source: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
        """`source` with the written nodes, less all that `outputs` do not depend on."""
        graph, used, nodes = source.graph, set(outputs), []
        for node in reversed(self.nodes):
            if not used.isdisjoint(node.output):
                nodes.append(node)
                used.update(node.input)
        constants, results, shapes = (
            [value for value in values if value.name in used]
            for values in ((*graph.initializer, *self.constants), graph.output, graph.value_info)
        )
        rewritten = helper.make_graph(nodes[::-1], graph.name, graph.input, results, constants, value_info=shapes)
        opsets = {opset.domain: opset for opset in (*source.opset_import, helper.make_opsetid("com.microsoft", 1))}
        return helper.make_model(rewritten, opset_imports=opsets.values(), ir_version=source.ir_version)
