"""The README's table. Its runs belong to other tables."""

from benchmarks.accuracy import BANKING_RUN, UNSEEN_RUNS, build_peer_run
from benchmarks.names_only import DEFAULT_RUNS, MULTILINGUAL_SYSTEMS, SYSTEMS
from benchmarks.runs import Run
from benchmarks.speed import SECTIONS
from benchmarks.speed.library import DEFAULT, FLOAT_PEER, INT8_PEER
from benchmarks.tables import Cell, Row, Table
from benchmarks.tasks import measure_task

NLI_PEERS = ("deberta", "bart")


def _build_row(name: str, metric: str, ours: Run, cosine: Run, has_nli: bool = False) -> Row:
    nli = [Cell(ours.replace(system=x), f"sample_{metric}", template="{:.2f}*") if has_nli else "" for x in NLI_PEERS]
    return [name, *(Cell(run, metric, template="{:.2f}") for run in (ours, cosine)), "", *nli]


def _build_top_1_row(name: str, data: str, systems: dict[str, dict]) -> Row:
    return _build_row(name, "mean", *(Run(measure_task, task="top_1", data=data, **x) for x in systems.values()))


_UNSEEN_RUN = UNSEEN_RUNS["MixSNIPS"]
TABLE = Table(
    ["", "intentspace", "sentence-transformers", "The same in int8", "DeBERTa zero-shot", "bart-large-mnli"],
    [
        *(_build_row(f"Names only, F1: {x}", "micro_f1", y, build_peer_run(y), True) for x, y in DEFAULT_RUNS.items()),
        _build_top_1_row("Names only, top-1: DSTC11", "dstc11", SYSTEMS),
        _build_top_1_row("Nine other languages, top-1: xSID", "xsid", MULTILINGUAL_SYSTEMS),
        _build_row("Unseen beside trained, F1: MixSNIPS", "micro_f1_unseen", _UNSEEN_RUN, build_peer_run(_UNSEEN_RUN)),
        _build_row("Five examples, accuracy: BANKING77", "accuracy", BANKING_RUN, build_peer_run(BANKING_RUN)),
        [
            "Texts a second, 7 labels",
            *(
                Cell(SECTIONS["throughput"], f"{x}, rows/s", template="{:,.0f}")
                for x in (DEFAULT, FLOAT_PEER, INT8_PEER)
            ),
            *(Cell(SECTIONS["nli"], f"{x}, rows/s", template="{:.1f}") for x in NLI_PEERS),
        ],
    ],
    page="README.md",
)
