"""Where converted models are kept, and the keys that find them. Needs no torch."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from huggingface_hub import constants
from xxhash import xxh3_128

from intentspace.backends.runtime import ONNX_PACKAGES
from intentspace.pretrained.registry import ModelSource, ShippedModel, resolve_source

logger = logging.getLogger(__name__)

MAX_CACHED_MODELS = 8


def get_cache_root() -> Path:
    return Path(constants.HF_ASSETS_CACHE) / "intentspace" / "default" / "runtime"


@contextmanager
def lock_cache_directory(directory: Path) -> Iterator[Path]:
    """Create and lock a model's `directory`, and evict others. If the cache is read-only, yield a temporary one."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory.with_name("lock")))
            directory.mkdir(exist_ok=True)
            directory.touch()
            by_last_use = sorted(directory.parent.glob("*/"), key=lambda path: path.stat().st_mtime)
            for unused in by_last_use[:-MAX_CACHED_MODELS]:
                shutil.rmtree(unused, ignore_errors=True)
        except OSError as error:
            logger.warning("The model is converted at each start, because the cache is not writable: %s", error)
            directory = Path(stack.enter_context(TemporaryDirectory()))
        yield directory


def compute_code_key() -> str:
    """Hash the code that loads and converts a model: this package's, and the versions of its libraries."""
    root, libraries = Path(__file__).parents[2], filter(find_spec, ("torch", "transformers", *ONNX_PACKAGES))
    patterns = ("intentspace/backends/*.*", "intentspace/pretrained/*.py", "modeling_*/*.py")
    sources = [path.read_bytes() for pattern in patterns for path in sorted(root.glob(pattern))]
    return xxh3_128(b"".join(sources) + " ".join(map(version, libraries)).encode()).hexdigest()


def compute_source_key(source: ModelSource | None) -> str | None:
    """Hash the files of a shipped model or a directory, without loading it. A Hub id has no key."""
    source = resolve_source(source)
    directory = source.directory if isinstance(source, ShippedModel) else Path(source)
    if not (directory / "config.json").is_file():
        return None
    digest = xxh3_128(compute_code_key().encode())
    for path in sorted([*directory.glob("*.json"), *directory.glob("*.safetensors")]):
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()
