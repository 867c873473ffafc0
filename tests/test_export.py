import re
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from conftest import ROWS, SPLITS, build_tiny_arguments, build_untrained_model

import intentspace
from intentspace.backends import export, runtime, standalone
from intentspace.backends.standalone import Detector
from intentspace.cli import main
from intentspace.training.trainer import train_model
from modeling_intent.heads import Head, HeadConfig
from modeling_laban import LabanConfig


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export") / "onnx"
    main(["export", "--model", str(trained), "--output-dir", str(directory)])
    return directory


@pytest.mark.parametrize("labels", [None, ["cancel"], {"PlayMusic": None, "play music": None, "wake": "set an alarm"}])
@pytest.mark.parametrize("text", ["play some jazz and set alarm", "[SEP]", " ", "book a table " * 99 + "will it rain"])
def test_scores_as_the_model_does(exported, trained, labels, text):
    detect, expected = Detector(exported), intentspace.load(trained, exact=True)(text, labels)
    actual = detect(text, detect.encode_labels(labels))
    assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-3)
    assert set(actual["intents"]) == set(expected["intents"])


def test_the_readme_runs_without_torch(exported):
    snippet = re.search(r"```python\n(.*?)```", (exported / "README.md").read_text(), re.DOTALL)[1]
    absent = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'intentspace', 'modeling_intent']))\n"
    )
    output = subprocess.check_output([sys.executable, "-B", "-c", absent + snippet], cwd=exported, text=True)
    assert "book_table" in output.partition("'intents'")[2]


def test_holds_no_path_of_this_machine(exported):
    assert not [file.name for file in exported.iterdir() if b"modeling_laban.py" in file.read_bytes()]


@pytest.mark.parametrize(
    "choice",
    [
        ("laban", "paper"),
        ("laban", "zero-shot-lstm"),
        ("dir", "cnn"),
        ("dir", "capsnet"),
        ("dir", "zsdnn", ["two-stage"]),
    ],
    ids=lambda choice: choice[1],
)
def test_other_heads_export(encoder, tmp_path, choice):
    model = train_model(SPLITS, build_tiny_arguments(encoder, *choice, max_steps=2))
    model.save_pretrained(tmp_path / "model")
    assert export.export_model(tmp_path / "model", tmp_path / "onnx") < export.TOLERANCE
    if not model.head.reads_labels:
        with pytest.raises(ValueError, match="only the labels that it was trained with"):
            Detector(tmp_path / "onnx").encode_labels(["cancel"])


def test_a_model_that_fails_parity_is_not_written(encoder, tmp_path, monkeypatch):
    build_untrained_model(encoder, "dir", "zsdnn").save_pretrained(tmp_path / "model")
    monkeypatch.setattr(
        standalone, "list_label_texts", lambda labels: (["a"] * len(labels), range(len(labels)), [0] * len(labels))
    )
    with pytest.raises(SystemExit, match="scores are off .* nothing was written"):
        main(["export", "--model", str(tmp_path / "model"), "--output-dir", str(tmp_path / "onnx")])
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_replaces_nothing_unasked(exported, trained):
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["export", "--model", str(trained), "--output-dir", str(exported)])
    with pytest.raises(SystemExit, match="holds other files"):
        main(["export", "--model", str(trained), "--output-dir", str(trained), "--overwrite"])


def test_a_missing_extra_names_its_install(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "find_spec", lambda name: None)
    with pytest.raises(SystemExit, match=re.escape('pip install ".[fast]"')):
        main(["export", "--model", str(trained), "--output-dir", str(tmp_path / "onnx")])


@dataclass
class DistanceConfig(HeadConfig):
    scale: float = 1.0


class DistanceHead(Head):
    """A head with its own weights, configuration and label tensors."""

    Config = DistanceConfig

    def __init__(self, model_config, size):
        super().__init__(model_config, size)
        self.radius = torch.nn.Parameter(torch.ones(()))

    def encode_labels(self, labels):
        return {"centers": F.normalize(labels.vectors, dim=-1)}

    def forward(self, hidden, labels):
        differences = F.normalize(hidden.pooled, dim=-1)[:, None] - labels["centers"]
        return self.config.scale * (self.radius - differences.square().sum(-1))


def test_a_head_added_to_the_table_trains_saves_and_exports(encoder, tmp_path, monkeypatch):
    monkeypatch.setitem(LabanConfig.heads, "distance", DistanceHead)
    config = {"head": "distance", "head_config": {"scale": 8.0}}
    detect = intentspace.train(ROWS, encoder=encoder, model_config=config, max_steps=60, learning_rate=3e-3)
    detect.save_pretrained(tmp_path / "model")
    expected = detect("will it rain")
    assert expected["intents"] == ["get_weather"]
    assert intentspace.load(tmp_path / "model")("will it rain")["scores"] == pytest.approx(expected["scores"], abs=1e-4)
    export.export_model(tmp_path / "model", tmp_path / "onnx")
    exported = Detector(tmp_path / "onnx")
    assert exported("will it rain", exported.encode_labels())["scores"] == pytest.approx(expected["scores"], abs=1e-3)
