"""Tables 2 to 5 and Figure 3 of the DIR paper (Si et al., 2021), with its figures."""

from dataclasses import replace

from benchmarks.corpus import measure_corpus
from benchmarks.laban_paper import PaperTable
from benchmarks.peers import MINILM
from benchmarks.runs import Run
from benchmarks.tables import Row, build_percent_cell

CORPORA = ("snips", "clinc")
VARIANTS = {
    "": "no-dir",
    "+key": "no-dir keyword-labels",
    "+DIR": "",
    "+LOF": "no-dir two-stage",
    "+LOF+DIR": "two-stage",
    "+DIR, no multi-task loss": "no-multitask",
    "+DIR, no similarity scorer": "no-similarity",
    "+DIR, word-embedding similarity": "embedding-similarity",
}
PICTURES = {("zsdnn", ""): "dir-zsdnn", ("zsdnn", "+DIR"): "dir-zsdnn-dir"}
PICTURES |= {("capsnet", ""): "dir-capsnet", ("capsnet", "+DIR"): "dir-capsnet-dir"}

# Accuracy and F1 on SNIPS, then on CLINC.
ZSID = {
    ("lstm", ""): (79.47, 79.18, 71.73, 68.73),
    ("lstm", "+DIR"): (93.43, 93.42, 84.48, 84.35),
    ("cnn", ""): (65.15, 60.91, 73.03, 70.94),
    ("cnn", "+DIR"): (94.73, 94.73, 85.11, 85.20),
    ("bert", ""): (73.66, 73.32, 62.73, 59.45),
    ("bert", "+DIR"): (96.13, 96.12, 88.72, 88.45),
    ("cdssm", ""): (68.98, 66.52, 64.80, 61.14),
    ("cdssm", "+key"): (83.03, 82.86),
    ("cdssm", "+DIR"): (94.14, 94.14, 83.07, 82.52),
    ("zsdnn", ""): (80.96, 80.74, 82.20, 82.18),
    ("zsdnn", "+key"): (93.49, 93.49),
    ("zsdnn", "+DIR"): (95.07, 95.07, 93.57, 93.62),
    ("capsnet", ""): (74.21, 72.58, 64.51, 61.87),
    ("capsnet", "+key"): (93.49, 93.49),
    ("capsnet", "+DIR"): (94.84, 94.84, 87.01, 86.91),
}
# Seen accuracy, unseen accuracy, overall accuracy and overall F1 on SNIPS, then on CLINC.
GZSID = {
    ("lstm", ""): (97.22, 0.00, 69.66, 60.14, 93.19, 0.00, 77.65, 71.62),
    ("lstm", "+DIR"): (95.42, 31.34, 77.26, 74.47, 93.40, 20.50, 81.24, 78.12),
    ("cnn", ""): (97.95, 0.00, 70.18, 60.97, 95.35, 0.00, 79.46, 73.24),
    ("cnn", "+DIR"): (96.59, 46.22, 82.31, 81.03, 96.25, 15.82, 82.85, 78.91),
    ("bert", ""): (96.43, 0.00, 69.1, 60.69, 88.14, 0.23, 73.49, 68.55),
    ("bert", "+DIR"): (96.93, 49.38, 83.45, 81.55, 97.84, 12.55, 83.62, 79.29),
    ("cdssm", ""): (97.99, 0.19, 70.32, 60.74, 93.62, 2.09, 78.35, 72.82),
    ("cdssm", "+LOF"): (81.52, 60.75, 75.63, 77.14, 79.96, 42.80, 73.76, 77.28),
    ("cdssm", "+DIR"): (92.55, 42.91, 78.51, 76.66, 94.72, 23.64, 82.87, 79.65),
    ("cdssm", "+LOF+DIR"): (81.52, 87.00, 83.08, 83.90, 79.96, 61.32, 76.89, 79.97),
    ("zsdnn", ""): (94.79, 10.50, 70.93, 64.64, 85.45, 26.79, 75.63, 73.73),
    ("zsdnn", "+LOF"): (81.52, 66.37, 77.23, 78.86, 79.96, 64.04, 77.30, 80.30),
    ("zsdnn", "+DIR"): (95.82, 58.03, 85.12, 84.55, 91.75, 47.15, 84.30, 83.18),
    ("zsdnn", "+LOF+DIR"): (81.52, 88.52, 83.51, 84.27, 79.96, 75.47, 79.21, 81.85),
    ("capsnet", ""): (97.99, 0.00, 70.22, 60.43, 97.92, 0.23, 81.64, 75.33),
    ("capsnet", "+LOF"): (81.52, 64.74, 76.76, 78.23, 79.96, 46.04, 74.30, 78.08),
    ("capsnet", "+DIR"): (97.47, 47.17, 83.21, 81.99, 97.71, 30.95, 86.58, 84.09),
    ("capsnet", "+LOF+DIR"): (81.52, 86.63, 82.97, 83.88, 79.96, 64.40, 77.36, 80.24),
}
# GZSID accuracy and F1 on the test rows of ReCapsNet and SEG.
TABLE_4 = {
    ("zsdnn", "+DIR"): (74.41, 75.44),
    ("zsdnn", "+LOF"): (76.93, 77.07),
    ("capsnet", "+LOF+DIR"): (82.90, 83.19),
    ("zsdnn", "+LOF+DIR"): (84.10, 84.33),
}
# ZSID and GZSID accuracy on SNIPS, then on CLINC.
ABLATIONS = {
    ("cnn", "+DIR"): (94.73, 82.31, 85.11, 82.91),
    ("cnn", "+DIR, no multi-task loss"): (94.09, 82.24, 84.96, 82.85),
    ("cnn", "+DIR, no similarity scorer"): (94.54, 80.55, 83.78, 84.24),
    ("cnn", "+DIR, word-embedding similarity"): (81.89, 80.51, 82.44, 82.54),
    ("capsnet", "+DIR"): (94.84, 83.21, 87.01, 86.58),
    ("capsnet", "+DIR, no multi-task loss"): (93.68, 81.02, 85.17, 86.19),
    ("capsnet", "+DIR, no similarity scorer"): (90.30, 83.20, 85.37, 86.26),
    ("capsnet", "+DIR, word-embedding similarity"): (82.54, 83.11, 79.97, 86.57),
    ("zsdnn", "+DIR"): (95.07, 85.12, 93.57, 84.30),
    ("zsdnn", "+DIR, no multi-task loss"): (93.55, 84.90, 93.40, 84.03),
    ("cdssm", "+DIR"): (94.14, 78.51, 83.07, 82.87),
    ("cdssm", "+DIR, no multi-task loss"): (93.84, 78.73, 82.68, 82.79),
}
# The systems with DIR that stay more than three points of accuracy below the paper.
BELOW_PUBLISHED = [
    ("cnn", "snips", "zsid"),
    ("lstm", "snips", "zsid"),
    ("lstm", "clinc", "zsid"),
    ("capsnet", "snips", "zsid"),
    ("capsnet", "clinc", "zsid"),
    ("bert", "snips", "gzsid"),
]


def _build_runs(preset: str, variant: str, data: str, config: str) -> list[Run]:
    run = Run(
        measure_corpus,
        data=data,
        dataset_config=config,
        family="dir",
        preset=preset,
        variants=VARIANTS[variant].split() or None,
        labels="benchmarks/snips_keywords.yml" if variant == "+key" else None,
        picture=PICTURES.get((preset, variant)) if (data, config) == ("snips", "gzsid") else None,
    )
    return (run.replace(encoder=MINILM, max_steps=100) if preset == "bert" else run).vary_seed(3)


def _build_rows(published: dict, columns: list[tuple[str, str, str]]) -> list[Row]:
    """`columns` has the corpus, its config and the metric of each of the `published` values."""
    rows: list[Row] = []
    for system, values in published.items():
        pairs = zip(columns, values, strict=False)
        cells = [build_percent_cell(_build_runs(*system, *source), metric, x) for (*source, metric), x in pairs]
        rows.append([" ".join(system).strip(), *cells, *[""] * (len(columns) - len(cells))])
    return rows


def _build_test_selection_row(preset: str, data: str, config: str) -> Row:
    """Our figure beside the best of several seeds and step counts, selected on the test split as the paper's is."""
    runs, column = _build_runs(preset, "+DIR", data, config), CORPORA.index(data)
    published = ZSID[preset, "+DIR"][2 * column] if config == "zsid" else GZSID[preset, "+DIR"][4 * column + 2]
    others = [runs[0].replace(max_steps=steps) for steps in ((10, 20, 40) if preset == "bert" else (40, 120, 1200))]
    best = replace(build_percent_cell(runs + others, "accuracy", published), use_max=True)
    return [f"{preset} +DIR, {data.upper()} {config.upper()}", build_percent_cell(runs, "accuracy"), best]


_METRICS = ("accuracy", "weighted_f1")
_GZSID_METRICS = ("accuracy_seen", "accuracy_unseen", *_METRICS)
TABLES = {
    "dir-2": PaperTable(
        ["Model", "SNIPS accuracy", "F1", "CLINC accuracy", "F1"],
        _build_rows(ZSID, [(data, "zsid", metric) for data in CORPORA for metric in _METRICS]),
    ),
    "dir-3": PaperTable(
        ["Model", "SNIPS seen", "unseen", "all", "F1", "CLINC seen", "unseen", "all", "F1"],
        _build_rows(GZSID, [(data, "gzsid", metric) for data in CORPORA for metric in _GZSID_METRICS]),
    ),
    "dir-4": PaperTable(
        ["Model", "GZSID accuracy", "F1"],
        [
            ["ReCapsNet, quoted", "(47.1)", "(38.3)"],
            ["SEG, quoted", "(76.9)", "(76.7)"],
            *_build_rows(TABLE_4, [("snips", "table4", metric) for metric in _METRICS]),
        ],
    ),
    "dir-5": PaperTable(
        ["Model", "SNIPS ZSID", "GZSID", "CLINC ZSID", "GZSID"],
        _build_rows(ABLATIONS, [(data, config, "accuracy") for data in CORPORA for config in ("zsid", "gzsid")]),
    ),
    "dir-best-on-test": PaperTable(
        ["Model and task", "Accuracy", "Best on test"], [_build_test_selection_row(*x) for x in BELOW_PUBLISHED]
    ),
}
