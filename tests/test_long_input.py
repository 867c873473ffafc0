"""Long rows, descriptions and examples."""

import pytest
import torch
from conftest import ROWS, build_untrained_model

import intentspace
from intentspace.data import Example
from modeling_intent import modeling_intent
from modeling_intent.recomputation import Recomputation


def count_saved_bytes(function):
    """The bytes that autograd holds for the backward pass of `function`."""
    sizes = {}

    def record_size(tensor):
        sizes[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
        function()
    return sum(sizes.values())


@pytest.mark.parametrize(("family", "preset"), [("laban", "default"), ("dir", "default"), ("dir", "capsnet")])
def test_long_rows_store_no_more_activations_than_one_bounded_batch(encoder, family, preset):
    model = build_untrained_model(encoder, family, preset).train()

    def measure_rows(row_count):
        input_ids, labels = torch.full((row_count, 128), 9), torch.zeros(row_count, dtype=torch.long)
        return count_saved_bytes(lambda: model(input_ids, labels=labels))

    assert measure_rows(160) <= measure_rows(modeling_intent.CPU_BATCH_TOKENS // 128)


def test_the_graph_of_long_rows_has_one_node_a_batch_whatever_the_encoders_depth(encoder):
    model = build_untrained_model(encoder).train()
    output = model.map_batches(lambda *batch: model.encode_chunks(*batch).pooled, *torch.full((2, 160, 128), 1))
    batch_nodes = [node for node, _ in output.grad_fn.next_functions[0][0].next_functions]
    assert len(batch_nodes) == 160 * 128 // modeling_intent.CPU_BATCH_TOKENS
    assert all(hasattr(parent, "variable") for node in batch_nodes for parent, _ in node.next_functions if parent)


def test_the_recomputed_pass_repeats_the_dropout():
    weight, ones = torch.ones(100, requires_grad=True), torch.ones(100)
    output = Recomputation.apply(lambda *_: torch.nn.functional.dropout(weight), ones, ones, weight)
    output.sum().backward()
    assert weight.grad.equal(output)


def test_training_encodes_a_bounded_number_of_tokens_at_once(encoder):
    rows = [*ROWS[::3], Example("play some jazz " * 1500, ("play_music",))]
    token_counts = []

    def record_tokens(module, inputs, output):
        if isinstance(module, torch.nn.Embedding):
            token_counts.append(inputs[0].numel())

    with torch.nn.modules.module.register_module_forward_hook(record_tokens):
        intentspace.train(rows, encoder=encoder, max_steps=2, device="cpu")
    assert 1000 < max(token_counts) <= modeling_intent.CPU_BATCH_TOKENS


def test_bounded_batches_give_the_gradient_of_one_batch(encoder, monkeypatch):
    gradients = []
    for max_tokens in (10_000, 16):
        monkeypatch.setattr(modeling_intent, "CPU_BATCH_TOKENS", max_tokens)
        model = build_untrained_model(encoder)
        batch = model.tokenizer([row.text for row in ROWS[::9]], padding=True, return_tensors="pt")
        model(**batch, labels=torch.arange(10) % 3).loss.backward()
        gradients.append({name: weight.grad for name, weight in model.named_parameters()})
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("key", ["description", "examples"])
def test_a_key_sentence_after_the_first_chunk_of_a_label_text_counts(key, request):
    detect = intentspace.load(exact=True)
    filler = "This category is maintained by the operations team and is reviewed every quarter. " * 12
    sentence = "The customer wants a refund of their money."
    scores = []
    for text in (f"{sentence} {filler}", f"{filler}{sentence}", filler):
        details = {key: [text] if key == "examples" else text}
        result = detect("give me my money back", {"X17": details, "track_parcel": None})
        scores.append(result["scores"][result["labels"].index("X17")])
    first, last, absent = scores
    assert min(first, last) > absent and last == pytest.approx(first, abs=0.1)
    if key == "examples":
        request.applymarker(pytest.mark.xfail(strict=True, reason="the filler dilutes a single example's vector"))
    assert min(first, last) > detect.model.config.threshold > absent
