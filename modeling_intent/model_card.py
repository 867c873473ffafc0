"""The model card, written from the configuration whenever a model is saved."""

import html
import re
import zlib
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

MAX_LISTED_LABELS = 200
PAPERS = {
    "laban": "LABAN (Wu, Su and Juang, 2021), which projects an utterance onto its candidate labels",
    "dir": "DIR (Si et al., 2021), which trains on the names of unseen intents",
}
TEMPLATE = """\
---
{{ card_data }}
---

# {{ title }}

An intentspace intent detector after {{ paper }}. It starts from {{ encoder }}.

## Use

It needs only torch and transformers. With intentspace installed, `intentspace.load({{ location }})` gives the same
results faster, and runs none of this directory's code.

```python
from transformers import pipeline

detect = pipeline("intent-detection", model={{ location }}, trust_remote_code=True)
result = detect({{ call }})
print(result["intents"])
```

`intents` holds {{ "every label" if config.multi_label else "the best label, if it is one" }} whose score is above \
{{ "%g" % config.threshold }}. An empty list means out of scope.

## Labels

{{ labels }}
{{ metrics }}
## Training data

{{ data }}
"""


def render_card(config: Any, location: str = ".") -> str:
    """The card of a model with `config`. `location` is the directory or Hub id that the card's code loads."""
    provenance, intents = config.provenance, config.intents
    example = '"cancel my order", candidate_labels=["cancel_order", "track_order"]'
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag="zero-shot-classification",
        tags=["intent-detection", "intentspace", config.model_type],
        base_model=provenance.get("base_model"),
    )
    card = ModelCard.from_template(
        metadata,
        template_str=TEMPLATE,
        config=config,
        title="Intent detector" if location == "." else _escape_markdown(location),
        paper=PAPERS[config.model_type],
        encoder=_escape_markdown(provenance.get("encoder", "an unnamed encoder")),
        location=ascii(location),
        call=ascii(intents[0]["text"]).replace("`", "") if intents else example,
        labels=_format_labels(intents),
        metrics=_format_metrics(provenance.get("metrics", {})),
        data="\n".join(f"- {_escape_markdown(source)}" for source in provenance.get("data", ["Not recorded."])),
    )
    return append_checksum(card.content + "\n")


def is_generated(card: str) -> bool:
    """Whether a card may be replaced: it is empty, or nobody has edited it."""
    return not card or card == append_checksum(card.rpartition("\n<!--")[0])


def compute_checksum(card: str) -> str:
    return f"{zlib.crc32(card.encode()):08x}"


def append_checksum(card: str) -> str:
    return f"{card}\n<!-- Generated, and kept as it is once edited: {compute_checksum(card)} -->\n"


def _format_labels(intents: list[dict[str, Any]]) -> str:
    if not intents:
        return "None of its own: pass `candidate_labels`, as names or with descriptions and examples."
    rows = [[intent["name"], intent["description"], "yes" if intent["seen"] else "no"] for intent in intents]
    more = f"\n\nAnd {len(rows) - MAX_LISTED_LABELS:,} more, in `config.json`." if len(rows) > MAX_LISTED_LABELS else ""
    return _format_table(["Label", "Description", "Had training rows"], rows[:MAX_LISTED_LABELS]) + more


def _format_metrics(by_split: dict[str, dict[str, float]]) -> str:
    names = dict.fromkeys(name for metrics in by_split.values() for name in metrics)
    rows = [[name, *(f"{split[name]:.4f}" if name in split else "" for split in by_split.values())] for name in names]
    return f"\n## Results\n\n{_format_table(['Metric', *by_split], rows)}\n" if rows else ""


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([_escape_markdown(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escape_markdown(text: str) -> str:
    """Keep a user's words from being read as Markdown or HTML. An underscore inside a word is safe."""
    return re.sub(r"[\\`*\[\]|~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))
