"""Tables 2 to 5 and Figures 2 and 3 of the LABAN paper (Wu, Su and Juang, 2021), with its figures."""

from functools import partial
from typing import Any

from benchmarks.corpus import FIGURES_DIRECTORY, measure_corpus
from benchmarks.peers import MINILM
from benchmarks.runs import Records, Run
from benchmarks.tables import Cell, Row, Table
from intentspace.data.splitting import LABAN_TABLE_3_SEEN, LABAN_UNSEEN

SUPERVISED_CORPORA = ("mixatis", "mixsnips", "fsps", "mdc", "sgd")
ZERO_SHOT_CORPORA = ("fsps", "mixatis", "mixsnips")
UNSEEN_FRACTIONS = (0.0, 0.05, 0.1)
SHORT_SCHEDULE: dict[str, Any] = {"variants": ["short-schedule"]}
SMALL_ENCODER = SHORT_SCHEDULE | {"encoder": MINILM, "learning_rate": 3e-4}
BERT_STEPS = {"mixatis": 600, "mixsnips": 600, "fsps": 1800}

# Micro F1 and exact match on each of the five corpora.
QUOTED = {
    "Stack-Prop": (0.790, 0.719, 0.976, 0.946, 0.911, 0.723, 0.877, 0.780, 0.919, 0.891),
    "Joint MID-SF": (0.806, 0.731, 0.980, 0.951, 0.877, 0.780, 0.855, 0.754, 0.907, 0.850),
    "AGIF": (0.812, 0.758, 0.985, 0.961, 0.914, 0.749, 0.907, 0.741, 0.924, 0.761),
}
SUPERVISED = {
    "bert-finetune": (0.952, 0.879, 0.982, 0.954, 0.938, 0.901, 0.897, 0.814, 0.949, 0.926),
    "bert-attn": (0.963, 0.893, 0.984, 0.961, 0.942, 0.903, 0.897, 0.816, 0.950, 0.927),
    "paper": (0.958, 0.889, 0.985, 0.963, 0.948, 0.913, 0.898, 0.814, 0.950, 0.928),
}
# F1-a, F1-s and F1-u on each of the three corpora.
TABLE_3 = {
    "bert-finetune": (0.365, 0.479, 0.000, 0.592, 0.836, 0.000, 0.490, 0.653, 0.000),
    "zero-shot-lstm": (0.341, 0.494, 0.029, 0.533, 0.728, 0.055, 0.475, 0.546, 0.264),
    "cdssm": (0.496, 0.440, 0.394, 0.592, 0.827, 0.060, 0.591, 0.659, 0.432),
    "zero-shot-bert": (0.517, 0.461, 0.373, 0.463, 0.576, 0.162, 0.472, 0.464, 0.370),
    "cdssm-bert": (0.494, 0.486, 0.348, 0.491, 0.614, 0.041, 0.481, 0.481, 0.402),
    "albert-la": (0.391, 0.425, 0.228, 0.595, 0.739, 0.362, 0.567, 0.574, 0.466),
    "paper": (0.544, 0.471, 0.451, 0.696, 0.808, 0.518, 0.640, 0.622, 0.526),
}
TOD_BERT = (0.419, 0.369, 0.405, 0.702, 0.782, 0.459, 0.642, 0.641, 0.559)

PaperTable = partial(Table, page="docs/papers.md", show_cost=True)


def build_run(data: str, **arguments: Any) -> Run:
    """A run on the paper's rows of `data`."""
    return Run(measure_corpus, data=data, dataset_config="paper" if data == "mixatis" else None, **arguments)


def build_zero_shot_run(data: str, **arguments: Any) -> Run:
    return build_run(data, laban_split=LABAN_TABLE_3_SEEN[data], **arguments)


def build_bert_run(data: str) -> Run:
    picture = "laban-fsps" if data == "fsps" else None
    return build_run(data, preset="paper", max_steps=BERT_STEPS[data], picture=picture, **SHORT_SCHEDULE)


def _build_supervised_row(preset: str, use_bert: bool = False) -> Row:
    runs = {data: build_run(data, preset=preset, max_steps=400, **SMALL_ENCODER) for data in SUPERVISED_CORPORA}
    runs |= {data: build_bert_run(data) for data in BERT_STEPS if use_bert}
    columns = [(run, metric) for run in runs.values() for metric in ("micro_f1", "strict_exact_match")]
    return [preset, *(Cell(*column, x) for column, x in zip(columns, SUPERVISED[preset], strict=True))]


def _build_table_3_runs(preset: str) -> list[Run]:
    settings = {
        "zero-shot-lstm": {"max_steps": 600},
        "cdssm": {"max_steps": 600},
        "albert-la": SHORT_SCHEDULE | {"max_steps": 100},
        "paper": SHORT_SCHEDULE | {"max_steps": 150},
    }.get(preset, SMALL_ENCODER | {"max_steps": 150})
    settings |= {"family": "laban", "preset": preset, "score_test_split": preset == "paper"}
    return [build_zero_shot_run(data, **settings) for data in ZERO_SHOT_CORPORA]


def _build_table_3_row(preset: str) -> Row:
    columns = [(run, f"paper_f1_{group}") for run in _build_table_3_runs(preset) for group in "asu"]
    return [preset, *(Cell(*column, x) for column, x in zip(columns, TABLE_3[preset], strict=True))]


def _build_quoted_row(name: str, values: tuple[float, ...]) -> Row:
    return [f"{name}, quoted", *(f"({value:.3f})" for value in values)]


def _build_curve_cells(data: str, seen_count: int, fraction: float) -> list[Cell]:
    run = build_run(data, laban_split=seen_count, unseen_fraction=fraction, preset="paper", **SMALL_ENCODER)
    return [Cell(run.replace(max_steps=80, score_test_split=False), f"paper_f1_{group}") for group in "asu"]


_SUPERVISED_HEADER = ["Model", *(name for data in SUPERVISED_CORPORA for name in (f"{data} F1", "exact"))]
TABLES = {
    "laban-2": PaperTable(
        _SUPERVISED_HEADER, [*(_build_quoted_row(*x) for x in QUOTED.items()), _build_supervised_row("paper", True)]
    ),
    "laban-3": PaperTable(
        ["Model", *(name for data in ZERO_SHOT_CORPORA for name in (f"{data} F1-a", "F1-s", "F1-u"))],
        [*map(_build_table_3_row, TABLE_3), _build_quoted_row("tod-bert-la", TOD_BERT)],
    ),
    "laban-3-context": PaperTable(
        ["System", *(name for data in ZERO_SHOT_CORPORA for name in (f"{data} F1-u", "ordinary"))],
        [
            [name, *(Cell(run, metric) for run in runs for metric in ("paper_f1_u", "micro_f1_unseen"))]
            for name, runs in {
                "A constant guess": [build_zero_shot_run(data, system="constant") for data in ZERO_SHOT_CORPORA],
                "Frozen MiniLM": [build_zero_shot_run(data, system="frozen") for data in ZERO_SHOT_CORPORA],
                "paper": _build_table_3_runs("paper"),
                "Our recipe": [build_zero_shot_run(data, encoder=MINILM) for data in ZERO_SHOT_CORPORA],
            }.items()
        ],
    ),
    "laban-4": PaperTable(
        ["Corpus", "Stack-Prop, Joint MID-SF and AGIF, quoted", "paper-single"],
        [
            [
                data,
                quoted,
                Cell(build_run(data, preset="paper-single", max_steps=400, **SMALL_ENCODER), "exact_match", x),
            ]
            for data, quoted, x in [("atis", "(0.969, 0.954, 0.971)", 0.978), ("snips", "(0.980, 0.972, 0.981)", 0.982)]
        ],
    ),
    "laban-5": PaperTable(_SUPERVISED_HEADER, list(map(_build_supervised_row, SUPERVISED))),
    "laban-figure-2": PaperTable(
        ["Corpus, seen intents", *(name for x in UNSEEN_FRACTIONS for name in (f"{x:.0%}: F1-a", "F1-s", "F1-u"))],
        [
            [f"{data}, {count}", *(cell for x in UNSEEN_FRACTIONS for cell in _build_curve_cells(data, count, x))]
            for data in ZERO_SHOT_CORPORA
            for count in LABAN_UNSEEN[data]
        ],
    ),
}


def draw_curves(records: Records) -> None:
    """Figure 2: F1 against the number of seen intents, with none, 5% and 10% of the unseen intents' rows."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 8), layout="constrained")
    grid = figure.subplots(len(UNSEEN_FRACTIONS), len(ZERO_SHOT_CORPORA), sharey=True)
    for fraction, row in zip(UNSEEN_FRACTIONS, grid, strict=True):
        for data, axes in zip(ZERO_SHOT_CORPORA, row, strict=True):
            counts = sorted(LABAN_UNSEEN[data])
            for index, name in enumerate(("F1-a", "F1-s", "F1-u")):
                values = [_build_curve_cells(data, count, fraction)[index].get_values(records) for count in counts]
                axes.plot(counts, [x[0] if x else float("nan") for x in values], marker="o", label=name)
            axes.set(title=f"{data}, {fraction:.0%} of unseen rows", xlabel="Seen intents", xticks=counts, ylim=(0, 1))
    figure.axes[0].legend()
    figure.savefig(FIGURES_DIRECTORY / "laban-curves.svg", metadata={"Date": None})
