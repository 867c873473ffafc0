import csv
import io
import json
import tracemalloc

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intentspace.data import ReaderOptions, read_examples, read_rows
from intentspace.data.examples import Example

seeded = settings(derandomize=True, deadline=None, max_examples=50, database=None)
texts = st.text(st.sampled_from(list("ab7é日😀 ,;|\t\n\"'\\=\u2028")), max_size=12)
CLEAN = [Example("hi, you", ("greet",)), Example("café bill", ("pay", "greet")), Example("NA", ())]


def write_file(directory, name, content):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_workbook(path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(path)
    return path


def parse_cells(*cells, **options):
    examples = read_examples([{"text": "x", "intent": cell} for cell in cells], ReaderOptions(**options))
    return [example.intents for example in examples]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,intent\n"hi, you",greet\ncafé bill,pay;greet\nNA,\n'),
        ("a.CSV", "\ufeffUtterance; LABELS \r\nhi, you; greet \r\n;\r\n\r\ncafé bill;pay|greet|pay\r\nNA;\r\n"),
        ("a.csv", "sep=;\nmessage;category\nhi, you;greet\ncafé bill;['pay', 'greet']\nNA;[]"),
        ("a.csv", 'Query\nExported,today\n\ntext,intent,,\n"hi,  you",greet\ncafé bill,"pay\ngreet",,,\nNA,\n'),
        ("a.csv", 'text,Intent 1,Intent 2\n"hi, you",greet,\ncafé bill,pay,greet\ntext,Intent 1,Intent 2\nNA,,\n'),
        ("a.csv", 'id,text,pay,greet,note\n0,"hi, you",FALSE,x,\n1,café bill,1,TRUE,new\n1,NA,0,,\n'),
        ("a.tsv", 'intent\ttext\ngreet\t"hi,\tyou"\npay;greet\tcafé bill\n\tNA\n'),
        ("a.txt", "text\tintent\r\nhi, you\tgreet\r\ncafé bill\tpay;greet\r\nNA\t\r\n"),
        ("a.csv", 'text,intent\n"hi, you",greet,\ncafé bill,"{""choices"": [""pay"", ""greet""]}",\nNA,,\n'),
        ("a.json", json.dumps({"message": "ok", "data": [example._asdict() for example in CLEAN]})),
        ("a.json", "\n\n".join(json.dumps(example._asdict()) for example in CLEAN)),
    ],
)
def test_untidy_files_read_like_clean_ones(tmp_path, name, content):
    assert read_examples(write_file(tmp_path, name, content)) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,intent\nok,a\n"open,b\nnext,c\n', "line 3: a quote mark"),
        ("a.csv", 'text,intent\n"open,b\n"next, too",c\n', "line 2: a quote mark"),
        ("a.csv", 'text,intent\n"two\nlines",a\nhi, you,b\n', "line 4: 3 cells under a header of 2"),
        ("a.csv", "text,intent\nok,a\nTotal: 1\n", "line 3: 'intent' is missing"),
        ("a.csv", "text,intent,category\nhi,a,b\n", "'intent', 'category'.*`label_column`"),
        ("a.csv", "text,text,intent\nhi,a,b\n", "'text', 'text \\(2\\)'.*`text_column`"),
        ("a.csv", "Body;Kind\nhello;query\nbye;other\n", "line 1: .*'Body', 'Kind'.*`text_column`"),
        ("a.csv", "text,topic,resolved\nhi,a,1\n", "'topic'.*`label_column`"),
        ("a.csv", "text,a,b\nhi,1,0\nho,0,1\nhu,1,maybe\n", "line 4: 'maybe'"),
        ("a.csv", "text,intent\nok,a\ncafé,b\n".encode("cp1252"), "line 3: .*`encoding`"),
        ("a.csv", "text,intent\n".encode("utf-16"), "line 1: .*`encoding`"),
        ("a.csv", "text,intent\n".encode("utf-16-le"), "line 1: .*`encoding`"),
        ("a.csv", "text,intent\nhi, anyone in,\nbye,leave\n", "line 2: 3 cells under a header of 2"),
        ("a.csv", "text,intent\nhi,greet\nbye,#REF!\n", "line 3: the cell 'intent' holds the error #REF!"),
        ("a.csv", "id,kind,body\n1,ask,hi\n2,query,label\n", "line 1: no column for the text"),
        ("a.csv", 'text,intent\nhi,"{""a"": 1}"\n', "line 2: expected an intent's name"),
        ("a.jsonl", '{"text": "a", "label": [1, 0]}\n{"text": "b", "label": [0, 1]}', "line 1: a 0/1 vector"),
        ("a.csv", "", "no examples"),
        ("a.jsonl", '{"text": "a", "intents": []}\n{"text": "b"', "line 2: not one complete JSON"),
        ("a.jsonl", '{"text": ["a"], "intents": []}', "line 1: 'text' should be text"),
        ("a.jsonl", '{"text": "a", "intents": [0, 1, 0]}', "line 1: a 0/1 vector"),
        ("a.jsonl", '{"text": "a", "intents": {"b": 1}}', "line 1: expected an intent's name"),
        ("a.jsonl", '{"text": "a", "intents": [], "context": [[1]]}', "line 1: 'context' should be a list"),
        ("a.eml", "just some words", "not an e-mail message"),
        ("a.mbox", "Subject: hi\n", "not an mbox file"),
        ("a.json", '{"train": [], "test": []}', "one list of rows"),
        ("a.xlsx", "text,intent\n", "not a readable spreadsheet"),
        ("a.parquet", "text,intent\n", "not a readable Parquet"),
        ("a.txt", "hi\n", "plain text has no intents"),
        ("a.docx", "", "unknown format"),
        ("a.yml", "intents: [greet]\n", "no Rasa examples"),
        ("a.yml", "nlu:\n- intent: a\n  examples: |\n    - hi\n    ho\n", "line 5: an example must start"),
        ("a.yml", "nlu:\n- intent: a\n\texamples: b\n", "line 3: not valid YAML"),
    ],
)
def test_a_mistake_gives_one_line_with_the_file_and_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message) as error:
        read_examples(write_file(tmp_path, name, content))
    assert name in str(error.value) and "\n" not in str(error.value)


def test_a_missing_file_fails_before_the_first_row(tmp_path):
    with pytest.raises(FileNotFoundError, match="gone.csv"):
        read_rows(tmp_path / "gone.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_options_name_the_columns_the_separator_and_the_encoding(tmp_path, encoding):
    path = write_file(tmp_path, "a.csv", "Body,Kind,intent\ncafé,a/b,c\n".encode(encoding))
    assert read_examples(path, ReaderOptions("body", "KIND", encoding, "/")) == [Example("café", ("a", "b"))]


def test_the_label_column_option_can_list_the_zero_one_columns():
    rows = [{"text": "hi", "a": True, "b": 0.0, "resolved": 1}]
    assert read_examples(rows, ReaderOptions(label_column="a,b")) == [Example("hi", ("a",))]


def test_a_row_without_text_is_skipped_of_the_examples_with_a_warning(tmp_path, caplog):
    assert read_examples(write_file(tmp_path, "a.csv", "text,intent\n ,a\nhi,b\n")) == [Example("hi", ("b",))]
    assert "line 2" in caplog.text


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["null", "007", "no", 17, 3.0, 0], [("null",), ("007",), ("no",), ("17",), ("3",), ("0",)]),
        ([None, float("nan"), " ", [], "[]"], [()] * 5),
        (["['a' 'b']", '["it\'s", "c, d"]', "[a, b]"], [("a", "b"), ("it's", "c, d"), ("a", "b")]),
        (["Returns, refunds", "card/lost", "C++", "C#"], [("Returns, refunds",), ("card/lost",), ("C++",), ("C#",)]),
        (["pay bill, say hi", "pay bill", "say hi"], [("pay bill", "say hi"), ("pay bill",), ("say hi",)]),
        (["a,b", "atis_flight#atis_fare", "c+d"], [("a", "b"), ("atis_flight", "atis_fare"), ("c", "d")]),
        (["C++_help", "C#_help", "ask C# or F#", "C"], [("C++_help",), ("C#_help",), ("ask C# or F#",), ("C",)]),
        (["C++,C#", "C+++Java", "C##Go"], [("C++", "C#"), ("C++", "Java"), ("C#", "Go")]),
        ([[0, 1], [1], [2]], [("0", "1"), ("1",), ("2",)]),
        (["Returns, refunds; Other"], [("Returns, refunds", "Other")]),
    ],
)
def test_cells_are_split_into_intents_only_where_they_hold_several(cells, expected):
    assert parse_cells(*cells) == expected


def test_an_unclear_comma_asks_for_the_separator():
    cells = ["Billing", "Billing, other", "Billing, late fees"]
    with pytest.raises(ValueError, match="row 2: 'Billing, other'.*`label_separator`"):
        parse_cells(*cells)
    assert parse_cells(*cells, label_separator="none")[1] == ("Billing, other",)
    assert parse_cells(*cells, label_separator=",")[1] == ("Billing", "other")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'text\nhi, you\n"a, b"\n""\n\n"so" he said; ok\n', ["hi, you", "a, b", "", '"so" he said; ok']),
        ("a.tsv", 'text\tid\n"open\t1\nmid\t2\n12"\t3\n"a" b\t4\n"end\t5', ['"open', "mid", '12"', '"a" b', '"end']),
        ("a.csv", "id,kind,text\n1,ask,hi\nb,query,label\n3,ask,bye\n", ["hi", "label", "bye"]),
        ("a.csv", 'text\n"no end\nbetween\na 26"\nbye\n', ['"no end', "between", 'a 26"', "bye"]),
        ("a.csv", 'text\n"a\nb\nc"\n"d, e"\n', ["a\nb\nc", "d, e"]),
        ("a.csv", 'text\n"Hi,\n\nhelp"\nbye\n', ["Hi,\n\nhelp", "bye"]),
        ("a.csv", "id,text\n1,\n,\n2\n3,hi\n", ["", "", "hi"]),
        ("a.txt", "text\n\n a\u2028b\r\nlast", ["text", "", " a\u2028b", "last"]),
        ("a.jsonl", '{"text": null}\n\n{"id": 2}\n{"Text": 7}\n"half \\ud83d"\n', ["", "", "7", "half ?"]),
        pytest.param("a.csv", f'id,text\n1,"{"long " * 100_000}"\n', ["long " * 100_000], id="long cell"),
    ],
)
def test_there_is_one_row_for_each_row_of_the_file(tmp_path, name, content, expected):
    assert [row.text for row in read_rows(write_file(tmp_path, name, content))] == expected


def test_nameless_and_repeated_columns_are_kept(tmp_path):
    [row] = read_rows(write_file(tmp_path, "a.csv", ",text,note,note\n007,hi,a,b\n"))
    assert list(row.columns.items()) == [("column 1", "007"), ("text", "hi"), ("note", "a"), ("note (4)", "b")]


def test_a_dash_is_standard_input(tmp_path, monkeypatch):
    with write_file(tmp_path, "piped", "hi\n\nbye\n").open() as piped:
        monkeypatch.setattr("sys.stdin", piped)
        rows = list(read_rows("-"))
    assert [row.text for row in rows] == ["hi", "", "bye"]
    assert rows[2].location == "standard input, line 3"


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt"])
def test_rows_stream_in_flat_memory(tmp_path, name):
    path = write_file(tmp_path, name, ("text\n" if name == "a.csv" else "") + f'"{"word " * 200}"\n' * 3000)
    tracemalloc.start()
    count = sum(1 for _ in read_rows(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 3000 and peak < path.stat().st_size / 4


def test_a_workbook_is_read_as_it_looks(tmp_path):
    rows = [["Tickets"], [], [None, "Text", "Intent"], [None, 17, 3], [None, "merged"], [], [None, "007", "NA"]]
    path = write_workbook(tmp_path / "a.xlsx", merge="C4:C5", Notes=[["read me"]], Data=rows)
    assert read_examples(path) == [Example("17", ("3",)), Example("merged", ("3",)), Example("007", ("NA",))]
    row = next(read_rows(path))
    assert json.dumps(row.columns) == '{"column 1": "", "Text": 17, "Intent": 3}'
    assert row.location.endswith("sheet 'Data', row 4")


@pytest.mark.parametrize(("cell", "cause"), [("#N/A", "the error #N/A"), ("=A1", "a formula with no stored value")])
def test_a_cell_without_a_valid_value_is_an_error_only_among_the_intents(tmp_path, cell, cause):
    rows = [["text", "note", "intent"], ["hi", cell, "greet"], ["bye", "", cell]]
    with pytest.raises(ValueError, match=f"row 3: the cell C3 holds {cause}"):
        read_examples(write_workbook(tmp_path / "a.xlsx", Notes=[["read me"]], Data=rows))
    assert [row.text for row in read_rows(tmp_path / "a.xlsx")] == ["hi", "bye"]


def test_listed_text_columns_are_joined(tmp_path):
    path = write_file(tmp_path, "a.csv", "subject,body\nLate,where is it\n,thanks\n")
    rows = read_rows(path, ReaderOptions(text_column="subject,body"))
    assert [row.text for row in rows] == ["Late\n\nwhere is it", "thanks"]
    with pytest.raises(ValueError, match="no column 'title,body'"):
        list(read_rows(path, ReaderOptions(text_column="title,body")))


@pytest.mark.parametrize("separator", "+#")
def test_an_explicit_separator_keeps_the_symbols_of_a_name(separator):
    assert parse_cells(f"C++{separator}C#", label_separator=separator) == [("C++", "C#")]


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_an_example_keeps_its_line_breaks(tmp_path, name, delimiter):
    path = write_file(tmp_path, name, f'text{delimiter}intent\r\n"Stop it\r\n\r\n> Hello "{delimiter}cancel\r\n')
    assert read_examples(path) == [Example("Stop it\n\n> Hello", ("cancel",))]


TURNS = ("[agent] Hi", "Shall I cancel it?")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (list(TURNS), TURNS),
        (json.dumps(TURNS), TURNS),
        (str(list(TURNS)), TURNS),
        ("\r\n\n".join(TURNS), TURNS),
        (json.dumps([{"role": "assistant", "content": turn} for turn in TURNS]), TURNS),
        *((cell, ()) for cell in (None, "", "[]", float("nan"), {"browser": "firefox"})),
    ],
)
def test_the_context_column_gives_the_earlier_turns(cell, expected):
    rows = [{"text": "yes", "intent": "cancel", "Context": cell}]
    assert read_examples(rows) == read_examples(read_examples(rows)) == [Example("yes", ("cancel",), expected)]
    assert next(read_rows(rows)).context == expected


def test_two_sheets_of_utterances_are_ambiguous(tmp_path):
    rows = [["text", "intent"], ["hi", "greet"]]
    with pytest.raises(ValueError, match="'train', 'test'"):
        read_examples(write_workbook(tmp_path / "a.xlsx", train=rows, test=rows))


RASA = """\
version: "3.1"
nlu:
- intent: no
  examples: |
    - to [Rome](city) or [NYC](city:New York (NY)) [sic]
    - from [Oslo]{"entity": "city", "role": "from"} {ok}
    - a [cheap][{"entity": "price"}, {"entity": "tone"}] one
- intent: greet+faq/hours
  metadata: {tone: warm}
  examples:
  - text: |
      hi, when do [you](shop) open
    metadata: {source: chat}
- synonym: NYC
  examples: |
    - big apple
- regex: zip
  examples: |
    - \\d{5}
- lookup: city
  examples: |
    - Paris
"""


def test_a_rasa_project_gives_its_training_examples_without_markup(tmp_path):
    (tmp_path / "data/nlu").mkdir(parents=True)
    write_file(tmp_path, "config.yml", "language: en\n")
    write_file(tmp_path, "held_out.yml", RASA)
    write_file(tmp_path, "data/domain.yml", "intents:\n- greet\n")
    write_file(tmp_path, "data/stories.yml", "stories:\n- story: a\n  steps:\n  - intent: greet\n")
    file = write_file(tmp_path, "data/nlu/main.yaml", RASA)
    assert read_examples(file) == [
        Example("to Rome or NYC [sic]", ("no",)),
        Example("from Oslo {ok}", ("no",)),
        Example("a cheap one", ("no",)),
        Example("hi, when do you open", ("greet", "faq/hours")),
    ]
    assert read_examples(tmp_path) == read_examples(tmp_path / "data") == read_examples(file)


@seeded
@given(
    st.lists(texts, min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "\ufeff", "Tickets, May\r\n\r\n"]),
)
def test_any_text_survives_any_csv_dialect(tmp_path_factory, utterances, delimiter, quoting, above):
    table = io.StringIO()
    rows = [("id", "text", "note"), *((number, text, "n") for number, text in enumerate(utterances))]
    csv.writer(table, delimiter=delimiter, quoting=quoting).writerows(rows)
    path = write_file(tmp_path_factory.mktemp("csv"), "a.csv", above + table.getvalue())
    assert [row.text for row in read_rows(path)] == utterances


@seeded
@given(
    st.lists(st.tuples(texts.filter(str.strip), st.lists(st.sampled_from(["a, b", "no", "007", "x;y"]))), min_size=1)
)
def test_every_format_gives_the_same_examples(tmp_path_factory, rows):
    directory = tmp_path_factory.mktemp("formats")
    records = [{"text": text, "intents": names} for text, names in rows]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), directory / "a.parquet")
    write_file(directory, "a.json", json.dumps(records))
    write_file(directory, "a.jsonl", "\n".join(json.dumps(record, ensure_ascii=False) for record in records))
    with (directory / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "intents"), *rows])
    expected = [
        Example(text.strip() if "\n" in text.strip() else " ".join(text.split()), tuple(dict.fromkeys(names)))
        for text, names in rows
    ]
    for path in directory.iterdir():
        assert read_examples(path) == expected


@seeded
@given(st.sampled_from(["csv", "tsv", "json", "jsonl", "yml"]), st.text("a1,;\t\n\"'[]{}:- ", max_size=30))
def test_a_broken_file_gives_examples_or_a_message_that_names_it(tmp_path_factory, suffix, noise):
    start = {"csv": "text,intent\n", "tsv": "text\tintent\n", "yml": "nlu:\n- intent: a\n  examples: "}
    path = write_file(tmp_path_factory.mktemp("noise"), f"a.{suffix}", start.get(suffix, "") + noise)
    try:
        assert all(example.text for example in read_examples(path))
    except ValueError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
