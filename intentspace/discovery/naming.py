"""Names a cluster `verb_object`: its words give the candidates, and the encoder picks the one nearest its centroid."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count, pairwise, product
from pathlib import Path

import numpy as np
import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from intentspace.backends.detector import Detector
from intentspace.discovery.texts import embed_texts
from modeling_intent.labels import get_name_key

MAX_WORDS = 200  # of a message
MAX_WORD_LENGTH = 20
VERB_COUNT, OBJECT_COUNT = 3, 6  # candidates for each cluster
DEFAULT_VERBS = ("get", "check", "report")  # for questions and complaints, which state no action
# Chat logs are full of turns that have no verb or no object.
DIALOGUE_ACTS = (
    *("say hello", "say thanks", "say goodbye", "say yes", "say no", "say ok"),
    *("give name", "give number", "give account number", "give email", "give address", "give date"),
)
MIN_SUPPORT, DIALOGUE_ACT_SUPPORT, RARE_OBJECT_SUPPORT = 0.1, 0.4, -2.0
SUPPORT_WEIGHT, CONTRAST_WEIGHT = 0.15, 0.5
# A word that is a verb or a noun, such as "order", is a noun after a determiner.
VERBS, DETERMINERS, FILLERS = map(set, map(str.split, Path(__file__).with_name("words.txt").read_text().split("\n\n")))
STOP_WORDS = ENGLISH_STOP_WORDS - {"bill", "name", "interest", "amount", "call", "fire", "system", "detail"} | FILLERS


def name_clusters(
    detector: Detector, clusters: Sequence[Sequence[str]], centroids: np.ndarray, reserved: Iterable[str] = ()
) -> list[str]:
    """Return a unique name for each cluster. Earlier clusters choose first.

    Args:
        detector: Embeds the candidates.
        clusters: Each cluster's texts.
        centroids: (clusters, size) unit vectors.
        reserved: Names that are not available, in any spelling.
    """
    frequencies = [_count_terms(texts) for texts in clusters]
    total: Counter[str] = Counter()
    for _, objects in frequencies:
        total.update(objects)
    # One text is no evidence, unless it is the whole cluster.
    min_supports = [max(MIN_SUPPORT, min(1, 2 / len(texts))) for texts in clusters]
    candidates = [_list_candidates(*terms, total, x) for terms, x in zip(frequencies, min_supports, strict=True)]
    phrases = sorted({phrase for supports in candidates for phrase in supports})
    similarities = dict(zip(phrases, embed_texts(detector, phrases) @ centroids.T, strict=True))
    keys, names = set(map(get_name_key, reserved)), []
    for index, supports in enumerate(candidates):
        scores = {
            phrase: similarities[phrase][index]
            - CONTRAST_WEIGHT * np.delete(similarities[phrase], index).max(initial=0)
            + SUPPORT_WEIGHT * support
            for phrase, support in supports.items()
        }
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        numbered = (f"{ranked[0]} {number}" for number in count(2))
        name = next(name for group in (ranked, numbered) for name in group if get_name_key(name) not in keys)
        keys.add(get_name_key(name))
        names.append(name.replace(" ", "_"))
    return names


def _count_terms(texts: Sequence[str]) -> tuple[dict[str, float], dict[str, float]]:
    """Return the fraction of `texts` that has each verb, and each object of one or two words."""
    verbs: Counter[str] = Counter()
    objects: Counter[str] = Counter()
    for text in texts:
        text = re.sub(r"\S*(?:@|://)\S*", ".", text[: MAX_WORDS * MAX_WORD_LENGTH].lower().replace("’", "'"))
        words = regex.findall(r"\w+(?:'\w+)?|[.,;:!?]", re.sub(r"\be-", "e", text))[:MAX_WORDS]
        text_verbs: dict[str, int] = {}
        text_objects: dict[str, int] = {}
        noun_phrase: list[str] = []
        for before, word in pairwise([".", *words, "."]):
            if not noun_phrase and before not in DETERMINERS and (verb := _lemmatize_verb(word)):
                text_verbs[verb] = 1
            elif _is_content_word(word):
                noun_phrase.append(word)
            elif noun_phrase:  # English puts the head noun last
                text_objects |= {" ".join(noun_phrase[-length:]): 1 for length in (1, 2)}
                noun_phrase = []
        verbs.update(text_verbs)
        objects.update(text_objects)
    return {verb: n / len(texts) for verb, n in verbs.items()}, {term: n / len(texts) for term, n in objects.items()}


def _is_content_word(word: str) -> bool:
    return word not in STOP_WORDS and len(word) <= MAX_WORD_LENGTH and bool(regex.fullmatch(r"[\p{L}\p{M}]{2,}", word))


@lru_cache(maxsize=65_536)
def _lemmatize_verb(word: str) -> str | None:
    stem = re.sub(r"(?:ing|ed)$", "", word)
    forms = [word] if stem == word else [word, f"{stem}e", stem, re.sub(r"(.)\1$", r"\1", stem)]
    return next((form for form in forms if form in VERBS and word not in FILLERS), None)


def _list_candidates(
    verbs: dict[str, float], objects: dict[str, float], total: Counter[str], min_support: float
) -> dict[str, float]:
    """Map each candidate phrase to its support: the fraction of texts with its verb, plus that with its object."""
    top_verbs = [x for x in sorted(verbs, key=verbs.__getitem__, reverse=True)[:VERB_COUNT] if verbs[x] >= min_support]
    # Frequent in this cluster, and rare in the others.
    weights = {term: value * (value / total[term] * len(term.split())) ** 0.5 for term, value in objects.items()}
    top_objects = sorted(weights, key=weights.__getitem__, reverse=True)[:OBJECT_COUNT]
    return dict.fromkeys(DIALOGUE_ACTS, DIALOGUE_ACT_SUPPORT) | {
        # A rare object is often a typo or a person's name, so it is the last resort.
        f"{verb} {term}": verbs.get(verb, 0) + objects[term] if objects[term] >= min_support else RARE_OBJECT_SUPPORT
        for verb, term in product(dict.fromkeys([*top_verbs, *DEFAULT_VERBS]), top_objects)
        if not any(word.startswith(verb.removesuffix("e")) for word in term.split())
    }
