"""Texts to token ids: long texts in overlapping chunks, and batches with little padding. Needs no torch."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from modeling_intent.emails import mask_email
from modeling_intent.validation import check_text, replace_lone_surrogates

SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")


class TokenChunk(NamedTuple):
    """As much of one text as the encoder reads at once."""

    text_index: int
    ids: list[int]  # with the special tokens, and then the context
    text_length: int  # the number of `ids` before the context
    offset: int  # the index in `encoding` that `ids[0]` would have, were it not special
    encoding: Encoding  # of the whole text

    def get_character_span(self, first: int, last: int) -> tuple[int, int]:
        """Locate the tokens `ids[first : last + 1]` in the text, widened to whole words."""
        indices = first, min(last, self.text_length - 1)
        tokens = (min(max(self.offset + index, 0), len(self.encoding) - 1) for index in indices)
        encoding: Any = self.encoding  # its look-ups give None only outside the text
        words = [encoding.word_to_chars(encoding.token_to_word(token)) for token in tokens]
        return words[0][0], words[1][1]


class ChunkingTokenizer:
    """Tokenizes with a private copy of a tokenizer, which would otherwise keep its other users' padding settings.

    Args:
        tokenizer_json: The content of a `tokenizer.json`.
        max_tokens: The length of a chunk, with its special tokens.
        chunk_overlap: The fraction of a chunk that the next one repeats.
        pad_id: The id of the padding token.
        context_tokens: The most tokens of earlier turns that follow a chunk.
    """

    def __init__(
        self, tokenizer_json: str, max_tokens: int, chunk_overlap: float, pad_id: int, context_tokens: int = 0
    ) -> None:
        self.backend = Tokenizer.from_str(tokenizer_json)
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True  # a typed "[SEP]" is text
        sample = self.backend.encode("a")
        special = sample.special_tokens_mask
        self.prefix, self.suffix = sample.ids[: special.index(0)], sample.ids[len(special) - special[::-1].index(0) :]
        self.width = max_tokens - len(self.prefix) - len(self.suffix)
        self.overlap = int(self.width * chunk_overlap)
        self.pad_id, self.context_tokens = pad_id, context_tokens
        self.settings = {
            "max_tokens": max_tokens,
            "chunk_overlap": chunk_overlap,
            "pad_id": pad_id,
            "context_tokens": context_tokens,
        }

    def __reduce__(self) -> tuple[Any, tuple]:
        """A pickled `Tokenizer` loses `encode_special_tokens`."""
        return type(self), (self.backend.to_str(), *self.settings.values())

    def is_word(self, word: str) -> bool:
        """Whether `word` is one token."""
        return len(self.backend.encode(" " + word, add_special_tokens=False)) == 1

    def split_texts(
        self,
        texts: Sequence[str],
        keep_blank: bool = False,
        contexts: Sequence[Sequence[str]] | None = None,
        with_offsets: bool = False,
    ) -> list[TokenChunk]:
        """Cut texts into chunks, without the quoted history, signature and markup of an e-mail.

        Args:
            texts: The texts.
            keep_blank: Give a blank text one chunk of special tokens, instead of none.
            contexts: Each text's earlier turns, oldest first.
            with_offsets: Track the character offsets that `get_character_span` needs, which is slower.
        """
        for index, text in enumerate(texts):
            check_text(text, f"text {index + 1}")
        chunks, encode = [], self.backend.encode_batch if with_offsets else self.backend.encode_batch_fast
        for index, encoding in enumerate(encode([_clean_text(text) for text in texts], add_special_tokens=False)):
            ids = encoding.ids
            context_ids = self._encode_context(contexts[index]) if contexts and contexts[index] else []
            for start in range(0, max(len(ids) - self.overlap, bool(ids or keep_blank)), self.width - self.overlap):
                chunk_ids = self.prefix + ids[start : start + self.width] + self.suffix or [self.pad_id]
                chunks.append(
                    TokenChunk(index, chunk_ids + context_ids, len(chunk_ids), start - len(self.prefix), encoding)
                )
        return chunks

    def split_by_sentence(self, texts: Sequence[str]) -> list[TokenChunk]:
        """Like `split_texts`, but a text longer than one chunk is cut into its distinct sentences.

        In the mean of their vectors, a sentence then weighs the same wherever it stands.
        """
        chunks = self.split_texts(texts, keep_blank=True)
        long_texts = dict.fromkeys(chunk.text_index for chunk in chunks if chunk.offset + len(self.prefix))
        chunks = [chunk for chunk in chunks if chunk.text_index not in long_texts]
        for index in long_texts:
            sentences = dict.fromkeys(map(str.strip, SENTENCE_END.split(_clean_text(texts[index]))))
            chunks += [chunk._replace(text_index=index) for chunk in self.split_texts(list(sentences))]
        return chunks

    def _encode_context(self, turns: Sequence[str]) -> list[int]:
        """The newest turn first, each closed by the separator. A turn that does not fit loses its beginning."""
        ids: list[int] = []
        for turn in reversed(turns):
            if (budget := self.context_tokens - len(ids) - len(self.suffix)) <= 0:
                break
            check_text(turn, "context")
            if turn_ids := self.backend.encode(_clean_text(turn), add_special_tokens=False).ids:
                ids += turn_ids[-budget:] + self.suffix
        return ids

    def pad_chunks(self, chunks: Sequence[TokenChunk], multiple: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return `input_ids` and `attention_mask`, both (chunks, tokens), with the tokens rounded up to `multiple`."""
        lengths = np.array([len(chunk.ids) for chunk in chunks])
        longest = int(lengths.max())
        width = max(longest, min(longest + -longest % multiple, int(self.settings["max_tokens"])))
        mask = np.arange(width) < lengths[:, None]
        ids = np.full(mask.shape, self.pad_id, dtype=np.int64)
        ids[mask] = [token for chunk in chunks for token in chunk.ids]
        return ids, mask.astype(np.int64)


def _clean_text(text: str) -> str:
    """Every character keeps its offset, so that spans point into the original."""
    text = mask_email(replace_lone_surrogates(text))
    return "" if text.isspace() else text


def batch_indices(lengths: Sequence[int], max_tokens: int, max_padding: float = 1 / 16) -> Iterator[list[int]]:
    """Group the indices of `lengths`, shortest first, into batches of `max_tokens`, at most `max_padding` padding."""
    batch: list[int] = []
    token_count = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded_count, token_count = (len(batch) + 1) * lengths[index], token_count + lengths[index]
        if batch and (padded_count > max_tokens or padded_count - token_count > max_tokens * max_padding):
            yield batch
            batch, token_count = [], lengths[index]
        batch.append(index)
    if batch:
        yield batch


def batch_chunks(
    chunks: Sequence[TokenChunk], max_tokens: int, max_padding: float = 1 / 16
) -> Iterator[list[TokenChunk]]:
    """Group chunks as `batch_indices` does."""
    batches = batch_indices([len(chunk.ids) for chunk in chunks], max_tokens, max_padding)
    return ([chunks[i] for i in batch] for batch in batches)
