import json
import os
import random
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from conftest import ROWS, WORDS, build_untrained_model
from huggingface_hub import constants
from onnx import TensorProto, helper, numpy_helper

import intentspace
from intentspace.backends import detector, runtime, selection, warm_start
from intentspace.backends.cache import get_cache_root, lock_cache_directory
from intentspace.backends.cascade import find_low_margin_rows
from intentspace.backends.detector import Detector
from intentspace.backends.graphs import OPSET
from intentspace.backends.hardware import has_bfloat16, has_int8
from intentspace.backends.parity import estimate_margin
from intentspace.backends.quantization import quantize_graph
from intentspace.backends.runtime import import_onnxruntime
from intentspace.backends.torch_backends import HalfPrecisionBackend, TorchBackend
from intentspace.cli import main
from intentspace.pretrained.loading import load_model
from modeling_intent.pipeline_intent import IntentPipeline

TEXTS = [f"{first.text} and {second.text}" for first, second in zip(ROWS, ROWS[::-1], strict=True)]
TEXTS += ["", "play " * 300, "rain"]
LABELS = ["play_music", "get_weather", "book_table", "cancel"]

needs_bfloat16 = pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="the processor has no bfloat16")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("assets")


@pytest.fixture(autouse=True)
def enable_backends_for_tiny_models(cache, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(cache))
    monkeypatch.setattr(selection, "MIN_STATE_SIZE", 0)
    monkeypatch.setattr(selection, "has_int8", lambda: True)  # it runs on every processor, if not faster


@pytest.fixture
def fast(trained):
    return intentspace.load(trained, device="cpu")


@pytest.fixture(scope="module")
def exact(trained):
    return intentspace.load(trained, exact=True, device="cpu")


def get_scores(results):
    return np.array([[score for _, score in sorted(zip(r["labels"], r["scores"], strict=True))] for r in results])


def get_backend_names(detect):
    return [backend.name for backend in detect.backends]


@pytest.mark.parametrize("name", ["int8", pytest.param("bfloat16", marks=needs_bfloat16)])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_backend_keeps_the_intents_whatever_the_batch(trained, exact, name, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(selection, "has_int8", lambda: name == "int8")
    fast = intentspace.load(trained, device="cpu")
    assert get_backend_names(fast) == [name, "float32"]
    actual, expected = fast(TEXTS, LABELS), exact(TEXTS, LABELS)
    assert [set(result["intents"]) for result in actual] == [set(result["intents"]) for result in expected]
    assert 1e-5 < np.abs(get_scores(actual) - get_scores(expected)).max() < 0.05
    assert get_scores([fast(text, LABELS) for text in TEXTS]) == pytest.approx(get_scores(actual), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["int8", "float32"])
def test_texts_of_unequal_length_share_a_batch_and_keep_their_logits(fast, name, seed):
    rng, model, backend = random.Random(seed), fast.model, fast.backends[get_backend_names(fast).index(name)]
    texts = [" ".join(rng.choices(WORDS, k=length)) for length in sorted(rng.sample(range(1, 40), 12))]
    chunks, labels = model.chunker.split_texts(texts), model.encode_labels(LABELS).tensors
    (batch,) = backend.build_batches(model, chunks)
    alone = [backend.build_batches(model, [chunk])[0] for chunk in chunks]
    assert backend.score_batches([batch], labels) == pytest.approx(backend.score_batches(alone, labels), abs=1e-3)


def test_every_linear_layer_of_the_encoder_skips_padding(fast, cache):
    graph = onnx.load(cache / "intentspace/default/runtime" / selection._compute_fingerprint(fast.model) / "int8.onnx")
    products = [node for node in graph.graph.node if node.op_type == "MatMulIntegerToFloat"]  # only packed ones are
    assert len(products) == sum(type(module) is torch.nn.Linear for module in fast.model.encoder.modules())


@pytest.mark.parametrize(("family", "preset"), [("laban", "paper"), ("dir", None)])
def test_other_heads_keep_their_scores_in_float32(encoder, family, preset, monkeypatch):
    monkeypatch.setattr(selection, "has_int8", lambda: False)
    monkeypatch.setattr(selection, "has_bfloat16", lambda device: False)
    detect = Detector(build_untrained_model(encoder, family, preset), device="cpu")
    assert [(backend.name, backend.margin) for backend in detect.backends] == [("float32", 0)]
    expected = IntentPipeline(detect.model, device="cpu")(TEXTS)
    assert get_scores(detect(TEXTS)) == pytest.approx(get_scores(expected), abs=1e-4)


def test_float16_is_close_to_float32_and_leaves_the_model_unchanged(fast, exact):
    fast.backends = [HalfPrecisionBackend(fast.model, torch.float16)]
    assert 1e-6 < np.abs(get_scores(fast(TEXTS[:8])) - get_scores(exact(TEXTS[:8]))).max() < 0.01
    assert {weight.dtype for weight in fast.model.parameters()} == {torch.float32}


@pytest.mark.parametrize("problem_type", ["multi_label_classification", "single_label_classification"])
def test_a_row_that_overflows_goes_to_the_next_precision(fast, exact, problem_type):
    class OverflowingBackend(TorchBackend):
        margin = 0.1

        def score_batches(self, batches, labels):
            return super().score_batches(batches, labels) * np.nan

    fast.model.config.problem_type, fast.backends = problem_type, [OverflowingBackend(fast.model)]
    expected = IntentPipeline(fast.model, device="cpu")(TEXTS)
    assert get_scores(fast(TEXTS)) == pytest.approx(get_scores(expected), abs=1e-5)


def test_only_a_large_label_set_is_encoded_on_the_fastest_backend(fast, exact, monkeypatch):
    calls = []
    monkeypatch.setattr(detector, "MAX_EXACT_LABELS", len(LABELS) - 1)
    fast.model.encoder.register_forward_hook(lambda *_: calls.append(1))
    assert get_scores(fast(TEXTS, LABELS)) == pytest.approx(get_scores(exact(TEXTS, LABELS)), abs=0.05)
    assert not calls
    torch.testing.assert_close(*(x.model.encode_labels(LABELS).tensors for x in (fast, exact)))
    calls.clear()
    fast(TEXTS, LABELS[1:])
    assert calls


def test_an_int8_product_does_not_overflow_where_neighboring_weights_are_large():
    weight, states = np.ones((64, 16), np.float32), np.ones((3, 64), np.float32)
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    product = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    graph = helper.make_graph(product, "product", inputs, outputs, [numpy_helper.from_array(weight, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
    session = import_onnxruntime().InferenceSession(quantize_graph(model, [{"x": states}]).SerializeToString())
    assert session.run(None, {"x": states})[0] == pytest.approx(states @ weight, rel=0.01)


def test_low_margin_rows_go_to_the_next_precision(fast, exact):
    class UndecidedBackend(TorchBackend):
        margin = 0.1

        def score_batches(self, batches, labels):
            return np.zeros((sum(len(input_ids) for input_ids, _ in batches), len(labels["basis"])))

    fast.model.config.threshold = 0.5
    fast.backends = [UndecidedBackend(fast.model)]
    assert get_scores(fast(TEXTS)) == pytest.approx(get_scores(exact(TEXTS)), abs=1e-5)


def test_a_low_margin_row_is_near_the_threshold_or_a_tie():
    log_odds = np.array([[5, 0.05], [5, -1], [1, 0.95], [5, 4.95], [-1, -1], [np.nan, 5]])
    assert find_low_margin_rows(log_odds, 0.1, 0.5, True).tolist() == [True, False, True, False, False, True]
    assert find_low_margin_rows(log_odds, 0.1, 0.5, False)[3]


def test_the_margin_follows_the_error_per_unit_of_gain_and_large_errors_have_none(exact):
    logits, gains = np.linspace(-9, 9, 400).reshape(100, 4), np.array([1, 1, 3, 3])
    assert estimate_margin(exact.model, logits + 0.1 * gains, logits, gains) == pytest.approx(0.1, abs=1e-4)
    assert estimate_margin(exact.model, logits + 0.01 * gains, logits, gains) == pytest.approx(0.01, abs=1e-4)
    assert estimate_margin(exact.model, logits + 1, logits, gains) is None
    assert estimate_margin(exact.model, logits * torch.nan, logits, gains) is None


@pytest.mark.parametrize("threshold", [0.001, 0.1, 0.5, 0.99])
def test_parity_holds_at_the_threshold_of_the_call_and_for_a_label_with_a_logit_gain(fast, exact, threshold):
    class BiasedBackend(TorchBackend):
        margin = 0.6

        def score_batches(self, batches, labels):
            return super().score_batches(batches, labels) + 0.5 * labels["basis"].norm(dim=1).numpy()

    fast.backends = [BiasedBackend(fast.model)]
    actual, expected = (detect(TEXTS, LABELS, threshold=threshold) for detect in (fast, exact))
    assert [set(result["intents"]) for result in actual] == [set(result["intents"]) for result in expected]


def test_a_model_is_converted_once_wherever_it_is_saved(fast, tmp_path, monkeypatch):
    fast.save_pretrained(tmp_path)
    monkeypatch.setattr(selection, "_convert_model", None)
    monkeypatch.setattr(selection, "_measure_margin", None)
    assert "int8" in get_backend_names(intentspace.load(tmp_path, device="cpu"))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_saves_the_full_precision(fast, exact, tmp_path):
    fast.model.save_pretrained(tmp_path)
    torch.testing.assert_close(load_model(tmp_path).state_dict(), exact.model.state_dict(), rtol=0, atol=0)


def test_other_weights_have_another_fingerprint(trained):
    model = load_model(trained)
    before = selection._compute_fingerprint(model)
    model.encoder.get_input_embeddings().weight.data[5, 5] += 1
    assert selection._compute_fingerprint(model) != before


@pytest.mark.parametrize("change", ["train", "move"])
def test_answers_follow_a_changed_model(fast, change):
    fast(TEXTS)
    if change == "train":
        optimizer = torch.optim.AdamW(fast.model.train().parameters(), 0.01, fused=True)
        fast.model(torch.tensor([[0, 9, 2]]), labels=torch.tensor([0])).loss.backward()
        optimizer.step()
        fast.model.eval()
    else:
        fast.model.double()
    plain = IntentPipeline(fast.model, device="cpu")
    assert get_scores(fast(TEXTS)) == pytest.approx(get_scores(plain(TEXTS)), abs=1e-6)


def test_a_model_that_does_not_convert_stays_on_torch(trained, tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(selection, "_convert_model", lambda model, _: attempts.append(model) or 1 / 0)
    for _ in range(2):
        detect = intentspace.load(trained, device="cpu")
        assert "int8" not in get_backend_names(detect)
        assert detect("will it rain")["intents"] == ["get_weather"]
    assert len(attempts) == 1


def test_a_corrupt_conversion_is_dropped(fast, trained, cache):
    (path,) = cache.rglob("int8.onnx")
    content = path.read_bytes()
    path.write_bytes(content[:100])
    assert intentspace.load(trained, device="cpu")("will it rain")["intents"] == ["get_weather"]
    assert not path.exists()
    path.write_bytes(content)


@needs_bfloat16
def test_needs_neither_the_extra_nor_a_cache(trained, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr(runtime, "find_spec", lambda name: None)
    assert get_backend_names(intentspace.load(trained, device="cpu")) == ["bfloat16"]


def test_a_plain_processor_uses_float32(trained, monkeypatch):
    monkeypatch.setattr(selection, "has_int8", has_int8)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse4_2": True})
    assert get_backend_names(intentspace.load(trained, device="cpu")) == ["float32"]


def test_a_warm_start_imports_no_torch_and_gives_the_results_of_load(fast, trained, cache):
    texts = [*TEXTS[:5], *TEXTS[-3:]]
    script = "import sys; from intentspace.cli import main; main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "predict", "--model", trained, "--spans", "--labels", ",".join(LABELS)]
    output = subprocess.check_output([*command, *texts], env=os.environ | {"HF_ASSETS_CACHE": str(cache)})
    actual, expected = list(map(json.loads, output.splitlines())), fast(texts, LABELS, return_spans=True)
    assert [result["spans"] for result in actual] == [result["spans"] for result in expected]
    assert get_scores(actual) == pytest.approx(get_scores(expected), abs=1e-4)


@pytest.mark.parametrize("labels", [None, {"wake": {"description": "set an alarm", "examples": ["alarm now"]}}])
def test_a_warm_start_encodes_labels_as_the_model_does(fast, trained, labels):
    detect = warm_start.load_without_converting(str(trained))
    assert type(detect) is warm_start.CachedDetector
    assert get_scores(detect(TEXTS, labels)) == pytest.approx(get_scores(fast(TEXTS, labels)), abs=1e-4)


def test_a_changed_directory_has_no_warm_start_and_is_converted_in_another_process(fast, tmp_path, capfd, monkeypatch):
    fast.save_pretrained(tmp_path)
    intentspace.load(tmp_path, device="cpu")
    fast.model.config.threshold = 1
    fast.save_pretrained(tmp_path)
    conversions = []
    monkeypatch.setattr(selection, "_convert_model", None)
    monkeypatch.setattr(warm_start, "_start_conversion", conversions.append)
    main(["predict", "--model", str(tmp_path), "will it rain"])
    assert json.loads(capfd.readouterr().out)["intents"] == []
    assert conversions == [str(tmp_path)]


def test_the_conversion_process_loads_the_model_unless_another_holds_the_lock(cache, monkeypatch):
    commands, loads = [], []
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: commands.append(command) or SimpleNamespace(pid=1))
    with lock_cache_directory(get_cache_root() / "other"):
        warm_start._start_conversion("first")
    warm_start._start_conversion("second")
    ((*_, script, source),) = commands
    monkeypatch.setattr(sys, "argv", ["-c", source])
    monkeypatch.setattr(intentspace, "load", lambda source, device: loads.append((source, device)))
    exec(script)
    assert loads == [("second", "cpu")]
