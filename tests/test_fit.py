"""The closed-form fit: its arithmetic on tiny models, and its behaviour on the default model."""

import logging
import random

import numpy as np
import pytest
import torch
from conftest import PHRASES, ROWS, build_untrained_model, write_rows
from safetensors.torch import load_file

import intentspace
from intentspace.backends import standalone
from intentspace.backends.export import export_model
from intentspace.data import Example
from intentspace.training.validation import ScoredRows, fit_review_threshold
from modeling_intent.fitting import RidgeSolver
from modeling_intent.pipeline_intent import IntentPipeline
from modeling_laban import LabanConfig

SHOP = {
    "cancel_order": ["cancel my order", "please stop the order", "I want to call off my purchase", "scrap that order"],
    "track_order": ["where is my parcel", "has it shipped yet", "track my delivery", "when will my order arrive"],
    "opening_hours": ["when do you open", "are you open on sunday", "what time do you close", "holiday opening times"],
    "c2w": ["can I use the cycle to work scheme", "do you take employer bike vouchers", "is salary sacrifice accepted"],
}
PROBES = ["is the shop open late", "my package is missing", "withdraw my order", "tell me a joke", "cycle scheme?"]


def list_rows(examples):
    return [{"text": text, "intents": [name]} for name, texts in examples.items() for text in texts]


def as_labels(examples):
    return {name: {"examples": texts} for name, texts in examples.items()}


def get_scores(detect, texts, labels=None):
    results = detect(texts, labels)
    return np.array([[score for _, score in sorted(zip(x["labels"], x["scores"], strict=True))] for x in results])


@pytest.fixture(scope="module")
def shop():
    return intentspace.train(list_rows(SHOP), ["gift_card"])


@pytest.mark.parametrize("row_count", [5, 40])
def test_both_forms_of_the_ridge_solve_the_normal_equations(row_count):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(row_count, 12)).astype("f"), rng.normal(size=(row_count, 3)).astype("f")
    expected = np.linalg.solve(features.T @ features + 0.1 * np.eye(12), features.T @ targets).T
    np.testing.assert_allclose(RidgeSolver(features, 0.1).solve(targets), expected, atol=1e-4)


def test_numpy_and_torch_compute_the_same_features_whatever_the_padding(encoder):
    model = build_untrained_model(encoder)
    chunks = model.chunker.split_texts(["play some jazz", "bok a tabel for two tonight please"])
    vectors = torch.randn(2, 32, generator=torch.Generator().manual_seed(0))
    features = model.fit_scorer.compute_features(torch, *model.pad_chunks(chunks), vectors)
    for index, chunk in enumerate(chunks):
        alone = model.fit_scorer.compute_features(np, *model.chunker.pad_chunks([chunk]), vectors[None, index].numpy())
        np.testing.assert_allclose(alone[0], features[index], atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_every_row_is_answered_with_its_own_labels_however_arbitrary(encoder, seed):
    rng = random.Random(seed)
    rows = [{"text": x.text, "intents": rng.sample([*PHRASES], rng.choice([0, 1, 1, 2]))} for x in rng.sample(ROWS, 40)]
    results = intentspace.train(rows, encoder=encoder)([row["text"] for row in rows])
    assert [set(result["intents"]) for result in results] == [set(row["intents"]) for row in rows]


@pytest.mark.parametrize("family", ["laban", "dir"])
@pytest.mark.parametrize("examples", [{"a": ["play"]}, {"a": ["play"], "b": ["book", "book", "\u200b"]}])
def test_one_example_is_enough(encoder, family, examples):
    detect = IntentPipeline(build_untrained_model(encoder, family))
    assert detect("play", as_labels(examples))["intents"] == ["a"]


@pytest.mark.parametrize(("row_count", "has_centroids"), [(10, True), (45, False)])
def test_many_rows_beside_an_unseen_label_leave_the_label_vectors_to_the_names(encoder, row_count, has_centroids):
    rows = list_rows({name: [f"{texts[0]} {n}" for n in range(row_count)] for name, texts in PHRASES.items()})
    model = intentspace.train(rows, ["set_alarm"], encoder=encoder).model
    labels = model.config.own_labels
    cosines = torch.cosine_similarity(model.embed_labels(labels), model.embed_texts([x.text for x in labels]))
    assert bool(cosines.min() < 0.99999) == has_centroids


def test_context_separates_rows_with_the_same_text():
    questions = {"cancel_order": "Shall I cancel the order?", "book_repair": "Shall I book the repair?"}
    rows = [{"text": x, "intents": [name], "context": [y]} for name, y in questions.items() for x in ("yes", "sure")]
    detect = intentspace.train(rows)
    assert [detect("yes", context=[turn])["intents"] for turn in questions.values()] == [[x] for x in questions]


def test_training_gives_the_scores_of_examples_in_the_call(shop):
    labels = as_labels(SHOP) | {"gift_card": None}
    expected = get_scores(intentspace.load(exact=True), PROBES, labels)
    np.testing.assert_allclose(get_scores(shop, PROBES), expected, atol=1e-3)
    assert "steps" not in shop.model.config.provenance


def test_the_order_of_rows_and_the_seed_change_no_score(shop):
    other = intentspace.train(list_rows(SHOP)[::-1], ["gift_card"], seed=7)
    np.testing.assert_allclose(get_scores(other, PROBES), get_scores(shop, PROBES), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("my company runs a cycle to work scheme, do you accept it", {"c2w"}),
        ("I'd like to buy a gift card", {"gift_card"}),
        ("where is my delivery, and what time do you open tomorrow", {"track_order", "opening_hours"}),
        ("what a lovely sunset", set()),
        ("who won the football last night", set()),
        ("It has been a busy week and the garden is a mess. " * 14 + "Please cancel my order.", {"cancel_order"}),
    ],
)
def test_a_fit_keeps_the_default_models_abilities(shop, text, expected):
    assert set(shop(text)["intents"]) == expected


def test_a_fit_gives_spans(shop):
    spans = shop("where is my delivery, and what time do you open tomorrow", return_spans=True)["spans"]
    assert spans["track_order"]["start"] < spans["opening_hours"]["start"]


def test_a_fitted_model_takes_new_labels_and_more_examples(shop):
    assert shop("can I rent a bike for the weekend", [*SHOP, "rent_bike"])["intents"] == ["rent_bike"]
    labels = dict.fromkeys(SHOP) | {"track_order": {"examples": ["what about 4471"]}}
    results = shop(["what about 4471", *SHOP["c2w"]], labels)
    assert [result["intents"] for result in results] == [["track_order"], *[["c2w"]] * 3]


def test_few_rows_do_not_reverse_a_negation():
    moods = {
        "mood_good": ["I feel fantastic", "I am happy", "doing well, thank you", "life is great", "feeling fine"],
        "mood_bad": ["I feel dreadful", "I am sad", "rather gloomy today", "I am miserable", "feeling low"],
        "greet": ["hello there", "hi", "good afternoon", "hey"],
    }
    results = intentspace.train(list_rows(moods))(["I am not happy", "not feeling fine", "I don't feel great"])
    assert [result["intents"] for result in results] == [["mood_bad"]] * 3


def test_a_saved_fit_holds_no_text_and_no_rows_vector(tmp_path):
    examples = {"refund": ["zebra wants the money back"], "greet": ["quokka says hello"]}
    detect = intentspace.train(list_rows(examples), output_dir=tmp_path / "model")
    loaded = intentspace.load(tmp_path / "model", exact=True)
    np.testing.assert_allclose(get_scores(loaded, PROBES), get_scores(detect, PROBES), atol=1e-6)
    assert not any(b"quokka says" in path.read_bytes() for path in (tmp_path / "model").iterdir())
    weights, rows = load_file(tmp_path / "model/model.safetensors"), [x for (x,) in examples.values()]
    stored = torch.cat([weights["prototypes"], weights["fit_weights"][:, :384]])
    assert torch.cosine_similarity(stored[:, None], detect.model.embed_texts(rows), -1).max() < 0.97


def test_a_later_file_corrects_an_earlier_one(encoder, tmp_path):
    correction = Example(ROWS[0].text.upper(), ("book_table",))
    paths = [write_rows(tmp_path / "first.jsonl", ROWS[::5]), write_rows(tmp_path / "second.jsonl", [correction])]
    assert intentspace.train(paths, encoder=encoder)(ROWS[0].text)["intents"] == ["book_table"]


def sample_scored_rows(rng, count):
    """Calibrated scores for one label."""
    scores = rng.beta(4, 0.5, (count, 1))
    return ScoredRows(scores, rng.random((count, 1)) < scores, ["a"])


def test_the_review_threshold_holds_on_fresh_rows():
    rng, precisions = np.random.default_rng(0), []
    fresh = sample_scored_rows(rng, 100_000)
    for _ in range(40):
        is_accepted = fresh.scores > fit_review_threshold(sample_scored_rows(rng, 1000), LabanConfig(), 0.95)
        assert is_accepted.mean() > 0.2
        precisions.append(fresh.targets[is_accepted].mean())
    assert np.mean(np.array(precisions) >= 0.95) >= 0.9


def test_too_few_rows_for_the_target_precision_send_every_result_to_review(encoder, caplog):
    with caplog.at_level(logging.INFO, "intentspace"):
        detect = intentspace.train([x._asdict() for x in ROWS[::3]], None, None, None, 0.95, encoder=encoder)
    assert "at least 72 confident held-out answers" in caplog.text
    assert "Cross-validation: exact match" in caplog.text and "95% interval" in caplog.text
    assert all(result["needs_review"] for result in detect([row.text for row in ROWS]))


def test_the_export_gives_the_fit_and_needs_review(encoder, tmp_path):
    rows = [row._asdict() for row in ROWS]
    detect = intentspace.train(rows, target_precision=0.8, encoder=encoder, output_dir=tmp_path / "model")
    export_model(tmp_path / "model", tmp_path / "onnx")
    exported, texts = standalone.Detector(tmp_path / "onnx"), ["play some jazz", "book", "zzz", "rain song", "seat"]
    flags = [result["needs_review"] for result in detect(texts, top_k=1)]
    assert [exported(text, exported.encode_labels())["needs_review"] for text in texts] == flags
    assert set(flags) == {True, False}
