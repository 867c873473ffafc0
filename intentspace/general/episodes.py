"""Each step shows a shipped model another made-up task, so that it learns to read labels, not to memorize them."""

import random
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from intentspace.data import Example
from intentspace.data.synthetic import IntentSet
from intentspace.general.composition import Composer, Forms
from intentspace.general.sources import Sources
from intentspace.training.batches import Batch, group_by_length, join_examples
from modeling_intent.labels import Label, split_name

MAX_LABELS = 32  # from one set
BATCHES_PER_EPISODE, EPISODES_PER_SHUFFLE = 2, 16
PREFIXES = ("get", "ask", "request", "user", "faq", "intent", "query", "info")
DETERMINERS = {"a", "an", "the", "my", "our", "this"}
CONVERSATIONAL_WORDS = {
    *("yes", "no", "affirm", "deny", "negate", "confirm", "decline", "greet", "greeting", "hello", "goodbye", "bye"),
    *("thank", "thanks", "praise", "acknowledge", "chitchat", "smalltalk", "quirky"),
}


@dataclass
class EpisodeSampler:
    """Draws tasks and their rows from `sources`.

    Args:
        sources: The data.
        batch_size: The rows of a step.
        rng: The source of randomness.
        emoji: Emoji whose embeddings are new, and are taught their Unicode names.
        multilingual_fraction: Of the episodes, those in other languages than English.
    """

    sources: Sources
    batch_size: int
    rng: random.Random
    emoji: Sequence[str] = ()
    multilingual_fraction: float = 0.0
    negative_fraction: float = 0.07
    synonym_fraction: float = 0.25
    form_fraction: float = 0.25

    def generate_batches(self) -> Iterator[Batch]:
        """An endless stream."""
        rng, count = self.rng, BATCHES_PER_EPISODE * self.batch_size
        words = sorted({split_name(name).split()[-1] for dataset in self.sources.datasets for name in dataset.names})
        while True:
            batches = []
            for _ in range(EPISODES_PER_SHUFFLE):
                if rng.random() < self.multilingual_fraction:
                    rows, labels = self._sample_multilingual_episode(count)
                elif self.emoji and rng.random() < 0.03:
                    rows, labels = self._sample_emoji_episode(count)
                else:
                    rows, labels = self._sample_episode(count)
                    # A longer name that the text does not support must lose to the plain one.
                    labels += (Label(f"{rng.choice(labels).name} {rng.choice(words)}"),)
                batches += [Batch(group, labels) for group in group_by_length(rows, self.batch_size, rng)]
            yield from rng.sample(batches, len(batches))

    def _sample_episode(self, count: int) -> Batch:
        rng, sources = self.rng, self.sources
        indices = rng.choices(range(len(sources.datasets)), sources.weights, k=rng.choice((1, 1, 2)))
        # Overlapping labels, such as "when" or "problem", would also fit another set's rows.
        is_multi_label = _is_multi_label(sources.datasets[indices[0]])
        indices = indices[:1] if is_multi_label else [i for i in indices if not _is_multi_label(sources.datasets[i])]
        labels: dict[str, Label] = {}
        rows, forms, synonyms = [], {}, {}
        status_intents: tuple[str, ...] = ()
        for index in dict.fromkeys(indices):
            dataset, dataset_forms = sources.datasets[index], sources.forms[index]
            by_intent, dataset_rows = self._sample_task(dataset, dataset_forms)
            labels |= {label.name: label for label in by_intent.values()}
            rows += dataset_rows
            if index == indices[0] and not is_multi_label:
                forms = {by_intent[name].name: tags for name, tags in dataset_forms.items() if name in by_intent}
                status_intent = next((name for name in dataset.names if name not in dataset_forms), None)
                status_intents = (by_intent[status_intent].name,) if status_intent in by_intent else ()
            for name in rng.sample(list(by_intent), min(2, len(by_intent))) * (rng.random() < self.synonym_fraction):
                if spellings := [
                    x for x in dataset.names[name] if split_name(x) not in split_name(by_intent[name].name)
                ]:
                    synonyms[by_intent[name].name] = rng.choice(spellings)
        labels |= {name: Label(name) for name in synonyms.values()}
        is_conversational = any(CONVERSATIONAL_WORDS.intersection(split_name(name).split()) for name in labels)
        rows += self._sample_negatives(len(rows), indices, is_multi_label, is_conversational)
        composer = Composer(rng, sources.phrases, rows, forms, status_intents, is_conversational)
        form_fraction = 0.6 if any("q" in tags for tags in forms.values()) else self.form_fraction
        part_counts = (1, 1, 1, 2) if is_multi_label else (1, 1, 1, 2, 2, 3)
        rows = [inject_typos(composer.compose_row(form_fraction, part_counts), rng) for _ in range(count)]
        rows = [
            row._replace(intents=row.intents + tuple(synonyms[x] for x in row.intents if x in synonyms)) for row in rows
        ]
        return Batch(rows, tuple(labels.values()))

    def _sample_task(self, dataset: IntentSet, forms: Mapping[str, Forms]) -> tuple[dict[str, Label], list[Example]]:
        """Some of the set's intents, as a user at some stage would give them, and rows in and near their scope."""
        rng, total = self.rng, len(dataset.names)
        is_described, has_examples, is_prefixed = rng.random() < 0.15, rng.random() < 0.1, rng.random() < 0.15
        is_literal = rng.random() < 0.35
        # A first try often has just a few labels.
        label_count = rng.randint(1, min(4, total)) if rng.random() < 0.2 else rng.randint(2 * total // 3 + 1, total)
        offered = rng.sample(list(dataset.names), total if _is_multi_label(dataset) else min(label_count, MAX_LABELS))
        prefix, pool, labels = rng.choice(PREFIXES), rng.sample(dataset.rows, min(len(dataset.rows), 800)), {}
        for name in offered:
            spelling = f"{prefix} " * (is_prefixed and rng.random() < 0.7) + rng.choice(dataset.names[name])
            if is_literal and "n" in forms.get(name, {}):  # a declined request then has every word of the name
                spelling = " ".join(word for word in forms[name]["v"][0].split() if word not in DETERMINERS)
            own = [row for row in pool if row.intents == (name,)] if has_examples and rng.random() < 0.6 else []
            examples = own[: min(rng.randint(1, 3), len(own) - 1)]
            pool = [row for row in pool if row not in examples] if examples else pool
            description = dataset.descriptions.get(name, "") if is_described and rng.random() < 0.8 else ""
            labels[name] = Label(spelling, description, tuple(row.text for row in examples))
        inside = [row for row in pool if labels.keys() >= set(row.intents)][:160]
        outside = [row for row in pool if not labels.keys() >= set(row.intents)][: 1 + len(inside) // 25]
        return labels, [
            Example(x.text, tuple(labels[n].name for n in x.intents if n in labels)) for x in inside + outside
        ]

    def _sample_negatives(
        self, row_count: int, indices: list[int], is_multi_label: bool, is_conversational: bool
    ) -> list[Example]:
        """Off-topic texts and, unless the labels overlap, other sets' requests."""
        rng, datasets = self.rng, self.sources.datasets
        count = 1 + round(self.negative_fraction * row_count)
        banks = (
            "off_topic",
            "corpus",
            "word",
            "word",
            *("small_talk", "corpus", "filler", "accept") * (not is_conversational),
        )
        texts = [rng.choice(self.sources.phrases[rng.choice(banks)]) for _ in range(count)]
        others = rng.choices(range(len(datasets)), self.sources.weights, k=count * (not is_multi_label))
        texts += [rng.choice(datasets[i].rows).text for i in others if i not in indices]
        return [Example(text, ()) for text in texts]

    def _sample_emoji_episode(self, count: int) -> Batch:
        names = {emoji: unicodedata.name(emoji).lower() for emoji in self.rng.sample(self.emoji, count)}
        labels = tuple(map(Label, list(names.values())[: count * 3 // 4]))
        return Batch([Example(emoji, (name,)) for emoji, name in names.items()], labels)

    def _sample_multilingual_episode(self, count: int) -> Batch:
        """Either the labels are intents, or they are utterances and the rows their translations."""
        rng, sample = self.rng, self.rng.sample(self.sources.translations, 3 * count)
        by_intent = defaultdict(list)
        for intent, texts in sample:
            by_intent[intent].append(texts)
        groups = rng.sample(list(by_intent), min(len(by_intent), rng.randint(6, MAX_LABELS)))
        if rng.random() < 0.6:
            language = rng.choice((0, rng.randrange(len(sample[0][1]))))
            pools = {by_intent[intent][0][language]: by_intent[intent][:1] for intent in groups}
        else:
            pools = {intent: by_intent[intent][:8] for intent in groups}
        negatives = [texts for intent, texts in sample if intent not in groups][: count // 16]
        rows = []
        for _ in range(count):
            language, parts = rng.randrange(len(sample[0][1])), []
            for name in rng.choices(list(pools), k=rng.choice((1, 1, 1, 2))):
                if negatives and rng.random() < 0.12:
                    text = rng.choice((rng.choice(negatives)[language], rng.choice(self.sources.phrases["foreign"])))
                    parts.append(Example(text, ()))
                else:
                    parts.append(Example(rng.choice(pools[name])[language], (name,)))
            rows.append(join_examples(parts, rng))
        return Batch(rows, tuple(map(Label, pools)))


def _is_multi_label(dataset: IntentSet) -> bool:
    return sum(len(row.intents) > 1 for row in dataset.rows[:50]) > 5


def inject_typos(example: Example, rng: random.Random, probability: float = 0.12) -> Example:
    """With `probability`, drop, double or swap up to three letters."""
    text = example.text
    for _ in range(rng.randint(1, 3) if len(text) >= 12 and rng.random() < probability else 0):
        i = rng.randrange(1, len(text) - 2)
        text = text[:i] + rng.choice((text[i + 1], text[i + 1] + text[i], text[i] + text[i : i + 2])) + text[i + 2 :]
    return example._replace(text=text)
