"""Read examples, utterances and labels, split them, and write results atomically. Imports neither numpy nor torch."""

from .atomic import atomic_directory, atomic_file, check_output_directory
from .datasets import build_splits, get_corpus_name, get_credit, load_splits
from .examples import Example, LabelCanonicalizer, Splits
from .labels import read_labels_file
from .reading import DataSource, read_examples, read_rows
from .rows import ReaderOptions, Row
from .splitting import SplitConfig, split_validation
from .summary import describe_splits
from .writing import write_results

__all__ = [
    "DataSource",
    "Example",
    "LabelCanonicalizer",
    "ReaderOptions",
    "Row",
    "SplitConfig",
    "Splits",
    "atomic_directory",
    "atomic_file",
    "build_splits",
    "check_output_directory",
    "describe_splits",
    "get_corpus_name",
    "get_credit",
    "load_splits",
    "read_examples",
    "read_labels_file",
    "read_rows",
    "split_validation",
    "write_results",
]
