"""NLU++: banking and hotel requests, labelled with small intents that combine."""

from functools import partial
from pathlib import Path

from ..corpus import Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import open_json

FOLDS = {
    "banking": {"train": range(14), "validation": range(14, 16), "test": range(16, 20)},
    # Hotels mostly serves as an unseen domain, so it keeps more for evaluation than for training.
    "hotels": {"train": range(6), "validation": range(6, 10), "test": range(10, 20)},
}


def read_fold(path: Path) -> list[Row]:
    with open_json(path) as examples:
        return [Row(example["text"], example.get("intents", [])) for example in examples]


def read_splits(domain: str, files: RawFiles) -> RowsBySplit:
    return {
        split: [row for fold in folds for row in read_fold(files[f"nlupp/{domain}/fold{fold}.json"])]
        for split, folds in FOLDS[domain].items()
    }


def read_descriptions(domain: str, files: RawFiles) -> dict[str, str]:
    with open_json(files["nlupp/ontology.json"]) as ontology:
        return {
            name: intent["description"]
            for name, intent in ontology["intents"].items()
            if {domain, "general"} & set(intent["domain"])
        }


CORPUS = Corpus(
    credit="NLU++ (Casanueva et al., 2022)",
    terms="CC BY 4.0",
    configs={
        domain: CorpusConfig(
            f"nlupp/({domain}/.*|ontology.json)", partial(read_splits, domain), partial(read_descriptions, domain)
        )
        for domain in FOLDS
    },
)
