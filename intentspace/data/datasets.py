"""Load `Splits` from a bundled corpus, a Hub or local dataset, or any other source."""

import logging
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from .archives import is_export_directory
from .examples import Example, LabelCanonicalizer, Splits
from .reading import DataSource, get_class_names, has_known_suffix, read_examples
from .rows import DEFAULT_OPTIONS, ReaderOptions, quote_names

logger = logging.getLogger(__name__)

SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "dev", "val"), "test": ("test",)}


def get_corpus_name(dataset: object) -> str | None:
    """Return the bundled corpus that `dataset` names (`mixsnips` or `dataset_scripts/mixsnips`), if any."""
    from dataset_scripts import CORPORA

    name = dataset.rstrip("/").removeprefix("./").removeprefix("dataset_scripts/") if isinstance(dataset, str) else None
    return name if name in CORPORA else None


def get_credit(corpus: str, config: str | None = None) -> str:
    """Return a bundled corpus's line for a model card.

    Args:
        corpus: The corpus's name.
        config: Its configuration, if not the default.
    """
    import dataset_scripts

    about, differences = dataset_scripts.CORPORA[corpus], dataset_scripts.differences(corpus, config)
    copy = f" The copy used differs from upstream's: {differences}." if differences else ""
    return f"{corpus}{f' ({config})' if config else ''}: {about.credit.rstrip('.')}. {about.terms.rstrip('.')}.{copy}"


def load_splits(dataset: DataSource, config: str | None = None, options: ReaderOptions = DEFAULT_OPTIONS) -> Splits:
    """Load the train, validation and test splits. A source without splits is all training data.

    Args:
        dataset: A bundled corpus's name, a Hub id, a dataset directory, a `DatasetDict`, or any `DataSource`.
        config: The dataset's configuration, if not the default.
        options: Overrides for column names, encoding and separator.
    """
    name, loaded = "data", dataset
    if isinstance(dataset, str | PathLike):
        name, loaded = str(dataset), _load_dataset(dataset, config, options)
    sources: Mapping[str, Any] = loaded if isinstance(loaded, Mapping) else {"train": loaded}
    labels: list[str] = []
    rows: dict[str, list[Example]] = {}
    for split, aliases in SPLIT_NAMES.items():
        for source in (sources[alias] for alias in aliases if alias in sources):
            if sources is not loaded or not hasattr(source, "__len__") or len(source):
                rows[split] = read_examples(source, options, f"{name}, {split} split" if sources is loaded else name)
                class_names = get_class_names(source)
                labels += [label for column in options.find_label_columns(class_names) for label in class_names[column]]
                break
    if not rows:
        raise ValueError(f"{name}: no train, validation or test split among {quote_names(map(str, sources))}.")
    return build_splits(labels, **rows)


def _load_dataset(dataset: str | PathLike[str], config: str | None, options: ReaderOptions) -> Any:
    """Return what `datasets` loads for `dataset`, or the path itself if `read_examples` reads it."""
    path = Path(dataset)
    corpus = get_corpus_name(dataset)
    if not corpus and (path.is_file() or is_export_directory(path, options)):
        return path
    import datasets

    import dataset_scripts

    if corpus:
        return dataset_scripts.load(corpus, config)
    if any((path / marker).exists() for marker in ("dataset_dict.json", "state.json")):
        return datasets.load_from_disk(str(dataset))
    if path.is_dir() or (len(path.parts) == 2 and not path.is_absolute() and not has_known_suffix(path)):
        return datasets.load_dataset(str(dataset), config)
    corpora = ", ".join(dataset_scripts.CORPORA)
    raise ValueError(f"{dataset}: not a file, a directory, a Hub id (owner/name) or one of the corpora: {corpora}.")


def build_splits(labels: list[str] | None = None, **rows: list[Example]) -> Splits:
    """Build `Splits` in which each intent has one spelling: that in `labels`, or else its most frequent one.

    Args:
        labels: Labels to put first, whether or not any row has them.
        **rows: The examples of `train`, `validation` and `test`.
    """
    counts = Counter(intent for examples in rows.values() for example in examples for intent in example.intents)
    canonicalizer = LabelCanonicalizer([*(labels or []), *(name for name, _ in counts.most_common())])
    if merged := [name for name in counts if canonicalizer.canonicalize(name) != name]:
        canonical_name = canonicalizer.canonicalize(merged[0])
        logger.info("Read as other spellings, such as %r: %s", canonical_name, quote_names(merged))
    names = dict.fromkeys(map(canonicalizer.canonicalize, [*(labels or []), *sorted(counts)]))
    return Splits(list(names), **{split: canonicalizer.canonicalize_examples(rows[split]) for split in rows})
