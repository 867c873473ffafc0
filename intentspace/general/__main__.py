"""Retrain a shipped model: `python -m intentspace.general [english | multilingual]`."""

import logging
from argparse import ArgumentParser

from intentspace.backends.distributed import get_distributed_state
from intentspace.backends.hardware import disable_malloc_trim
from intentspace.general.pretraining import build_shipped_model
from intentspace.pretrained.registry import ENGLISH, SHIPPED_MODELS
from intentspace.pretrained.weights import save_shipped_model


def main() -> None:
    parser = ArgumentParser("python -m intentspace.general", description=__doc__)
    parser.add_argument("model", nargs="?", choices=SHIPPED_MODELS, default=ENGLISH.name)
    parser.add_argument("--start", dest="encoder", metavar="MODEL", help="continue from this model")
    parser.add_argument("--steps", dest="max_steps", type=int)
    options = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    shipped = SHIPPED_MODELS[options.pop("model")]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("intentspace").setLevel(logging.INFO)
    disable_malloc_trim()
    model = build_shipped_model(shipped, **options)
    if get_distributed_state().is_main_process:
        save_shipped_model(model, shipped)


if __name__ == "__main__":
    main()
