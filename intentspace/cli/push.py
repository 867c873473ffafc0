"""`intentspace push`."""

import logging
from argparse import Namespace

from huggingface_hub import constants
from huggingface_hub.errors import HTTPError
from huggingface_hub.utils import validate_repo_id

from intentspace.pretrained.loading import load_model

logger = logging.getLogger(__name__)


def run_command(options: Namespace) -> None:
    validate_repo_id(options.repo_id)
    try:
        commit = load_model(options.model).push_to_hub(options.repo_id, private=not options.public)
    except HTTPError as error:  # not an `OSError`
        raise ConnectionError(f"The upload to {constants.ENDPOINT} failed: {error}") from error
    logger.info("Uploaded to %s", commit.repo_url)
