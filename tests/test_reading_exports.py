import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intentspace.data import Example, ReaderOptions, load_splits, read_examples, read_rows

TEXTS = ["pay my gas bill", "settle up"]
IN_SCOPE = [Example(text, ("pay",)) for text in TEXTS]
EXAMPLES = [*IN_SCOPE, Example("moo", ())]
ROWS = [{"text": text, "intent": "pay", "entities": []} for text in TEXTS]
PARTS = [[{"text": "pay my "}, {"text": "gas", "alias": "utility"}, {"text": " bill"}], [{"text": "settle up"}]]
LEX_INTENT = {"name": "pay", "sampleUtterances": ["pay my {GasBill}", "settle up"]}
LEX_INTENT["slots"] = [{"name": "GasBill", "sampleUtterances": ["the {GasBill}"]}]


def build_task(text, *annotations):
    return {"data": {"body": text}, "annotations": list(annotations), "predictions": [build_annotation("guess")]}


def build_annotation(*choices, control="topic", **fields):
    return {"result": [{"from_name": control, "value": {"choices": choices}}] if choices else [], **fields}


EXPORTS = {
    "tag and patterns": ({"a.json": {"intents": [{"tag": "pay", "patterns": TEXTS, "responses": ["ok"]}]}}, IN_SCOPE),
    "Rasa JSON": (
        {"a.json": {"rasa_nlu_data": {"common_examples": [*ROWS, {"text": "gas"}, {"text": "x", "intent": "a+b"}]}}},
        [*IN_SCOPE, Example("x", ("a", "b"))],
    ),
    "Rasa project": (
        {
            "config.yml": "language: en",
            "data/a.json": {"rasa_nlu_data": {"common_examples": ROWS[:1]}},
            "data/b.yml": "nlu:\n- intent: pay\n  examples: |\n    - settle up\n",
            "tests/a.json": {"rasa_nlu_data": {"common_examples": ROWS}},
        },
        IN_SCOPE,
    ),
    "LUIS": (
        {"a.json": {"luis_schema_version": "7.0.0", "utterances": [*ROWS, {"text": "moo", "intent": "None"}]}},
        EXAMPLES,
    ),
    "CLU": ({"a.json": {"assets": {"utterances": [*ROWS, {"text": "moo", "intent": "None"}]}}}, EXAMPLES),
    "Watson": (
        {"a.json": {"intents": [{"intent": "pay", "examples": ROWS}], "counterexamples": [{"text": "moo"}]}},
        EXAMPLES,
    ),
    "Lex V1 intent": ({"a.json": {"metadata": {}, "resource": LEX_INTENT}}, IN_SCOPE),
    "Lex V1 bot": ({"a.json": {"resource": {"name": "bot", "intents": [LEX_INTENT]}}}, IN_SCOPE),
    "Lex V2": (
        {
            "Manifest.json": {"metaData": {"fileFormat": "LexJson"}},
            "bot/BotLocales/en_US/Intents/FallbackIntent/Intent.json": {"name": "Fallback", "sampleUtterances": None},
            "bot/BotLocales/en_US/Intents/pay/Intent.json": {
                "name": "pay",
                "sampleUtterances": [{"utterance": text} for text in LEX_INTENT["sampleUtterances"]],
            },
            "bot/BotLocales/en_US/Intents/pay/Slots/GasBill/Slot.json": {
                "name": "GasBill",
                "valueElicitationSetting": {"sampleUtterances": [{"utterance": "the {GasBill}"}]},
            },
        },
        IN_SCOPE,
    ),
    "Dialogflow ES": (
        {
            "agent.json": {"language": "en"},
            "entities/utility_entries_en.json": [{"value": "gas", "synonyms": ["gas"]}],
            "intents/a [1].json": {"name": "pay", "fallbackIntent": False},
            "intents/a [1]_usersays_en.json": [{"data": parts} for parts in PARTS],
            "intents/z.json": {"name": "Default Fallback Intent", "fallbackIntent": True},
            "intents/z_usersays_en-gb.json": [{"data": [{"text": "@sys.any:moo"}], "isTemplate": True}],
        },
        EXAMPLES,
    ),
    "Dialogflow CX": (
        {
            "intents/a/a.json": {"name": "5f1c", "displayName": "pay"},
            "intents/a/trainingPhrases/en.json": {"trainingPhrases": [{"parts": parts} for parts in PARTS]},
            "intents/z/z.json": {"displayName": "Default Negative Intent", "isFallback": True},
            "intents/z/trainingPhrases/en.json": {"trainingPhrases": [{"parts": [{"text": "moo"}]}]},
        },
        EXAMPLES,
    ),
    "Label Studio": (
        {
            "a.json": [
                build_task(TEXTS[0], build_annotation("pay", ground_truth=True), build_annotation("greet")),
                build_task(TEXTS[1], build_annotation("pay"), build_annotation(was_cancelled=True)),
                build_task("moo", build_annotation()),
                build_task("not annotated yet"),
            ]
        },
        EXAMPLES,
    ),
}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return directory


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("vendor", EXPORTS)
def test_an_export_is_read_as_a_file_a_directory_or_a_zip(tmp_path, vendor):
    files, expected = EXPORTS[vendor]
    nested = {f"export/{name}": content for name, content in files.items()} | {"__MACOSX/export/._a.json": "\0"}
    paths = [
        write_files(tmp_path / "a", files),
        write_zip(tmp_path / "a.zip", files),
        write_zip(tmp_path / "b.ZIP", nested),
    ]
    for path in paths + [tmp_path / "a/a.json"] * (len(files) == 1):
        assert read_examples(path) == load_splits(path).train == expected


def test_a_task_without_annotation_is_a_row_but_not_an_example(tmp_path, caplog):
    path = write_files(tmp_path, EXPORTS["Label Studio"][0]) / "a.json"
    assert (len(list(read_rows(path))), len(read_examples(path))) == (4, 3)
    assert "task 4: skipped because it has no annotation" in caplog.text


def test_label_column_chooses_among_label_studio_controls(tmp_path):
    annotation = {"result": build_annotation("pay")["result"] + build_annotation("calm", control="label")["result"]}
    path = write_files(tmp_path, {"a.json": [build_task("hi", annotation)]}) / "a.json"
    with pytest.raises(ValueError, match="'label', 'topic'.*label_column"):
        read_examples(path)
    assert read_examples(path, ReaderOptions(label_column="topic")) == [Example("hi", ("pay",))]


@pytest.mark.parametrize("intent", ["pay", "query"])
def test_watsons_csv_has_no_header(tmp_path, intent):
    write_files(tmp_path, {"a.csv": f'"pay, now",{intent}\nhello there,greet\nsettle up,{intent}\n'})
    expected = [Example("pay, now", (intent,)), Example("hello there", ("greet",)), Example("settle up", (intent,))]
    assert read_examples(tmp_path / "a.csv") == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Customer wrote,Kind\npay now,pay\nsettle up,pay\n", "no column for the text"),
        ("a.json", {"flows": [{"name": "pay", "phrases": TEXTS}]}, "not an export from Rasa, .*'name', 'phrases'"),
        ("a.json", {"language": "en"}, "an export from Rasa, .*'language'"),
        ("a_usersays_en.json", [{"data": PARTS[0]}], "give the whole Dialogflow export"),
        ("a.zip", "text,intent", "not a readable zip"),
    ],
)
def test_an_unknown_structure_is_named(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_examples(write_files(tmp_path, {name: content}) / name)


def test_a_table_in_an_archive_is_never_skipped_silently(tmp_path, caplog):
    files = {"more.csv": "text,intent\nhi,greet\n", "rows.json": ROWS}
    with pytest.raises(ValueError, match="name the file itself"):
        read_examples(write_zip(tmp_path / "a.zip", files))
    assert read_examples(write_zip(tmp_path / "a.zip", files | EXPORTS["CLU"][0])) == EXAMPLES
    assert "'more.csv', 'rows.json'" in caplog.text


@pytest.mark.parametrize("limit", ["MAX_ZIP_BYTES", "MAX_ZIP_FILES"])
def test_a_zip_past_a_limit_is_refused_unread(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"intentspace.data.archives.{limit}", 1)
    with pytest.raises(ValueError, match="a.zip: .*the limits are"):
        read_examples(write_zip(tmp_path / "a.zip", {"a.json": "invalid", "b.json": "invalid"}))


def list_slots(value):
    """Return each (container, key) of a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [slot for key in keys for slot in [(value, key), *list_slots(value[key])]]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(EXPORTS)), st.sampled_from([None, 7, "", "x", [], [7], [[7]], {}, {"a": 7}]), st.data())
def test_a_corrupt_export_gives_examples_or_a_message_that_names_it(tmp_path_factory, vendor, value, data):
    files = json.loads(json.dumps(EXPORTS[vendor][0]))
    container, key = data.draw(st.sampled_from(list_slots(files)))
    container[key] = value
    path = write_zip(tmp_path_factory.mktemp("corrupt") / "a.zip", files)
    try:
        assert all(example.text and all(example.intents) for example in read_examples(path))
    except ValueError as error:
        assert str(error).startswith(str(path))
