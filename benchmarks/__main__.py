"""Measure the runs that the given tables lack, record each as it ends, and rewrite all tables in the docs.

Processes that are given the same command share its runs.
"""

import logging
import re
from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import ExitStack

from filelock import Timeout

from benchmarks.documents import TABLES, write_pages
from benchmarks.laban_paper import draw_curves
from benchmarks.runs import Run, get_commit, get_lock, read_records, record_run


def main() -> None:
    parser, names = ArgumentParser("python -m benchmarks", description=__doc__), [*TABLES, "all"]
    parser.add_argument("tables", nargs="*", choices=names, metavar="TABLE", help=", ".join(names))
    parser.add_argument("--remeasure", action="store_true", help="also replace the records of other commits")
    parser.add_argument("--only", default="", metavar="REGEX", help="measure only the runs whose key matches")
    parser.add_argument("--skip", default="^$", metavar="REGEX", help="and not those whose key matches")
    parser.add_argument("--dry-run", action="store_true", help="print the keys of the runs, and measure nothing")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("intentspace").setLevel(logging.INFO)
    tables = TABLES if "all" in options.tables else options.tables
    runs = {run.key: run for name in tables for run in TABLES[name].list_runs()}
    selected = [run for key, run in runs.items() if re.search(options.only, key) and not re.search(options.skip, key)]
    measure_runs(selected, options.remeasure, options.dry_run)
    if not options.dry_run:
        write_pages()
        if "laban-figure-2" in tables:
            draw_curves(read_records())


def measure_runs(runs: Iterable[Run], remeasure: bool = False, dry_run: bool = False) -> None:
    """Skip the runs that have a record (with `remeasure`, one of this commit) or that another process has locked."""
    for run in runs:
        with ExitStack() as stack:
            try:
                stack.enter_context(get_lock(run.key).acquire(blocking=False))
            except Timeout:
                continue
            record = read_records().get(run.key)
            if not record or (remeasure and record["commit"] != get_commit()):
                print(run.key, flush=True)
                if not dry_run:
                    record_run(run)


if __name__ == "__main__":
    main()
