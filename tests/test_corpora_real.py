"""Row and label counts of the real corpora in INTENTSPACE_CORPORA."""

import huggingface_hub
import pytest

import dataset_scripts
from dataset_scripts import raw

COUNTS = {  # the rows of each split, then labels
    ("mixatis", "default"): (13_162, 759, 828, 18),
    ("mixatis", "paper"): (13_162, 759, 720, 17),
    ("mixsnips", "default"): (39_776, 2_198, 2_199, 7),
    ("fsps", "default"): (31_279, 4_462, 9_042, 25),
    ("atis", "default"): (4_478, 500, 893, 18),
    ("snips", "default"): (13_084, 700, 700, 7),
    ("snips", "zsid"): (9_395, 493, 3_914, 7),
    ("snips", "gzsid"): (6_575, 345, 2_960 + 1_171, 7),
    ("snips", "table4"): (6_575, 345, 2_968 + 3_914, 7),
    ("clinc", "default"): (15_000 + 100, 3_000 + 100, 4_500 + 1_000, 150),
    ("clinc", "zsid"): (7_150, 350, 1_500, 60),
    ("clinc", "gzsid"): (5_000, 250, 60 * 44, 60),
    ("banking77", "default"): (10_003 - 965, 965, 3_080, 77),
    ("hwu64", "default"): (8_954, 1_076, 1_076, 64),
    ("nlupp", "banking"): (1_450, 208, 413, 48),
    ("nlupp", "hotels"): (299, 204, 506, 40),
    ("dstc11", "insurance"): (1_000, 897, 22),
    ("dstc11", "banking"): (1_367, 407, 18),
    ("dstc11", "finance"): (1_574, 1_127, 38),
    ("braun", "askubuntu"): (162, 4),
    ("braun", "webapps"): (89, 7),
    ("braun", "chatbot"): (201, 2),
    ("xsid", "en"): (416, 270, 15),
    ("xsid", "ar"): (407, 269, 15),
    ("xsid", "da"): (408, 269, 15),
    ("xsid", "de"): (410, 270, 15),
    ("xsid", "id"): (404, 266, 15),
    ("xsid", "it"): (403, 267, 15),
    ("xsid", "ja"): (160, 120, 9),
    ("xsid", "nl"): (410, 268, 15),
    ("xsid", "tr"): (399, 264, 15),
    ("xsid", "zh"): (404, 267, 15),
    ("metatool", "default"): (21_111, 199),
    ("massive", "en-US"): (11_514, 2_033, 2_974, 60),
    ("multidogo", "airline"): (13_503, 1_966, 3_925, 9),
    ("multidogo", "fastfood"): (14_048, 1_932, 4_056, 12),
    ("multidogo", "finance"): (15_203, 2_167, 4_361, 16),
    ("multidogo", "insurance"): (13_797, 1_980, 3_945, 8),
    ("multidogo", "media"): (11_937, 1_689, 3_399, 14),
    ("multidogo", "software"): (13_128, 1_844, 3_640, 14),
    ("thingpedia", "default"): (35_365, 195),
    ("home_assistant", "en"): (1_110, 41),
    ("common_voice", "en"): (61_514, 0),
    ("common_voice", "zh-CN"): (541, 0),
    ("persona_chat", "default"): (236_513, 26_988, 25_816, 0),
    ("massive", "ja-JP"): (11_514, 2_033, 2_974, 60),
}


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path))


def require_local_files(name, config="default"):
    corpora_directory, entries = (
        raw.get_local_directory(),
        raw.find_entries(dataset_scripts.CORPORA[name].configs[config].files),
    )
    files = [
        corpora_directory / entry.file
        for entry in entries
        if corpora_directory and (corpora_directory / entry.file).exists()
    ]
    return files or pytest.skip(f"INTENTSPACE_CORPORA has no {name}")


def get_label_names(corpus):
    return next(iter(corpus.values())).features["intents"].feature.names


@pytest.mark.parametrize(("name", "config"), COUNTS)
def test_counts_agree_with_upstream(name, config):
    require_local_files(name, config)
    corpus = dataset_scripts.load(name, config)
    assert (*corpus.num_rows.values(), len(get_label_names(corpus))) == COUNTS[name, config]
    if dataset_scripts.CORPORA[name].configs[config].describe:
        assert sorted(dataset_scripts.descriptions(name, config)) == get_label_names(corpus)


def test_mdc_has_every_turn_of_the_files_present():
    turns = {"movie_all": 21_656, "restaurant_all": 29_719, "taxi_all": 23_311}
    expected = sum(turns[path.stem] for path in require_local_files("mdc"))
    corpus = dataset_scripts.load("mdc")
    assert (sum(corpus.num_rows.values()), len(get_label_names(corpus))) == (expected, 11)


def test_sgd_has_every_turn_of_the_files_present():
    expected = sum(path.read_bytes().count(b'"utterance":') for path in require_local_files("sgd"))
    corpus = dataset_scripts.load("sgd")
    assert (sum(corpus.num_rows.values()), len(get_label_names(corpus))) == (expected, 18)
