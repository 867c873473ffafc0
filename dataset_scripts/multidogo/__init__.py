"""MultiDoGO: customers' turns in service dialogues of six domains."""

import re
from functools import partial
from pathlib import Path

from ..corpus import SPLITS, Corpus, CorpusConfig, RawFiles, Row, RowsBySplit
from ..formats import read_table

DOMAINS = ("airline", "fastfood", "finance", "insurance", "media", "software")
NO_INTENT = ("contentonly", "outofdomain")
# Upstream writes a label without word boundaries ("bookflight"). These are the words that another one follows.
WORD = re.compile(
    "checks$|account|bills|boarding|book|breakfast|broken|burger|cancel|change|channel|check|claim|close|closing|data"
    "|dessert|dispute|drink|expense|get|information|lost|offer|of|opening|open|order|package|pizza|proof|provide"
    "|replace|report|routing|salad|seat|server|service|side|software|start|stop|thank|transfer|update"
    "|upgrade|usage|view|.+"
)


def read_turns(path: Path) -> list[Row]:
    return [
        Row(text, ["_".join(WORD.findall(label)) for label in labels.split("<div>") if label not in NO_INTENT])
        for _, _, _, text, _, labels, *_ in read_table(path, columns=6, quoted=True)[1:]
        if text.strip()
    ]


def read_splits(domain: str, files: RawFiles) -> RowsBySplit:
    return {
        split: read_turns(files[f"multidogo/{domain}/{stem}.tsv"])
        for split, stem in zip(SPLITS, ("train", "dev", "test"), strict=True)
    }


CORPUS = Corpus(
    credit="MultiDoGO (Peskov et al., 2019)",
    terms="CDLA-Permissive-1.0",
    configs={domain: CorpusConfig(f"multidogo/{domain}/.*", partial(read_splits, domain)) for domain in DOMAINS},
)
