import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import pytest

from intentspace.data import Example, Splits, build_splits, load_splits, read_examples, read_rows, split_validation

EXAMPLES = [Example("hi", ("greet",)), Example("hi, bill", ("greet", "pay")), Example("moo", ())]
TEXTS = [example.text for example in EXAMPLES]
CLASS_LABEL = datasets.ClassLabel(names=["pay", "greet", "leave"])
DATASET = datasets.Dataset.from_dict({"text": TEXTS, "labels": [[1], [1, 0], []]}).cast_column(
    "labels", datasets.List(CLASS_LABEL)
)


@pytest.mark.parametrize(
    "source",
    [
        EXAMPLES,
        DATASET,
        DATASET.with_format("numpy"),
        DATASET.with_format("pandas"),
        DATASET.to_iterable_dataset(),
        [("hi", "greet"), ["hi, bill", ["greet", "pay"]], ("moo", None)],
        [{"Query": example.text, "labels": set(example.intents)} for example in EXAMPLES],
        pd.DataFrame({"text": TEXTS, "intent": [np.array(["greet"]), np.array(["greet", "pay"]), np.nan]}),
        pd.DataFrame({"text": TEXTS, "intent": ["greet", "greet;pay", None], 0: 1}).convert_dtypes(),
        pd.DataFrame({"text": TEXTS, "greet": [True, True, False], "pay": [0, 1, np.nan]}),
    ],
)
def test_every_source_gives_the_same_examples(source):
    assert read_examples(source) == load_splits(source).train == EXAMPLES


@pytest.mark.parametrize("convert", [list, iter, pd.Series, np.array])
def test_strings_are_rows(convert):
    assert [row.text for row in read_rows(convert(TEXTS))] == TEXTS


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"text": TEXTS}, "expected a path"),
        (None, "expected a path"),
        (TEXTS, "no column for the intents"),
        ([("a", "b", "c", "d")], "row 1: expected a .text, intents. pair"),
    ],
)
def test_an_invalid_source_is_named(source, message):
    with pytest.raises(ValueError, match=f"validation_data.*{message}"):
        read_examples(source, name="validation_data")


def test_a_dataset_dict_gives_its_splits_and_declared_labels(tmp_path):
    splits = datasets.DatasetDict(train=DATASET, dev=DATASET.select([0]))
    splits.save_to_disk(tmp_path)
    assert load_splits(splits) == load_splits(tmp_path) == Splits(CLASS_LABEL.names, EXAMPLES, EXAMPLES[:1])


@pytest.mark.parametrize("name", ["train.csv", "data/train.csv", "/absent/data"])
def test_a_missing_path_is_not_read_as_a_hub_id(name):
    with pytest.raises(ValueError, match=f"{name}: not a file"):
        load_splits(name)


def test_spellings_merge_but_symbols_distinguish_labels():
    distinct = ["C", "C#", "C++", "level_-1", "level_1", "refund<100", "refund>100"]
    names = [*distinct, "track order", "track_order", "track_order", "TrackOrder"]
    splits = build_splits(train=[Example("hi", (name,)) for name in names])
    assert sorted(splits.labels) == [*distinct, "track_order"]


def test_the_package_imports_no_numerical_library():
    script = "import sys, intentspace.data; sys.exit(bool({'numpy', 'torch', 'datasets'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_splits_keep_the_context():
    rows = [Example("yes", ("pay",), (f"Pay {amount}?",)) for amount in range(20)]
    splits = split_validation(load_splits(rows))
    assert splits.validation and sorted(splits.train + splits.validation) == sorted(rows)
