"""The benchmarks' scoring and bookkeeping, with fake detectors and tiny models."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import numpy as np
import pytest
from conftest import SPLITS

from benchmarks import __main__ as command
from benchmarks import corpus, documents, peers, runs
from benchmarks.behavior import KINDS, load_rows, score_behavior
from benchmarks.corpus import measure_corpus
from benchmarks.runs import Run
from benchmarks.tables import Cell
from benchmarks.tasks import extract_offer_replies
from intentspace.data import Example, SplitConfig
from intentspace.training.api import build_arguments


def build_oracle(split, get_intents=lambda row: row["intents"]):
    """A detector that looks up the behavioural row with the same text, labels and context."""
    rows = [row for kind in KINDS for row in load_rows(kind, split)]
    index = {(row["text"], *row["labels"], *row.get("context", ())): row for row in rows}

    def detect(texts, labels, context=None):
        turns = context or [()] * len(texts)
        return [{"intents": get_intents(index[text, *labels, *x])} for text, x in zip(texts, turns, strict=True)]

    return detect


@pytest.mark.parametrize("split", ["validation", "test"])
def test_behavior_rows_are_consistent(split):
    assert all(set(row["intents"]) <= set(row["labels"]) for kind in KINDS for row in load_rows(kind, split))
    assert score_behavior(build_oracle(split), split) == dict.fromkeys(KINDS, 1)


def test_behavior_splits_share_no_domain():
    validation, test = ({row["domain"] for x in KINDS for row in load_rows(x, name)} for name in ("validation", "test"))
    assert validation and test and not validation & test


@pytest.mark.parametrize(
    ("get_intents", "expected"),
    [
        (lambda row: row["intents"] + row.get("extra_labels", []), 1),
        (lambda row: row.get("extra_labels", []), 0),
        (lambda row: row["labels"], 0),
    ],
)
def test_synonyms_are_accepted_only_beside_the_expected_label(get_intents, expected):
    assert score_behavior(build_oracle("validation", get_intents))["synonymous_labels"] == expected


def measure_fake(size, seed=42):
    return {"accuracy": size + seed / 100}


@pytest.fixture
def records_path(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "RECORDS_PATH", path := tmp_path / "runs.jsonl")
    monkeypatch.setattr(runs, "LOCK_DIRECTORY", tmp_path / "locks")
    set_commit(monkeypatch, "first")
    path.touch()
    return path


def set_commit(monkeypatch, commit):
    for module in (runs, command):
        monkeypatch.setattr(module, "get_commit", lambda: commit)


def test_run_key_ignores_argument_order_and_defaults():
    assert Run(measure_fake, seed=42, size=1).key == Run(measure_fake, size=1).key == "measure_fake(size=1)"
    assert Run(measure_fake, size=1, seed=0).key == Run(measure_fake, seed=0, size=1).key != "measure_fake(size=1)"


def test_remeasure_replaces_only_the_selected_records(records_path, monkeypatch):
    first, second = Run(measure_fake, size=1).vary_seed(2)
    command.measure_runs([first, second])
    set_commit(monkeypatch, "second")
    command.measure_runs([first])
    command.measure_runs([second], remeasure=True)
    assert {key: x["commit"] for key, x in runs.read_records().items()} == {first.key: "first", second.key: "second"}
    assert len(records_path.read_text().splitlines()) == 2
    assert Cell([first, second], "accuracy", 1.5).format(runs.read_records()) == "1.425 ± 0.007 (1.5)"


def test_concurrent_workers_measure_each_run_once(records_path):
    sizes = []

    def measure_counted(size):
        sizes.append(size)
        return {"size": size}

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(command.measure_runs, [[Run(measure_counted, size=size) for size in range(20)]] * 4))
    assert sorted(sizes) == sorted(x["metrics"]["size"] for x in runs.read_records().values()) == list(range(20))


def test_docs_match_the_records():
    records = runs.read_records()
    assert records.keys() <= documents.get_run_keys()
    for page, text in documents.render_pages(records).items():
        assert (runs.ROOT / page).read_text(encoding="utf-8") == text, "run `python -m benchmarks`"


def test_every_training_run_has_valid_arguments():
    own_parameters = {*inspect.signature(measure_corpus).parameters, *(x.name for x in fields(SplitConfig)), "labels"}
    for table in documents.TABLES.values():
        for run in table.list_runs():
            if run.function is measure_corpus:
                settings = {name: value for name, value in run.arguments.items() if name not in own_parameters}
                assert build_arguments(**settings).family == settings.get("family", "laban")


def test_cosine_peer_ranks_by_name_and_description(monkeypatch):
    vectors = {"will it rain": [0, 1], "play music: plays songs": [1, 0], "lookup: gives the forecast": [0, 1]}
    monkeypatch.setattr(peers, "load_encoder", lambda name: lambda texts: np.array([vectors[x] for x in texts]))
    (result,) = peers.load_cosine("")(["will it rain"], {"PlayMusic": "plays songs", "lookup": "gives the forecast"})
    assert (result["labels"], result["intents"]) == (["lookup", "PlayMusic"], ["lookup"])


def test_offer_replies_have_their_context_and_the_offered_intent():
    def build_turn(text, **acts):
        actions = [{"act": act, "values": values} for act, values in acts.items()]
        return {"utterance": text, "frames": [{"service": "boats", "actions": actions}]}

    start = [build_turn("any boats?", INFORM_INTENT=["Find"]), build_turn("Hire it?", OFFER_INTENT=["Hire"])]
    endings = [
        build_turn("yes", AFFIRM_INTENT=[]),
        build_turn("no", NEGATE_INTENT=[]),
        build_turn("no, buy it", NEGATE_INTENT=[], INFORM_INTENT=["Buy"]),
    ]
    replies, labels = extract_offer_replies([{"turns": [*start, ending]} for ending in endings])
    context = ["any boats?", "Hire it?"]
    assert replies == [("boats", "yes", context, ["Hire"]), ("boats", "no", context, [])]
    assert labels == {"boats": ["Buy", "Find", "Hire"]}


def test_training_run_is_scored_and_drawn_without_its_texts(encoder, tmp_path, monkeypatch):
    splits = replace(SPLITS, test=[*SPLITS.validation, Example("set alarm", ("set_alarm",)), Example("and then", ())])
    monkeypatch.setattr(corpus, "load_corpus", lambda data, config: splits)
    monkeypatch.setattr(corpus, "disable_malloc_trim", lambda: None)
    monkeypatch.setattr(corpus, "FIGURES_DIRECTORY", tmp_path)
    monkeypatch.setattr(corpus.dataset_scripts, "descriptions", lambda data, config: {"set_alarm": "wake me"})
    metrics = measure_corpus("tiny", encoder=str(encoder), max_steps=60, learning_rate=3e-3, picture="map")
    assert metrics["steps"] == 60 and metrics["micro_f1_seen"] > 0.7
    assert {"micro_f1_unseen", "changed_by_unrelated", "off_topic_left_empty"} <= metrics.keys()
    svg = (tmp_path / "map.svg").read_text()
    assert "play_music" in svg and not any(row.text in svg for row in splits.test)
