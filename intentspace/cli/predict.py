"""`intentspace predict`."""

import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, chain, tee
from typing import Any

from tqdm import tqdm

from intentspace.cli.options import build_dataclass, get_candidate_labels, get_decision_options, load_detector
from intentspace.data import ReaderOptions, Row, read_rows, write_results
from intentspace.pretrained.registry import ShippedModel, resolve_source
from modeling_intent.labels import Label
from modeling_intent.validation import check_text

SMALL_JOB_CHARACTERS = 20_000  # of labels and texts, with 8 more for the special tokens of each


def run_command(options: Namespace) -> None:
    if bool(options.texts) == (options.input is not None):
        raise ValueError("Give either texts or --input.")
    rows: Iterable[Row] = [
        Row(text, {}, f"text {number}", tuple(options.context)) for number, text in enumerate(options.texts, 1)
    ]
    if options.input:
        if options.context:
            raise ValueError("--context goes with texts; in a file, give the earlier turns in a column named context.")
        rows = read_rows(options.input, build_dataclass(ReaderOptions, options))
    labels = get_candidate_labels(options)
    if labels is None and isinstance(resolve_source(options.model), ShippedModel):
        raise ValueError("A shipped model has no labels of its own: give --labels or --labels-file.")

    rows, first_rows, texts, contexts = tee(rows, 4)
    if _is_small_job(first_rows, labels or (), options):
        from intentspace.backends.warm_start import load_without_converting

        detect: Callable[..., Any] = load_without_converting(options.model)
        is_main_process = True
    else:
        from intentspace.backends.distributed import detect_sharded, get_distributed_state

        detect = partial(detect_sharded, load_detector(options))
        is_main_process = get_distributed_state().is_main_process
    del first_rows  # or `tee` would keep every row for it
    is_terminal = options.output is None and sys.stdout.isatty()
    results = detect(
        _check_texts(texts),
        context=(row.context for row in contexts),
        top_k=options.top_k,
        candidate_labels=labels,
        return_spans=options.spans or is_terminal,
        **get_decision_options(options),
    )
    pairs = tqdm(zip(rows, results, strict=True), unit=" rows", delay=3, mininterval=1, disable=not is_main_process)
    if not is_main_process:
        deque(pairs, maxlen=0)
    elif is_terminal:
        _print_table(result for _, result in pairs)
    else:
        write_results(pairs, options.output)


def _is_small_job(rows: Iterable[Row], labels: Iterable[Label], options: Namespace) -> bool:
    """Whether one CPU thread scores `rows` in less time than it takes to import torch, and no flag needs torch."""
    if options.exact or options.trust_remote_code or options.device not in (None, "cpu") or "WORLD_SIZE" in os.environ:
        return False
    label_texts = (text for label in labels for text in (label.name, label.description, *label.examples))
    texts = chain(label_texts, (text for row in rows for text in (row.text, *row.context)))
    return all(total <= SMALL_JOB_CHARACTERS for total in accumulate(len(str(text)) + 8 for text in texts))


def _check_texts(rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        check_text(row.text, row.location)
        yield row.text


def _print_table(results: Iterable[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from intentspace.evaluation.formatting import replace_control_characters

    table = Table("Text", "Intent", "Score", "Evidence", box=box.SIMPLE_HEAD)
    for result in results:
        predicted = zip(result["intents"], result["scores"], strict=False)
        lines = [(intent, f"{score:.2f}", result["spans"][intent]["text"]) for intent, score in predicted]
        for number, cells in enumerate(lines or [("(none)", "", "")]):
            table.add_row(
                *(Text(replace_control_characters(cell)) for cell in ("" if number else result["sequence"], *cells))
            )
    Console().print(table)
