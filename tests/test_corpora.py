"""The parsers and the caches, on a few lines of our own in each upstream format."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import datasets
import huggingface_hub
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dataset_scripts
from dataset_scripts import CORPORA, builder, raw
from dataset_scripts.corpus import SPLITS, Row
from dataset_scripts.splitting import build_evaluation_splits, compute_holdout_sizes, split_stratified

CARDS = Path(dataset_scripts.__file__).parent


@pytest.fixture(autouse=True)
def raw_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("INTENTSPACE_CORPORA", str(tmp_path / "corpora"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    return tmp_path / "corpora"


@pytest.fixture(params=["load", "load_dataset"])
def load(request, tmp_path):
    if request.param == "load":
        return dataset_scripts.load
    return lambda name, config=None: datasets.load_dataset(str(CARDS / name), config, cache_dir=str(tmp_path / "hf"))


def write_files(raw_directory, files):
    for name, content in files.items():
        (raw_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (raw_directory / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())


def make_tagged_files(name, content="hum O\nit B-song\nPlayMusic\n\n"):
    return {f"{name}/{stem}.txt": content for stem in ("train", "dev", "test")}


def decode_rows(split):
    return [(row["text"], split.features["intents"].feature.int2str(row["intents"])) for row in split]


def get_label_names(split):
    return split.features["intents"].feature.names


def test_tagged_files_give_joined_text_and_one_label_list(raw_directory, load):
    write_files(
        raw_directory,
        make_tagged_files("mixsnips") | {"mixsnips/test.txt": "rate O\nthe O\ncafé B-place\nRate#Book"},
    )
    corpus = load("mixsnips")
    assert list(corpus) == list(SPLITS)
    assert corpus["train"].features == datasets.Features(
        text=datasets.Value("string"), intents=datasets.List(datasets.ClassLabel(names=["Book", "PlayMusic", "Rate"]))
    )
    assert decode_rows(corpus["train"]) == [("hum it", ["PlayMusic"])]
    assert decode_rows(corpus["test"]) == [("rate the café", ["Rate", "Book"])]


def test_the_paper_config_of_mixatis_leaves_out_day_name(raw_directory, load):
    kept = "fly O\natis_flight\n\n"
    write_files(
        raw_directory,
        make_tagged_files("mixatis", kept) | {"mixatis/test.txt": f"when O\natis_day_name#atis_flight\n\n{kept}"},
    )
    assert len(load("mixatis")["test"]) == 2
    paper = load("mixatis", "paper")["test"]
    assert (decode_rows(paper), get_label_names(paper)) == ([("fly", ["atis_flight"])], ["atis_flight"])


def test_fsps_keeps_quote_marks_and_lists_nested_intents_once(raw_directory):
    line = '"Zed way\t" Zed way\t[IN:GO [SL:TO [IN:FIND " Zed ] ] [SL:VIA [IN:FIND way ] ] ]\n'
    write_files(raw_directory, {f"fsps/{stem}.tsv": line * 2 for stem in ("train", "eval", "test")})
    assert decode_rows(dataset_scripts.load("fsps")["validation"]) == [('"Zed way', ["GO", "FIND"])] * 2


def write_mdc(raw_directory):
    header = "\ufeffsession\tmessage\ttime\tfrom\ttext\tacts\n"
    movie = "".join(
        f'{n}\t1\tt\tuser\t"film {n}\tinform(a=1)\tDeny()\tinform(b=(2))\t\t\n{n}\t2\tt\tagent\t"film {n}\t\n'
        for n in range(40)
    )
    taxi = '1\t1\tt\tuser\t"a cab, ""now"""\trequest(taxi)\n'
    write_files(raw_directory, {"mdc/movie_all.tsv": header + movie, "mdc/taxi_all.tsv": header + taxi})


def test_mdc_keeps_dialogues_whole_and_unquotes_only_taxi(raw_directory):
    write_mdc(raw_directory)
    splits = [decode_rows(split) for split in dataset_scripts.load("mdc").values()]
    turns = [row for split in splits for row in split]
    assert len(turns) == 81
    for expected in [('"film 7', ["inform", "Deny"]), ('"film 7', []), ('a cab, "now"', ["request"])]:
        assert expected in turns
    assert sum(len({text for text, _ in split}) for split in splits) == 41


def test_mdc_shows_its_terms_once_and_its_missing_file_always(raw_directory, load, caplog):
    write_mdc(raw_directory)
    load("mdc")
    load("mdc")
    assert caplog.text.count("Non-commercial research only") == 1
    assert caplog.text.count("1 of 3 files missing (mdc/restaurant_all.tsv)") == 2


def test_sgd_takes_the_acts_of_every_frame(raw_directory):
    frames = [{"actions": [{"act": "OFFER"}, {"act": "OFFER"}]}, {"actions": [{"act": "GOODBYE"}]}]
    for directory in ("train", "dev", "test"):
        write_files(
            raw_directory,
            {f"sgd/{directory}/dialogues_002.json": [{"turns": [{"utterance": directory, "frames": frames}]}]},
        )
    assert decode_rows(dataset_scripts.load("sgd")["validation"]) == [("dev", ["OFFER", "GOODBYE"])]


def test_clinc_gives_out_of_scope_rows_no_intent(raw_directory):
    data = {key: [[key, "alarm"]] for key in ("train", "val", "test")}
    write_files(raw_directory, {"clinc/data_full.json": data | {f"oos_{key}": [["moo", "oos"]] for key in data}})
    validation = dataset_scripts.load("clinc")["validation"]
    assert (decode_rows(validation), get_label_names(validation)) == ([("val", ["alarm"]), ("moo", [])], ["alarm"])


def test_banking77_keeps_line_breaks_and_holds_out_a_tenth(raw_directory):
    train = "".join(f"question {n},{label}\r\n" for label in ("fee", "pin?") for n in range(20))
    test = '"\nwhy, oh why",fee\r\n'
    write_files(
        raw_directory,
        {"banking77/train.csv": f"text,category\r\n{train}", "banking77/test.csv": f"text,category\r\n{test}"},
    )
    corpus = dataset_scripts.load("banking77")
    assert [intents for _, intents in decode_rows(corpus["validation"])] == [["fee"], ["fee"], ["pin?"], ["pin?"]]
    assert len(corpus["train"]) == 36
    assert decode_rows(corpus["test"]) == [("\nwhy, oh why", ["fee"])]


def test_hwu64_pairs_texts_with_labels(raw_directory):
    for directory in ("train", "valid", "test"):
        write_files(
            raw_directory,
            {f"hwu64/{directory}/seq.in": "lamp off\nwake me\n", f"hwu64/{directory}/label": "lights\nalarm\n"},
        )
    assert decode_rows(dataset_scripts.load("hwu64")["test"]) == [("lamp off", ["lights"]), ("wake me", ["alarm"])]
    write_files(raw_directory, {"hwu64/test/label": "lights\n"})
    with pytest.raises(ValueError, match=r"seq.in has 2 lines, but .*label has 1"):
        dataset_scripts.load("hwu64")


def test_nlupp_splits_by_fold_and_describes_its_own_domain(raw_directory, load):
    domains = {"yes": "general", "room": "hotels", "loan": "banking"}
    ontology = {name: {"description": f"{name}?", "domain": [domain]} for name, domain in domains.items()}
    write_files(raw_directory, {"nlupp/ontology.json": {"intents": ontology}})
    for n in range(20):
        write_files(
            raw_directory,
            {f"nlupp/hotels/fold{n}.json": [{"text": str(n), "intents": ["yes", "room"]}, {"text": "hm"}]},
        )
    test = decode_rows(load("nlupp", "hotels")["test"])
    assert test == [row for n in range(10, 20) for row in [(str(n), ["yes", "room"]), ("hm", [])]]
    assert dataset_scripts.descriptions("nlupp", "hotels") == {"yes": "yes?", "room": "room?"}
    assert dataset_scripts.descriptions("atis") == {}


def decode_splits(corpus):
    return {name: decode_rows(split) for name, split in corpus.items()}


def format_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_dstc11_validates_on_the_labeled_turns_of_its_dialogues(raw_directory, load):
    turns = {"hello": [], "I need a quote": ["GetQuote"], "how much": ["GetQuote"], "bye": ["EndCall"]}
    dialogue = {"turns": [{"utterance": text, "intents": intents} for text, intents in turns.items()]}
    test = format_json_lines({"utterance": "How much", "intent": "GetQuote"})
    write_files(
        raw_directory / "dstc11/test-banking",
        {"test-utterances.jsonl": test, "dialogues.jsonl": format_json_lines(dialogue)},
    )
    assert decode_splits(load("dstc11", "banking")) == {
        "validation": [("I need a quote", ["GetQuote"])],
        "test": [("How much", ["GetQuote"])],
    }


def test_braun_has_only_a_deduplicated_test_split(raw_directory, load):
    pairs = [("Next  bus?", "Time"), ("next bus?", "Time"), ("hm", "Route"), ("Hm", "None")]
    sentences = [{"text": text, "intent": intent, "training": True} for text, intent in pairs]
    write_files(raw_directory, {"braun/ChatbotCorpus.json": {"sentences": sentences}})
    assert decode_splits(load("braun", "chatbot")) == {"test": [("Next bus?", ["Time"]), ("Hm", [])]}


def test_xsid_swaps_the_split_names_and_joins_japanese_words(raw_directory):
    block = "# id = 1\r\n# text-en = wake me\r\n# text = {}\r\n# intent = alarm/set\r\n1\tx\talarm/set\tO\r\n\r\n"
    files = {"ja.valid.conll": block.format("Big Ben で 起こし て"), "ja.test.conll": block.format("朝 に")}
    write_files(raw_directory / "xsid", files)
    assert decode_splits(dataset_scripts.load("xsid", "ja")) == {
        "validation": [("朝に", ["alarm/set"])],
        "test": [("Big Benで起こして", ["alarm/set"])],
    }


@settings(derandomize=True, deadline=None, max_examples=100)
@given(*[st.lists(st.builds(Row, st.text("aA ", max_size=3), st.lists(st.sampled_from("xyz"), max_size=2)))] * 2)
def test_validation_adds_no_label_and_repeats_no_test_text(test, validation):
    splits = build_evaluation_splits(test, validation)
    texts = [row.text.lower() for rows in splits.values() for row in rows]
    assert len(texts) == len(set(texts))
    assert splits["test"] == build_evaluation_splits(test, [])["test"]
    labels = {name: {intent for row in rows for intent in row.intents} for name, rows in splits.items()}
    assert labels["validation"] <= labels["test"]


def test_metatool_joins_its_query_files_and_its_description_files(raw_directory):
    files = {
        "all_clean_data.csv": 'Query,Tool\n"rain, or not?",Sky\n',
        "multi_tool_query_golden.json": [{"query": "rain and news", "tool": ["Sky", "News"]}],
        "plugin_des.json": {"Sky": "Forecasts."},
        "big_tool_des.json": {"News": "Headlines."},
    }
    write_files(raw_directory / "metatool", files)
    expected = [("rain, or not?", ["Sky"]), ("rain and news", ["Sky", "News"])]
    assert decode_splits(dataset_scripts.load("metatool")) == {"train": expected}
    assert dataset_scripts.descriptions("metatool") == {"Sky": "Forecasts.", "News": "Headlines."}


def test_massive_orders_a_locale_as_the_english_files(raw_directory, load):
    records = format_json_lines({"id": "7", "intent": "lamp_on"}, {"id": "2", "intent": "alarm_set"})
    write_files(raw_directory, {f"massive/en-US_{stem}.jsonl": records for stem in ("train", "dev", "test")})
    workbook = openpyxl.Workbook()
    for row in [("id", "utt", "annot_utt"), ("2", "weck mich", ""), ("7", "licht an", "")]:
        workbook.active.append(row)
    workbook.save(raw_directory / "massive/en-de-DE.xlsx")
    assert decode_rows(load("massive", "de-DE")["test"]) == [("licht an", ["lamp_on"]), ("weck mich", ["alarm_set"])]


def test_multidogo_restores_word_boundaries_in_labels(raw_directory):
    turns = {"text": "intent", '"hi, ""checks"""': "openinggreeting<div>orderchecks", "ann": "contentonly", "": "x"}
    table = "".join(f"c\t0\tu\t{text}\tO\t{labels}\n" for text, labels in turns.items())
    write_files(raw_directory, {f"multidogo/finance/{stem}.tsv": table for stem in ("train", "dev", "test")})
    expected = [('hi, "checks"', ["opening_greeting", "order_checks"]), ("ann", [])]
    assert decode_rows(dataset_scripts.load("multidogo", "finance")["test"]) == expected


def test_thingpedia_fills_placeholders_and_labels_each_called_function(raw_directory):
    program = (
        "$dialogue @org.thingpedia.dialogue.transaction . execute ; monitor ( @com.mail . inbox ( ) )"
        ' => @org.thingpedia.iot.lamp ( name = " hall " ) . blink ( count = NUMBER_0 ) ;'
    )
    line = f"1\tnull\tif there 's a GENERIC_ENTITY_tt:mime_type_0 , blink NUMBER_0 times .\t{program}\n"
    write_files(raw_directory, {entry.file: "" for entry in raw.find_entries("thingpedia/.*")})
    write_files(raw_directory, {"thingpedia/everything.tsv": line})
    ((text, intents),) = decode_rows(dataset_scripts.load("thingpedia")["train"])
    assert re.fullmatch(r"if there's a pdf, blink \d+ times\.", text)
    assert intents == ["mail.inbox", "iot.lamp.blink"]


def test_home_assistant_labels_sentences_by_directory(raw_directory):
    write_files(raw_directory, {entry.file: "tests: []" for entry in raw.find_entries("home_assistant/.*")})
    files = {
        "en/HassCancelTimer/default.yaml": "tests:\n- sentences: [drop the countdown]",
        "intents.yaml": "HassCancelTimer: {description: Ends a countdown}",
    }
    write_files(raw_directory / "home_assistant", files)
    assert decode_rows(dataset_scripts.load("home_assistant")["train"]) == [("drop the countdown", ["HassCancelTimer"])]
    assert dataset_scripts.descriptions("home_assistant") == {"HassCancelTimer": "Ends a countdown"}


def test_common_voice_rows_have_no_intent(raw_directory, load):
    write_files(raw_directory, {"common_voice/de.txt": "Der Hund schläft.\r\n\nEs taut."})
    assert decode_splits(load("common_voice", "de")) == {"train": [("Der Hund schläft.", []), ("Es taut.", [])]}


def test_persona_chat_skips_turns_with_placeholders(raw_directory):
    table = 'a,b,dialogue\nx,y,"User 1: I am [name].\nUser 2: Nice hat, ""Al"".\r\n(later)\nUser 1: It is new."\n'
    write_files(raw_directory, {entry.file: table for entry in raw.find_entries("persona_chat/.*")})
    assert decode_rows(dataset_scripts.load("persona_chat")["test"]) == [('Nice hat, "Al".', []), ("It is new.", [])]


@pytest.mark.parametrize(
    ("config", "train", "validation", "test"),
    [
        ("zsid", 95, 5, {"rate book": 100}),
        ("gzsid", 67, 3, {"play music": 29, "rate book": 29}),
        ("table4", 67, 3, {"play music": 30, "rate book": 100}),
    ],
)
def test_zero_shot_splits_never_train_on_an_unseen_intent(raw_directory, config, train, validation, test):
    pooled = "".join(f"{label}\t{label} {n}\n" for n in range(100) for label in ("play music", "rate book", "other"))
    write_files(raw_directory, {"dir_paper/dataSNIP.txt": pooled})
    corpus = dataset_scripts.load("snips", config)
    counts = [Counter(intent for _, (intent,) in decode_rows(split)) for split in corpus.values()]
    assert counts == [{"play music": train}, {"play music": validation}, test]
    assert get_label_names(corpus["train"]) == ["play music", "rate book"]
    assert not set(corpus["test"]["text"]) & {*corpus["train"]["text"], *corpus["validation"]["text"]}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from("abc"), max_size=60), st.integers(1, 50))
def test_holding_out_loses_no_row_and_leaves_every_intent_in_train(intents, percent):
    pool = [Row(f"{index:02}", [intent]) for index, intent in enumerate(intents)]
    splits = split_stratified(pool, lambda _, count: compute_holdout_sizes(count, percent))
    assert sorted(splits["train"] + splits["validation"]) == pool
    assert all(split == sorted(split) for split in splits.values())
    assert {row.intents[0] for row in splits["train"]} == set(intents)


def test_edited_and_other_local_files_get_their_own_rows(raw_directory, load, monkeypatch):
    write_files(raw_directory, make_tagged_files("snips", "one O\nA\n"))
    assert decode_rows(load("snips")["test"]) == [("one", ["A"])]
    write_files(raw_directory, make_tagged_files("snips", "two O\nB\n"))
    assert decode_rows(load("snips")["test"]) == [("two", ["B"])]
    write_files(raw_directory / "other", make_tagged_files("snips", "six O\nC\n"))
    monkeypatch.setenv("INTENTSPACE_CORPORA", str(raw_directory / "other"))
    assert decode_rows(load("snips")["test"]) == [("six", ["C"])]


def test_local_rows_are_not_served_as_upstream(raw_directory, load, monkeypatch):
    write_files(raw_directory, make_tagged_files("snips"))
    load("snips")
    monkeypatch.delenv("INTENTSPACE_CORPORA")
    with pytest.raises(OSError, match="is not cached and HF_HUB_OFFLINE is set"):
        load("snips")


def test_a_stream_refuses_files_that_changed_after_it_was_opened(raw_directory, tmp_path):
    write_files(raw_directory, make_tagged_files("snips"))
    stream = datasets.load_dataset(str(CARDS / "snips"), split="test", streaming=True, cache_dir=str(tmp_path / "hf"))
    assert list(stream) == [{"text": "hum it", "intents": [0]}]
    write_files(raw_directory, make_tagged_files("snips", "two O\nB\n"))
    with pytest.raises(OSError, match="load it again"):
        list(stream)


def test_a_parser_change_invalidates_cached_rows(raw_directory, tmp_path):
    """Two fresh interpreters that import only `datasets` share a cache; a parser is edited between them."""
    write_files(raw_directory, make_tagged_files("mixsnips"))
    package = shutil.copytree(CARDS, tmp_path / "dataset_scripts")
    code = (
        "import datasets; print(datasets.load_dataset('dataset_scripts/mixsnips')['test'][0]['text']);"
        "import dataset_scripts; print(dataset_scripts.load('mixsnips')['test'][0]['text'])"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "TRANSFORMERS_"))}

    def load_in_subprocess():
        options = {"cwd": tmp_path, "env": env | {"HF_HOME": str(tmp_path / "home")}, "text": True}
        return subprocess.check_output([sys.executable, "-c", code], **options).splitlines()

    assert load_in_subprocess() == ["hum it"] * 2
    parser = package / "formats.py"
    parser.write_text(parser.read_text().replace("tokens.append(token)", "tokens.append(token.upper())"))
    assert load_in_subprocess() == ["HUM IT"] * 2


def test_rows_are_built_once(raw_directory, load, monkeypatch):
    write_files(raw_directory, make_tagged_files("snips"))
    first = decode_rows(load("snips")["test"])
    monkeypatch.delattr(builder.CorpusBuilder, "_write_splits")
    assert decode_rows(load("snips")["test"]) == first


def test_an_interrupted_build_is_repeated(raw_directory, monkeypatch):
    def write_partial_table(table, path):
        path.write_bytes(b"PAR1")
        raise OSError("No space left on device")

    write_files(raw_directory, make_tagged_files("snips"))
    with monkeypatch.context() as patch:
        patch.setattr(builder.pq, "write_table", write_partial_table)
        with pytest.raises(OSError, match="No space"):
            dataset_scripts.load("snips")
    assert decode_rows(dataset_scripts.load("snips")["train"]) == [("hum it", ["PlayMusic"])]


def test_other_parquet_datasets_keep_their_config_id():
    from dataset_scripts import filesystem

    config = filesystem.ParquetConfig(data_files=datasets.data_files.DataFilesDict(train=["some/train.parquet"]))
    assert config.create_config_id({}) == "default"


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("atis", make_tagged_files("atis", "a O\nb c d\nX\n"), r"train.txt .*line 2 is neither"),
        ("atis", make_tagged_files("atis", "a O\nX\n\nb O\n"), r"train.txt .*last utterance has no intents"),
        ("atis", make_tagged_files("atis", ""), "hold no train rows"),
        ("atis", {"atis/train.txt": "", "atis/test.txt": ""}, r"dev.txt is missing"),
        ("home_assistant", {entry.file: "a: [" for entry in raw.find_entries("home_.*")}, "yaml is not in upstream"),
        ("massive", {entry.file: "" for entry in raw.find_entries("massive/.*US.*")}, "xlsx is not in upstream"),
        ("sgd", {}, r"dialogues_001.json is missing"),
        ("clinc", {"clinc/data_full.json": {}}, r"data_full.json .*no field 'train'"),
        ("fsps", {f"fsps/{stem}.tsv": "a\tb\n" for stem in ("train", "eval", "test")}, "line 1 has 2 of 3 columns"),
    ],
)
def test_a_malformed_local_file_is_named_in_the_error(raw_directory, load, name, files, message):
    write_files(raw_directory, files)
    with pytest.raises((ValueError, OSError), match=message):
        load(name)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="choose from mixatis, mixsnips"):
        dataset_scripts.load("mixedatis")
    with pytest.raises(ValueError, match="choose from banking, hotels"):
        dataset_scripts.load("nlupp", "taxi")


@pytest.mark.parametrize("name", CORPORA)
def test_a_card_agrees_with_its_code(name):
    corpus, card = CORPORA[name], huggingface_hub.DatasetCard.load(CARDS / name / "README.md")
    assert [(config["config_name"], config["data_files"]) for config in card.data["configs"]] == [
        (key, [{"split": split, "path": f"intentdata://{name}/{key}/{split}.parquet"} for split in config.splits])
        for key, config in corpus.configs.items()
    ]
    commits = {entry.commit for config in corpus.configs.values() for entry in raw.find_entries(config.files)}
    assert commits
    assert all(fact in card.text for fact in (corpus.credit, corpus.terms, *commits))


def test_listing_the_corpora_imports_nothing_heavy():
    code = "import sys, dataset_scripts; print(sorted({'datasets', 'pyarrow', 'torch'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
