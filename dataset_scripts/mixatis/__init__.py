"""MixATIS: ATIS utterances joined by conjunctions."""

from ..corpus import Corpus, CorpusConfig, RawFiles, RowsBySplit
from ..formats import read_tagged_splits

FILES = "mixatis/.*"


def read_paper_splits(files: RawFiles) -> RowsBySplit:
    """Leave out the rows of the intent that occurs only in test, as the LABAN paper does."""
    splits = read_tagged_splits(files)
    return splits | {"test": [row for row in splits["test"] if "atis_day_name" not in row.intents]}


CORPUS = Corpus(
    credit="MixATIS (Qin et al., 2020), built from ATIS (Hemphill et al., 1990)",
    terms="No data licence stated; ATIS is an LDC corpus",
    configs={"default": CorpusConfig(FILES, read_tagged_splits), "paper": CorpusConfig(FILES, read_paper_splits)},
)
