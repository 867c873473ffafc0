"""`intentspace discover`."""

import json
import logging
from argparse import Namespace
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from intentspace.cli.options import build_dataclass, check_outputs, get_candidate_labels, load_detector
from intentspace.data import ReaderOptions, atomic_file, read_rows, write_results
from intentspace.discovery.api import Discovery, discover_intents, shorten_text
from intentspace.evaluation.formatting import replace_control_characters

logger = logging.getLogger(__name__)

MAX_PRINTED_CLUSTERS = 50


def run_command(options: Namespace) -> None:
    check_outputs(options, output=(".yml", ".yaml", ".json"), assignments=(".jsonl", ".csv", ".tsv"), report=(".html",))
    rows = list(read_rows(options.input, build_dataclass(ReaderOptions, options)))
    labels = get_candidate_labels(options)
    discovery = discover_intents(load_detector(options), rows, labels, options.min_cluster_size, options.cluster_count)
    if options.assignments:
        write_results(zip(rows, ({"intents": x} for x in discovery.assignments), strict=True), options.assignments)
    if options.report:
        _write_text(options.report, discovery.to_html(f"Intents in {options.input.name}"))
    clustered_count = sum(cluster.size for cluster in discovery.clusters)
    summary = f"New intents: {len(discovery):,}. Of {len(rows):,} messages, {clustered_count:,} are in them, "
    summary += f"{discovery.covered_count:,} have a known intent, " * bool(discovery.covered_count)
    summary += f"and {discovery.unassigned_count:,} are unassigned."
    if not discovery:
        logger.warning("%s No intent was found, so %s was not written.", summary, options.output)
        return
    is_json = options.output.suffix.lower() == ".json"
    _write_text(options.output, json.dumps(discovery, ensure_ascii=False, indent=2) if is_json else discovery.to_yaml())
    _print_clusters(discovery)
    logger.info("%s Check the names and examples in %s.", summary, options.output)


def _write_text(path: Path, text: str) -> None:
    with atomic_file(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")


def _print_clusters(discovery: Discovery) -> None:
    columns = Column("Intent", overflow="fold"), Column("Messages", justify="right"), "Most typical"
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for name, size, examples in discovery.clusters[:MAX_PRINTED_CLUSTERS]:
        table.add_row(name, f"{size:,}", Text(replace_control_characters(shorten_text(examples[0], 100))))
    if len(discovery) > MAX_PRINTED_CLUSTERS:
        table.add_row(f"and {len(discovery) - MAX_PRINTED_CLUSTERS:,} more")
    Console().print(table)
