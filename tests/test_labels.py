import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import intentspace
from intentspace.pretrained.loading import load_model
from modeling_intent.labels import MAX_LABELS, Label, get_label_texts, parse_labels, split_name

seeded = settings(derandomize=True, deadline=None)
words = st.lists(st.text("abcdefgzéд", min_size=2, max_size=6), min_size=1, max_size=4)


def is_word(word):
    return word != "atis"


@seeded
@given(words)
def test_every_usual_spelling_reads_the_same(parts):
    plain = " ".join(parts)
    camel = "".join(map(str.capitalize, parts))
    spellings = [camel, camel[0].lower() + camel[1:], "_".join(parts), "-".join(parts), ".".join(parts), plain.upper()]
    assert {split_name(spelling) for spelling in spellings} == {plain}


@seeded
@given(st.text(min_size=1).filter(str.strip))
def test_any_name_has_a_text(name):
    assert get_label_texts([name], is_word)[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ResetPINCode", "reset pin code"),
        ("rollover_401k", "rollover 401 k"),
        ("Don't know", "don't know"),
        ("reverted_card_payment?", "reverted card payment"),
        ("मौसम_बताओ", "मौसम बताओ"),
        ("???", "???"),
    ],
)
def test_names_split_into_words(name, text):
    assert split_name(name) == text


@pytest.mark.parametrize(
    ("names", "texts"),
    [
        (["atis_flight", "atis_meal"], ["flight", "meal"]),
        ([f"intent.faq.{word}" for word in "abcde"], list("abcde")),
        ([*(f"atis_{word}" for word in "abcde"), "pay_bill"], [*"abcde", "pay bill"]),
        (["cancel_order", "cancel_plan"], ["cancel order", "cancel plan"]),
        (["atis_flight"], ["atis flight"]),
    ],
)
def test_a_namespace_goes_and_a_meaningful_first_word_stays(names, texts):
    assert get_label_texts(names, is_word) == texts


def test_all_forms_of_candidate_labels_are_read():
    assert parse_labels("a, b") == parse_labels(["a", "b", "a"]) == (Label("a"), Label("b"))
    assert parse_labels({"a": "one", "b": {"examples": ["x"]}, "c": None}) == (
        Label("a", "one"),
        Label("b", "", ("x",)),
        Label("c"),
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([], "got 0"),
        (["a", " "], "not blank"),
        (["a", 3], "got 3"),
        ({"a": {"exampels": ["x"]}}, "'a': expected a description"),
        ({"a": {"examples": "x"}}, "list of texts"),
        (map(str, range(MAX_LABELS + 1)), "100,001"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(labels, message):
    with pytest.raises(ValueError, match=message):
        parse_labels(labels)


@pytest.mark.parametrize(
    "names", [["C++", "C#", "C"], ["refund>100", "refund<100"], ["level_1", "level_-1"], ["paid?", "paid!", "paid"]]
)
def test_symbols_set_names_apart_in_calls_and_in_training(encoder, trained, names):
    assert len(set(get_label_texts(names, is_word))) == len(names)
    assert len(load_model(trained).encode_labels(names).labels) == len(names)
    rows = [{"text": f"play {name}", "label": name} for name in names]
    model = intentspace.train(rows, encoder=encoder, max_steps=1, negative_fraction=0).model
    assert set(model.config.label2id) == set(names)
    for name in names:
        assert model.encode_labels([name.upper()]).labels[0].own_id == model.config.label2id[name]
