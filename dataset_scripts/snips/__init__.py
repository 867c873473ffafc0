"""SNIPS: requests to a voice assistant."""

from functools import partial

from ..corpus import Corpus, CorpusConfig
from ..formats import read_tagged_splits
from ..splitting import read_dir_paper_splits

SEEN = ("book restaurant", "get weather", "play music", "search creative work", "search screening event")
UNSEEN = ("add to playlist", "rate book")

POOLED_FILE = "dir_paper/dataSNIP.txt"
read_pooled_splits = partial(read_dir_paper_splits, seen=SEEN, unseen=UNSEEN)

CORPUS = Corpus(
    credit="SNIPS (Coucke et al., 2018), as arranged by Qin et al. (2020) and, for zero-shot, Si et al. (2021)",
    terms="No data licence stated",
    configs={
        "default": CorpusConfig("snips/.*", read_tagged_splits),
        "zsid": CorpusConfig(POOLED_FILE, partial(read_pooled_splits, setting="zsid")),
        "gzsid": CorpusConfig(POOLED_FILE, partial(read_pooled_splits, setting="gzsid")),
        "table4": CorpusConfig(POOLED_FILE, partial(read_pooled_splits, setting="table4")),
    },
)
