"""The behavioural benchmark: exact match from names alone, for each kind of text. See README.md."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

DIRECTORY = Path(__file__).parent
KINDS = (
    *("plain", "negated", "done", "state_question", "email", "long", "conversation", "dialogue"),
    *("typos", "emoji", "one_word", "synonymous_labels"),
)


def load_rows(kind: str, split: str) -> list[dict[str, Any]]:
    """Read the rows of one kind and split, each with its candidate `labels`."""
    labels = json.loads((DIRECTORY / "labels.json").read_text(encoding="utf-8"))
    rows = map(json.loads, (DIRECTORY / f"{kind}.jsonl").read_text(encoding="utf-8").splitlines())
    return [x | {"labels": labels[x["domain"]] + x.get("extra_labels", [])} for x in rows if x["split"] == split]


def predict_rows(detect: Callable[..., Any], kind: str, split: str) -> list[dict[str, Any]]:
    """Return the rows with `predicted` and `is_correct`. Rows that share a label set share a call to `detect`."""
    rows, batches = load_rows(kind, split), defaultdict(list)
    for row in rows:
        batches[tuple(row["labels"]), "context" in row].append(row)
    for (labels, has_context), batch in batches.items():
        options = {"context": [row["context"] for row in batch]} if has_context else {}
        for row, result in zip(batch, detect([row["text"] for row in batch], list(labels), **options), strict=True):
            synonyms = row["extra_labels"] if kind == "synonymous_labels" else []
            row["predicted"] = result["intents"]
            row["is_correct"] = set(result["intents"]) - set(synonyms) == set(row["intents"])
    return rows


def score_behavior(detect: Callable[..., Any], split: str = "validation") -> dict[str, float]:
    """Compute the exact match of each kind.

    Args:
        detect: Called as `detect(texts, labels)`, with `context=` for dialogue; each result has `intents`.
        split: `validation`, or `test`, on which nothing may be chosen.
    """
    return {kind: fmean(row["is_correct"] for row in predict_rows(detect, kind, split)) for kind in KINDS}
