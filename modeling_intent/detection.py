"""Texts in, results out: all of the pipeline but the model's arithmetic. Needs no torch."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice, repeat, zip_longest
from typing import Any, NamedTuple

import numpy as np

from modeling_intent.chunking import TokenChunk, batch_chunks
from modeling_intent.decision import Result, build_results, compute_scores
from modeling_intent.labels import CandidateLabels, Label, LabelEncoding, is_tool_definition, parse_labels
from modeling_intent.validation import check_number

logger = logging.getLogger(__name__)

Turn = tuple[str, Sequence[str]]  # a text and its context

# Texts are sorted by length in groups of at most this many rows, characters and scores, which keeps memory flat.
GROUP_ROWS, GROUP_CHARACTERS, GROUP_SCORES = 4096, 2_000_000, 1_000_000
BATCH_SCORES = 4_000_000  # tokens times labels


class DecisionOptions(NamedTuple):
    """How scores become a result."""

    threshold: float
    multi_label: bool
    return_spans: bool = False
    top_k: int | None = None


class DetectionMixin:
    """The pipeline's call, on a `model` that has `config`, `chunker` and `encode_labels`."""

    model: Any
    batch_tokens = 1024
    _postprocess_params: dict[str, Any]
    # Logits (chunks, columns) for chunks that are sorted by length, their labels and the `DecisionOptions`.
    _forward: Callable[..., np.ndarray]
    # `Head.locate_evidence` for a batch of chunks and their labels.
    _locate_evidence: Callable[..., Sequence[np.ndarray]]

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        """Options given when the pipeline is built become the defaults of each call."""
        names = ("candidate_labels", *DecisionOptions._fields)
        return {}, {}, {name: options[name] for name in names if options.get(name) is not None}

    def __call__(
        self,
        sequences: str | Iterable[str],
        candidate_labels: CandidateLabels | Sequence[CandidateLabels] | None = None,
        *,
        context: Iterable[str] | Iterable[Sequence[str]] | None = None,
        multi_label: bool | None = None,
        threshold: float | None = None,
        return_spans: bool | None = None,
        top_k: int | None = None,
        batch_size: int | None = None,
        num_workers: int | None = None,
        truncation: Any = None,
        hypothesis_template: str | None = None,
    ) -> Any:
        """Detect intents. A string gives one result, a list gives a list, and an iterator gives an iterator.

        Args:
            sequences: The text or texts.
            candidate_labels: Names, tool definitions, a mapping of name to description, or a mapping of name to
                `{"description", "examples"}`; or a list with one of these for each text. By default, the model's own.
            context: The earlier turns of the dialogue, oldest first, which are read and never scored. With several
                texts, one such list for each.
            multi_label: `False` allows at most one intent.
            threshold: The score that an intent must exceed.
            return_spans: Also give the words that support each intent.
            top_k: Cut `labels` and `scores` to this many.
            batch_size, num_workers, truncation, hypothesis_template: The zero-shot pipeline's, which have no effect.

        Returns:
            `sequence`; all `labels`, best first; their `scores`; the `intents` found, where none means out of scope;
            and on request `spans`, a mapping of intent to `{"start", "end", "text"}`.
        """
        given = {"multi_label": self.model.config.multi_label, "threshold": self.model.config.threshold}
        given |= self._postprocess_params
        given |= self._sanitize_parameters(
            candidate_labels=candidate_labels,
            multi_label=multi_label,
            threshold=threshold,
            return_spans=return_spans,
            top_k=top_k,
        )[2]
        labels, options = given.pop("candidate_labels", None), DecisionOptions(**given)
        check_number("threshold", options.threshold, 0, 1)
        if options.top_k is not None and (type(options.top_k) is not int or options.top_k < 1):
            raise ValueError(f"`top_k` must be an integer of at least 1, got {options.top_k!r}.")
        if isinstance(sequences, Mapping) or not (isinstance(sequences, Iterable) or hasattr(sequences, "__len__")):
            raise ValueError(f"Expected a text or a list of texts, got {type(sequences).__name__}.")
        turns = _pair_turns([sequences], [context]) if isinstance(sequences, str) else _pair_turns(sequences, context)
        first = labels[0] if isinstance(labels, list) and labels else ""
        if not isinstance(first, str | Label) and not is_tool_definition(first):
            results = self._detect_per_text(list(turns), labels, options)
        else:
            results = self._detect_intents(turns, self._encode_labels(labels), options)
        if isinstance(sequences, str):
            return next(results)
        return results if isinstance(sequences, Iterator) else list(results)

    def _encode_labels(self, labels: CandidateLabels | None) -> LabelEncoding:
        return self.model.encode_labels(labels)

    def _detect_per_text(self, turns: list[Turn], label_sets: list[Any], options: DecisionOptions) -> Iterator[Result]:
        if len(turns) != len(label_sets):
            raise ValueError(f"Expected one label set for each of the {len(turns)} texts, got {len(label_sets)}.")
        indices_by_labels = defaultdict(list)
        for index, labels in enumerate(label_sets):
            indices_by_labels[parse_labels(labels)].append(index)
        results: dict[int, Result] = {}
        for labels, indices in indices_by_labels.items():
            group = self._detect_intents([turns[i] for i in indices], self._encode_labels(labels), options)
            results.update(zip(indices, group, strict=True))
        return (results[index] for index in range(len(turns)))

    def _detect_intents(
        self, turns: Iterable[Turn], labels: LabelEncoding, options: DecisionOptions
    ) -> Iterator[Result]:
        for group in _group_turns(turns, min(GROUP_ROWS, GROUP_SCORES // len(labels.names))):
            chunks = self.preprocess(group, options)
            logits = self._forward(chunks, labels, options)
            yield from self.postprocess([text for text, _ in group], chunks, logits, labels, options)

    def preprocess(self, turns: list[Turn], options: DecisionOptions) -> list[TokenChunk]:
        texts, contexts = zip(*turns, strict=True)
        if not self.model.config.context_tokens and any(contexts):
            _warn_once("This model was not trained to read `context`, and ignores it: train it again to use it.")
        chunks = self.model.chunker.split_texts(texts, contexts=contexts, with_offsets=options.return_spans)
        return sorted(chunks, key=lambda chunk: len(chunk.ids))

    def _batch_chunks(self, chunks: list[TokenChunk], labels: LabelEncoding) -> Iterator[list[TokenChunk]]:
        return batch_chunks(chunks, min(self.batch_tokens, BATCH_SCORES // len(labels.labels)))

    def postprocess(
        self,
        texts: list[str],
        chunks: list[TokenChunk],
        logits: np.ndarray,
        labels: LabelEncoding,
        options: DecisionOptions,
    ) -> list[Result]:
        scores = compute_scores(
            logits, [chunk.text_index for chunk in chunks], len(texts), self.model.config.uses_softmax
        )
        rule = options.threshold, options.multi_label, options.top_k, self.model.config.review_threshold
        results = build_results(texts, scores[:, labels.columns], labels.names, *rule)
        if (penalty := self.model.config.language_penalty) and (logits.max(1) < -0.6 * penalty).any():
            _warn_once('A text is not in English, so it got no intent: use the "multilingual" model for it.')
        if options.return_spans:
            self._add_spans(results, chunks, labels)
        return results

    def _add_spans(self, results: list[Result], chunks: list[TokenChunk], labels: LabelEncoding) -> None:
        """Each intent's span is the window in which it scored best."""
        columns = dict(zip(labels.names, labels.columns, strict=True))
        best_logits: dict[tuple[int, str], float] = {}
        for result in results:
            result["spans"] = dict.fromkeys(result["intents"])
        for batch in self._batch_chunks([chunk for chunk in chunks if results[chunk.text_index]["intents"]], labels):
            logits, bounds = self._locate_evidence(batch, labels)
            for row, chunk in enumerate(batch):
                result = results[chunk.text_index]
                for intent in result["intents"]:
                    logit = logits[row, columns[intent]].item()
                    if logit >= best_logits.get((chunk.text_index, intent), logit):
                        best_logits[chunk.text_index, intent] = logit
                        span = chunk.get_character_span(*bounds[row, columns[intent]].tolist())
                        result["spans"][intent] = _build_span(result["sequence"], *span)


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _build_span(text: str, start: int, end: int) -> dict[str, Any]:
    """A window may open on the punctuation that closed the clause before it."""
    start = end - len(text[start:end].lstrip(" ,.;:!?") or text[start:end])
    return {"start": start, "end": end, "text": text[start:end]}


def _pair_turns(texts: Iterable[str], contexts: Iterable[Any] | None) -> Iterator[Turn]:
    if contexts is None:
        yield from zip(texts, repeat(()))
        return
    missing = object()
    for text, context in zip_longest(texts, contexts, fillvalue=missing):
        if text is missing or not (context is None or isinstance(context, list | tuple | np.ndarray)):
            raise ValueError(
                "`context` must be a list of earlier turns, and with several texts one list for each text."
            )
        yield text, () if context is None else tuple(context)  # type: ignore[misc]


def _group_turns(turns: Iterable[Turn], max_rows: int) -> Iterator[list[Turn]]:
    remaining = iter(turns)
    while True:
        group, character_count = [], 0
        for text, context in islice(remaining, max_rows):
            group.append((text, context))
            if (character_count := character_count + len(str(text))) > GROUP_CHARACTERS:
                break
        if not group:
            return
        yield group
