"""The `intentspace` command. A command's code is imported only when it runs, so that `--help` is instant."""

import logging
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from intentspace.cli.parser import build_parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = build_parser().parse_args(arguments)
    _set_up_logging(options.debug)
    try:
        import_module(f"intentspace.cli.{options.command}").run_command(options)
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            import_module("intentspace.backends.distributed").destroy_process_group()
    except BrokenPipeError:  # the reader of a pipe has closed it
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except (ValueError, OSError, ImportError) as error:
        if options.debug:
            raise
        message = re.sub(r"`(\w+)`", lambda match: options.flags.get(match[1], match[0]), " ".join(str(error).split()))
        sys.exit(f"intentspace {options.command}: {message}")


def _set_up_logging(debug: bool) -> None:
    """Our own progress goes to standard error, from the first process alone."""
    logging.basicConfig(format="%(message)s")
    for package in ("intentspace", "dataset_scripts"):
        logging.getLogger(package).setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    if not debug:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        if not sys.stderr.isatty():
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
            os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
