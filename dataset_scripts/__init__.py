"""Public intent corpora as `datasets`, each with the columns `text` and `intents`."""

from importlib import import_module
from typing import TYPE_CHECKING

from .corpus import Corpus

if TYPE_CHECKING:
    from datasets import DatasetDict

    from .builder import CorpusBuilder

__all__ = ["CORPORA", "Corpus", "descriptions", "differences", "load"]

# fmt: off
_NAMES = (
    "mixatis", "mixsnips", "fsps", "mdc", "sgd", "snips", "clinc", "atis", "banking77", "hwu64", "nlupp",
    "dstc11", "braun", "xsid",
    "massive", "metatool", "multidogo", "thingpedia", "home_assistant", "common_voice", "persona_chat",
)
# fmt: on
CORPORA: dict[str, Corpus] = {name: import_module(f".{name}", __name__).CORPUS for name in _NAMES}


def load(name: str, config: str | None = None) -> DatasetDict:
    """Load a corpus's splits. Works offline once the raw files are on disk.

    Args:
        name: A key of `CORPORA`.
        config: One of the corpus's configs; the first by default.
    """
    builder = _create_builder(name, config)
    dataset = builder.as_dataset()
    builder.warn_about_differences()
    return dataset


def descriptions(name: str, config: str | None = None) -> dict[str, str]:
    """Map each intent to upstream's description of it; empty if upstream has none.

    Args:
        name: A key of `CORPORA`.
        config: One of the corpus's configs; the first by default.
    """
    builder = _create_builder(name, config)
    return builder.config.describe(builder.fetch_files()) if builder.config.describe else {}


def differences(name: str, config: str | None = None) -> str:
    """Say in one line how the files in INTENTSPACE_CORPORA differ from upstream's; empty if they do not.

    Args:
        name: A key of `CORPORA`.
        config: One of the corpus's configs; the first by default.
    """
    return _create_builder(name, config).differences


def _create_builder(name: str, config: str | None) -> CorpusBuilder:
    from .builder import CorpusBuilder  # importing `datasets` takes seconds

    return CorpusBuilder(name, config)
