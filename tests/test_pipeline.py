import pytest
from conftest import ROWS, SPLITS, WORDS
from hypothesis import given, settings
from hypothesis import strategies as st

from intentspace.pretrained.loading import load_model
from modeling_intent.pipeline_intent import IntentPipeline
from modeling_intent.validation import MAX_CHARACTERS

seeded = settings(derandomize=True, deadline=None, max_examples=25)
texts = st.lists(st.sampled_from(WORDS), max_size=200).map(" ".join) | st.text(max_size=30)


@pytest.fixture(scope="module")
def detect(trained):
    return IntentPipeline(load_model(trained))


def get_scores(result):
    return dict(zip(result["labels"], result["scores"], strict=True))


def test_a_result_extends_the_zero_shot_pipelines(detect):
    result = detect("play some jazz", ["BookTable", "PLAY MUSIC"], hypothesis_template="It is {}.", batch_size=8)
    assert list(result) == ["sequence", "labels", "scores", "intents"]
    assert (result["labels"], result["intents"]) == (["PLAY MUSIC", "BookTable"], ["PLAY MUSIC"])
    assert 1 >= result["scores"][0] > result["scores"][1] >= 0


def test_a_string_a_list_and_an_iterator_each_give_their_own_kind(detect):
    one = detect("will it rain")
    assert detect(["will it rain"]) == [one]
    assert next(detect(iter(["will it rain"]))) == one
    assert detect([]) == []


def test_in_scope_rows_get_a_label(detect):
    assert all(result["intents"] for result in detect([row.text for row in ROWS]))


def test_the_threshold_is_always_obeyed(detect):
    assert detect("play some jazz", threshold=1.0)["intents"] == []
    assert detect("play some jazz", threshold=1.0, multi_label=False)["intents"] == []
    assert len(detect("play some jazz", threshold=0.0)["intents"]) == 4
    with pytest.raises(ValueError, match="between 0 and 1"):
        detect("play some jazz", threshold=50)


def test_a_single_intent_is_the_best_one(detect):
    result = detect("play some jazz and book a table", multi_label=False)
    assert result["intents"] == result["labels"][:1]


@seeded
@given(texts, st.permutations(range(5)), st.sampled_from([str.upper, str.title, lambda name: name.replace("_", " ")]))
def test_label_order_and_spelling_change_no_score(detect, text, order, respell):
    names = [*SPLITS.labels, "cancel_dinner"]
    plain, other = get_scores(detect(text, names)), get_scores(detect(text, [respell(names[index]) for index in order]))
    assert {respell(name): score for name, score in plain.items()} == other


@seeded
@given(st.lists(texts, min_size=1, max_size=8))
def test_a_rows_answer_does_not_depend_on_its_neighbors(detect, rows):
    for text, together in zip(rows, detect(rows), strict=True):
        assert together["sequence"] == text
        assert get_scores(together) == pytest.approx(get_scores(detect(text)), abs=1e-3)


def test_blank_and_broken_texts_are_ordinary_input(detect):
    results = detect(["", " \n", "play some jazz \ud83d", "\u200b"], threshold=0.0)
    assert [bool(result["intents"]) for result in results] == [False, False, True, False]


def test_a_text_that_is_no_string_or_past_the_limit_is_refused_by_number(detect):
    with pytest.raises(ValueError, match="text 2: expected a string"):
        detect(["play", None])
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        detect("a" * (MAX_CHARACTERS + 1))


def test_texts_are_batched_by_length_without_being_asked(detect):
    shapes = []
    detect("warm up")
    hook = detect.model.encoder.register_forward_hook(lambda _, __, output: shapes.append(output[0].shape[:2]))
    detect(["play", "play " * 40] * 10)
    hook.remove()
    assert sorted(shapes) == [(10, 3), (10, 42)]


def test_each_text_may_have_its_own_labels(detect):
    label_sets = [["play_music", "cancel"], {"get_weather": "rain or sun"}, ["play_music", "cancel"]]
    rows = ["play some jazz", "will it rain", "put on a song"]
    for together, text, labels in zip(detect(rows, label_sets), rows, label_sets, strict=True):
        assert get_scores(together) == pytest.approx(get_scores(detect(text, labels)), abs=1e-4)
    with pytest.raises(ValueError, match="one label set for each"):
        detect(["play"], label_sets)


def test_options_given_to_the_pipeline_are_its_defaults(detect):
    fixed = IntentPipeline(detect.model, candidate_labels=["play_music"], threshold=1.0)
    assert (fixed("play my music")["labels"], fixed("play my music")["intents"]) == (["play_music"], [])
    assert fixed("play my music", threshold=0.5)["intents"] == ["play_music"]


def test_ten_thousand_labels_work(detect):
    assert len(detect("play some jazz", [f"{word}{n}" for n in range(250) for word in WORDS[:40]])["scores"]) == 10_000
