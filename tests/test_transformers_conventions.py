"""What a user of transformers expects of any model. `test_saving.py` has the pipelines as remote code."""

import pytest
import torch
from conftest import ROWS, SPLITS, build_untrained_model
from transformers import Trainer, TrainingArguments

import intentspace
from intentspace.pretrained.loading import load_model
from modeling_intent.pipeline_intent import IntentPipeline


def build_dataset(model, multi_hot):
    def encode_target(row):
        is_target = [float(name in row.intents) for name in SPLITS.labels]
        return is_target if multi_hot else is_target.index(1)

    return [dict(model.tokenizer(row.text), labels=encode_target(row)) for row in ROWS]


@pytest.mark.parametrize(
    ("family", "preset", "multi_hot", "checkpointing"),
    [("laban", "default", True, False), ("laban", "paper", True, True), ("dir", "default", False, True)],
)
def test_the_stock_trainer_evaluates_and_loads_the_best_checkpoint(
    encoder, tmp_path, family, preset, multi_hot, checkpointing
):
    model = build_untrained_model(encoder, family, preset)
    arguments = TrainingArguments(
        tmp_path,
        max_steps=12,
        learning_rate=1e-3,
        eval_strategy="steps",
        eval_steps=4,
        save_steps=4,
        load_best_model_at_end=True,
        greater_is_better=True,  # so that the best checkpoint is not the last
        gradient_checkpointing=checkpointing,
        per_device_eval_batch_size=45,
        use_cpu=True,
    )
    dataset = build_dataset(model, multi_hot)
    trainer = Trainer(model, arguments, train_dataset=dataset, eval_dataset=dataset, processing_class=model.tokenizer)
    trainer.train()
    losses = [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]
    assert losses[-1] < losses[0]
    assert trainer.evaluate()["eval_loss"] == pytest.approx(max(losses))
    assert trainer.predict(dataset).predictions.shape == (len(ROWS), len(SPLITS.labels))
    assert IntentPipeline(load_model(trainer.state.best_model_checkpoint))("rain") == IntentPipeline(model)("rain")


def test_gradient_checkpointing_reaches_both_encoders_and_changes_no_gradient(encoder):
    gradients = []
    for is_enabled in (False, True):
        model = build_untrained_model(encoder, "laban", "paper").train()
        if is_enabled:
            model.gradient_checkpointing_enable()
        model(**model.tokenizer(["play some jazz"], return_tensors="pt"), labels=torch.tensor([0])).loss.backward()
        assert model.encoder.is_gradient_checkpointing == model.label_encoder.is_gradient_checkpointing == is_enabled
        gradients.append({name: weight.grad for name, weight in model.named_parameters()})
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("multiple", [None, 64])
def test_added_tokens_are_read_after_resizing_and_saving(encoder, tmp_path, preset, multiple):
    model = build_untrained_model(encoder, "laban", preset)
    before = IntentPipeline(model)("play some jazz")
    model.tokenizer.add_tokens(["saxophone"])
    embeddings = model.resize_token_embeddings(len(model.tokenizer), pad_to_multiple_of=multiple)
    assert embeddings is model.get_input_embeddings()
    assert embeddings.num_embeddings >= len(model.tokenizer)
    assert model.chunker.is_word("saxophone")
    assert IntentPipeline(model)("play some jazz") == before
    model.save_pretrained(tmp_path)
    call = "play saxophone", ["saxophone", "rain"]
    assert IntentPipeline(load_model(tmp_path))(*call) == IntentPipeline(model)(*call)


def test_a_table_of_word_vectors_says_that_it_cannot_be_resized(encoder):
    with pytest.raises(ValueError, match="fixed vocabulary"):
        build_untrained_model(encoder, "laban", "cdssm").resize_token_embeddings(200)


def test_the_arguments_of_the_zero_shot_pipeline_are_accepted(trained):
    detect, text = intentspace.load(trained, exact=True), "hm " * 200 + "will it rain"
    assert detect(text, truncation=True, num_workers=2, batch_size=4, hypothesis_template="{}") == detect(text)
    assert detect(sequences=text, candidate_labels="get_weather, cancel") == detect(text, ["get_weather", "cancel"])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("family", "preset"), [("laban", "default"), ("laban", "paper"), ("dir", "default"), ("dir", "capsnet")]
)
def test_a_half_precision_model_gives_finite_logits(encoder, trained, family, preset, dtype):
    is_trained = (family, preset) == ("laban", "default")
    model = load_model(trained) if is_trained else build_untrained_model(encoder, family, preset)
    batch = model.tokenizer(["play some jazz", "will it rain and then book a table"], padding=True, return_tensors="pt")
    expected = model.probabilities(model(**batch).logits)
    logits = model.to(dtype)(**batch).logits
    assert logits.isfinite().all()
    if is_trained:
        torch.testing.assert_close(model.probabilities(logits).float(), expected, atol=0.05, rtol=0)


@pytest.mark.parametrize("device", ["meta", torch.device("meta")])
def test_the_device_argument_holds_inside_a_process_group(trained, tmp_path, device):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        detect = intentspace.load(trained, device=device)
    finally:
        torch.distributed.destroy_process_group()
    assert detect.device.type == detect.model.device.type == "meta"
