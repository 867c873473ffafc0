"""xSID: requests to a voice assistant, translated from English."""

import re
from functools import partial
from pathlib import Path

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_raw_file
from ..splitting import build_evaluation_splits

LANGUAGES = ("en", "ar", "da", "de", "id", "it", "ja", "nl", "tr", "zh")


def read_conll(path: Path, language: str) -> list[Row]:
    with open_raw_file(path) as file:
        fields = re.findall(r"^# (text|intent) = ?(.*)", file.read(), re.MULTILINE)
        texts, intents = ([value.strip() for key, value in fields if key == name] for name in ("text", "intent"))
        if language == "ja":  # undo the word segmentation around non-ASCII characters
            texts = [re.sub(r"(?<=[^ -~]) +| +(?=[^ -~])", "", text) for text in texts]
        return [Row(text, [intent]) for text, intent in zip(texts, intents, strict=True)]


def read_splits(language: str, files: RawFiles) -> RowsBySplit:
    test, validation = (read_conll(files[f"xsid/{language}.{stem}.conll"], language) for stem in ("valid", "test"))
    return build_evaluation_splits(test, validation)


CORPUS = Corpus(
    credit="xSID 0.7 (van der Goot et al., 2021)",
    terms="CC BY-SA 4.0",
    configs={
        language: CorpusConfig(rf"xsid/{language}\..*", partial(read_splits, language), splits=("validation", "test"))
        for language in LANGUAGES
    },
)
