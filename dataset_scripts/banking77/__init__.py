"""BANKING77: customers' questions to an online bank."""

from ..corpus import Corpus, CorpusConfig, RawFiles, RowsBySplit
from ..formats import read_labeled_csv
from ..splitting import compute_holdout_sizes, split_stratified


def read_splits(files: RawFiles) -> RowsBySplit:
    train, test = (read_labeled_csv(files[f"banking77/{stem}.csv"]) for stem in ("train", "test"))
    return split_stratified(train, lambda _, count: compute_holdout_sizes(count, percent=10)) | {"test": test}


CORPUS = Corpus(
    credit="BANKING77 (Casanueva et al., 2020)",
    terms="CC BY 4.0",
    configs={"default": CorpusConfig("banking77/.*", read_splits)},
)
