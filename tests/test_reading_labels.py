import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from intentspace.data import read_labels_file


def write_and_read_labels(directory, name, content):
    (directory / name).write_text(content, encoding="utf-8")
    return read_labels_file(directory / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "- yes\n- no\n- 007\n- null\n"),
        ("a.txt", "\ufeffyes\r\n no \n\n007\nnull"),
        ("a.json", '["yes", "no", "007", "null"]'),
    ],
)
def test_names_stay_text(tmp_path, name, content):
    assert write_and_read_labels(tmp_path, name, content) == ["yes", "no", "007", "null"]


def test_the_forms_of_a_label_mix(tmp_path):
    content = "null:\nno: says no\nyes:\n  description:\n  examples: [yes, 1.0]\n"
    expected = {"null": "", "no": "says no", "yes": {"examples": ["yes", "1.0"]}}
    assert write_and_read_labels(tmp_path, "a.yml", content) == expected
    content = '{"null": null, "no": "says no", "yes": {"description": null, "examples": ["yes", 1.0]}}'
    assert write_and_read_labels(tmp_path, "a.json", content) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yml", "a: x\nb: y\na: z\n", "line 3: 'a' is given twice"),
        ("a.json", '{"a": "x", "a": "z"}', "'a' is given twice"),
        ("a.yml", "a: one: two\n", "line 1: not valid YAML"),
        ("a.yml", "&loop [*loop]", "line 1: expected text"),
        ("a.yml", "a: x\n---\nb: y\n", "several YAML documents"),
        ("a.json", '["a"\n"b"]', "line 2: not valid JSON"),
        ("a.yml", "a\nb\n", "no labels found"),
        ("a.txt", "\n", "no labels found"),
        ("a.csv", "a\n", "a labels file is"),
    ],
)
def test_a_mistake_names_the_file_and_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        write_and_read_labels(tmp_path, name, content)


words = st.text("noyes07~é:#-' ", min_size=1).filter(lambda word: word == word.strip())
details = st.fixed_dictionaries({"description": words, "examples": st.lists(words)})


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(words, min_size=1) | st.dictionaries(words, words | details, min_size=1))
def test_labels_come_back_as_they_were_saved(tmp_path_factory, saved):
    directory = tmp_path_factory.mktemp("labels")
    assert (
        write_and_read_labels(directory, "a.yml", yaml.safe_dump(saved))
        == write_and_read_labels(directory, "a.json", json.dumps(saved))
        == saved
    )


def test_a_rasa_domain_gives_the_names_of_its_intents(tmp_path):
    domain = "intents:\n- no\n- pay:\n    use_entities: []\nresponses:\n  utter_ask:\n  - buttons:\n    - title: a\n"
    assert write_and_read_labels(tmp_path, "domain.yml", domain) == ["no", "pay"]
