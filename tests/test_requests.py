"""The shipped models tell a request from a mention. These download their base encoders."""

import pytest

import intentspace
from modeling_intent import detection

SHOP = ["cancel_order", "track_order", "request_refund", "unsubscribe"]
MODEL_ERROR = pytest.mark.xfail(strict=True, reason="the shipped weights get this case wrong")


@pytest.fixture(scope="module")
def detect():
    return intentspace.load(exact=True)


@pytest.fixture(scope="module")
def multilingual():
    return intentspace.load("multilingual", exact=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Please do NOT cancel my order", []),
        ("The refund came through, thanks", []),
        ("don't cancel anything, just tell me where the parcel is", ["track_order"]),
        ("my order still hasn't arrived", ["track_order"]),
        ("Automatic reply: Your order\nI am away. To cancel an order, call the office.", []),
    ],
)
def test_only_what_is_asked_for_is_an_intent(detect, text, expected):
    assert detect(text, SHOP)["intents"] == expected


@pytest.mark.parametrize("text", ["is the garden lamp on", "is the boiler off?"])
def test_a_question_about_a_state_is_no_command(detect, text):
    assert detect(text, ["turn_on", "turn_off", "get_state"])["intents"] == ["get_state"]


def test_quoted_history_is_no_request_and_spans_point_into_the_original(detect):
    text = "<p>Where is my order?</p>\n\nOn 3 May, Shop <shop@example.com> wrote:\n> Unsubscribe from our newsletter"
    result = detect(text, SHOP, return_spans=True)
    span = result["spans"]["track_order"]
    assert result["intents"] == ["track_order"]
    assert span["text"] == text[span["start"] : span["end"]] and span["text"] in "Where is my order?"


@pytest.mark.parametrize(
    ("context", "text", "expected"),
    [
        (["Shall I cancel your order?"], "yes please", ["cancel_order"]),
        (["Would you like a refund?"], "yes please", ["request_refund"]),
        pytest.param(["Shall I cancel your order?"], "no, keep it", [], marks=MODEL_ERROR),
        (["Your order ships on Friday."], "cancel it", ["cancel_order"]),
        (["cancel my order", "That is done."], "great, thanks", []),
        pytest.param([], "yes please", [], marks=MODEL_ERROR),
    ],
)
def test_context_is_read_and_never_scored(detect, context, text, expected):
    assert detect(text, SHOP, context=context)["intents"] == expected


@pytest.mark.parametrize("context", ["one turn", [["a"], ["b"], ["c"]], [["a"]], ["a", "b"]])
def test_context_that_does_not_match_the_texts_is_refused(detect, context):
    with pytest.raises(ValueError, match="`context` must be a list"):
        detect(["yes", "no"], SHOP, context=context)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("👍", ["confirm"]), ("👎", ["decline"]), ("❌", ["decline"]), pytest.param("🥦", [], marks=MODEL_ERROR)],
)
def test_emoji_are_read(detect, text, expected):
    labels = {"confirm": {"examples": ["👍", "✅", "go ahead"]}, "decline": {"examples": ["👎", "❌", "no thanks"]}}
    assert detect(text, labels)["intents"] == expected


@pytest.mark.xfail(strict=True, reason="synonyms compete in the softmax, and the literal one wins")
def test_a_synonym_does_not_displace_a_label(detect):
    assert "refund" in detect("I need my money back", ["refund", "track_order", "money_back"])["intents"]


def test_symbols_set_names_apart(detect):
    assert detect("my C++ template will not compile", ["C++", "C#", "Python"])["labels"][0] == "C++"


def test_tool_definitions_are_labels_and_top_k_cuts_the_ranking(detect):
    tools = [
        {"type": "function", "function": {"name": "send_email", "description": "Send an e-mail", "parameters": {}}},
        {"name": "create_invoice", "description": "Bill a customer", "input_schema": {}},
    ]
    results = detect(["bill Acme for March", "mail the slides to Jo"], tools, top_k=1)
    assert [(x["labels"], len(x["scores"])) for x in results] == [(["create_invoice"], 1), (["send_email"], 1)]


def test_the_english_model_gives_other_languages_no_intent_and_says_so_once(detect, caplog):
    detection._warn_once.cache_clear()
    for text in ("quiero cancelar mi pedido", "отмените мой заказ"):
        assert detect(text, SHOP)["scores"][0] < 1e-6
    assert caplog.text.count('"multilingual"') == 1


@pytest.mark.parametrize(
    "labels",
    [["cancel_order", "track_order"], pytest.param(["Bestellung stornieren", "Sendung verfolgen"], marks=MODEL_ERROR)],
)
def test_the_multilingual_model_takes_english_or_native_names(multilingual, labels):
    results = multilingual(["quiero cancelar mi pedido", "Wo ist mein Paket?"], labels)
    assert [result["intents"] for result in results] == [labels[:1], labels[1:]]


def test_training_on_another_language_starts_from_the_multilingual_model(caplog):
    greetings, farewells = ["привет", "здравствуйте", "добрый день"], ["пока", "до свидания", "до встречи"]
    detect = intentspace.train([(text, "greet") for text in greetings] + [(text, "goodbye") for text in farewells])
    assert "multilingual model" in caplog.text
    assert [x["intents"] for x in detect(["доброе утро", "сколько стоит этот велосипед"])] == [["greet"], []]
