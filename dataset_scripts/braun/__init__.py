"""Real users' questions to Ask Ubuntu, Web Applications Stack Exchange and a public transport chatbot."""

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_json
from ..splitting import deduplicate_rows

FILE_STEMS = {"askubuntu": "AskUbuntuCorpus", "webapps": "WebApplicationsCorpus", "chatbot": "ChatbotCorpus"}


def read_splits(files: RawFiles) -> RowsBySplit:
    with open_json(*files.values()) as data:
        rows = [Row(row["text"], [] if row["intent"] == "None" else [row["intent"]]) for row in data["sentences"]]
    return {"test": deduplicate_rows(rows)}


CORPUS = Corpus(
    credit="NLU Evaluation Corpora (Braun et al., 2017)",
    terms="CC BY-SA 3.0",
    configs={
        name: CorpusConfig(f"braun/{stem}.json", read_splits, splits=("test",)) for name, stem in FILE_STEMS.items()
    },
)
