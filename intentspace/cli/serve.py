"""`intentspace serve`."""

from argparse import Namespace

from intentspace.cli.options import get_candidate_labels, load_detector


def run_command(options: Namespace) -> None:
    try:
        from intentspace.server import serve
    except ModuleNotFoundError as error:
        raise ImportError(f'{error}. Install the serve extra: pip install ".[serve]"') from None

    serve(lambda: load_detector(options), get_candidate_labels(options), options.host, options.port)
