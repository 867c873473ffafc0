"""Word vectors from a GloVe or fastText text file."""

from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

MAX_WORDS = 200_000  # the files list the most frequent first
MAX_SIZE, MEAN_LENGTH = 300, 12


def read_word_vectors(path: Path) -> tuple[torch.Tensor, PreTrainedTokenizerFast]:
    """Return the table (words, size) and a tokenizer for it, which ignores letter case."""
    vectors: dict[str, np.ndarray] = {}
    size = 0
    with path.open(encoding="utf-8", errors="replace", newline="\n") as lines:
        for number, line in enumerate(islice(lines, MAX_WORDS), 1):
            fields = line.rstrip().split(" ")
            if fields == [""] or (number == 1 and len(fields) == 2):  # fastText starts with the table's shape
                continue
            size = size or len(fields) - 1
            try:  # a few of GloVe's words hold spaces
                vector = np.array(fields[1:][-size:], dtype=np.float32).reshape(size or -2)
            except ValueError:
                raise ValueError(f"{path}, line {number}: expected a word and then its vector's numbers.") from None
            vectors.setdefault(" ".join(fields[:-size]).lower(), vector)
    if not vectors:
        raise ValueError(f"{path}: no word vectors found.")
    vectors = dict.fromkeys(("[PAD]", "[UNK]"), np.zeros(size, np.float32)) | vectors
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(vectors)}, "[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]")
    return torch.from_numpy(np.stack(list(vectors.values()))), tokenizer


def standardize_vectors(table: torch.Tensor, special_ids: list[int]) -> torch.Tensor:
    """Centre a table, and give it one width and scale whatever its source. Words keep their relative lengths, which
    say how much they mean. Special tokens, which are no words, become zero.
    """
    table = table - table.mean(0)
    table = table @ torch.linalg.eigh(table.T @ table).eigenvectors[:, -MAX_SIZE:]  # its principal components
    table = MEAN_LENGTH * table / table.norm(dim=-1).mean()
    return table.index_fill(0, torch.tensor(special_ids, dtype=torch.long), 0)
