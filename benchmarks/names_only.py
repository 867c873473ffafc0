"""The shipped models with no training, beside the peers."""

from benchmarks.behavior import KINDS
from benchmarks.corpus import measure_corpus
from benchmarks.runs import Run
from benchmarks.tables import Cell, Table, build_percent_cell
from benchmarks.tasks import MULTI_INTENT_CORPORA, measure_task
from dataset_scripts import CORPORA
from intentspace.pretrained.registry import ENGLISH

DEFAULT_RUNS = {
    name: Run(measure_corpus, data=data, dataset_config=config, system="default")
    for name, (data, config) in MULTI_INTENT_CORPORA.items()
}
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SYSTEMS = {"intentspace": {}, "Cosine, same encoder": {"cosine_encoder": ENGLISH.encoder}}
MULTILINGUAL_SYSTEMS = {
    '`load("multilingual")`': {"model": "multilingual"},
    "Cosine, multilingual MiniLM": {"cosine_encoder": MULTILINGUAL_MINILM},
}


def _build_cells(task: str, metrics: list[str], **options: str) -> list[Cell]:
    return [build_percent_cell(Run(measure_task, task=task, **options), metric) for metric in metrics]


_LANGUAGES = list(CORPORA["xsid"].configs)
TABLES = {
    "names-only": Table(
        ["Corpus", "intentspace", "Frozen MiniLM", "On 60 rows: intentspace", "Frozen MiniLM", "DeBERTa", "BART"],
        [
            [
                name,
                *(Cell(run.replace(system=x), "micro_f1") for x in ("default", "frozen")),
                *(Cell(run.replace(system=x), "sample_micro_f1") for x in ("default", "frozen", "deberta", "bart")),
            ]
            for name, run in DEFAULT_RUNS.items()
        ],
    ),
    "top-1": Table(
        ["Corpus", *SYSTEMS],
        [
            [f"{name}, {config}", *(_build_cells("top_1", [config], data=data, **x)[0] for x in SYSTEMS.values())]
            for name, data in (("DSTC11", "dstc11"), ("Braun", "braun"))
            for config in (*CORPORA[data].configs, "mean")
        ],
    ),
    "languages": Table(
        ["System", *_LANGUAGES, "Mean, without en"],
        [
            ["`load()`", *_build_cells("top_1", ["en"], data="xsid"), *[""] * len(_LANGUAGES)],
            *(
                [name, *_build_cells("top_1", [*_LANGUAGES, "mean"], data="xsid", **system)]
                for name, system in MULTILINGUAL_SYSTEMS.items()
            ),
        ],
    ),
    "behavior": Table(
        ["Kind", "English model", "Multilingual model"],
        [
            [f"`{kind}`", *_build_cells("behavior", [kind]), *_build_cells("behavior", [kind], model="multilingual")]
            for kind in KINDS
        ],
    ),
    "off-topic": Table(
        ["Label names", "Off-topic texts left empty", "In-scope rows that get an intent"],
        [[x, *_build_cells("out_of_scope", [f"{x} rejected", f"{x} accepted"])] for x in MULTI_INTENT_CORPORA],
    ),
    "long-texts": Table(
        ["Sentences", "No request: left empty", "One request: found", "One request: exact match"],
        [
            [name, *_build_cells("long_texts", [f"{pool} {metric}" for metric in ("empty", "found", "exact_match")])]
            for name, pool in (
                ("Small talk (Synthetic-Persona-Chat)", "small_talk"),
                ("CLINC's out-of-scope requests", "clinc"),
            )
        ],
    ),
    "offers": Table(["All replies", "Accepted", "Declined"], [_build_cells("offers", ["all", "accepted", "declined"])]),
    "tools": Table(
        ["System", "Recall at 1", "Recall at 5"],
        [[name, *_build_cells("tools", ["recall_at_1", "recall_at_5"], **system)] for name, system in SYSTEMS.items()],
    ),
}
