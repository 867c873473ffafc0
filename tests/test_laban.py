import numpy as np
import pytest
import torch
from conftest import SPLITS, build_untrained_model, save_tiny_encoder

from intentspace.pretrained.loading import load_model
from modeling_intent.heads import LabelFeatures
from modeling_intent.softmax_head import SoftmaxHead
from modeling_laban import LabanConfig
from modeling_laban.laban_heads import ProjectionHead
from modeling_laban.window_head import compute_ridge_basis

TEXTS = ["play some jazz", "will it rain today and then book a table for two", "hm"]


def compute_logits(model, texts=TEXTS, **options):
    with torch.no_grad():
        return model(**model.tokenizer(texts, padding=True, return_tensors="pt"), **options).logits


def test_the_paper_preset_follows_equations_2_to_7(encoder):
    model = build_untrained_model(encoder, preset="paper").double()
    with torch.no_grad():
        for weight in model.label_encoder.parameters():
            weight += 0.1 * torch.randn_like(weight)  # so that reading labels with the wrong encoder shows

    def vector(text, bert, pooler):
        h = bert(**model.tokenizer(text, return_tensors="pt"))[0][0].detach().numpy()
        weights = {name: value.numpy() for name, value in pooler.pool.state_dict().items()}
        heads = []
        for context in weights["contexts.weight"]:
            scores = np.array(
                [np.exp((weights["affine.weight"] @ h_t + weights["affine.bias"]) @ context) for h_t in h]
            )
            heads.append(sum(alpha * h_t for alpha, h_t in zip(scores / scores.sum(), h, strict=True)))
        return weights["merge.weight"] @ np.concatenate(heads) + weights["merge.bias"]

    names = ["play music", "get weather", "book table", "set alarm"]
    r = [vector(name, model.label_encoder, model.label_pooler) for name in names]
    gram = np.array([[a @ b for a in r] for b in r])
    utterances = [vector(text, model.encoder, model.pooler) for text in TEXTS]
    w = np.array([np.sqrt(32) * np.linalg.inv(gram) @ [u @ label for label in r] for u in utterances])
    y, p = np.array([[1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0]]), 1 / (1 + np.exp(-w))

    output = model(**model.tokenizer(TEXTS, padding=True, return_tensors="pt"), labels=torch.tensor(y))
    np.testing.assert_allclose(output.logits.detach(), w, rtol=1e-6)
    assert output.loss.item() == pytest.approx(-(y * np.log(p) + (1 - y) * np.log(1 - p)).sum() / len(TEXTS))
    assert model.config.threshold == 0.5


def test_the_single_intent_loss_is_cross_entropy(encoder):
    model = build_untrained_model(encoder, preset="paper-single")
    output = model(**model.tokenizer(TEXTS, padding=True, return_tensors="pt"), labels=torch.tensor([0, 2, 1]))
    assert output.loss.item() == pytest.approx(-output.logits.log_softmax(1)[[0, 1, 2], [0, 2, 1]].mean().item(), 1e-5)


@pytest.mark.parametrize("model_type", ["bert", "albert", "roberta", "mpnet"])
def test_any_encoder_scores_ignores_padding_and_is_saved_whole(tmp_path, model_type):
    model = build_untrained_model(save_tiny_encoder(tmp_path / "encoder", model_type))
    torch.testing.assert_close(compute_logits(model)[:1], compute_logits(model, TEXTS[:1]), atol=1e-3, rtol=0)
    model.save_pretrained(tmp_path / "model")
    torch.testing.assert_close(compute_logits(load_model(tmp_path / "model")), compute_logits(model))


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("pooling", ["mean", "cls", "attentive"])
@pytest.mark.parametrize("head", ["windows", "projection"])
def test_every_pooling_trains_every_encoder(encoder, head, pooling, shared):
    model = build_untrained_model(encoder, head=head, pooler={"pooling": pooling}, shared_encoder=shared).train()
    model(**model.tokenizer(TEXTS, padding=True, return_tensors="pt"), labels=torch.eye(4)[:3]).loss.backward()
    encoders = [model.encoder] if shared else [model.encoder, model.label_encoder]
    assert all(0 < part.get_input_embeddings().weight.grad.abs().sum() < float("inf") for part in encoders)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_scores_stay_finite_with_duplicates_and_more_labels_than_dimensions(encoder, preset):
    labels = ["PlayMusic", "play music", "音", "楽", *(f"topic{n}" for n in range(100)), "x"]
    scores = compute_logits(build_untrained_model(encoder, preset=preset), candidate_labels=labels)
    assert scores.shape == (3, 105)
    assert scores.isfinite().all()
    assert scores[:, 0].equal(scores[:, 1])


def test_a_combination_of_label_vectors_projects_onto_its_weights():
    vectors, weights = torch.randn(5, 16, generator=torch.Generator().manual_seed(0)), torch.arange(5.0)
    basis = ProjectionHead(LabanConfig("projection"), 16).encode_labels(LabelFeatures(vectors, None, None))["basis"]
    torch.testing.assert_close(basis @ (weights @ vectors), 4 * weights, atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [5, 30])
def test_the_ridge_basis_is_the_same_from_either_system(count):
    unit = torch.nn.functional.normalize(torch.randn(count, 8, generator=torch.Generator().manual_seed(0)))
    expected = torch.nn.functional.normalize(torch.inverse(unit @ unit.T + 0.5 * torch.eye(count)) @ unit)
    torch.testing.assert_close(compute_ridge_basis(3 * unit, 0.5), expected, atol=1e-5, rtol=0)


def test_a_label_set_is_encoded_once(encoder):
    model, calls = build_untrained_model(encoder), []
    model.encoder.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(3):
        compute_logits(model, candidate_labels={"play": "start the music", "rain": {"examples": []}})
    assert len(calls) == 1 + 3


def step_in_eval_mode(model):
    optimizer = torch.optim.AdamW(model.parameters(), 0.1, fused=True)
    model(**model.tokenizer(TEXTS, padding=True, return_tensors="pt"), labels=torch.eye(4)[:3]).loss.backward()
    optimizer.step()


def step_in_train_mode(model):
    step_in_eval_mode(model.train())
    model.eval()


def load_other_weights(model):
    model.load_state_dict({name: value + 0.1 * torch.randn_like(value) for name, value in model.state_dict().items()})


@pytest.mark.parametrize("change", [step_in_train_mode, step_in_eval_mode, load_other_weights, lambda m: m.double()])
def test_training_or_moving_the_model_encodes_labels_again(encoder, change):
    model, fresh = build_untrained_model(encoder), build_untrained_model(encoder)
    compute_logits(model)
    change(model)
    fresh.to(model.dtype).load_state_dict(model.state_dict())
    torch.testing.assert_close(compute_logits(model), compute_logits(fresh))


def test_logits_come_in_the_order_of_the_candidates(trained):
    model = load_model(trained)
    assert compute_logits(model, candidate_labels=SPLITS.labels[::-1]).flip(1).equal(compute_logits(model))
    assert model.config.id2label[compute_logits(model)[0].argmax().item()] == "play_music"


def test_a_shared_prefix_changes_no_score(encoder):
    model = build_untrained_model(encoder)
    prefixed = compute_logits(model, candidate_labels=["atis_dinner", "atis_rain"])
    assert prefixed.equal(compute_logits(model, candidate_labels=["dinner", "rain"]))


def test_a_model_with_one_output_a_label_says_that_it_cannot_score_others(encoder):
    with pytest.raises(ValueError, match="cannot score 'cancel'"):
        compute_logits(
            build_untrained_model(encoder, preset="bert-finetune"), candidate_labels=["play_music", "cancel"]
        )


@pytest.mark.parametrize("seed", range(5))
def test_the_logit_gain_helps_a_new_label_against_trained_ones_and_not_against_no_intent(seed):
    torch.manual_seed(seed)
    basis, centroids, texts = torch.nn.functional.normalize(torch.randn(3, 200, 16), dim=-1)
    gaps = []
    for gain in (0, 8):
        head = SoftmaxHead(LabanConfig(head_config={"whitening_strength": 1, "unseen_logit_gain": gain}), 16).eval()
        head.centroids = centroids[centroids @ basis[0] < 0.25]  # none is the trained label's
        tensors = head.calibrate_unseen(basis[:2], torch.tensor([True, False]))
        gaps.append(texts @ tensors["basis"].T + tensors["bias"] - head.margins)
    torch.testing.assert_close(gaps[1], gaps[0] * torch.tensor([1, 3]))


def test_a_linear_head_never_finds_an_intent_that_had_no_rows(encoder):
    scores = compute_logits(build_untrained_model(encoder, preset="bert-finetune")).sigmoid()
    assert scores[:, SPLITS.labels.index("set_alarm")].max() < 1e-9 < scores[:, :3].min()
