import json
import os
import shutil
import subprocess
import sys
from functools import partial

import pytest
import torch
from conftest import ROWS, SPLITS, build_tiny_arguments, build_untrained_model
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from intentspace.data import Splits
from intentspace.pretrained.loading import load_model
from intentspace.training.initialization import initialize_model
from intentspace.training.presets import PRESETS
from intentspace.training.trainer import train_model
from modeling_intent.configuration_intent import IntentConfig
from modeling_intent.pipeline_intent import IntentPipeline
from modeling_laban import LabanModel
from modeling_laban.window_head import WindowSoftmaxConfig

TEXT = "play some jazz and set an alarm"
LABELS = ["PlayMusic", "set_alarm", "cancel"]
WITHOUT_THE_PACKAGE = f"""
import json, sys
for name in ("intentspace", "modeling_intent", "modeling_laban", "modeling_dir", "dataset_scripts"):
    sys.modules[name] = None
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline
actual = {{}}
trained = sys.argv.pop(1)
zero_shot = pipeline("zero-shot-classification", model=trained, trust_remote_code=True)
classify = pipeline("text-classification", model=trained, trust_remote_code=True)
classifier = AutoModelForSequenceClassification.from_pretrained(trained, trust_remote_code=True)
actual["pipelines"] = {{
    "zero_shot": zero_shot({TEXT!r}, candidate_labels={LABELS!r}, multi_label=True, truncation=True, num_workers=0),
    "text_classification": classify([{TEXT!r}, "rain"], top_k=None, batch_size=2, truncation=True)[0],
    "logits": classifier(**classify.tokenizer({TEXT!r}, return_tensors="pt")).logits.tolist()[0],
}}
for directory in sys.argv[1:]:
    model = AutoModel.from_pretrained(directory, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=True)
    logits = model(**tokenizer({TEXT!r}, return_tensors="pt")).logits
    model.save_pretrained(directory + "-again")
    again = pipeline("intent-detection", model=directory + "-again", trust_remote_code=True)
    again.save_pretrained(directory + "-third")
    third = pipeline("zero-shot-classification", model=directory + "-third", trust_remote_code=True)
    actual[directory] = [logits.tolist()[0], again({TEXT!r}), third({TEXT!r})]
print(json.dumps(actual))
"""


@pytest.fixture
def directory(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


@pytest.fixture(scope="module")
def remote_results(encoder, trained, tmp_path_factory):
    """The results of one process that lacks this package, and those that each preset gives here."""
    tmp_path = tmp_path_factory.mktemp("remote")
    choices = [(family, preset, ()) for family in PRESETS for preset in PRESETS[family]]
    expected = {}
    for number, choice in enumerate([*choices, ("dir", "capsnet", ["two-stage"])]):
        model = train_model(SPLITS, build_tiny_arguments(encoder, *choice, max_steps=2))
        model.save_pretrained(tmp_path / str(number))
        logits = model(**model.tokenizer(TEXT, return_tensors="pt")).logits.tolist()[0]
        expected[str(tmp_path / str(number))] = logits, IntentPipeline(model)(TEXT)
    environment = os.environ | {"HF_HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", WITHOUT_THE_PACKAGE, trained, *expected]
    run = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout), expected


def test_the_stock_pipelines_and_auto_classes_give_our_scores_as_remote_code(remote_results, trained):
    actual, detect = remote_results[0]["pipelines"], IntentPipeline(load_model(trained))
    expected = detect(TEXT, LABELS)
    assert actual["zero_shot"] == expected | {"scores": pytest.approx(expected["scores"], abs=1e-5)}
    expected = dict(zip(detect(TEXT)["labels"], detect(TEXT)["scores"], strict=True))
    assert {x["label"]: x["score"] for x in actual["text_classification"]} == pytest.approx(expected, abs=1e-4)
    scores = torch.tensor(actual["logits"]).sigmoid().tolist()
    assert dict(zip(SPLITS.labels, scores, strict=True)) == pytest.approx(expected, abs=1e-4)


def test_every_preset_gives_the_same_scores_as_remote_code_through_load_save_load(remote_results):
    actual, expected = remote_results
    for name in expected:
        logits, *results = actual[name]
        assert logits == pytest.approx(expected[name][0], rel=1e-2, abs=1e-2)
        for result in results:
            assert result["intents"] == expected[name][1]["intents"]
            assert result["scores"] == pytest.approx(expected[name][1]["scores"], abs=1e-3)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.dictionaries(st.text(min_size=1).filter(str.strip), st.text(), min_size=1, max_size=5), st.floats(0, 1))
def test_any_labels_and_threshold_survive_saving(encoder, tmp_path_factory, labels, threshold):
    model, directory = (
        initialize_model(build_tiny_arguments(encoder), Splits(list(labels)), labels),
        tmp_path_factory.mktemp("any"),
    )
    model.config.threshold = threshold
    model.save_pretrained(directory)
    assert IntentPipeline(load_model(directory))(TEXT) == IntentPipeline(model)(TEXT)


def test_a_saved_model_holds_no_training_text_no_local_path_and_no_pickle(encoder, trained):
    content = b"".join(path.read_bytes() for path in trained.iterdir() if path.suffix != ".py")
    assert not [row.text for row in ROWS if row.text.encode() in content]
    assert str(encoder.parent).encode() not in content
    assert {path.suffix for path in trained.iterdir()} == {".json", ".safetensors", ".py", ".md"}


def test_loading_runs_none_of_the_directorys_code(directory):
    for code in directory.glob("*.py"):
        code.write_text("raise SystemExit('ran')")
    assert IntentPipeline(load_model(directory))("play some jazz")["intents"] == ["play_music"]


def truncate_weights(directory):
    (directory / "model.safetensors").write_bytes((directory / "model.safetensors").read_bytes()[:5000])


def remove_weight(directory):
    weights = {name: value.clone() for name, value in load_file(directory / "model.safetensors").items()}
    del weights["prototypes"]
    save_file(weights, directory / "model.safetensors", {"format": "pt"})


def edit_config(directory, **changes):
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | changes))


def edit_vocabulary(directory, edit):
    content = json.loads((directory / "tokenizer.json").read_text())
    content["model"]["vocab"] = {token: index for index, token in enumerate(edit(list(content["model"]["vocab"])))}
    (directory / "tokenizer.json").write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("corrupt_model", "message"),
    [
        (truncate_weights, "corrupt"),
        (remove_weight, "corrupt: its weights lack prototypes"),
        (partial(edit_config, format_version=99), "format version 99.*upgrade"),
        (partial(edit_config, head="window"), "Unknown head 'window'"),
        (partial(edit_config, threshold="high"), "threshold must be a number"),
        (partial(edit_config, multi_label="false"), "multi_label must be true or false"),
        (partial(edit_config, max_tokens=4096), "max_tokens must be"),
        (partial(edit_config, max_tokens=64.5), "max_tokens must be"),
        (partial(edit_config, pooler={"pooling": "average"}), "Unknown pooling"),
        (partial(edit_config, head_config={"ridge": -1}), "ridge must be"),
        (partial(edit_config, head_config={"rigde": 1}), "rigde"),
        (partial(edit_config, id2label={"0": "a", "1": "b", "2": "c", "3": "d"}), "id2label must list"),
        (partial(edit_vocabulary, edit=lambda tokens: tokens[:-9]), "tokenizer is not this model's"),
        (partial(edit_vocabulary, edit=lambda tokens: [*tokens, "saxophone"]), "tokenizer is not this model's"),
        (lambda directory: (directory / "config.json").unlink(), "config.json is missing"),
        (lambda directory: (directory / "config.json").write_text("{"), "not a valid JSON"),
        (lambda directory: (directory / "tokenizer.json").unlink(), "tokenizer.json"),
        (lambda directory: (directory / "tokenizer.json").write_text("{}"), "corrupt"),
    ],
)
def test_a_corrupt_or_newer_model_gets_a_clear_message(directory, corrupt_model, message):
    corrupt_model(directory)
    with pytest.raises((OSError, ValueError), match=message):
        load_model(directory)


def test_a_plain_encoder_is_not_taken_for_a_model(encoder):
    with pytest.raises(ValueError, match="not an intentspace model"):
        load_model(encoder)


def test_the_card_keeps_label_names_as_text(encoder, tmp_path):
    initialize_model(build_tiny_arguments(encoder), Splits(["<script>|[a](b)"]), {}).save_pretrained(tmp_path)
    assert r"| &lt;script&gt;\|\[a\](b) |" in (tmp_path / "README.md").read_text()


def test_saving_again_renews_the_card_unless_someone_edited_it(encoder, tmp_path):
    model, card = build_untrained_model(encoder), tmp_path / "README.md"
    model.save_pretrained(tmp_path)
    model.config.threshold = 0.625
    model.save_pretrained(tmp_path)
    assert "0.625" in card.read_text()
    card.write_text(card.read_text().replace("Intent detector", "Our bot"))
    model.save_pretrained(tmp_path)
    assert "Our bot" in card.read_text()


@pytest.mark.parametrize(
    "overrides",
    [{"id2label": dict(enumerate(SPLITS.labels[::-1]))}, {"num_labels": 2}, {"head": "dot"}, {"threshold": 2}],
)
def test_from_pretrained_rejects_an_override_that_contradicts_the_model(trained, overrides):
    with pytest.raises(ValueError, match="id2label|head|threshold"):
        LabanModel.from_pretrained(trained, **overrides)


def test_weights_that_become_nan_raise_instead_of_giving_null_scores(trained):
    detect = IntentPipeline(load_model(trained))
    detect.model.head.log_scale.data.fill_(torch.nan)
    with pytest.raises(ValueError, match="NaN"):
        detect(TEXT)


def test_the_weights_have_the_mode_of_the_other_files(trained):
    assert len({path.stat().st_mode for path in trained.iterdir()}) == 1


def test_a_saved_model_keeps_its_scores_when_the_codes_defaults_change(trained, monkeypatch):
    expected = IntentPipeline(load_model(trained))(TEXT, {"set_alarm": "wake", "play_music": None})
    for initializer in (IntentConfig.__init__, WindowSoftmaxConfig.__init__):
        defaults = tuple(value / 2 if type(value) is float else value for value in initializer.__defaults__)
        monkeypatch.setattr(initializer, "__defaults__", defaults)
    assert IntentPipeline(load_model(trained))(TEXT, {"set_alarm": "wake", "play_music": None}) == expected
