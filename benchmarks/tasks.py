"""Tasks that need no training. Each is a function of a detector and a split, `validation` or `test`."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import dataset_scripts
import intentspace
from benchmarks.behavior import score_behavior
from benchmarks.corpus import load_corpus, score_rows
from benchmarks.peers import Detect, load_cosine, sample_rows
from benchmarks.runs import Metrics
from dataset_scripts.formats import open_json
from dataset_scripts.raw import fetch_files, find_entries
from intentspace.data import Example

MULTI_INTENT_CORPORA = {
    "MixSNIPS": ("mixsnips", None),
    "MixATIS": ("mixatis", "paper"),
    "FSPS": ("fsps", None),
    "NLU++ hotels": ("nlupp", "hotels"),
}
SENTENCES_PER_LONG_TEXT = 30


def score_multi_intent(detect: Detect, split: str, max_rows: int = 1000) -> Metrics:
    """Micro F1 on each corpus, as in the table of names only."""
    metrics = {}
    for name, source in MULTI_INTENT_CORPORA.items():
        corpus = load_corpus(*source)
        metrics[name] = score_rows(detect, sample_rows(getattr(corpus, split), max_rows), corpus)["micro_f1"]
    return metrics


def score_top_1(detect: Detect, split: str, data: str = "dstc11", max_rows: int = 2000) -> Metrics:
    """Top-1 accuracy on the in-scope rows of each config of `data`, and its `mean` over the configs other than `en`."""
    metrics = {}
    for config in dataset_scripts.CORPORA[data].configs:
        corpus = load_corpus(data, config)
        if not (rows := sample_rows([row for row in getattr(corpus, split) if row.intents], max_rows)):
            raise ValueError(f"{data} has no {split} split.")
        metrics[config] = fmean(x["labels"][0] in row.intents for row, x in _predict_rows(detect, rows, corpus.labels))
    return metrics | {"mean": fmean(value for config, value in metrics.items() if config != "en")}


def score_out_of_scope(detect: Detect, split: str, max_rows: int = 1000) -> Metrics:
    """With each corpus's names: CLINC's out-of-scope texts that get no intent, and the corpus's rows that get one."""
    off_topic, metrics = sample_rows(_get_off_topic_rows(split), max_rows), {}
    for name, source in MULTI_INTENT_CORPORA.items():
        corpus = load_corpus(*source)
        in_scope = sample_rows([row for row in getattr(corpus, split) if row.intents], max_rows)
        for metric, rows in (("rejected", off_topic), ("accepted", in_scope)):
            pairs = _predict_rows(detect, rows, corpus.labels)
            metrics[f"{name} {metric}"] = fmean(bool(x["intents"]) == bool(row.intents) for row, x in pairs)
    return metrics


def score_long_texts(detect: Detect, split: str, max_rows: int = 100) -> Metrics:
    """Texts of 30 off-topic sentences, with MixSNIPS's names: alone, and with one request at a random index."""
    corpus, rng, metrics = load_corpus("mixsnips", None), random.Random(0), {}
    requests = sample_rows([row for row in getattr(corpus, split) if len(row.intents) == 1], max_rows)
    small_talk = getattr(load_corpus("persona_chat", None), split)
    for name, pool in {"small_talk": small_talk, "clinc": _get_off_topic_rows(split)}.items():
        empty_rows, request_rows = [], []
        for request in requests:
            sentences = rng.sample(pool, SENTENCES_PER_LONG_TEXT)
            empty_rows.append(_join_sentences(sentences))
            sentences.insert(rng.randint(0, len(sentences)), request)
            request_rows.append(_join_sentences(sentences))
        metrics[f"{name} empty"] = fmean(not x["intents"] for _, x in _predict_rows(detect, empty_rows, corpus.labels))
        pairs = list(_predict_rows(detect, request_rows, corpus.labels))
        metrics[f"{name} found"] = fmean(row.intents[0] in x["intents"] for row, x in pairs)
        metrics[f"{name} exact_match"] = fmean(list(row.intents) == x["intents"] for row, x in pairs)
    return metrics


class OfferReply(NamedTuple):
    service: str
    text: str
    context: list[str]
    intents: list[str]  # the offered intent, or none if it is declined


def score_offers(detect: Detect, split: str, max_rows: int = 2000) -> Metrics:
    """Exact match on SGD's replies to an offered intent, given the dialogue so far and the service's intent names."""
    files = fetch_files(find_entries(f"sgd/{'dev' if split == 'validation' else split}/.*"), allow_missing=True)
    dialogues = []
    for path in files.values():
        with open_json(path) as shard:
            dialogues += shard
    replies, labels = extract_offer_replies(dialogues)
    replies, matches = sample_rows(replies, max_rows), defaultdict(list)
    for service in sorted({reply.service for reply in replies}):
        rows = [reply for reply in replies if reply.service == service]
        results = detect([row.text for row in rows], labels[service], context=[row.context for row in rows])
        for row, result in zip(rows, results, strict=True):
            for name in ("all", "accepted" if row.intents else "declined"):
                matches[name].append(result["intents"] == row.intents)
    return {name: fmean(values) for name, values in matches.items()}


def extract_offer_replies(dialogues: Sequence[dict[str, Any]]) -> tuple[list[OfferReply], dict[str, list[str]]]:
    """Return the turns that accept or decline an offer and state no other intent, and each service's intents."""
    replies, labels = [], defaultdict(set)
    for dialogue in dialogues:
        turns = dialogue["turns"]
        acts = [
            {x["act"]: (frame["service"], x["values"]) for frame in turn["frames"] for x in frame["actions"]}
            for turn in turns
        ]
        for turn_acts in acts:
            for service, values in filter(None, map(turn_acts.get, ("INFORM_INTENT", "OFFER_INTENT"))):
                labels[service].update(values)
        for index, (previous, current) in enumerate(pairwise(acts), 1):
            is_reply = current.keys() & {"AFFIRM_INTENT", "NEGATE_INTENT"} and "INFORM_INTENT" not in current
            if is_reply and "OFFER_INTENT" in previous:
                (service, offered), context = previous["OFFER_INTENT"], [x["utterance"] for x in turns[:index]]
                intents = offered if "AFFIRM_INTENT" in current else []
                replies.append(OfferReply(service, turns[index]["utterance"], context, intents))
    return replies, {service: sorted(names) for service, names in labels.items()}


def score_tools(detect: Detect, split: str, max_rows: int = 2000) -> Metrics:
    """Recall at 1 and 5 on MetaTool's requests for one tool, from the names and descriptions of all 199."""
    corpus, descriptions = load_corpus("metatool", None), dataset_scripts.descriptions("metatool")
    rows = sample_rows(_select_half([row for row in corpus.train if len(row.intents) == 1], split), max_rows)
    pairs = list(_predict_rows(detect, rows, {name: descriptions[name] for name in corpus.labels}))
    return {f"recall_at_{k}": fmean(row.intents[0] in x["labels"][:k] for row, x in pairs) for k in (1, 5)}


TASKS: dict[str, Callable[..., Metrics]] = {
    function.__name__.removeprefix("score_"): function
    for function in (score_behavior, score_top_1, score_out_of_scope, score_long_texts, score_offers, score_tools)
}


def measure_task(task: str, model: str | None = None, cosine_encoder: str | None = None, **options: Any) -> Metrics:
    """Score `intentspace.load(model)`, or the cosines of `cosine_encoder`, on the test split of `TASKS[task]`."""
    return TASKS[task](load_cosine(cosine_encoder) if cosine_encoder else intentspace.load(model), "test", **options)


def _predict_rows(detect: Detect, rows: Sequence[Example], labels: Any) -> Iterator[tuple[Example, dict[str, Any]]]:
    return zip(rows, detect([row.text for row in rows], labels), strict=True)


def _get_off_topic_rows(split: str) -> list[Example]:
    return [row for row in getattr(load_corpus("clinc", None), split) if not row.intents]


def _select_half(rows: list[Example], split: str) -> list[Example]:
    """For a corpus with one split: the even rows are for validation, and the odd rows for the test."""
    return rows[("validation", "test").index(split) :: 2]


def _join_sentences(rows: Sequence[Example]) -> Example:
    """Every sentence gets a capital and a final mark, so that its form does not reveal its source."""
    texts = (row.text[:1].upper() + row.text[1:] + "." * (row.text[-1] not in '.?!"”') for row in rows)
    return Example(" ".join(texts), tuple(intent for row in rows for intent in row.intents))
