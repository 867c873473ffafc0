"""`intentspace review`."""

import logging
from argparse import Namespace

from intentspace.cli.options import build_dataclass, check_outputs, get_candidate_labels, load_detector
from intentspace.data import Example, ReaderOptions, Row, build_splits, read_rows
from intentspace.data.examples import get_text_key
from intentspace.data.intents import MissingLabelsError, parse_intents
from intentspace.data.reading import resolve_options
from intentspace.data.rows import UnlabeledColumns
from intentspace.discovery import suggest_corrections, suggest_labels
from intentspace.discovery.tables import write_review_table

logger = logging.getLogger(__name__)

DEFAULT_COUNT = 100


def run_command(options: Namespace) -> None:
    check_outputs(options, output=(".csv", ".tsv", ".xlsx"))
    reader_options, labels = build_dataclass(ReaderOptions, options), get_candidate_labels(options)
    excluded = {_get_key(row) for path in options.exclude for row in read_rows(path, reader_options)}
    reader_options = resolve_options(options.input, reader_options)
    rows = [
        row for row in read_rows(options.input, reader_options) if row.text.strip() and _get_key(row) not in excluded
    ]
    if not rows:
        raise ValueError(f"{options.input}: no messages found" + " that are not in --exclude" * bool(excluded))
    annotated = [] if options.ignore_labels else [row for row in rows if not isinstance(row.columns, UnlabeledColumns)]
    try:
        intents = parse_intents(annotated, str(options.input), reader_options) if annotated else []
    except MissingLabelsError:
        intents = []

    if any(intents):
        rows = annotated
        logger.info("%s has intents: looking for mislabels. --ignore-labels reads it as raw messages.", options.input)
        examples = [Example(row.text, names, row.context) for row, names in zip(rows, intents, strict=True)]
        examples = build_splits([label.name for label in labels or ()], train=examples).train
        suggestions = suggest_corrections(load_detector(options), examples)[: options.count]
        suspects = sum((item.runner_up_score or 0) > (item.score or 0) for item in suggestions)
        advice = f"Start at the top: in {suspects:,} rows `runner_up` scores higher than `intents`."
    else:
        suggestions = suggest_labels(load_detector(options), rows, labels, options.count or DEFAULT_COUNT)
        advice = "Correct its `intents` column: put ; between several intents, and leave it empty for out of scope."
    write_review_table(options.output, rows, suggestions, reader_options)
    logger.info("Wrote %s of %s rows to %s. %s", f"{len(suggestions):,}", f"{len(rows):,}", options.output, advice)


def _get_key(row: Row) -> str:
    return get_text_key(Example(row.text, (), row.context))
