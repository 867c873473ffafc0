"""The report as one self-contained HTML page."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from intentspace.evaluation.charts import render_curve_svg, render_tsne_svg
from intentspace.evaluation.formatting import METRIC_NAMES, format_change, format_interval, format_percent

if TYPE_CHECKING:
    from intentspace.evaluation.report import Evaluation

MIN_PLOTTED_ROWS = 20  # with fewer, a point's wide interval would set the range of the precision axis


def create_environment(*packages: str) -> Environment:
    """Return the templates of this package and of `packages`, with escaping and the number formats."""
    loader = ChoiceLoader([PackageLoader(package) for package in (__package__, *packages)])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters |= {"percent": format_percent, "interval": format_interval, "number": "{:,}".format}
    return templates


def render_page(report: Evaluation, text_vectors: np.ndarray, label_vectors: np.ndarray) -> str:
    """Render `report`, with vectors (len(report.sample_indices), H) and (len(report.labels), H) for its map."""
    templates = create_environment()
    script = files(__package__).joinpath("templates/errors.js").read_text("utf-8")
    predictions = [report.predictions[index] for index in report.sample_indices]
    examples = [report.examples[index] for index in report.sample_indices]
    curve, operating_point = report.precision_coverage.curve, report.precision_coverage.operating_point
    curve = [point for point in curve if point["rows"] >= MIN_PLOTTED_ROWS] or curve
    coverage_marker = (operating_point["coverage"], "no review needed") if operating_point else None
    threshold_marker = report.threshold, f"now {report.threshold:.2g}"
    return templates.get_template("report.html").render(
        report=report,
        metric_names=METRIC_NAMES,
        format_change=format_change,
        untested=sorted(set(report.labels).difference(*report.references)),
        listed_rows=_list_rows(report),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),  # the only script that the page may run
        threshold_svg=render_curve_svg(report.threshold_curve, "threshold", threshold_marker),
        coverage_svg=render_curve_svg(curve, "coverage", coverage_marker) if curve else "",
        tsne_svg=render_tsne_svg(examples, text_vectors, report.labels, label_vectors, report.unseen, predictions),
    )


def _list_rows(report: Evaluation) -> list[dict[str, Any]]:
    """Return the data of errors.js: every error, then the rows that were fixed since the baseline."""
    rows = []
    fixed = report.comparison.fixed if report.comparison else []
    for index, scores in [*((error.index, error.scores) for error in report.errors), *((i, {}) for i in fixed)]:
        row: dict[str, Any] = {"text": report.examples[index].text, "context": report.examples[index].context}
        for key, intents in (("expected", report.references), ("predicted", report.predictions)):
            row[key] = [[name, f"{scores[name]:.2f}" if name in scores else ""] for name in intents[index]]
        if report.baseline:
            row["baseline"] = [[name, ""] for name in report.baseline.predictions[index]]
        rows.append(row)
    return rows
