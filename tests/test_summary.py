import re

import pytest

from intentspace.data.examples import Example, Splits
from intentspace.data.summary import describe_splits

TRAIN = [Example(f"{label} {number}", (label,)) for label in ("greet", "pay") for number in range(5)]


def get_problems(labels=(), train=(), **splits):
    """The lines that these additions bring, apart from the sizes."""
    lines = describe_splits(Splits(["greet", "pay", *labels], [*TRAIN, *train], **splits))
    return [line for line in lines if not re.match(r"Training: |Test: |\d+ labels: ", line)]


def test_clean_data_gives_only_its_sizes():
    train = [*TRAIN, Example("hi, pay", ("greet", "pay")), Example("moo", ())]
    assert describe_splits(Splits(["greet", "pay", "refund"], train, test=[Example("yo", ("greet",))])) == [
        "Training: 12 rows, 1 with several intents, 1 out of scope",
        "Test: 1 row, 0 with several intents, 0 out of scope",
        "3 labels: 'greet', 'pay', 'refund'",
        "1 unseen label, with no training row: 'refund'",
    ]


def test_rare_labels_are_named():
    [line] = get_problems(["refund"], [Example("money back", ("refund",))])
    assert line.startswith("1 rare label") and line.endswith("'refund'")


def test_duplicates_contradict_only_when_their_intents_differ():
    agreeing = [Example("both", ("greet", "pay")), Example("both", ("pay", "greet"))]
    [line] = get_problems(train=[*agreeing, Example("PAY  1", ())])
    assert "1 training text" in line and line.endswith("'pay 1'")


def test_overlap_with_the_test_rows_is_counted():
    [line] = get_problems(test=[Example("Greet 0", ("greet",)), Example("new", ("pay",))])
    assert "1 of 2 test rows" in line


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["LABEL_3", "17", "2fa", "401k", "支付"], "no meaning: 'LABEL_3', '17'."),
        (["out_of_scope"], "ordinary intents: 'out_of_scope'."),
    ],
)
def test_doubtful_names_are_pointed_out(labels, expected):
    assert expected in get_problems(labels)[-1]


def test_long_lists_are_cut_short():
    lines = describe_splits(Splits([f"topic {number}" for number in range(5000)]))
    assert lines[0].endswith("and 4,992 more") and max(map(len, lines)) < 300


def test_one_text_in_different_contexts_is_no_contradiction():
    assert not get_problems(train=[Example("yes", ("pay",), ("Pay now?",)), Example("yes", (), ("Nice day?",))])
