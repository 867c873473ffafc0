"""Measure speed, record each section as it ends, and rewrite the tables in the docs. Use an idle machine."""

from argparse import ArgumentParser

from benchmarks.documents import write_pages
from benchmarks.runs import record_run
from benchmarks.speed import QUICK_SECTIONS, SECTIONS, format_value


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.speed", description=__doc__)
    quick = [name for name, run in SECTIONS.items() if run.function in QUICK_SECTIONS]
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=quick, help=f"default: {' '.join(quick)}")
    parser.add_argument("--scale", type=float, help="a trial on this fraction of the rows, which is not recorded")
    options = parser.parse_args()
    for name in options.sections:
        metrics = SECTIONS[name].function(options.scale) if options.scale else record_run(SECTIONS[name])
        print(name, *(f"  {metric}: {format_value(value)}" for metric, value in metrics.items()), sep="\n", flush=True)
        if not options.scale:
            write_pages()


if __name__ == "__main__":
    main()
