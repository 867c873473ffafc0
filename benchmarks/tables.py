"""A table of the docs: which runs fill it, and how their recorded metrics are formatted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from benchmarks.runs import Records, Run

type Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Cell:
    """A metric of one run, or its mean and standard deviation over several.

    Args:
        runs: A run, or runs that differ in their seed.
        metric: A key of the runs' metrics.
        published: The paper's figure, which is shown in brackets.
        template: Formats the value.
        scale: Multiplies the value.
        use_max: Show the maximum instead of the mean.
    """

    runs: Run | Sequence[Run]
    metric: str
    published: float | None = None
    template: str = "{:.3f}"
    scale: float = 1
    use_max: bool = False

    def list_runs(self) -> Sequence[Run]:
        return [self.runs] if isinstance(self.runs, Run) else self.runs

    def get_values(self, records: Records) -> list[float]:
        recorded = [records[run.key]["metrics"] for run in self.list_runs() if run.key in records]
        return [self.scale * metrics[self.metric] for metrics in recorded if self.metric in metrics]

    def format(self, records: Records) -> str:
        values = sorted(self.get_values(records))[-1 if self.use_max else 0 :]
        text = self.template.format(fmean(values)) if values else "not run"
        if len(values) > 1:
            text += f" ± {self.template.format(stdev(values))}"
        return text if self.published is None else f"{text} ({self.published:g})"


def build_percent_cell(runs: Run | Sequence[Run], metric: str, published: float | None = None) -> Cell:
    return Cell(runs, metric, published, "{:.1f}", 100)


@dataclass(frozen=True)
class Table:
    """A Markdown table on `page`. `show_cost` adds a column with each row's seeds, steps and seconds."""

    header: Sequence[str]
    rows: Sequence[Row]
    page: str = "docs/benchmarks.md"
    show_cost: bool = False

    def list_runs(self) -> list[Run]:
        """Every cell's first seed comes before any second, so that an interrupted table is evenly filled."""
        return sorted(_list_runs([cell for row in self.rows for cell in row]), key=lambda run: run.seed)

    def format(self, records: Records) -> str:
        header = [*self.header, *["Seeds, steps, seconds a run"] * self.show_cost]
        lines = [header, ["---"] * len(header)]
        for row in self.rows:
            cells = [cell if isinstance(cell, str) else cell.format(records) for cell in row]
            lines.append([*cells, _format_cost(row, records)] if self.show_cost else cells)
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    def insert_into(self, text: str, name: str, records: Records) -> str:
        """Replace what is between `<!-- name -->` and `<!-- /name -->` in `text`."""
        pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
        text, count = pattern.subn(lambda match: match[1] + self.format(records) + match[2], text)
        if not count:
            raise ValueError(f"{self.page} has no markers <!-- {name} --> and <!-- /{name} -->.")
        return text


def _list_runs(cells: Row) -> list[Run]:
    return list({run.key: run for cell in cells if isinstance(cell, Cell) for run in cell.list_runs()}.values())


def _format_cost(row: Row, records: Records) -> str:
    runs = [run for run in _list_runs(row) if run.key in records and "steps" in records[run.key]["metrics"]]
    if not runs:
        return ""
    columns = ([round(records[run.key]["metrics"][name]) for run in runs] for name in ("steps", "seconds"))
    ranges = [f"{min(x)}" if min(x) == max(x) else f"{min(x)}–{max(x)}" for x in columns]
    mark = "†" * any("bf16" not in records[run.key]["machine"] for run in runs)
    return ", ".join([str(len({run.seed for run in runs})), *ranges]) + mark
