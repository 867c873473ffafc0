import csv
import json
import shutil
import stat
import subprocess
import sys

import datasets
import pytest
import torch
from conftest import PHRASES, ROWS, get_error_message, run_cli, write_rows

from intentspace.data import Example
from intentspace.pretrained.loading import load_model


@pytest.fixture
def rows(tmp_path):
    return write_rows(tmp_path / "rows.jsonl", ROWS)


@pytest.fixture
def train(encoder, tmp_path):
    return ["train", "--encoder", encoder, "--steps", 2, "--output-dir", tmp_path / "model"]


def test_help_imports_nothing_heavy():
    code = "import sys, intentspace.cli as c; c.build_parser(); print({'torch', 'numpy', 'datasets'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_training_holds_out_validation_reads_a_labels_file_and_leaves_only_the_model(train, rows, tmp_path):
    labels = tmp_path / "labels.yml"
    labels.write_text("Play Music: start a song\nset_alarm:\ncancel:\n  examples: [cancel it]\n")
    run_cli(*train, "--train-file", rows, "--labels-file", labels)
    config = load_model(tmp_path / "model").config
    assert list(config.label2id) == ["book_table", "get_weather", "play_music", "set_alarm", "cancel"]
    assert (config.unseen, config.intents[2]["description"]) == (["set_alarm"], "start a song")
    assert "exact_match" in config.provenance["metrics"]["validation"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.yml", "model", "rows.jsonl"]


def test_labels_typed_in_another_case_are_the_same_intent(train, tmp_path):
    typed = [*ROWS, Example("play it", ("Play Music",)), Example("up", ("level_1",)), Example("down", ("level_-1",))]
    run_cli(*train, "--train-file", write_rows(tmp_path / "typed.jsonl", typed))
    assert set(load_model(tmp_path / "model").config.label2id) == {*PHRASES, "level_1", "level_-1"}


def test_a_model_is_never_overwritten_unasked_and_other_files_never(train, rows, tmp_path):
    run_cli(*train, "--train-file", rows)
    before = (tmp_path / "model" / "model.safetensors").read_bytes()
    assert "--overwrite" in get_error_message(*train, "--train-file", rows, "--seed", 1)
    run_cli(*train, "--train-file", rows, "--seed", 1, "--overwrite")
    assert (tmp_path / "model" / "model.safetensors").read_bytes() != before
    assert "holds other files" in get_error_message(
        *train, "--train-file", rows, "--overwrite", "--output-dir", tmp_path
    )


def test_a_full_disk_while_saving_leaves_the_earlier_model(train, rows, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(28, "No space left on device")

    run_cli(*train, "--train-file", rows)
    before = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    monkeypatch.setattr("transformers.PreTrainedModel.save_pretrained", fail)
    assert "No space" in get_error_message(*train, "--train-file", rows, "--seed", 1, "--overwrite")
    assert {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()} == before


@pytest.mark.parametrize("form", ["saved", "parquet"])
def test_a_local_dataset_with_class_ids_trains_on_their_names(train, tmp_path, form):
    names = ["play_music", "get_weather", "book_table"]
    columns = {"sentence": [row.text for row in ROWS], "label": [names.index(row.intents[0]) for row in ROWS]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("label", datasets.ClassLabel(names=names))
    if form == "saved":
        datasets.DatasetDict(train=dataset).save_to_disk(tmp_path / "data")
    else:
        dataset.to_parquet(tmp_path / "data" / "train.parquet")
    run_cli(*train, "--dataset", tmp_path / "data", "--unseen", "book_table")
    config = load_model(tmp_path / "model").config
    assert (list(config.label2id), config.unseen) == (names, ["book_table"])


def test_predict_writes_one_json_line_for_each_text(trained, capfd):
    run_cli("predict", "--exact", "--model", trained, "--labels", "PlayMusic, get weather", "play some jazz", "")
    assert [json.loads(line)["intents"] for line in capfd.readouterr().out.splitlines()] == [["PlayMusic"], []]


def test_predict_shows_a_table_on_a_terminal(trained, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    run_cli("predict", "--exact", "--model", trained, "[bold]play some jazz")
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("Evidence", "[bold]play some jazz", "play_music"))


def test_predict_keeps_a_spreadsheets_rows_and_columns(trained, tmp_path):
    (tmp_path / "in.csv").write_text("id;Message\n007;will it rain\n8;\n=1+1;book a table\n")
    run_cli("predict", "--exact", "--model", trained, "--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv")
    actual = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["id"], row["intents"]) for row in actual] == [
        ("007", "get_weather"),
        ("8", ""),
        ("'=1+1", "book_table"),
    ]


def test_evaluate_takes_label_names_in_any_spelling_and_writes_both_reports(trained, tmp_path, capsys):
    test = [
        Example("play some jazz", ("PlayMusic",)),
        Example("will it rain", ("book_table",)),
        Example("set", ("set_alarm",)),
    ]
    path = write_rows(tmp_path / "test.jsonl", test)
    run_cli("evaluate", "--exact", "--model", trained, "--test-file", path, "--output-dir", tmp_path / "report")
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert (report["rows"], report["unseen"]) == (3, ["set_alarm"])
    assert (report["per_intent"]["play_music"]["f1"], report["per_intent"]["book_table"]["recall"]) == (1, 0)
    assert "get_weather" in capsys.readouterr().out
    assert "will it rain" in (tmp_path / "report" / "report.html").read_text()


def test_evaluate_can_score_the_unseen_intents_alone(trained, tmp_path):
    path = write_rows(tmp_path / "test.jsonl", [*ROWS[:5], Example("play some jazz", ("set_alarm",))])
    run_cli("evaluate", "--exact", "--model", trained, "--test-file", path, "--unseen-only", "--output-dir", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["rows"], report["metrics"]["accuracy"]) == (1, 1)


def test_mistakes_give_one_line(trained, train, rows, tmp_path):
    (tmp_path / "broken.jsonl").write_text('{"text": "a", "intents": []}\n{"text": \n')
    (tmp_path / "labels.yml").write_text("a:\n  exampels: [x]\n")
    assert "broken.jsonl, line 2" in get_error_message(*train, "--train-file", tmp_path / "broken.jsonl")
    assert "labels.yml" in get_error_message(*train, "--train-file", rows, "--labels-file", tmp_path / "labels.yml")
    assert "Nothing to learn from" in get_error_message(*train)
    assert "mixsnips" in get_error_message(*train, "--dataset", "mixsnip")
    assert "no preset 'big'" in get_error_message(*train, "--train-file", rows, "--preset", "big")
    assert "--family" in get_error_message(*train, "--train-file", rows, "--preset", "cdssm")
    assert "--labels" in get_error_message("predict", "hello")
    assert "either texts or --input" in get_error_message("predict", "--model", trained)
    assert "no model here" in get_error_message("predict", "--model", tmp_path / "nothing", "hello")
    assert "between 0 and 1" in get_error_message("predict", "--exact", "--model", trained, "--threshold", 7, "hello")


@pytest.mark.parametrize("command", ["train", "export"])
def test_overwriting_replaces_only_the_products_files(train, rows, trained, tmp_path, command, monkeypatch):
    directory = tmp_path / "model"
    arguments = {"train": [*train, "--train-file", rows], "export": ["export", "--model", trained]}[command]
    run_cli(*arguments, "--output-dir", directory)
    product = directory / {"train": "model.safetensors", "export": "model.onnx"}[command]
    product.write_text("stale")
    kept = dict.fromkeys([".git/HEAD", "report/report.html", "README.md", "my_script.py"], "the user's")
    for name, content in (kept := kept | {"rows.jsonl": rows.read_text()}).items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(content)
    monkeypatch.chdir(directory)
    run_cli(*arguments, "--output-dir", ".", "--overwrite")
    assert {name: (directory / name).read_text() for name in kept} == kept
    assert product.stat().st_size > 1000
    assert len({stat.S_IMODE(path.stat().st_mode) for path in directory.glob("[!.]*.*")}) == 1


def test_a_corrupt_checkpoint_gives_one_line_and_overwrite_replaces_it(train, rows, tmp_path):
    (tmp_path / "model.checkpoint").write_bytes(b"PK\x03\x04 truncated")
    message = get_error_message(*train, "--train-file", rows)
    assert all(words in message for words in ("model.checkpoint", "corrupt", "--overwrite"))
    run_cli(*train, "--train-file", rows, "--overwrite")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "rows.jsonl"]


def test_the_output_is_checked_before_the_model_is_loaded(rows, tmp_path):
    absent, output = tmp_path / "absent", rows / "output"
    for arguments in (
        ["train", "--encoder", absent, "--train-file", rows, "--output-dir", output],
        ["export", "--model", absent, "--output-dir", output],
        ["evaluate", "--model", absent, "--test-file", rows, "--output-dir", output],
    ):
        assert str(rows) in get_error_message(*arguments)


@pytest.mark.parametrize("value", ["high", "nan", "0,5"])
def test_a_threshold_that_is_not_a_number_gives_one_line(trained, rows, value):
    for arguments in (["predict", "hello"], ["evaluate", "--test-file", rows]):
        assert "--threshold must be a number" in get_error_message(*arguments, "--model", trained, "--threshold", value)


def test_messages_name_flags(trained, train, rows, tmp_path):
    (tmp_path / "vectors.txt").write_text("a 1 2\n")
    train = [*train, "--train-file", rows]
    assert "--device 'cuda:99'" in get_error_message("predict", "--model", trained, "--device", "cuda:99", "hello")
    assert "--device 'gpu'" in get_error_message(*train, "--device", "gpu")
    assert "--preset" in get_error_message(*train, "--encoder", tmp_path / "vectors.txt")
    assert "--preset" in get_error_message(*train, "--variant", "two-stage")
    assert "--preset" in get_error_message(*train, "--preset", "paper", "--unlabeled-file", rows)
    assert "--learning-rate" in get_error_message(*train, "--learning-rate", 1e30, "--steps", 5)


def test_a_corrupt_model_gives_one_line(trained, encoder, tmp_path):
    directory, model = shutil.copytree(trained, tmp_path / "model"), load_model(trained)
    (directory / "tokenizer.json").write_bytes((trained / "tokenizer.json").read_bytes()[:999])
    assert "its tokenizer does not load" in get_error_message("predict", "--model", directory, "hello")
    torch.nn.init.constant_(model.prototypes, torch.nan)
    model.save_pretrained(directory)
    assert "prototypes holds NaN" in get_error_message("predict", "--model", directory, "hello")
    assert "not an intentspace model" in get_error_message("predict", "--model", encoder, "hello")
