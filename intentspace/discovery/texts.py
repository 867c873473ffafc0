"""The handling of raw messages that `discover` and `review` share."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

import numpy as np
from sklearn.preprocessing import normalize
from tqdm import tqdm

from intentspace.backends.detector import Detector
from intentspace.data import Row
from modeling_intent.decision import Result
from modeling_intent.labels import CandidateLabels
from modeling_intent.validation import check_text

PROGRESS_ROWS = 4_096


def group_duplicates(rows: Sequence[Row]) -> list[list[int]]:
    """Return the indices of the rows that differ only in letter case, punctuation and numbers. Omits blank rows."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for index, row in enumerate(rows):
        check_text(row.text, row.location)
        if row.text.strip():
            key = " ".join(re.findall(r"\w+", re.sub(r"\d+", "0", row.text.casefold()))) or row.text.strip()
            groups.setdefault((key, *row.context), []).append(index)
    if not groups:
        raise ValueError(f"Expected at least one message, got {len(rows):,} rows and no text.")
    return list(groups.values())


def sample_indices(count: int, limit: int) -> np.ndarray:
    """Return at most `limit` of `range(count)`, in order and the same on every run."""
    return np.array(sorted(random.Random(0).sample(range(count), min(count, limit))), dtype=int)


def track_progress[Item](items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    """Show a progress bar once the iteration has taken three seconds."""
    return tqdm(items, description, total, unit=" rows", delay=3, mininterval=1, leave=False, disable=None)


def embed_texts(detector: Detector, texts: Sequence[str]) -> np.ndarray:
    """Return unit vectors: (texts, size)."""
    batches = batched(track_progress(texts, len(texts), "Embedding"), PROGRESS_ROWS, strict=False)
    return np.concatenate([normalize(detector.embed_texts(batch)) for batch in batches])


def detect_intents(detector: Detector, rows: Sequence[Row], labels: CandidateLabels | None) -> Iterator[Result]:
    """Stream each row's result, in its context."""
    texts = (row.text for row in track_progress(rows, len(rows), "Predicting"))
    return detector(texts, labels, context=(row.context for row in rows))
