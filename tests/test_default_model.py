"""These download the default model's base encoder."""

import pytest
import torch
from conftest import SPLITS

import intentspace
from intentspace.pretrained import weights
from intentspace.pretrained.registry import ENGLISH, SHIPPED_MODELS
from intentspace.training.arguments import TrainingArguments
from intentspace.training.trainer import train_model
from modeling_intent.pipeline_intent import IntentPipeline

LABELS = ["cancel_order", "TrackParcel", "change address", "talk_to_human", "request_refund"]


@pytest.fixture(scope="module")
def detect():
    return intentspace.load(exact=True)


@pytest.fixture(scope="module")
def tuned():
    """Trained on rows that each have exactly one intent."""
    return IntentPipeline(train_model(SPLITS, TrainingArguments()))


def test_training_on_single_intents_finds_pairs(tuned):
    assert set(tuned("play some blues, reserve us a spot for supper")["intents"]) == {"play_music", "book_table"}


def test_off_topic_text_gets_no_intent_though_training_had_none(tuned):
    assert tuned("the capital of Peru is Lima")["intents"] == []


def test_a_trained_model_finds_an_intent_with_no_rows_and_one_named_at_call_time(tuned):
    assert set(tuned("wake me at six and play some jazz")["intents"]) == {"set_alarm", "play_music"}
    assert tuned("get me a cab to the station", [*SPLITS.labels, "order_taxi"])["intents"] == ["order_taxi"]


def test_names_alone_find_several_intents_and_their_words(detect):
    text = "where is my parcel? I also moved, so please update my address"
    result = detect(text, LABELS, return_spans=True)
    assert set(result["intents"]) == {"TrackParcel", "change address"}
    first, second = result["spans"]["TrackParcel"], result["spans"]["change address"]
    assert "parcel" in first["text"] == text[first["start"] : first["end"]]
    assert "address" in second["text"]


def test_off_topic_text_gets_no_intent(detect):
    texts = [
        "the capital of Peru is Lima",
        "how long do I boil an egg",
        "who won the match last night",
        "my cat sleeps all day",
        "what is twelve times nine",
        "recommend a good crime novel",
        "why is the sky blue",
        "asdf qwer zxcv",
    ]
    assert [result["intents"] for result in detect(texts, LABELS)] == [[]] * len(texts)


def test_an_intent_in_the_last_sentence_of_a_long_text_is_found(detect):
    text = "It was a quiet morning and the birds sang in the garden. " * 60 + "Please cancel my order."
    result = detect(text, LABELS, return_spans=True)
    assert result["intents"] == ["cancel_order"]
    assert result["spans"]["cancel_order"]["start"] > len(text) - 60


@pytest.mark.parametrize(
    "details", ["the customer wants their money back", {"examples": ["refund me", "I want to be reimbursed"]}]
)
def test_a_description_or_examples_give_a_meaningless_name_a_meaning(detect, details):
    labels = {"X17": None, "track_parcel": None}
    assert detect("give me my money back", labels)["intents"] == []
    assert detect("give me my money back", labels | {"X17": details})["intents"] == ["X17"]


def test_unrelated_labels_leave_answers_as_they_were(detect):
    texts = ["stop that order", "where is my package", "get me a real person", "I want my money back, and a person"]
    unrelated = ["play_music", "set_alarm", "get_weather", "book_flight", "tell_joke"]
    before, after = detect(texts, LABELS), detect(texts, LABELS + unrelated)
    assert [set(result["intents"]) for result in before] == [set(result["intents"]) for result in after]


def test_it_needs_labels(detect):
    with pytest.raises(ValueError, match="no labels of its own"):
        detect("hello")


def test_it_saves_as_an_ordinary_complete_model(detect, tmp_path):
    detect.model.save_pretrained(tmp_path)
    assert intentspace.load(tmp_path, exact=True)("stop my order", LABELS) == detect("stop my order", LABELS)
    assert all(source in (tmp_path / "README.md").read_text() for source in ("clinc", "hwu64", "banking77", "nlupp"))


@pytest.mark.parametrize("shipped", SHIPPED_MODELS.values(), ids=str)
def test_a_shipped_difference_is_within_its_size_limit(shipped):
    assert 0 < (shipped.directory / "difference.safetensors").stat().st_size < 25_000_000


def test_saving_a_shipped_model_restores_its_weights_and_added_tokens(detect, tmp_path):
    weights.save_shipped_model(detect.model, ENGLISH, tmp_path)
    restored = weights.load_shipped_model(ENGLISH, tmp_path)
    torch.testing.assert_close(restored.state_dict(), detect.model.state_dict(), atol=2e-3, rtol=0)
    assert restored.tokenizer.get_vocab() == detect.model.tokenizer.get_vocab()
