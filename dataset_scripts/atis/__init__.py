"""ATIS: questions about air travel."""

from ..corpus import Corpus, CorpusConfig
from ..formats import read_tagged_splits

CORPUS = Corpus(
    credit="ATIS (Hemphill et al., 1990), as distributed by Qin et al. (2020)",
    terms="No data licence stated; ATIS is an LDC corpus",
    configs={"default": CorpusConfig("atis/.*", read_tagged_splits)},
)
