import json

import datasets
import pandas as pd
import pytest

import intentspace
from intentspace.cli import main
from intentspace.data import Example, ReaderOptions, Splits
from intentspace.evaluation import evaluate

ROWS = [
    {"text": "play some jazz", "intent": "PlayMusic"},
    {"text": "will it rain", "intent": "get weather"},
    {"text": "book a table", "intent": "get weather"},
]

# Excerpts of the reports that version 0.1.0 wrote.
RELEASED_REPORTS = {
    "report.json": json.dumps({"rows": 9, "per_intent": {}, "worst_errors": [], "threshold_curve": []}, indent=2),
    "report.html": '<section id="advice">\n  <h2>What to fix</h2><svg aria-label="t-SNE map of utterances and labels">',
}


@pytest.fixture(scope="module")
def detect(trained):
    return intentspace.load(trained, exact=True)


def fail_if_called(*args, **kwargs):
    pytest.fail("The detector was called.")


@pytest.mark.parametrize("convert", [list, pd.DataFrame, datasets.Dataset.from_list])
def test_rows_in_memory_are_scored_with_the_model_s_label_spelling(detect, convert):
    evaluation = evaluate(detect, convert(ROWS), multi_label=False)
    assert evaluation.metrics["micro_f1"] == pytest.approx(2 / 3)
    assert set(evaluation.labels) == {"play_music", "get_weather", "book_table", "set_alarm"}


def test_the_model_and_the_data_can_be_paths(trained, tmp_path):
    (tmp_path / "test.csv").write_text("a,b\nplay some jazz,play_music\nwill it rain,book_table\n")
    options = ReaderOptions(text_column="a", label_column="b")
    evaluation = evaluate(str(trained), tmp_path / "test.csv", multi_label=False, reader_options=options)
    assert evaluation.metrics["exact_match"] == 0.5


def test_splits_offer_only_their_own_labels(detect):
    splits = datasets.DatasetDict(validation=datasets.Dataset.from_list(ROWS))
    assert set(evaluate(detect, splits, split="validation").labels) == {"play_music", "get_weather"}
    with pytest.raises(ValueError, match="no test rows.*`split`"):
        evaluate(detect, splits)


def test_given_labels_and_decision_options_override_the_model_s(detect):
    evaluation = evaluate(detect, ROWS, ["PLAY MUSIC", "book_table"], threshold=0, multi_label=False)
    assert [len(intents) for intents in evaluation.predictions] == [1, 1, 1]
    assert evaluation.per_intent["PLAY MUSIC"].recall == 1
    assert evaluation.intent_tags == {"get weather": "unknown"}


def test_unseen_only_matches_the_unseen_labels_in_any_spelling(detect):
    seen, unseen = Example("play some jazz", ("PlayMusic",)), Example("set", ("SetAlarm",))
    splits = Splits(["PlayMusic", "SetAlarm"], train=[seen], test=[seen, unseen])
    evaluation = evaluate(detect, splits, unseen_only=True)
    assert evaluation.predictions == [["set_alarm"]]
    with pytest.raises(ValueError, match="`unseen_only`: no row"):
        evaluate(detect, ROWS, unseen_only=True)


@pytest.mark.parametrize("name", ["report.html", "report.json"])
@pytest.mark.parametrize("content", [b"", b"<h1>Sales</h1>", b'{"metrics": {}}', b"\xff\xfe\x00"])
def test_an_unrelated_report_is_kept_and_rejected_before_inference(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FileExistsError, match=f"{name}: is not an intentspace report"):
        evaluate(fail_if_called, ROWS, output_dir=tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: content}


def test_an_output_directory_below_a_file_is_rejected_before_inference(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="file: is not a directory"):
        evaluate(fail_if_called, ROWS, output_dir=tmp_path / "file" / "report")


def test_earlier_reports_are_replaced_and_other_files_are_kept(detect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in (RELEASED_REPORTS | {"notes.txt": "mine"}).items():
        (tmp_path / name).write_text(content)
    for row_count in (2, 3):
        evaluate(detect, ROWS[:row_count], output_dir=".")
        assert json.loads((tmp_path / "report.json").read_text())["rows"] == row_count
        assert f"{row_count} messages" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_baseline_is_scored_as_it_would_be_alone_with_its_own_threshold(detect, trained):
    baseline = intentspace.load(trained, exact=True)
    baseline.model.config.threshold = 1.0
    evaluation = evaluate(detect, ROWS, baseline=baseline, multi_label=False)
    assert evaluation.baseline.metrics == evaluate(baseline, ROWS, multi_label=False).metrics
    assert (evaluation.comparison.fixed, evaluation.comparison.broken) == ([0, 1], [])


@pytest.mark.parametrize("labels", [None, ["PLAY MUSIC", "GetWeather", "booktable"]])
def test_a_baseline_matches_itself_under_any_label_spelling(detect, trained, labels):
    evaluation = evaluate(detect, ROWS, labels, baseline=trained, multi_label=False)
    assert evaluation.baseline.predictions == evaluation.predictions
    assert (evaluation.comparison.changed_intents, evaluation.comparison.p_value) == ({}, 1)


def test_the_command_compares_with_a_baseline(trained, tmp_path, capsys):
    (tmp_path / "test.json").write_text(json.dumps(ROWS))
    flags = f"--model {trained} --baseline {trained} --test-file {tmp_path / 'test.json'} --output-dir {tmp_path}"
    main(["evaluate", "--exact", *flags.split()])
    assert "No significant difference from the baseline: 0 fixed, 0 broken" in capsys.readouterr().out
    assert json.loads((tmp_path / "report.json").read_text())["comparison"]["p_value"] == 1


def test_a_baseline_with_fixed_outputs_is_offered_only_its_own_labels(detect, trained, monkeypatch):
    baseline = intentspace.load(trained, exact=True)
    monkeypatch.setattr(baseline.model.head, "reads_labels", False)
    assert evaluate(detect, ROWS, ["PlayMusic", "cancel"], baseline=baseline).baseline.labels == ["PlayMusic"]
    with pytest.raises(ValueError, match="`baseline` can score none"):
        evaluate(detect, ROWS, ["cancel"], baseline=baseline)


def test_both_models_get_each_row_s_context_if_any_row_has_one(detect, monkeypatch):
    contexts, call_detector = [], type(detect).__call__

    def record_context(*args, **kwargs):
        contexts.append(kwargs.get("context"))
        return call_detector(*args, **kwargs)

    monkeypatch.setattr(type(detect), "__call__", record_context)
    evaluate(detect, ROWS)
    evaluate(detect, [ROWS[0] | {"context": ["hello", "how can I help?"]}, ROWS[1]], baseline=detect)
    assert contexts == [None, *[[["hello", "how can I help?"], []]] * 2]
