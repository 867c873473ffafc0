from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intentspace.data.examples import Example, Splits
from intentspace.data.splitting import (
    LABAN_TABLE_3_SEEN,
    LABAN_UNSEEN,
    SplitConfig,
    build_laban_split,
    hold_out_intents,
    sample_few_shot,
    sample_intents,
    split_validation,
)

LABELS = ["refund", "cancel", "track", "never_trained"]

seeded = settings(derandomize=True, deadline=None, max_examples=50)
intents = st.lists(st.sampled_from(LABELS[:3]), unique=True).map(tuple)
contexts = st.sampled_from([(), ("Anything else?",)])
examples = st.lists(st.builds(Example, st.integers(0, 30).map(str), intents, contexts), min_size=20, max_size=80)


def make_rows(count, *intents):
    return [Example(f"{intents} {number}", intents) for number in range(count)]


def count_intents(examples):
    return Counter(intent for example in examples for intent in example.intents or [None])


@pytest.fixture
def splits():
    train = (
        make_rows(100, "refund")
        + make_rows(60, "cancel")
        + make_rows(40, "cancel", "track")
        + make_rows(20, "track")
        + make_rows(10)
    )
    return Splits(LABELS, train, make_rows(20, "refund") + make_rows(20, "cancel"), make_rows(5, "cancel"))


def test_holding_out_drops_every_row_with_the_intent_but_not_from_test(splits):
    held_out = hold_out_intents(splits, ["cancel"])
    assert held_out == Splits(
        LABELS, make_rows(100, "refund") + make_rows(20, "track") + make_rows(10), make_rows(20, "refund"), splits.test
    )
    assert held_out.unseen == ["cancel", "never_trained"]


@pytest.mark.parametrize(("fraction", "train", "validation"), [(0.05, 5, 1), (0.07, 7, 2), (0.1, 10, 2)])
def test_a_fraction_of_the_held_out_rows_is_kept(splits, fraction, train, validation):
    held_out = hold_out_intents(splits, ["cancel"], fraction)
    assert (count_intents(held_out.train)["cancel"], count_intents(held_out.validation)["cancel"]) == (
        train,
        validation,
    )
    assert count_intents(held_out.train)["refund"] == 100


@pytest.mark.parametrize("split_function", [hold_out_intents, build_laban_split])
def test_an_unknown_intent_is_named_with_a_suggestion(splits, split_function):
    with pytest.raises(ValueError, match="'refunds'.*Did you mean 'refund'"):
        split_function(splits, ["refunds"])


def test_only_intents_with_training_rows_are_drawn(splits):
    assert {intent for seed in range(20) for intent in sample_intents(splits, 1, seed)} == set(LABELS[:3])


@seeded
@given(examples, st.integers(1, 6), st.integers(0, 9))
def test_few_shot_fills_every_label_and_keeps_no_more_than_it_needs(train, shots, seed):
    kept = sample_few_shot(Splits(LABELS, train), shots, seed).train
    assert Counter(kept) <= Counter(train)
    assert all(count_intents(kept)[label] >= min(shots, count) for label, count in count_intents(train).items())
    assert len(kept) <= shots * len(count_intents(train))


def test_few_shot_counts_a_row_for_each_of_its_intents(splits):
    for seed in range(10):
        assert count_intents(sample_few_shot(splits, 5, seed).train) == {"refund": 5, "cancel": 5, "track": 5, None: 5}


def test_laban_split_tests_on_the_training_rows_that_have_an_unseen_intent(splits):
    split = build_laban_split(splits, ["track"])
    assert split.test == make_rows(40, "cancel", "track") + make_rows(20, "track")
    assert (len(split.train), len(split.validation)) == (119, 51)
    assert sorted(split.train + split.validation + split.test) == sorted(splits.train)


def test_laban_split_keeps_the_first_test_rows(splits):
    split = build_laban_split(splits, ["track"], fraction=0.1)
    assert split.test == build_laban_split(splits, ["track"]).test[6:]
    assert sorted(split.train + split.validation + split.test) == sorted(splits.train)


def test_laban_split_needs_rows_to_test_on(splits):
    with pytest.raises(ValueError, match="0 to test on"):
        build_laban_split(splits, ["never_trained"])


@pytest.mark.parametrize(("corpus", "total"), [("mixatis", 17), ("mixsnips", 7), ("fsps", 25)])
def test_the_papers_seen_and_unseen_intents_add_up(corpus, total):
    assert {seen + len(set(unseen)) for seen, unseen in LABAN_UNSEEN[corpus].items()} == {total}
    assert LABAN_TABLE_3_SEEN[corpus] in LABAN_UNSEEN[corpus]


@seeded
@given(examples, st.integers(0, 9))
def test_validation_loses_no_row_shares_no_text_and_spares_rare_labels(train, seed):
    split = split_validation(Splits(LABELS, train), seed)
    assert sorted(split.train + split.validation) == sorted(train)
    assert {(row.text, row.context) for row in split.train}.isdisjoint(
        (row.text, row.context) for row in split.validation
    )
    assert all(count_intents(split.train)[label] >= min(7, count) for label, count in count_intents(train).items())


@pytest.mark.parametrize(("size", "expected"), [(7, 0), (8, 1), (300, 30), (25_000, 2_000)])
def test_validation_is_a_tenth_within_limits(size, expected):
    assert len(split_validation(Splits(LABELS, make_rows(size, "refund"))).validation) == expected


def test_existing_validation_and_the_default_protocol_change_nothing(splits):
    assert split_validation(splits) == SplitConfig().apply(splits) == splits


@pytest.mark.parametrize(
    "settings", [{"shots": 3}, {"random_unseen": 1}, {"unseen": ["track"], "unseen_fraction": 0.1}]
)
def test_a_protocol_depends_on_its_seed_alone(splits, settings):
    def sample_splits():
        return [tuple(SplitConfig(**settings, seed=seed).apply(splits).train) for seed in range(6)]

    assert sample_splits() == sample_splits()
    assert len(set(sample_splits())) > 1


def test_a_protocol_holds_out_and_then_samples(splits):
    assert count_intents(SplitConfig(unseen=["cancel"], shots=2).apply(splits).train) == {
        "refund": 2,
        "track": 2,
        None: 2,
    }


def test_a_protocol_finds_the_papers_split_by_corpus():
    splits = Splits(["PlayMusic", "GetWeather"], make_rows(10, "PlayMusic") + make_rows(3, "GetWeather"))
    assert SplitConfig(laban_split=6).apply(splits, "mixsnips") == build_laban_split(splits, ["GetWeather"])


@pytest.mark.parametrize(
    ("settings", "corpus", "message"),
    [
        ({"unseen": ["track"], "random_unseen": 1}, None, "only one of"),
        ({"random_unseen": 1, "laban_split": 5}, "mixsnips", "only one of"),
        ({"unseen_fraction": 0.1}, None, "needs one of"),
        ({"unseen": ["track"], "unseen_fraction": 0.1, "shots": 2}, None, "give only one"),
        ({"unseen": ["track"], "unseen_fraction": 5}, None, "0.05 is 5%"),
        ({"random_unseen": 4}, None, "3 have training rows"),
        ({"shots": 0}, None, "at least 1"),
        ({"laban_split": 5}, "clinc", "mixatis, mixsnips, fsps"),
        ({"laban_split": 2}, "mixsnips", "6, 5, 4, 3"),
    ],
)
def test_impossible_protocols_are_refused(splits, settings, corpus, message):
    with pytest.raises(ValueError, match=message):
        SplitConfig(**settings).apply(splits, corpus)
