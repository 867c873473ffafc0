"""Home Assistant's test sentences: commands to a smart home, and questions about its state."""

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_yaml

DESCRIPTIONS_FILE = "home_assistant/intents.yaml"


def read_splits(files: RawFiles) -> RowsBySplit:
    rows = []
    for path in [path for name, path in files.items() if name != DESCRIPTIONS_FILE]:
        with open_yaml(path) as data:
            rows += [Row(text, [path.parent.name]) for test in data["tests"] for text in test["sentences"]]
    return {"train": rows}


def read_descriptions(files: RawFiles) -> dict[str, str]:
    with open_yaml(files[DESCRIPTIONS_FILE]) as intents:
        return {name: intent["description"] for name, intent in intents.items()}


CORPUS = Corpus(
    credit="Home Assistant's intents (Open Home Foundation and contributors)",
    terms="CC BY 4.0",
    configs={"en": CorpusConfig("home_assistant/.*", read_splits, read_descriptions, splits=("train",))},
)
