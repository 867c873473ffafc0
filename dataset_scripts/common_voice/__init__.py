"""Common Voice's sentences, as text with no intent."""

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_raw_file

# fmt: off
LANGUAGES = (
    "en", "ar", "da", "de", "es", "fr", "hi", "id", "it", "ja", "ko", "nl", "pl", "pt", "ru", "tr", "vi", "zh-CN",
)
# fmt: on


def read_splits(files: RawFiles) -> RowsBySplit:
    (path,) = files.values()
    with open_raw_file(path) as file:
        return {"train": [Row(text, []) for line in file if (text := line.strip())]}


CORPUS = Corpus(
    credit="Common Voice's Sentence Collector (Mozilla and contributors; Ardila et al., 2020)",
    terms="CC0",
    configs={name: CorpusConfig(f"common_voice/{name}.txt", read_splits, splits=("train",)) for name in LANGUAGES},
)
