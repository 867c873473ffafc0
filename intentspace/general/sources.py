"""The intent sets and the phrases that the shipped models learn from. `data/README.md` has the formats."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import dataset_scripts
from intentspace.data import Example, load_splits
from intentspace.data.synthetic import IntentSet, load_off_topic_texts, load_synthetic_datasets, read_intent_sets

DIRECTORY = Path(__file__).parent / "data"
FORM = re.compile(r"([vrndmqoa]): (.*)")

# The fraction of the episodes that each source gets. Its sets share that equally.
SYNTHETIC_WEIGHT, PAIRS_WEIGHT, REPLIES_WEIGHT = 0.42, 0.24, 0.04
PUBLIC_WEIGHTS = {
    ("clinc", None): 0.11,
    ("hwu64", None): 0.07,
    ("banking77", None): 0.03,
    ("nlupp", "banking"): 0.05,
    ("thingpedia", None): 0.03,
    ("home_assistant", None): 0.01,
}
NEGATIVE_CORPORA = [("common_voice", "en"), ("persona_chat", None)]
# These measure the models, so a text that occurs in one of them is left out, wherever it comes from.
EVALUATION_CORPORA = ("atis", "snips", "fsps", "mixatis", "mixsnips", "dstc11", "braun", "xsid")
LOCALES = (
    *("ar-SA", "da-DK", "de-DE", "es-ES", "fr-FR", "hi-IN", "id-ID", "it-IT", "ja-JP"),
    *("ko-KR", "nl-NL", "pl-PL", "pt-PT", "ru-RU", "tr-TR", "vi-VN", "zh-CN"),
)
MAX_CORPUS_NEGATIVES = 20_000


@dataclass
class Sources:
    """What episodes are drawn from.

    Args:
        datasets: Intent sets.
        weights: How often each is drawn.
        forms: For each set, by intent and tag, texts that decline the intent, offer it and so on.
        phrases: Banks of phrases by name, among them the `off_topic` texts and the `corpus` sentences with no intent.
        translations: Utterances, each with its intent, in English and then in each of `LOCALES`.
    """

    datasets: list[IntentSet] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    forms: list[dict[str, dict[str, list[str]]]] = field(default_factory=list)
    phrases: dict[str, list[str]] = field(default_factory=dict)
    translations: list[tuple[str, list[str]]] = field(default_factory=list)

    def add_datasets(self, datasets: list[IntentSet], weight: float, excluded: set[str]) -> None:
        """Add `datasets` with `weight` in all, without the rows whose normalized text is `excluded`."""
        for dataset in datasets:
            rows, forms = [], defaultdict[str, dict[str, list[str]]](dict)
            for row in dataset.rows:
                tag, text = match.groups() if (match := FORM.fullmatch(row.text)) else ("r", row.text)
                if tag != "r":
                    forms[row.intents[0]].setdefault(tag, []).append(text)
                elif normalize_text(text) not in excluded:
                    rows.append(row._replace(text=text))
            self.datasets.append(dataset._replace(rows=rows))
            self.weights.append(weight / len(datasets))
            self.forms.append(dict(forms))


def load_sources() -> Sources:
    """Load our own sets and the training splits of the public corpora."""
    corpora = [(name, config) for name in EVALUATION_CORPORA for config in dataset_scripts.CORPORA[name].configs]
    all_splits = (load_splits(*corpus) for corpus in [*corpora, ("nlupp", "hotels")])
    excluded = {normalize_text(row.text) for x in all_splits for row in x.train + x.validation + x.test} - {""}
    clinc = load_splits("clinc")
    excluded |= {normalize_text(row.text) for row in clinc.train + clinc.validation + clinc.test if not row.intents}
    sources = Sources(phrases=read_phrases())
    sources.add_datasets(load_synthetic_datasets(), SYNTHETIC_WEIGHT, excluded)
    sources.add_datasets(read_intent_sets(DIRECTORY.glob("pairs-*.txt")), PAIRS_WEIGHT, excluded)
    sources.add_datasets(read_intent_sets(DIRECTORY.glob("replies-*.txt")), REPLIES_WEIGHT, set())
    for corpus, weight in PUBLIC_WEIGHTS.items():
        splits = load_splits(*corpus)
        rows = [row for row in splits.train if row.intents or corpus[0] == "nlupp"]
        names = {name: [name.removeprefix("Hass")] for name in splits.labels}
        sources.add_datasets([IntentSet(names, dataset_scripts.descriptions(*corpus), rows)], weight, excluded)
    _add_verb_phrases(sources)

    def sample_negatives(corpus: tuple[str, str | None], count: int) -> list[str]:
        texts = sorted({row.text for row in load_splits(*corpus).train if normalize_text(row.text) not in excluded})
        return random.Random(0).sample(texts, min(len(texts), count))

    languages = [config for config in dataset_scripts.CORPORA["common_voice"].configs if config != "en"]
    sources.phrases |= {
        "off_topic": [text for text in load_off_topic_texts() if normalize_text(text) not in excluded],
        "corpus": [text for corpus in NEGATIVE_CORPORA for text in sample_negatives(corpus, MAX_CORPUS_NEGATIVES)],
        "foreign": [text for language in languages for text in sample_negatives(("common_voice", language), 1_000)],
    }
    for parallel in zip(*(load_splits("massive", locale).train for locale in ("en-US", *LOCALES)), strict=True):
        if excluded.isdisjoint(normalize_text(row.text) for row in parallel):
            sources.translations.append((parallel[0].intents[0], [row.text for row in parallel]))
    return sources


def normalize_text(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def read_phrases() -> dict[str, list[str]]:
    """The banks of `phrases.txt`, by name."""
    blocks = (block.strip().splitlines() for block in (DIRECTORY / "phrases.txt").read_text("utf-8").split("## ")[1:])
    return {name: [line for line in lines if line] for name, *lines in blocks}


def _add_verb_phrases(sources: Sources) -> None:
    """A row that opens with a verb is an imperative, which the phrase banks can decline, offer and so on."""
    verbs = {text.split()[0] for forms in sources.forms for tags in forms.values() for text in tags.get("v", [])}
    for dataset, forms in zip(sources.datasets, sources.forms, strict=True):
        rows: list[Example] = [] if forms else dataset.rows
        for row in rows:
            words = row.text.lower().removeprefix("please ").removesuffix(" please").split()
            if len(row.intents) == 1 and 3 <= len(words) <= 10 and words[0] in verbs and not {*row.text} & {*",?"}:
                forms.setdefault(row.intents[0], {"v": []})["v"].append(" ".join(words).rstrip(".!"))
