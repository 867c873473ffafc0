"""`intentspace train`."""

from argparse import Namespace

from intentspace.backends.hardware import disable_malloc_trim, use_all_cores
from intentspace.cli.options import build_dataclass, get_candidate_labels
from intentspace.data import ReaderOptions, SplitConfig
from intentspace.training.api import train

FORWARDED_OPTIONS = (
    *("validation_data", "test_data", "unlabeled", "output_dir", "overwrite", "dataset_config", "seed", "device"),
    *("family", "preset", "variants", "encoder", "pooling", "two_encoders", "single_intent"),
    *("num_train_epochs", "max_steps", "train_batch_size", "learning_rate", "target_precision"),
)


def run_command(options: Namespace) -> None:
    use_all_cores()
    disable_malloc_trim()
    train(
        options.dataset or options.data or None,
        get_candidate_labels(options),
        reader_options=build_dataclass(ReaderOptions, options),
        split_config=build_dataclass(SplitConfig, options),
        **{name: getattr(options, name) for name in FORWARDED_OPTIONS},
    )
