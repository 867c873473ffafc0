"""Our own recipe, from a few examples to a labelled set, beside the peers."""

from benchmarks.corpus import measure_corpus
from benchmarks.laban_paper import build_bert_run, build_run, build_zero_shot_run
from benchmarks.peers import MINILM
from benchmarks.runs import Run
from benchmarks.tables import Cell, Table, build_percent_cell

CORPORA = {"MixSNIPS": "mixsnips", "MixATIS": "mixatis", "FSPS": "fsps"}
UNSEEN_RUNS = {name: build_zero_shot_run(data, encoder=MINILM) for name, data in CORPORA.items()}
DIR_RUNS = {
    f"{config}, {data}".upper(): Run(measure_corpus, data=data, dataset_config=config, family="dir", encoder=MINILM)
    for config in ("zsid", "gzsid")
    for data in ("snips", "clinc")
}
BANKING_RUN = Run(measure_corpus, data="banking77", shots=5, encoder=MINILM)
TRAINING_TIME_RUNS = {
    "`--preset paper`, on its short schedule": build_bert_run("mixatis"),
    "Ours": build_run("mixatis", encoder=MINILM, max_steps=300),
}


def build_peer_run(run: Run, system: str = "frozen") -> Run:
    """A peer on the same split as `run`."""
    return run.replace(system=system, encoder=None, family=None)


TABLES = {
    "unseen": Table(
        ["Corpus", "Unseen F1", "Frozen MiniLM", "Seen F1", "The paper's F1-u"],
        [
            [
                name,
                Cell(run, "micro_f1_unseen"),
                Cell(build_peer_run(run), "micro_f1_unseen"),
                Cell(run, "micro_f1_seen"),
                Cell(run, "paper_f1_u", published),
            ]
            for (name, run), published in zip(UNSEEN_RUNS.items(), (0.526, 0.518, 0.451), strict=True)
        ],
        show_cost=True,
    ),
    "single-intent": Table(
        ["Task", "Accuracy", "On unseen rows", "Frozen MiniLM"],
        [
            [
                name,
                build_percent_cell(run, "accuracy", published),
                build_percent_cell(run, "accuracy_unseen"),
                build_percent_cell(build_peer_run(run), "accuracy"),
            ]
            for (name, run), published in zip(DIR_RUNS.items(), (96.1, 93.6, 85.1, 86.6), strict=True)
        ],
        show_cost=True,
    ),
    "few-shot": Table(
        ["System", "Accuracy", "Seconds to fit"],
        [
            [name, build_percent_cell(run, "accuracy"), Cell(run, "seconds", template="{:.0f}")]
            for name, run in {
                "intentspace": BANKING_RUN,
                "intentspace, `--family dir`": BANKING_RUN.replace(family="dir"),
                "SetFit": build_peer_run(BANKING_RUN, "setfit"),
                "Frozen MiniLM": build_peer_run(BANKING_RUN),
            }.items()
        ],
    ),
}
