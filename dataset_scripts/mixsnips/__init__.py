"""MixSNIPS: SNIPS utterances joined by conjunctions."""

from ..corpus import Corpus, CorpusConfig
from ..formats import read_tagged_splits

CORPUS = Corpus(
    credit="MixSNIPS (Qin et al., 2020), built from SNIPS (Coucke et al., 2018)",
    terms="No data licence stated",
    configs={"default": CorpusConfig("mixsnips/.*", read_tagged_splits)},
)
