"""The README's and the tutorial's code runs, and prints what the page says."""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import intentspace.metrics
from intentspace.cli import main
from intentspace.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED_FLAGS = {
    "predict": "input output spans model trust-remote-code exact labels labels-file threshold single-intent "
    "text-column label-column label-separator encoding debug",
    "train": "output-dir overwrite dataset train-file dataset-config validation-file test-file labels-file "
    "unlabeled-file family preset variant encoder pooling two-encoders single-intent epochs steps "
    "batch-size learning-rate seed unseen random-unseen laban-split unseen-share shots text-column "
    "label-column label-separator encoding debug",
    "evaluate": "output-dir dataset test-file dataset-config split unseen-only model trust-remote-code exact labels "
    "labels-file threshold single-intent seed unseen random-unseen laban-split unseen-share shots "
    "text-column label-column label-separator encoding debug",
    "export": "model output-dir overwrite debug",
    "serve": "model trust-remote-code exact labels labels-file host port debug",
    "push": "model repo-id public debug",
}


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_code_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, checked = {}, 0
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "python":
            capfd.readouterr()
            exec(code, names)
            assert capfd.readouterr().out.splitlines() == re.findall(r"^# (.*)", code, re.MULTILINE)
            checked += 1
        for command in re.findall(r"^intentspace (.*)", code, re.MULTILINE):
            main(shlex.split(command))
    assert checked


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"`.*?`", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("command", "flags"), RELEASED_FLAGS.items())
def test_the_flags_of_release_0_1_are_still_accepted(command, flags, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    assert set(flags.split()) <= set(re.findall(r"--([\w-]+)", capsys.readouterr().out))


def test_the_python_names_of_release_0_1_still_work(trained):
    model = intentspace.load(trained, exact=True, trust_remote_code=False).model
    batch = model.tokenizer(["play some jazz"], padding=True, return_tensors="pt")
    scores = model.probabilities(model(**batch, candidate_labels=["get_weather", "play_music"]).logits)
    assert (scores > model.config.threshold).tolist() == [[False, True]]
    assert model.config.id2label[model(**batch).logits.argmax().item()] == "play_music"
    assert Path(intentspace.metrics.EVALUATE_MODULE).exists()
    assert find_spec("intentspace.general.__main__")
