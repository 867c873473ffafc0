import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from conftest import ROWS, SPLITS, build_tiny_arguments, build_untrained_model, write_rows

from intentspace.cli import main
from intentspace.data import Example, Splits
from intentspace.pretrained.loading import load_model
from intentspace.training import loop, trainer
from intentspace.training.arguments import TrainingArguments
from intentspace.training.batches import generate_batches
from intentspace.training.trainer import train_model
from intentspace.training.validation import fit_threshold, score_rows, score_thresholds
from modeling_intent.labels import parse_labels
from modeling_intent.pipeline_intent import IntentPipeline


def has_same_weights(one, other):
    return all(a.equal(b) for a, b in zip(one.state_dict().values(), other.state_dict().values(), strict=True))


def test_a_seed_repeats_a_run(encoder):
    arguments = build_tiny_arguments(encoder, preset="paper", max_steps=5)
    assert has_same_weights(
        train_model(SPLITS, replace(arguments, seed=1)), train_model(SPLITS, replace(arguments, seed=1))
    )
    assert not has_same_weights(
        train_model(SPLITS, replace(arguments, seed=1)), train_model(SPLITS, replace(arguments, seed=2))
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_killed_run_resumes_to_the_has_same_weights(encoder, tmp_path, monkeypatch, preset):
    arguments, checkpoint = (
        build_tiny_arguments(encoder, preset=preset, max_steps=20),
        loop.Checkpoint(tmp_path / "checkpoint", "run"),
    )
    inputs, steps = loop._collate_batch, []

    def counted(*arguments):
        steps.append(1)
        if len(steps) == 11:
            raise KeyboardInterrupt
        return inputs(*arguments)

    whole = train_model(SPLITS, arguments)
    monkeypatch.setattr(loop, "_collate_batch", counted)
    with pytest.raises(KeyboardInterrupt):
        train_model(SPLITS, arguments, checkpoint=checkpoint)
    assert has_same_weights(train_model(SPLITS, arguments, checkpoint=checkpoint), whole)
    assert len(steps) == 11 + 12  # from step 8, not from the start
    with pytest.raises(ValueError, match="other data or settings"):
        train_model(SPLITS, arguments, checkpoint=replace(checkpoint, run="another"))


def test_the_weights_that_validate_best_are_kept(encoder):
    model, arguments, scores, snapshots = (
        build_untrained_model(encoder),
        build_tiny_arguments(encoder, max_steps=10),
        iter([0.1, 0.9, 0.3, 0.2, 0.8]),
        [],
    )

    def validate():
        snapshots.append(model.prototypes.detach().clone())
        return next(scores)

    loop.prepare_model(model, arguments)
    loop.run_training_loop(
        model, generate_batches(SPLITS.train, model.config.own_labels, [], arguments), arguments, validate
    )
    assert [model.prototypes.equal(snapshot) for snapshot in snapshots] == [False, True, False, False, False]


def test_the_threshold_moves_to_where_validation_rows_are_right(trained):
    model = load_model(trained)
    model.head.margins.data += 0.45  # lowers every score
    model.config.threshold = 0.95
    rows = score_rows(model, [*ROWS, Example("purple elephants dream", ())], SPLITS.labels[:3])
    before, after = score_thresholds(rows, [0.95, fit_threshold(rows, model.config)], multi_label=True)
    assert after > before


def test_rows_with_no_intent_no_text_or_a_long_one_are_ordinary(encoder):
    odd = [Example("cancel", ()), Example("", ()), Example("hm " * 140 + "play jazz", ("play_music",))]
    splits = Splits(SPLITS.labels[:3], SPLITS.train + odd + odd[:1] * 20)
    detect = IntentPipeline(train_model(splits, build_tiny_arguments(encoder, max_steps=150)))
    assert [result["intents"] for result in detect(["cancel", "play some jazz"])] == [[], ["play_music"]]


def test_a_step_costs_the_same_however_many_rows_and_labels_there_are():
    rows = [Example(f"text {n}", (f"label {n % 1000}",)) for n in range(40_000)]
    labels = parse_labels([f"label {n}" for n in range(1000)])
    for batch in islice(generate_batches(rows, labels, [], TrainingArguments()), 20):
        assert len(batch.examples) == 32
        assert len(batch.labels) <= 96


def test_a_new_label_is_calibrated_so_that_it_spoils_no_trained_one(trained):
    detect, texts = IntentPipeline(load_model(trained)), [row.text for row in ROWS]
    labels = [*SPLITS.labels[:3], "play rock album"]
    assert detect.model.encode_labels(labels).tensors["bias"].any()
    assert sum(tuple(r["intents"]) == row.intents for r, row in zip(detect(texts, labels), ROWS, strict=True)) > 80


def test_unlabelled_texts_settle_close_calls_and_pull_nothing_into_scope():
    things = "order", "parcel", "package", "delivery"
    in_scope = [f"{verb} my {thing}" for verb in ("cancel", "where is") for thing in things]
    out_of_scope = [f"{verb} my {thing}" for verb in ("gift wrap", "insure") for thing in things]
    splits = Splits(["cancel_order", "track_order"])
    after = IntentPipeline(train_model(splits, TrainingArguments(), unlabeled=in_scope + out_of_scope))
    before = partial(IntentPipeline(load_model()), candidate_labels=splits.labels)
    assert after.model.fit_weights.any()
    assert [x["intents"] for x in after(in_scope)] == [["cancel_order"]] * 4 + [["track_order"]] * 4
    for old, new in zip(before(out_of_scope), after(out_of_scope), strict=True):
        assert new["scores"][0] < old["scores"][0] + 0.05


def test_unlabelled_texts_that_lower_the_validation_score_are_not_used(encoder, monkeypatch):
    monkeypatch.setattr(trainer, "learn_from_unlabeled", lambda model, *_: model.fit_weights.neg_())
    run = partial(train_model, SPLITS, build_tiny_arguments(encoder, max_steps=0))
    assert has_same_weights(run(unlabeled=["play"]), run())


def test_a_run_killed_while_it_reads_unlabelled_texts_repeats_no_step(encoder, tmp_path, monkeypatch):
    arguments, checkpoint = build_tiny_arguments(encoder, max_steps=10), loop.Checkpoint(tmp_path / "file", "run")
    run = partial(train_model, SPLITS, arguments, unlabeled=["set alarm", "set alarm now", "play jazz"])
    expected = run()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "learn_from_unlabeled", Mock(side_effect=KeyboardInterrupt))
        run(checkpoint=checkpoint)
    monkeypatch.setattr(loop, "_collate_batch", Mock(side_effect=AssertionError("a step was repeated")))
    assert has_same_weights(run(checkpoint=checkpoint), expected)


@pytest.mark.parametrize("has_gain", [False, True])
def test_a_large_set_keeps_the_fine_tuned_model_only_for_a_held_out_gain(encoder, monkeypatch, has_gain):
    monkeypatch.setattr(trainer, "MIN_FINE_TUNING_ROWS", 50)
    monkeypatch.setattr(trainer, "MIN_FINE_TUNING_ROWS_PER_LABEL", 10)
    if has_gain:  # the untrained model stands in for a poor fit
        monkeypatch.setattr(trainer, "fit_model", lambda model, rows: score_rows(model, rows, SPLITS.labels[:3]))
    model = train_model(replace(SPLITS, labels=SPLITS.labels[:3]), build_tiny_arguments(encoder, max_steps=0))
    assert ("steps" in model.config.provenance) == has_gain
    assert model.config.fit_config.is_stored != has_gain


def test_a_trained_model_can_be_the_start_of_another(trained):
    model = train_model(SPLITS, build_tiny_arguments(trained, max_steps=1, learning_rate=1e-9))
    torch.testing.assert_close(model.encoder.state_dict(), load_model(trained).encoder.state_dict())


def launch_processes(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    command += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port), *map(str, arguments)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    return run


def test_two_processes_give_the_loss_and_the_figures_of_one(encoder, tmp_path):
    rows, test = write_rows(tmp_path / "rows.jsonl", ROWS), write_rows(tmp_path / "test.jsonl", ROWS[:33])
    flags = ["--train-file", rows, "--test-file", test, "--encoder", encoder, "--steps", 6, "--batch-size", 15]
    main(["train", *map(str, flags), "--output-dir", str(tmp_path / "one")])
    run = launch_processes(Path(__file__).parents[1] / "train.py", *flags, "--output-dir", tmp_path / "two")
    one, two = (load_model(tmp_path / name).config.provenance for name in ("one", "two"))
    assert "on 2 processes" in run.stderr
    assert two["final_loss"] == pytest.approx(one["final_loss"], rel=0.01)
    assert two["metrics"]["test"] == pytest.approx(one["metrics"]["test"], abs=0.035)


def test_two_processes_lose_and_double_no_row(trained, tmp_path):
    texts = [f"{ROWS[n % len(ROWS)].text} {n}" for n in range(2049)]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    run = launch_processes(
        "-m", "intentspace", "predict", "--exact", "--model", trained, "--input", tmp_path / "texts.txt"
    )
    assert [json.loads(line)["sequence"] for line in run.stdout.splitlines()] == texts
