import csv

import numpy as np
import openpyxl
import pytest
from conftest import PHRASES, ROWS, write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

import intentspace
from intentspace.cli import main
from intentspace.data import Example, ReaderOptions, Row, read_examples
from intentspace.discovery import Suggestion, suggest_corrections, suggest_labels
from intentspace.discovery.selection import select_representatives
from intentspace.discovery.tables import write_review_table

SUFFIXES = [".csv", ".tsv", ".xlsx"]


@pytest.fixture(scope="module")
def detector(trained):
    return intentspace.load(trained, exact=True)


def run_review(trained, source, output, *flags):
    main(["review", "--exact", "--model", str(trained), "--input", str(source), "--output", str(output), *flags])
    return read_examples(output)


def write_table(path, examples, columns=None):
    rows = [Row(row.text, {"text": row.text} | (columns or {}), "logs, line 1", row.context) for row in examples]
    suggestions = [Suggestion(index, row.intents, 1.0, "other", 0.0) for index, row in enumerate(examples)]
    write_review_table(path, rows, suggestions, ReaderOptions())
    return path


def test_selection_covers_each_group_before_it_repeats_one():
    rng = np.random.default_rng(0)
    groups = np.repeat(range(4), [40, 20, 10, 10])
    vectors = (np.eye(16)[groups] + 0.05 * rng.normal(size=(80, 16))).astype(np.float32)
    assert sorted(groups[select_representatives(vectors, np.ones(80), 4)]) == [0, 1, 2, 3]
    assert groups[select_representatives(vectors, np.where(groups == 3, 1, 0.01), 1)] == [3]
    assert sorted(select_representatives(vectors, np.zeros(80), 1000)) == list(range(80))


def test_suggestions_are_the_models_and_skip_blank_and_duplicate_rows(detector):
    texts = ["play some jazz", "Play some JAZZ!", "", "will it rain", "book a table for 2", "book a table for 4"]
    suggestions = suggest_labels(detector, [Row(text, {}) for text in texts])
    assert sorted(item.row_index for item in suggestions) == [0, 3, 4]
    for item in suggestions:
        result = detector(texts[item.row_index])
        assert (item.intents, item.runner_up) == (result["intents"], result["labels"][len(result["intents"])])


def test_uncertain_rows_come_before_confident_ones(detector):
    texts = [row.text for row in ROWS[::6]] + ["play the weather table"]
    assert suggest_labels(detector, [Row(text, {}) for text in texts], list(PHRASES), 1)[0].row_index == len(texts) - 1


def test_flipped_labels_come_first_even_if_they_have_copies(detector):
    rows = [*ROWS, *[ROWS[40]._replace(text="is it sunny there", intents=("book_table",))] * 5]
    rows[3], rows[70] = rows[3]._replace(intents=("get_weather",)), rows[70]._replace(intents=())
    suggestions = suggest_corrections(detector, rows)
    expected = {3: "play_music", 70: "book_table"} | dict.fromkeys(range(len(ROWS), len(rows)), "get_weather")
    assert {item.row_index: item.runner_up for item in suggestions[:7]} == expected
    assert sorted(item.row_index for item in suggestions) == list(range(len(rows)))


def test_a_file_with_one_intent_has_no_runner_up(detector):
    assert {item.runner_up_score for item in suggest_corrections(detector, ROWS[:5])} == {None}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_labeled_file_keeps_every_row_and_label(trained, tmp_path, suffix):
    rows = [*ROWS, ROWS[0], Example("hello there", ()), Example("play jazz, book lunch", ("play_music", "book_table"))]
    reviewed = run_review(trained, write_rows(tmp_path / "rows.jsonl", rows), tmp_path / f"review{suffix}")
    assert sorted(reviewed) == sorted(rows)


def test_ignore_labels_count_and_exclude(trained, tmp_path):
    source = write_rows(tmp_path / "rows.jsonl", [row._replace(intents=("old",)) for row in ROWS])
    first = run_review(trained, source, tmp_path / "1.csv", "--ignore-labels", "--count", "10")
    second = run_review(trained, source, tmp_path / "2.csv", "--ignore-labels", "--exclude", str(tmp_path / "1.csv"))
    assert len(first) == 10
    assert sorted(row.text for row in first + second) == sorted(row.text for row in ROWS)
    assert all("old" not in row.intents for row in first + second)


def test_an_empty_label_column_means_unlabeled(trained, tmp_path):
    source = write_rows(tmp_path / "rows.jsonl", [Example("play some jazz", ())])
    assert run_review(trained, source, tmp_path / "review.csv") == [Example("play some jazz", ("play_music",))]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_other_columns_are_kept_and_not_read_as_text_or_intents(tmp_path, suffix):
    examples = [Example("hello", ("greet",), ("Hi!", "two\nlines")), Example("bye", (), ("[x]",))]
    columns = {"id": 7, "Category": "old", "intent_2": "old", "paid": 1, "urgent": 0, "score": 3, "tags": ["a"]}
    assert read_examples(write_table(tmp_path / f"review{suffix}", examples, columns)) == examples
    row = next(intentspace.data.read_rows(tmp_path / f"review{suffix}"))
    assert (row.columns["id"], row.columns["input_Category"], row.columns["input_score"]) == ("7", "old", "3")


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.text("ab1=+-@\"',;\t\n é😀", min_size=1).filter(str.strip),
            st.lists(st.sampled_from(["a", "b c", "x, y", "C++", "p;q", "-z", "1", "0", "[k]", "=f"]), unique=True),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_the_table_reads_back_as_it_was_written(tmp_path_factory, suffix, pairs):
    examples = [Example(text, tuple(intents)) for text, intents in pairs]
    reread = read_examples(write_table(tmp_path_factory.mktemp("table") / f"review{suffix}", examples))
    assert [(row.text.split(), row.intents) for row in reread] == [(row.text.split(), row.intents) for row in examples]


def test_texts_never_become_formulas_or_numbers(tmp_path):
    examples = [Example(text, ("a",)) for text in ("=1+1", "007", "#N/A", "bell\a")]
    sheet = openpyxl.load_workbook(write_table(tmp_path / "review.xlsx", examples))["review"]
    assert [(x.value, x.data_type) for x in sheet["A"][1:]] == [(x, "s") for x in ("=1+1", "007", "#N/A", "bell ")]
    with write_table(tmp_path / "review.csv", examples).open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["text"] == "'=1+1"


def test_a_long_text_is_whole_in_csv_and_cut_with_a_warning_in_excel(tmp_path, caplog):
    examples = [Example("word " * 40_000 + "end", ("a",))]
    assert read_examples(write_table(tmp_path / "review.csv", examples)) == examples
    assert len(read_examples(write_table(tmp_path / "review.xlsx", examples))[0].text) == 32_767
    assert "Cell A2 is cut" in caplog.text


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_table_goes_beside_a_file_that_needs_reader_options(tmp_path, suffix):
    examples = [Example("où est ma commande", ("track", "greet"), ("Bonjour",))]
    options = ReaderOptions(text_column="body", label_column="topic", encoding="cp1252", label_separator="/")
    assert read_examples(write_table(tmp_path / f"review{suffix}", examples), options) == examples
