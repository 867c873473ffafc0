"""Composes rows in which an intent is requested, declined, already done, offered or merely mentioned."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from intentspace.data import Example
from intentspace.training.batches import join_examples

type Forms = Mapping[str, Sequence[str]]  # one intent's texts, by tag

FRAME_BANKS = {"r": "request", "n": "decline", "d": "done", "m": "mention", "o": "offer"}
SECOND_PERSON = {"my": "your", "me": "you", "our": "your", "us": "you", "mine": "yours"}


@dataclass
class Composer:
    """Draws rows for one episode.

    Args:
        rng: The source of randomness.
        phrases: The phrase banks.
        rows: Requests, and texts with no intent.
        forms: For some of the intents, their texts by tag.
        status_intents: The intents of a question about a state: the set's status intent if it is on offer.
        is_conversational: Whether a label may fit a greeting or a reply, which then cannot serve as padding.
    """

    rng: random.Random
    phrases: Mapping[str, Sequence[str]]
    rows: Sequence[Example]
    forms: Mapping[str, Forms]
    status_intents: tuple[str, ...]
    is_conversational: bool

    def compose_row(self, form_fraction: float, part_counts: Sequence[int]) -> Example:
        """One training row. Each of its parts comes from `forms` with the probability `form_fraction`."""
        rng, kind = self.rng, self.rng.random()
        form_fraction *= bool(self.forms)
        if kind < 0.22 * form_fraction and not self.is_conversational:
            return self._compose_dialogue()
        intents = rng.sample(list(self.forms), min(len(self.forms), 3))  # none is both declined and requested
        parts = [
            self._compose_form(intents.pop()) if intents and rng.random() < form_fraction else rng.choice(self.rows)
            for _ in range(rng.choice(part_counts))
        ]
        if kind > 0.92 and not self.is_conversational:
            return self._compose_message(parts[: rng.choice((0, 1, 1, 2))])
        row = join_examples(parts, rng)
        if rng.random() < 0.06:  # earlier turns that the row does not refer to
            row = row._replace(context=(rng.choice(self.rows).text, self._sample_phrase("agent_turn", "served")))
        return row

    def _compose_form(self, intent: str) -> Example:
        tags = "rrrrrnnnnnddm" + "qq" * ("q" in self.forms[intent])
        tag = self.rng.choice(tags)
        return Example(self._sample_form(intent, tag), {"r": (intent,), "q": self.status_intents}.get(tag, ()))

    def _compose_dialogue(self) -> Example:
        rng, intent, other = self.rng, self.rng.choice(list(self.forms)), self.rng.choice(self.rows)
        offer, earlier = self._sample_form(intent, "o"), (rng.choice(self.rows).text,) * (rng.random() < 0.5)
        if rng.random() < 0.3:
            offer = f"{self._sample_phrase('served', 'filler')} {offer}"
        accept, refuse = self._sample_phrase("accept"), self._sample_phrase("refuse")
        detailed = f"{accept.rstrip('.!')}{rng.choice((', ', '. '))}{self._sample_phrase('detail')}"
        served = self._sample_form(intent, "r"), *[offer, accept] * (rng.random() < 0.3), self._sample_phrase("served")
        candidates = [
            (4, Example(accept, (intent,), (*earlier, offer))),
            (2, Example(detailed, (intent,), (*earlier, offer))),
            (6, Example(refuse, (), (*earlier, offer))),
            (1, Example(f"{refuse}, {self._sample_phrase('acknowledge')}", (), (*earlier, offer))),
            (2, Example(f"{refuse}, {other.text}", other.intents, (*earlier, offer))),
            (1, Example(f"{accept}, and {other.text}", (intent, *other.intents), (*earlier, offer))),
            (1, other._replace(context=(*earlier, offer))),
            (2, Example(self._sample_phrase("acknowledge"), (), served)),
            (1, other._replace(context=served)),
            (
                1,
                Example(
                    self._sample_phrase("accept", "refuse"), (), (self._sample_phrase("agent_turn"),) * len(earlier)
                ),
            ),
            (1, Example(f"{offer} {refuse}", ())),  # a dialogue pasted in as one text
        ]
        for dialogue in self.forms[intent].get("a", ()):
            *context, text = dialogue.split(" // ")
            candidates.append((4, Example(text, (intent,), (*earlier, *context))))
            candidates.append((1, Example(self._sample_phrase("acknowledge"), (), tuple(context))))
        weights, rows = zip(*candidates, strict=True)
        return rng.choices(rows, weights)[0]

    def _compose_message(self, parts: list[Example]) -> Example:
        """Up to a chunk and a half of sentences that ask for nothing, with `parts` somewhere among them."""
        rng = self.rng
        bank = rng.choice(("filler", "filler", "small_talk", "corpus", "corpus", "off_topic"))
        texts = [self._sample_phrase(bank) for _ in range(rng.choice((1, 1, 1, 2, 2, 3, 5, 9)))]
        if not parts and rng.random() < 0.25:
            texts = [self._sample_phrase("automatic")]
        for part in parts:
            texts.insert(rng.randint(0, len(texts)), part.text)
        if rng.random() < 0.4:
            signature = [self._sample_phrase("signature")] * (rng.random() < 0.5)
            texts = [self._sample_phrase("greeting"), *texts, self._sample_phrase("closing"), *signature]
        text = " ".join(text if text[-1] in ".,?!" else f"{text}." for text in texts)
        return Example(text, tuple(dict.fromkeys(intent for part in parts for intent in part.intents)))

    def _sample_form(self, intent: str, tag: str) -> str:
        """A text that was written for the intent, or else its verb phrase in a frame."""
        forms = self.forms[intent]
        if tag in forms and (tag not in FRAME_BANKS or self.rng.random() < 0.5):
            return self.rng.choice(forms[tag])
        phrase = self.rng.choice(forms["v"])
        if tag == "o":
            phrase = re.sub(r"\w+", lambda word: SECOND_PERSON.get(word[0], word[0]), phrase)
        return self._sample_phrase(FRAME_BANKS[tag]).replace("{}", phrase)

    def _sample_phrase(self, *banks: str) -> str:
        return self.rng.choice(self.phrases[self.rng.choice(banks)])
