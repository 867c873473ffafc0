"""`intentspace export`."""

import logging
from argparse import Namespace

from intentspace.backends.export import export_model

logger = logging.getLogger(__name__)


def run_command(options: Namespace) -> None:
    difference = export_model(options.model, options.output_dir, options.overwrite)
    logger.info("Wrote %s. Its scores are within %.0e of the model's.", options.output_dir, difference)
