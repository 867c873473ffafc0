"""A model's methods as ONNX graphs."""

import logging
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from intentspace.backends.runtime import import_onnxruntime
from modeling_intent.fit_scoring import WEIGHTS, remove_fit
from modeling_intent.labels import DESCRIPTION, EXAMPLE, NAME
from modeling_intent.modeling_intent import IntentModel

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 20  # the first with Gelu
MAX_GRAPH_BYTES = 2**31  # protobuf's limit

type Inputs = dict[str, tuple[Tensor, tuple[str, ...]]]  # each input's example, and the names of its dynamic axes


def trace_scoring(model: IntentModel, all_outputs: bool = False) -> ModelProto:
    """`input_ids`, `attention_mask` and the head's label tensors to `logits`.

    `all_outputs` adds the pooled `vectors`, and the `evidence` and `bounds` of `Head.locate_evidence`. Its `logits`
    are the head's, so that one graph serves label sets with and without a fit.
    """
    tensors = model.encode_labels([intent["name"] for intent in model.config.intents[:1]] or ["a label"]).tensors
    if all_outputs:
        tensors = remove_fit(tensors)
    elif WEIGHTS in tensors:
        _ = model.fit_scorer.projection, model.fit_scorer.characters  # cached before the trace
    labels: Inputs = {name: (tensor.repeat_interleave(5, 0), ("labels",)) for name, tensor in tensors.items()}
    outputs = ["logits", "vectors", "evidence", "bounds"] if all_outputs else ["logits"]

    def score_chunks(input_ids: Tensor, attention_mask: Tensor, *values: Tensor) -> tuple[Tensor, ...]:
        tensors = dict(zip(labels, values, strict=True))
        if not all_outputs:
            return (model.score_chunks(input_ids, attention_mask, tensors),)
        hidden = model.encode_chunks(input_ids, attention_mask)
        return model.score_head(input_ids, hidden, tensors), hidden.pooled, *model.head.locate_evidence(hidden, tensors)

    return _trace_function(model, score_chunks, _build_token_inputs(model) | labels, outputs)


def trace_embedding(model: IntentModel) -> ModelProto:
    """`input_ids` and `attention_mask` to `vectors` (batch, 1 or 2, size): as a label, then as an utterance."""
    roles = [True] if model.config.shared_encoder and model.config.shared_pooler else [True, False]

    def embed_chunks(input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return torch.stack([model.encode_chunks(input_ids, attention_mask, as_label).pooled for as_label in roles], 1)

    return _trace_function(model, embed_chunks, _build_token_inputs(model), ["vectors"])


def trace_label_encoding(model: IntentModel) -> ModelProto:
    """The arguments of `IntentModel.combine_label_texts` to the label tensors."""
    inputs: Inputs = {
        "vectors": (torch.randn(5, model.pooler.size, generator=torch.Generator().manual_seed(0)), ("texts",)),
        "label_index": (torch.tensor([0, 1, 2, 0, 1]), ("texts",)),
        "roles": (torch.tensor([NAME, NAME, NAME, DESCRIPTION, EXAMPLE]), ("texts",)),
        "own_ids": (torch.full((3,), len(model.config.intents) - 1), ("labels",)),
    }

    outputs = list(model.encode_label_texts(*(example for example, _ in inputs.values())))
    return _trace_function(model, model.encode_label_texts, inputs, outputs)


def _build_token_inputs(model: IntentModel) -> Inputs:
    input_ids, mask = model.pad_chunks(model.chunker.split_texts(["a b c", "a b c d e", "a " * 17]))
    return {"input_ids": (input_ids, ("batch", "tokens")), "attention_mask": (mask, ("batch", "tokens"))}


def _trace_function(model: IntentModel, function: Callable[..., Any], inputs: Inputs, outputs: list[str]) -> ModelProto:
    import_onnxruntime()
    if (size := sum(weight.nbytes for weight in model.encoder.parameters())) >= MAX_GRAPH_BYTES:
        raise ValueError(f"the encoder has {size / 2**30:.1f} GB of weights, and an ONNX file holds 2 GB")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists every torchvision operator that it lacks
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)  # it warns of the empty attributes of `Inverse`
    torch.ops.aten.lstm.input._dispatch_cache.clear()  # or a second export of an LSTM is fixed to one length
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _FunctionModule(model, function).eval(),
            tuple(example for example, _ in inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(tuple(dict(enumerate(axes)) for _, axes in inputs.values()),),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return graph


class _FunctionModule(nn.Module):
    def __init__(self, model: IntentModel, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: Tensor) -> Any:
        with _LinearAlgebraMode():
            return self.function(*inputs)


class _LinearAlgebraMode(TorchFunctionMode):
    """ONNX has no solver, so `solve` and `pinv` are written in terms of ONNX Runtime's matrix inverse."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.linalg.solve:
            return _invert_matrix(args[0]) @ args[1]
        if function is not torch.linalg.pinv:
            return function(*args, **kwargs or {})
        matrix, gram = args[0], args[0].T @ args[0]
        ridge = kwargs["rtol"] ** 2 * gram.square().sum().sqrt() * torch.eye(len(gram), dtype=gram.dtype)
        inverse = _invert_matrix(gram + ridge) @ matrix.T
        for _ in range(4):  # f <- 3f² - 2f³ turns the ridge's filter s² / (s² + ridge) into pinv's step
            projection = inverse @ matrix
            inverse = (3 * projection - 2 * projection @ projection) @ inverse
        return inverse


def _invert_matrix(matrix: Tensor) -> Tensor:
    return torch.onnx.ops.symbolic(
        "com.microsoft::Inverse", [matrix], dtype=matrix.dtype, shape=matrix.shape, version=1
    )
