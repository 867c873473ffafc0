"""Speed, from text in to result out, beside the peers: `python -m benchmarks.speed`.

A section is a function that returns its metrics, each named with its unit. `scale` multiplies its row counts.
"""

from benchmarks.runs import Records, Run
from benchmarks.speed import commands, library
from benchmarks.tables import Table

QUICK_SECTIONS = (
    *(library.time_throughput, library.time_latency, commands.time_server, commands.time_startup),
    *(library.time_labels, library.time_inputs, library.time_multilingual, library.time_evaluate_export),
)
SLOW_SECTIONS = (
    *(library.time_nli, library.time_backends, library.time_compact, library.time_presets, library.time_training),
    commands.measure_memory,
)
SECTIONS = {function.__name__.partition("_")[2]: Run(function) for function in QUICK_SECTIONS + SLOW_SECTIONS}


def format_value(value: float) -> str:
    return f"{value:{',.0f' if value >= 100 else '.3g'}}"


def build_table(records: Records) -> Table:
    """The recorded sections, each headed by its commit and machine."""
    rows = []
    for name, run in SECTIONS.items():
        if record := records.get(run.key):
            title = f"**{str(run.function.__doc__).rstrip('.')}** (`{name}`)"
            rows.append([title, f"{record['machine']}; commit {record['commit']}"])
            rows += [[metric, format_value(value)] for metric, value in record["metrics"].items()]
    return Table(["Measure", "Result"], rows, page="docs/speed.md")
