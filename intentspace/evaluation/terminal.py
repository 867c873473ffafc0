"""The report as tables for the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Column, Table
from rich.text import Text

from intentspace.evaluation.comparison import Comparison
from intentspace.evaluation.formatting import (
    METRIC_NAMES,
    format_change,
    format_interval,
    format_percent,
    replace_control_characters,
)

if TYPE_CHECKING:
    from intentspace.evaluation.report import Evaluation

MAX_CHANGED_ROWS = 5
MAX_TEXT_LENGTH = 200


def render_tables(report: Evaluation) -> Iterator[Text | Table]:
    """Yield the title and the tables, with the conclusions last, where they stay on the screen."""
    yield Text(replace_control_characters(report.title), "bold")
    rows = []
    for name, score in report.per_intent.items():
        tag = f" ({report.intent_tags[name]})" if name in report.intent_tags else ""
        rows.append([name + tag, f"{score.support:,}", *map(format_percent, (score.precision, score.recall, score.f1))])
    yield _create_table(["Intent", "Rows", "Precision", "Recall", "F1"], rows)

    rows = []
    for name, point in report.precision_coverage.table_rows.items():
        interval = format_interval((point["precision_lower"], point["precision_upper"]) if point["rows"] else None)
        rows.append([name, format_percent(point["coverage"]), format_percent(point.get("precision")), interval])
    yield _create_table(["Results with an intent", "Coverage", "Precision", "95% interval"], rows)

    rows = [
        [METRIC_NAMES[key], *map(format_percent, values), format_interval(report.intervals.get(key))]
        for key, values in report.overview.items()
    ]
    rows.append(["Expected calibration error", format_percent(report.calibration_error)])
    columns = ["All", "Seen", "Unseen", "95% interval (all)"] if report.unseen else ["All", "95% interval"]
    yield _create_table([f"{len(report.examples):,} rows", *columns], rows)
    if report.comparison:
        yield from _render_comparison(report.comparison)


def _render_comparison(comparison: Comparison) -> Iterator[Text | Table]:
    for heading, indices in (("Fixed", comparison.fixed), ("Broken", comparison.broken)):
        rows = []
        for row in map(comparison.describe_row, indices[:MAX_CHANGED_ROWS]):
            intents = (", ".join(row[key]) or "-" for key in ("expected", "baseline_found", "found"))
            rows.append([row["text"][:MAX_TEXT_LENGTH], *intents])
        if rows:
            headers = [f"{heading} ({len(rows)} of {len(indices):,})", "Expected", "Baseline", "Predicted"]
            yield _create_table(headers, rows, is_numeric=False)
    rows = [
        [name, format_percent(old), format_percent(new), format_change(old, new), f"{fixed:,}", f"{broken:,}"]
        for name, (old, new, fixed, broken) in comparison.changed_intents.items()
    ]
    if rows:
        yield _create_table(["Intent", "Baseline F1", "F1", "Change", "Fixed", "Broken"], rows)
    rows = []
    for key in comparison.current.overview:
        old, new = comparison.baseline.metrics.get(key), comparison.current.metrics[key]
        rows.append([METRIC_NAMES[key], format_percent(old), format_percent(new), format_change(old, new)])
    yield _create_table(["", "Baseline", "Model", "Change"], rows)
    yield Text(comparison.describe_result(), "bold")


def _create_table(headers: Sequence[str], rows: Iterable[Sequence[str]], is_numeric: bool = True) -> Table:
    columns = (
        Column(header, justify="right", no_wrap=True) if index and is_numeric else Column(header, overflow="fold")
        for index, header in enumerate(headers)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(replace_control_characters(cell)) for cell in row))  # rich parses no markup in Text
    return table
