"""The commands' flags."""

from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer
from collections.abc import Callable
from pathlib import Path
from typing import Any

from intentspace.training.presets import PRESETS, VARIANTS

DEVICE_HELP = "such as cpu or cuda:1; by default an accelerator, if there is one"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("intentspace", description="Find every intent in an utterance.")
    commands = parser.add_subparsers(dest="command", required=True)
    for define_command in (
        _define_predict,
        _define_discover,
        _define_review,
        _define_train,
        _define_evaluate,
        _define_export,
        _define_serve,
        _define_push,
    ):
        summary = define_command.__doc__
        command = commands.add_parser(
            define_command.__name__.removeprefix("_define_"), help=summary, description=summary
        )
        define_command(command)
        command.add_argument("--debug", action="store_true", help="show libraries' logs and errors' tracebacks")
        flags = {action.dest: action.option_strings[-1] for action in command._actions if action.option_strings}
        command.set_defaults(flags={"labels": "--labels-file"} | flags)  # by the library's parameter names
    return parser


def _define_predict(parser: ArgumentParser) -> None:
    """Find the intents of texts or of a file's rows."""
    parser.add_argument("texts", nargs="*", metavar="TEXT")
    parser.add_argument("--input", type=Path, help="a file of texts; - is standard input")
    parser.add_argument("--output", type=Path, help="a .jsonl, .csv or .tsv file")
    parser.add_argument("--context", action="append", default=[], metavar="TURN", help="an earlier turn; oldest first")
    parser.add_argument("--top-k", type=_require_positive(int), metavar="K", help="list only the K best labels")
    parser.add_argument("--spans", action="store_true", help="add the words that support each intent")
    _add_detector_flags(parser)
    _add_decision_flags(parser)
    _add_reader_flags(parser)


def _define_discover(parser: ArgumentParser) -> None:
    """Cluster raw messages into named intents; with labels or a trained model, those that they do not cover."""
    _add_log_flags(parser, "the labels file to write: .yml or .json")
    parser.add_argument("--assignments", type=Path, help="each row with its intents: a .jsonl, .csv or .tsv file")
    parser.add_argument("--report", type=Path, help="an .html page with the map and the clusters")
    parser.add_argument(
        "--clusters", dest="cluster_count", metavar="N", type=_require_positive(int), help="by default estimated"
    )
    parser.add_argument("--min-cluster-size", metavar="ROWS", type=_require_positive(int), help="by default 3 to 10")
    _add_detector_flags(parser)
    _add_reader_flags(parser)


def _define_review(parser: ArgumentParser) -> None:
    """Write the rows most worth labelling or, for a labelled file, its likely mislabels first."""
    _add_log_flags(parser, "the table to write: .csv, .tsv or .xlsx")
    parser.add_argument(
        "--count", metavar="N", type=_require_positive(int), help="by default 100, or all labelled rows"
    )
    parser.add_argument(
        "--exclude", metavar="FILE", type=Path, action="append", default=[], help="rows to skip; may be repeated"
    )
    parser.add_argument("--ignore-labels", action="store_true", help="read a labelled file as raw messages")
    _add_detector_flags(parser)
    _add_reader_flags(parser)


def _define_train(parser: ArgumentParser) -> None:
    """Train a model on examples, unlabelled logs, or both."""
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--overwrite", action="store_true", help="replace a model or an unfinished run that is there")
    data = _add_data_flags(parser, "--train-file", dest="data", action="append", default=[])
    data.add_argument(
        "--validation-file",
        dest="validation_data",
        metavar="FILE",
        type=Path,
        help="by default held-out training rows",
    )
    data.add_argument("--test-file", dest="test_data", metavar="FILE", type=Path, help="scored once, after training")
    data.add_argument("--labels-file", type=Path, help="descriptions, examples, and intents with no rows")
    data.add_argument(
        "--unlabeled-file",
        dest="unlabeled",
        metavar="FILE",
        type=Path,
        help="raw texts, which may be out of scope",
    )

    model = parser.add_argument_group("model")
    model.add_argument("--family", choices=PRESETS)
    model.add_argument("--preset", help="; ".join(f"{name}: {', '.join(all_)}" for name, all_ in PRESETS.items()))
    model.add_argument(
        "--variant", dest="variants", action="append", default=[], choices=VARIANTS, help="may be repeated"
    )
    model.add_argument("--encoder", help="a Hub encoder, a trained model, or a GloVe or fastText text file")
    model.add_argument("--pooling", choices=("mean", "cls", "attentive"))
    model.add_argument("--two-encoders", action="store_true", help="read labels with an encoder of their own")
    model.add_argument("--single-intent", action="store_true", help="the model finds at most one intent")

    training = parser.add_argument_group("training")
    training.add_argument(
        "--target-precision",
        metavar="FRACTION",
        type=float,
        help="add needs_review to each result, so that this fraction of the others is exactly right",
    )
    length = training.add_mutually_exclusive_group()
    length.add_argument("--epochs", dest="num_train_epochs", metavar="N", type=_require_positive(float))
    length.add_argument("--steps", dest="max_steps", metavar="N", type=_require_positive(int))
    training.add_argument(
        "--batch-size",
        dest="train_batch_size",
        metavar="N",
        type=_require_positive(int),
        help="over all processes together",
    )
    training.add_argument("--learning-rate", type=_require_positive(float))
    training.add_argument("--device", help=DEVICE_HELP)
    _add_split_flags(parser)
    _add_reader_flags(parser)


def _define_evaluate(parser: ArgumentParser) -> None:
    """Score a model on labelled rows, and report what to fix."""
    parser.add_argument("--output-dir", type=Path, help="where to write report.json and report.html")
    parser.add_argument("--baseline", metavar="OLD_MODEL", help="another model to compare with, row by row")
    data = _add_data_flags(parser, "--test-file")
    data.add_argument("--split", choices=("test", "validation"), default="test")
    data.add_argument("--unseen-only", action="store_true", help="only the unseen intents and their rows (ZSID)")
    _add_detector_flags(parser)
    _add_decision_flags(parser)
    _add_split_flags(parser)
    _add_reader_flags(parser)


def _define_export(parser: ArgumentParser) -> None:
    """Write an ONNX model that still takes labels at call time."""
    _add_model_flags(parser)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--overwrite", action="store_true", help="replace an export that is there")


def _define_serve(parser: ArgumentParser) -> None:
    """Answer zero-shot classification requests over HTTP."""
    _add_detector_flags(parser)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)


def _define_push(parser: ArgumentParser) -> None:
    """Upload a model and its card to the Hugging Face Hub."""
    _add_model_flags(parser)
    parser.add_argument("--repo-id", required=True, help="such as my-name/my-model")
    parser.add_argument("--public", action="store_true", help="a new repository is otherwise private")


def _add_log_flags(parser: ArgumentParser, output_help: str) -> None:
    parser.add_argument("--input", type=Path, required=True, help="a file of messages; - is standard input")
    parser.add_argument("--output", type=Path, required=True, help=output_help)
    parser.add_argument("--overwrite", action="store_true", help="replace an --output that is there")


def _add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="a directory or a Hub id; by default the model that needs no training")


def _add_detector_flags(parser: ArgumentParser) -> None:
    _add_model_flags(parser)
    parser.add_argument("--trust-remote-code", action="store_true", help="run the code that came with the model")
    parser.add_argument("--exact", action="store_true", help="compute in float32, not on the fastest path")
    parser.add_argument("--device", help=DEVICE_HELP)
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument(
        "--labels", dest="label_names", metavar="NAMES", help="names between commas; by default the model's own"
    )
    labels.add_argument("--labels-file", type=Path, help="names, descriptions and examples, in YAML or JSON")


def _add_decision_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--threshold", type=_parse_number, help="the score that an intent must exceed")
    parser.add_argument("--single-intent", action="store_true", help="find at most one intent a text")


def _add_data_flags(parser: ArgumentParser, file_flag: str, **settings: Any) -> _ActionsContainer:
    group = parser.add_argument_group("data")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--dataset", help="a corpus name such as mixsnips, a Hub id, or a local dataset")
    source.add_argument(
        file_flag, type=Path, metavar="FILE", **settings, help="CSV, TSV, Excel, JSON, JSON Lines, Parquet or Rasa YAML"
    )
    group.add_argument("--dataset-config", help="such as paper, hotels or gzsid")
    return group


def _add_split_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("experiments")
    group.add_argument("--seed", type=int, default=42)
    group.add_argument(
        "--unseen", type=_parse_names, default=(), help="hold out these intents' rows; names between commas"
    )
    group.add_argument(
        "--random-unseen", type=_require_positive(int), metavar="N", help="hold out N intents drawn at random"
    )
    group.add_argument("--laban-split", type=int, metavar="SEEN", help="the LABAN paper's split with so many intents")
    group.add_argument(
        "--unseen-share",
        dest="unseen_fraction",
        type=float,
        default=0.0,
        metavar="FRACTION",
        help="give back this fraction of the held-out rows",
    )
    group.add_argument("--shots", type=_require_positive(int), metavar="K", help="keep K training rows of each intent")


def _add_reader_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading files")
    group.add_argument("--text-column")
    group.add_argument("--label-column", help="one column, or several 0/1 columns between commas")
    group.add_argument("--label-separator", help="what stands between a cell's intents; none never cuts a cell")
    group.add_argument("--encoding", default="utf-8")


def _parse_number(text: str) -> float | str:
    """Text that is no number stays text, for the library to reject in one line."""
    try:
        return float(text)
    except ValueError:
        return text


def _parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _require_positive(number: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < number(text) < float("inf"):
            raise ArgumentTypeError(f"must be above 0, got {text}")
        return number(text)

    return positive_number
