"""What `encoder` may name."""

import json
import shutil

import pytest
import torch
import torch.nn.functional as F
from conftest import ROWS, SPLITS, build_tiny_arguments, build_untrained_model
from transformers import AutoConfig, AutoModel, AutoTokenizer, ByT5Tokenizer

import intentspace
from intentspace.backends import export, graphs
from intentspace.pretrained.loading import load_model
from intentspace.training.fine_tuning import select_negatives

TEXT = "play some jazz"


@pytest.fixture
def directory(encoder, tmp_path):
    return shutil.copytree(encoder, tmp_path / "encoder")


def add_sentence_transformers_files(directory, pooling, **settings):
    modules = [{"path": path, "type": f"sentence_transformers.models.{path[2:]}"} for path in ("1_Pooling",)]
    (directory / "1_Pooling").mkdir()
    (directory / "modules.json").write_text(json.dumps(modules))
    (directory / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    (directory / "config_sentence_transformers.json").write_text(json.dumps(settings))


def compute_states(directory, text):
    return AutoModel.from_pretrained(directory)(**AutoTokenizer.from_pretrained(directory)(text, return_tensors="pt"))[
        0
    ]


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[:, 0]),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, lambda states: states.mean(1)),
        ({"pooling_mode": "max"}, lambda states: states.amax(1)),
    ],
)
def test_the_pooling_and_the_prompt_survive_saving_and_further_training(directory, tmp_path, pooling, pool):
    add_sentence_transformers_files(directory, pooling, prompts={"query": "show me ", "document": "set "})
    build_untrained_model(directory).save_pretrained(tmp_path / "model")
    expected = pool(compute_states(directory, f"show me {TEXT}"))
    for model in (load_model(tmp_path / "model"), build_untrained_model(tmp_path / "model")):
        torch.testing.assert_close(model.embed_texts([TEXT]), expected)
        torch.testing.assert_close(model.encode_chunks(**model.tokenizer(TEXT, return_tensors="pt")).pooled, expected)
    spans = intentspace.load(tmp_path / "model")(TEXT, threshold=0, return_spans=True)["spans"].values()
    assert all(span["text"] and span["text"] in TEXT for span in spans)


def test_the_pooling_argument_overrides_the_encoders(directory):
    add_sentence_transformers_files(directory, {"pooling_mode_cls_token": True})
    detect = intentspace.train(ROWS, encoder=directory, pooling="mean", max_steps=1)
    assert detect.model.config.pooler["pooling"] == "mean"


def save_t5(directory):
    config = AutoConfig.for_model("t5", vocab_size=200, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    AutoModel.from_config(config).save_pretrained(directory)


def save_slow_tokenizer(directory):
    remove_tokenizer(directory)
    ByT5Tokenizer().save_pretrained(directory)


def remove_tokenizer(directory):
    for file in directory.glob("tokenizer*"):
        file.unlink()


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:500])


def add_token(directory):
    tokenizer = AutoTokenizer.from_pretrained(directory)
    tokenizer.add_tokens(["saxophone"])
    tokenizer.save_pretrained(directory)


@pytest.mark.parametrize(
    ("change_encoder", "message"),
    [
        (save_t5, "encoder-only .* not t5"),
        (save_slow_tokenizer, "fast tokenizer"),
        (remove_tokenizer, "fast tokenizer"),
        (add_token, "121 tokens"),
        (lambda directory: truncate_file(directory / "tokenizer.json"), "does not load"),
        (lambda directory: truncate_file(directory / "model.safetensors"), "does not load"),
        (lambda directory: add_sentence_transformers_files(directory, {"pooling_mode": "lasttoken"}), "lasttoken"),
    ],
)
def test_an_encoder_that_cannot_work_is_rejected_with_the_cause(directory, change_encoder, message):
    change_encoder(directory)
    with pytest.raises((ValueError, OSError), match=f"encoder: .*{message}"):
        intentspace.train(ROWS, encoder=directory, max_steps=1)


def test_an_encoder_too_large_for_onnx_is_rejected_with_the_limit(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "MAX_GRAPH_BYTES", 1000)
    with pytest.raises(ValueError, match="an ONNX file holds 2 GB"):
        export.export_model(trained, tmp_path / "onnx")


@torch.no_grad()
def test_off_topic_rows_are_kept_where_all_cosines_are_high(trained):
    model = load_model(trained)
    model.encoder.encoder.layer[-1].output.LayerNorm.bias += 4
    model.prototypes.zero_()
    vectors = F.normalize(model.embed_texts([*SPLITS.labels, "the capital of Peru is Lima"]), dim=-1)
    assert (vectors @ vectors.T).min() > 0.7
    negatives = select_negatives(model, [row.text for row in ROWS], build_tiny_arguments(trained))[0]
    assert len(negatives) > 100
