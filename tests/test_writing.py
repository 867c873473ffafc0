import csv
import datetime
import errno
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intentspace.data import Row, atomic_directory, atomic_file, check_output_directory, read_rows, write_results

seeded = settings(derandomize=True, deadline=None, max_examples=50, database=None)
cells = st.text(st.sampled_from(list("a1é😀 ,;\t\r\n\"'=+-@\u2028")), max_size=8)
RESULT = {"sequence": "hi", "labels": ["a", "b", "c"], "scores": [0.9, 0.6, 0.1], "intents": ["a", "b"]}


def pair_with_result(*rows):
    return [(Row("hi", columns), RESULT) for columns in rows]


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def read_table(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize("output", [None, Path("/dev/stdout")])
def test_standard_output_gets_json_lines_after_what_is_there(capfd, output):
    print("before")
    write_results(pair_with_result({"id": 1}), output)
    assert capfd.readouterr().out.splitlines() == ["before", json.dumps({"id": 1} | RESULT)]


def test_a_clashing_column_is_kept_under_another_name(tmp_path):
    write_results(pair_with_result({"intents": ["gold"], "input_intents": "older"}), tmp_path / "a.jsonl")
    assert read_json_lines(tmp_path / "a.jsonl") == [
        {"input_input_intents": ["gold"], "input_intents": "older"} | RESULT
    ]


def test_values_that_json_lacks_are_written_as_valid_json(tmp_path):
    columns = {"day": datetime.date(2024, 5, 1), "gaps": [float("nan")], "half": "\ud83d"}
    write_results(pair_with_result(columns), tmp_path / "a.jsonl")
    assert read_json_lines(tmp_path / "a.jsonl") == [{"day": "2024-05-01", "gaps": [None], "half": "\ud83d"} | RESULT]


def test_csv_has_every_column_of_every_row_and_opens_in_excel(tmp_path):
    write_results(pair_with_result({"intents": ["é"]}, {"late": -3.5, "intents": None}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert read_table(tmp_path / "a.csv") == [
        ["input_intents", "late", "intents", "scores", "best_label", "best_score"],
        ['["é"]', "", "a; b", "0.9000; 0.6000", "a", "0.9000"],
        ["", "-3.5", "a; b", "0.9000; 0.6000", "a", "0.9000"],
    ]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-1+A1", "-2+3", "+447911123456+A1", "@SUM(A1)", " =A1", "\t=A1"])
def test_no_header_cell_or_intent_runs_as_a_formula(tmp_path, formula):
    result = {"labels": [formula], "scores": [1.0], "intents": [formula]}
    write_results([(Row("", {formula: formula}), result)], tmp_path / "a.csv")
    safe = f"'{formula}"
    assert read_table(tmp_path / "a.csv") == [
        [safe, "intents", "scores", "best_label", "best_score"],
        [safe, safe, "1.0000", safe, "1.0000"],
    ]


def test_an_unknown_suffix_is_refused_before_any_row_is_consumed(tmp_path):
    pairs = iter(pair_with_result({}))
    with pytest.raises(ValueError, match="a.xlsx"):
        write_results(pairs, tmp_path / "a.xlsx")
    assert list(pairs) and not list(tmp_path.iterdir())


def test_the_output_may_be_the_input(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text\n" + "hello\n" * 5000)
    write_results(((row, RESULT) for row in read_rows(path)), path)
    assert read_table(path)[1:] == [["hello", "a; b", "0.9000; 0.6000", "a", "0.9000"]] * 5000


@seeded
@given(st.lists(st.dictionaries(cells, cells | st.integers() | st.none(), max_size=3), max_size=5))
def test_json_lines_has_one_line_a_row_with_its_columns(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("out") / "a.jsonl"
    write_results(pair_with_result(*rows), path)
    assert read_json_lines(path) == [row | RESULT for row in rows]


@seeded
@given(st.lists(cells, max_size=5), st.sampled_from([("a.csv", ","), ("a.tsv", "\t")]))
def test_any_cell_comes_back_whole_and_inert(tmp_path_factory, texts, kind):
    name, delimiter = kind
    path = tmp_path_factory.mktemp("out") / name
    write_results(pair_with_result(*({"text": text} for text in texts)), path)
    for text, (cell, *_) in zip(texts, read_table(path, delimiter)[1:], strict=True):
        assert cell in (text, f"'{text}")
        assert not cell.lstrip().startswith(tuple("=+-@")) or set(cell.strip()[1:]) <= set("1,")


@pytest.fixture(params=["file", "directory"])
def existing_output(request, tmp_path):
    """An atomic writer, an existing path for it, and a function from that path to the file with the content."""
    path = tmp_path / "kept"
    if request.param == "file":
        path.write_text("old")
        return atomic_file, path, lambda file: file
    path.mkdir()
    (path / "weights").write_text("old")
    return atomic_directory, path, lambda directory: directory / "weights"


def test_success_replaces_through_a_link_and_keeps_permissions(tmp_path, existing_output):
    atomic, path, get_content_file = existing_output
    path.chmod(0o750)
    (tmp_path / "link").symlink_to(path)
    with atomic(tmp_path / "link") as temporary_path:
        get_content_file(temporary_path).write_text("new")
        assert get_content_file(path).read_text() == "old"
    assert get_content_file(path).read_text() == "new" and path.stat().st_mode & 0o777 == 0o750
    assert (tmp_path / "link").is_symlink() and sorted(tmp_path.iterdir()) == [path, tmp_path / "link"]


def test_something_new_gets_its_parents_and_the_usual_permissions(tmp_path, existing_output):
    atomic, path, get_content_file = existing_output
    with atomic(tmp_path / "a/b") as temporary_path:
        get_content_file(temporary_path).write_text("new")
    assert (tmp_path / "a/b").stat().st_mode == path.stat().st_mode


def test_a_full_disk_leaves_the_old_content_and_nothing_else(tmp_path, existing_output):
    atomic, path, get_content_file = existing_output
    with pytest.raises(OSError, match="No space.*kept'"), atomic(path) as temporary_path:
        get_content_file(temporary_path).write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert get_content_file(path).read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_kill_leaves_the_old_content_and_a_hidden_temporary_path(tmp_path, existing_output):
    atomic, path, get_content_file = existing_output
    script = f"import os, sys, intentspace.data as f\nwith f.{atomic.__name__}(sys.argv[1]): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert get_content_file(path).read_text() == "old"
    assert [each.suffix for each in tmp_path.glob(".*")] == [".partial"]


def list_tree(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def model_directory(tmp_path):
    for name in ("config", "weights", "stale", "train.csv", ".git/objects/a", "onnx/graph", "onnx/notes"):
        (path := tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old")
    return tmp_path / "model"


USER_FILES = dict.fromkeys(["train.csv", ".git/objects/a", "onnx/notes"], "old")
NEW_FILES = dict.fromkeys(["config", "weights", "onnx/graph"], "new")


def save_model(path):
    with atomic_directory(path, obsolete=["stale", "config", "absent"]) as staging_directory:
        (staging_directory / "onnx").mkdir()
        for name, content in NEW_FILES.items():
            (staging_directory / name).touch(0o600)
            (staging_directory / name).write_text(content)


@pytest.mark.parametrize("missing", [None, "renameat2", "hard links"])
def test_only_staged_and_obsolete_files_change(model_directory, monkeypatch, missing):
    def refuse_link(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    if missing:
        monkeypatch.setattr(*(("os.link", refuse_link) if missing == "hard links" else ("ctypes.CDLL", lambda _: None)))
    (model_directory / "link").symlink_to("nowhere")
    (model_directory / "train.csv").chmod(0o400)
    (model_directory / ".git/objects").chmod(0o500)
    kept = [model_directory / name for name in (".", "link", ".git/objects", *USER_FILES)]
    before = [path.lstat()[:2] for path in kept]  # mode and inode
    save_model(model_directory)
    assert list_tree(model_directory) == USER_FILES | NEW_FILES
    assert [path.lstat()[:2] for path in kept] == before
    assert list(model_directory.parent.iterdir()) == [model_directory]


@pytest.mark.parametrize("name", ["model", "new"])
def test_staged_files_get_the_mode_of_the_umask(model_directory, name):
    save_model(model_directory.with_name(name))
    assert (model_directory.with_name(name) / "weights").stat().st_mode == (
        model_directory / "train.csv"
    ).stat().st_mode


def test_every_step_of_a_save_leaves_all_old_or_all_new_files(model_directory):
    states = [list_tree(model_directory)]

    def record_state(frame, event, function):
        if event == "c_return" and getattr(function, "__module__", None) == "posix":
            states.append(list_tree(model_directory))

    sys.setprofile(record_state)
    try:
        save_model(model_directory)
    finally:
        sys.setprofile(None)
    assert [state for state, _ in itertools.groupby(states)] == [states[0], USER_FILES | NEW_FILES]


def test_a_staged_file_never_replaces_a_directory(model_directory):
    before = list_tree(model_directory)
    with pytest.raises(OSError, match="onnx"), atomic_directory(model_directory) as staging_directory:
        (staging_directory / "config").write_text("new")
        (staging_directory / "onnx").write_text("new")
    assert list_tree(model_directory) == before


@pytest.mark.parametrize("name", ["", "..", "../outside"])
def test_obsolete_names_stay_inside_the_directory(model_directory, name):
    (model_directory.parent / "outside").write_text("old")
    before = list_tree(model_directory.parent)
    with pytest.raises(ValueError, match="obsolete"), atomic_directory(model_directory, [name]):
        pass
    assert list_tree(model_directory.parent) == before


def test_the_working_directory_can_be_the_output(model_directory, monkeypatch):
    monkeypatch.chdir(model_directory)
    save_model(".")
    assert Path.cwd() == model_directory and list_tree(Path()) == USER_FILES | NEW_FILES


@pytest.mark.parametrize("name", ["weights", "weights/model", "a" * 300])
def test_an_unusable_output_directory_fails_the_check(model_directory, name):
    with pytest.raises(OSError, match=name):
        check_output_directory(model_directory / name)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "results")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_results(pair_with_result({"id": 1}), pipe)
        assert json.loads(reader.read()) == {"id": 1} | RESULT
    assert pipe.is_fifo() and list(tmp_path.iterdir()) == [pipe]


@pytest.mark.parametrize("cell", ["+447911123456", "+1 (555) 010-4477", "-3.5", "+2", "-"])
def test_a_cell_that_cannot_run_as_a_formula_is_unchanged(tmp_path, cell):
    write_results(pair_with_result({"phone": cell}), tmp_path / "a.csv")
    assert read_table(tmp_path / "a.csv")[1][0] == cell


def test_csv_has_the_span_of_each_intent(tmp_path):
    result = RESULT | {"spans": {"b": {"start": 0, "end": 2, "text": "hi"}, "a": None}}
    write_results([(Row("hi", {"spans": "mine"}), result)], tmp_path / "a.csv")
    row = dict(zip(*read_table(tmp_path / "a.csv"), strict=True))
    assert (row["input_spans"], row["intents"], row["spans"]) == ("mine", "a; b", "; hi")


def test_csv_has_the_best_label_of_a_rejected_row_and_the_review_flag(tmp_path):
    rejected = {"labels": ["b", "a"], "scores": [0.3, 0.1], "intents": [], "needs_review": True}
    top_one = {"labels": ["a"], "scores": [0.9], "intents": ["a", "b"], "needs_review": False}
    write_results([(Row("hi", {}), rejected), (Row("ho", {}), top_one)], tmp_path / "a.csv")
    assert read_table(tmp_path / "a.csv") == [
        ["intents", "scores", "best_label", "best_score", "needs_review"],
        ["", "", "b", "0.3000", "TRUE"],
        ["a; b", "0.9000; ", "a", "0.9000", "FALSE"],
    ]
