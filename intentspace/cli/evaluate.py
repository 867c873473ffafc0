"""`intentspace evaluate`."""

from argparse import Namespace
from pathlib import Path

from rich.console import Console

from intentspace.backends.distributed import get_distributed_state
from intentspace.cli.options import build_dataclass, get_candidate_labels, get_decision_options, load_detector
from intentspace.data import ReaderOptions, SplitConfig, get_corpus_name, load_splits
from intentspace.evaluation import evaluate
from intentspace.evaluation.writing import check_report_directory


def run_command(options: Namespace) -> None:
    if not options.dataset and not options.test_file:
        raise ValueError("Give --dataset or --test-file.")
    if options.output_dir:
        check_report_directory(options.output_dir)  # before any download
    data, labels = options.test_file, get_candidate_labels(options)
    reader_options = build_dataclass(ReaderOptions, options)
    if options.dataset:
        splits = load_splits(options.dataset, options.dataset_config, reader_options)
        data = build_dataclass(SplitConfig, options).apply(splits, get_corpus_name(options.dataset))
    evaluation = evaluate(
        load_detector(options),
        data,
        labels,
        baseline=load_detector(Namespace(**vars(options) | {"model": options.baseline})) if options.baseline else None,
        unseen_only=options.unseen_only,
        split=options.split,
        output_dir=options.output_dir,
        reader_options=reader_options,
        title=f"{Path(options.model or 'The default model').name} on {options.dataset or options.test_file.name}",
        **get_decision_options(options),
    )
    if get_distributed_state().is_main_process:
        Console().print(evaluation)
