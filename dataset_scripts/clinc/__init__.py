"""CLINC150: 150 intents in ten domains, and requests that fit none."""

from functools import partial

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_json
from ..splitting import read_dir_paper_splits

# fmt: off
SEEN = (
    "account blocked", "alarm", "book flight", "book hotel", "calendar update", "calories", "car rental",
    "change language", "change user name", "confirm reservation", "definition", "direct deposit", "expiration date",
    "find phone", "flip coin", "ingredient substitution", "insurance", "insurance change", "interest rate",
    "international visa", "jump start", "lost luggage", "make call", "meaning of life", "min payment", "next holiday",
    "next song", "pin change", "play music", "plug type", "reminder", "repeat", "restaurant suggestion", "roll dice",
    "schedule maintenance", "schedule meeting", "share location", "spending history", "taxes", "tell joke", "todo list",
    "translate", "update playlist", "weather", "what are your hobbies", "what song", "where are you from",
    "whisper mode", "who do you work for", "who made you",
)
UNSEEN = (
    "bill due", "cancel reservation", "current location", "exchange rate", "freeze account", "how old are you",
    "reset settings", "shopping list", "travel alert", "what is your name",
)
# fmt: on

POOLED_FILE = "dir_paper/dataCLINC150.txt"
read_pooled_splits = partial(read_dir_paper_splits, seen=SEEN, unseen=UNSEEN)


def read_splits(files: RawFiles) -> RowsBySplit:
    with open_json(files["clinc/data_full.json"]) as data:
        return {
            split: [Row(text, [label]) for text, label in data[key]] + [Row(text, []) for text, _ in data[f"oos_{key}"]]
            for split, key in zip(SPLITS, ("train", "val", "test"), strict=True)
        }


CORPUS = Corpus(
    credit="CLINC150 (Larson et al., 2019); its zero-shot arrangement is by Si et al. (2021)",
    terms="CC BY 3.0",
    configs={
        "default": CorpusConfig("clinc/.*", read_splits),
        "zsid": CorpusConfig(POOLED_FILE, partial(read_pooled_splits, setting="zsid")),
        "gzsid": CorpusConfig(POOLED_FILE, partial(read_pooled_splits, setting="gzsid")),
    },
)
