import math

import numpy as np
import pytest
import torch
from conftest import ROWS, SPLITS, build_tiny_arguments
from sklearn.neighbors import LocalOutlierFactor

from intentspace.training.trainer import train_model
from intentspace.training.word_vectors import standardize_vectors
from modeling_dir import capsules, transduction, two_stage
from modeling_intent.pipeline_intent import IntentPipeline

BACKBONES = ["cnn", "lstm", "bert", "capsnet", "zsdnn", "cdssm"]
SEEN, TARGETS = torch.tensor([True, True, False]), torch.tensor([[0.0, 1, 0], [0, 0, 1]])


def sample_normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.double)


def train_pipeline(encoder, preset, *variants, **changes):
    return IntentPipeline(train_model(SPLITS, build_tiny_arguments(encoder, "dir", preset, variants, **changes)))


def route_with_loops(votes, rounds):
    heads, labels, _ = votes.shape
    agreement = np.zeros((heads, labels))
    for _ in range(rounds):
        coupling = np.exp(agreement) / np.exp(agreement).sum(1, keepdims=True)
        lengths = []
        for k in range(labels):
            s = sum(coupling[r, k] * votes[r, k] for r in range(heads))
            v = (s @ s) / (0.5 + s @ s) * s / np.linalg.norm(s)
            lengths.append(np.linalg.norm(v))
            agreement[:, k] += votes[:, k] @ v
    return lengths, coupling


def test_routing_agrees_with_a_loop_over_capsules():
    votes = sample_normal(1, 3, 4, 5)
    for ours, expected in zip(capsules.route_votes(votes, 2, 0.5), route_with_loops(votes[0].numpy(), 2), strict=True):
        np.testing.assert_allclose(ours[0], expected)


def test_transfer_mixes_the_coupled_votes_and_routes_again():
    votes, similarity = sample_normal(1, 3, 4, 5), sample_normal(2, 4)
    coupled = route_with_loops(votes[0].numpy(), 2)[1][..., None] * votes[0].numpy()
    mixed = np.array([similarity.numpy() @ head for head in coupled])
    np.testing.assert_allclose(
        capsules.route_votes(capsules.transfer_votes(votes, similarity, 2, 0.5), 3, 0.5)[0][0],
        route_with_loops(mixed, 3)[0],
    )


def test_the_margin_loss_is_equation_4():
    loss = capsules.compute_margin_loss(torch.tensor([[0.3, 0.6, 0.05]]), TARGETS[:1], 0.9)
    assert loss.item() == pytest.approx(0.5 * 0.2**2 + 0.3**2)


def test_the_attention_penalty_is_zero_only_for_heads_on_different_words():
    assert capsules.compute_attention_penalty(torch.eye(2)[None]) == 0
    assert capsules.compute_attention_penalty(torch.tensor([[[1.0, 0], [1, 0]]])) == 2


def test_the_seen_or_unseen_losses_are_equations_3_and_9():
    logits = torch.tensor([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]).log()
    assert transduction.compute_probability_loss(logits, TARGETS, SEEN).item() == pytest.approx(
        -math.log(0.5 * 0.1) / 2
    )
    cosines = torch.tensor([[0.2, 0.6, -0.1]])
    expected = -math.log(math.exp(0.4) / (math.exp(0.4) + math.exp(-0.1)))
    assert transduction.compute_compatibility_loss(cosines, TARGETS[:1], SEEN).item() == pytest.approx(expected)


def test_similarity_falls_with_the_distance_of_centred_intents_and_sums_to_one_over_trained_outputs():
    vectors = sample_normal(3, 6)
    a, b, c = (x / np.hypot.reduce(x) for x in (vectors - vectors.mean(0)).numpy())
    to_a, to_b = (math.exp(-2 * sum((c - x) ** 2)) for x in (a, b))
    expected = [to_a / (to_a + to_b), to_b / (to_a + to_b), 0]
    np.testing.assert_allclose(transduction.compute_similarity(vectors, SEEN)[2], expected, rtol=1e-5)


def test_a_wide_table_of_word_vectors_is_narrowed_and_keeps_its_words_distances():
    table = sample_normal(40, 400).float()
    narrow = standardize_vectors(table, [0])
    ratios = torch.pdist(narrow[1:]) / torch.pdist(table[1:])
    assert narrow.shape == (40, 300) and not narrow[0].any()
    assert ratios.max() < 1.001 * ratios.min()


def test_the_large_margin_loss_lowers_the_right_class_first():
    loss = two_stage.FirstStage(4, 2, 0, 20, 30.0).compute_loss(torch.tensor([[0.1, 0.5]]), torch.tensor([[0.0, 1]]))
    assert loss.item() == pytest.approx(math.log(1 + math.exp(30 * (0.1 - 0.15))), rel=1e-4)


def test_the_outlier_factor_gives_scikit_learns_decisions():
    points, queries = sample_normal(700, 6).split([300, 400])
    ours = two_stage.OutlierFactor(0, 6, 20)
    ours.fit(points)
    theirs = LocalOutlierFactor(20, contamination=0.05, novelty=True).fit(points).predict(1.4 * queries) == -1
    assert 20 < theirs.sum() < 380
    assert ours(1.4 * queries).tolist() == theirs.tolist()


@pytest.mark.parametrize("preset", ["default", *BACKBONES])
def test_every_backbone_learns_one_intent_a_text_whatever_its_neighbors(encoder, preset):
    detect = train_pipeline(encoder, preset, max_steps=150)
    results = detect([row.text for row in ROWS])
    assert sum(tuple(result["intents"]) == row.intents for result, row in zip(results, ROWS, strict=True)) > 70
    assert detect(ROWS[0].text)["scores"] == pytest.approx(results[0]["scores"], abs=1e-4)


@pytest.mark.parametrize("preset", ["cnn", "capsnet"])
def test_pseudo_utterances_teach_an_unseen_intent_that_the_plain_backbone_never_gives(encoder, preset):
    assert train_pipeline(encoder, preset)("set alarm")["intents"] == ["set_alarm"]
    assert train_pipeline(encoder, preset, "no-dir")("set alarm")["intents"] != ["set_alarm"]


def test_each_ablation_changes_the_scores(encoder):
    variants = [(), ("no-multitask",), ("no-similarity",), ("embedding-similarity",)]
    scores = {
        tuple(train_pipeline(encoder, "cnn", *variant, max_steps=5)("play some jazz")["scores"]) for variant in variants
    }
    assert len(scores) == len(variants)


def test_keyword_labels_replace_names(encoder):
    arguments = build_tiny_arguments(encoder, "dir", "zsdnn", ["keyword-labels"], max_steps=1)
    assert train_model(SPLITS, arguments, {"play_music": "jazz"}).config.own_labels[0].text == "jazz"


def test_two_stages_send_outliers_to_the_unseen_intents(encoder):
    detect = train_pipeline(encoder, "zsdnn", "two-stage", max_steps=100)
    assert detect("play some jazz please")["intents"] == ["play_music"]
    assert detect("z q x 7 set alarm")["intents"] == ["set_alarm"]


def test_a_transformation_model_says_that_it_cannot_score_a_new_label(encoder):
    with pytest.raises(ValueError, match="cannot score 'cancel'"):
        train_pipeline(encoder, "lstm", max_steps=1)("play", ["play_music", "cancel"])


@pytest.mark.parametrize("header", ["", "4 3\n"])
def test_word_vectors_come_from_a_glove_or_fasttext_file(tmp_path, header):
    path = tmp_path / "vectors.txt"
    path.write_text(header + "play 1 0 0\nMusic 1 0.1 0\n. . . 0 0 1\nweather 0 1 0\nbook 0 0 1\n")
    detect = train_pipeline(path, "zsdnn")
    assert detect("Play music!")["intents"] == ["play_music"]
    path.write_text("play 1 0 0\nmusic 1 zero 0\n")
    with pytest.raises(ValueError, match="vectors.txt, line 2"):
        train_pipeline(path, "zsdnn")
