"""The rows of one config, cached under a hash of the raw files and the parsers."""

import hashlib
import logging
from functools import cache
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import ClassLabel
from filelock import FileLock

from . import CORPORA, raw
from .corpus import RawFiles

logger = logging.getLogger(__name__)


@cache
def hash_package_source() -> str:
    """Hash this package's source, so that a code change invalidates the cached rows."""
    package = Path(__file__).parent
    return raw.compute_blob_id(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py"))))


class CorpusBuilder:
    """Builds and caches one config of a corpus from its raw files. The constructor downloads nothing."""

    def __init__(self, name: str, config: str | None = None) -> None:
        if name not in CORPORA:
            raise ValueError(f"Unknown corpus {name!r}: choose from {', '.join(CORPORA)}")
        self.name, self.corpus = name, CORPORA[name]
        self.config_name = config or next(iter(self.corpus.configs))
        if self.config_name not in self.corpus.configs:
            raise ValueError(f"{name} has no config {config!r}: choose from {', '.join(self.corpus.configs)}")
        self.config = self.corpus.configs[self.config_name]
        self.blob_ids = {entry: raw.resolve_blob_id(entry) for entry in raw.find_entries(self.config.files)}

    @property
    def differences(self) -> str:
        """Say in one line how the raw files differ from upstream's; empty if they do not."""
        files_by_state = {
            "changed": [entry.file for entry, blob in self.blob_ids.items() if blob not in (entry.blob_id, None)],
            "missing": [entry.file for entry, blob in self.blob_ids.items() if blob is None],
        }
        return "; ".join(
            f"{len(files)} of {len(self.blob_ids)} files {state} ({', '.join(files[:3])}{', ...' if files[3:] else ''})"
            for state, files in files_by_state.items()
            if files
        )

    @property
    def version(self) -> str:
        inputs = repr((self.name, self.config_name, hash_package_source(), list(self.blob_ids.values())))
        return f"{'local' if self.differences else 'upstream'}-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}"

    def warn_about_differences(self) -> None:
        if self.differences:
            logger.warning("The local copy of %s differs from upstream's: %s", self.name, self.differences)

    def fetch_files(self) -> RawFiles:
        return raw.fetch_files(list(self.blob_ids), allow_missing=self.config.sharded)

    def prepare_split(self, split: str) -> Path:
        """Return the cached Parquet file of `split`, building all splits on first use."""
        directory = raw.get_cache_directory() / "rows" / self.name / self.config_name / self.version
        marker = directory / "complete"  # written last, so an interrupted build is never read
        if not marker.exists():
            with FileLock(directory / "build.lock"):  # the processes of a distributed run build concurrently
                if not marker.exists():
                    self._write_splits(directory)
                    marker.touch()
        return directory / f"{split}.parquet"

    def as_dataset(self) -> datasets.DatasetDict:
        dataset = datasets.DatasetDict()
        for split in self.config.splits:
            table, fingerprint = pq.read_table(self.prepare_split(split)), f"{self.version}-{split}"
            dataset[split] = datasets.Dataset(table, split=datasets.Split(split), fingerprint=fingerprint)
        return dataset

    def _write_splits(self, directory: Path) -> None:
        """Write each split as Parquet, with one label list for all of them."""
        if self.corpus.restricted:
            logger.warning("Terms of %s: %s", self.name, self.corpus.terms)
        splits = self.config.read(self.fetch_files())
        names = sorted({intent for rows in splits.values() for row in rows for intent in row.intents})
        label_ids = {name: index for index, name in enumerate(names)}
        features = datasets.Features(text=datasets.Value("string"), intents=datasets.List(ClassLabel(names=names)))
        for split in self.config.splits:
            if not (rows := splits.get(split)):
                raise ValueError(f"The files of {self.name} in {raw.get_local_directory()} hold no {split} rows")
            columns = {
                "text": [row.text for row in rows],
                "intents": [[label_ids[intent] for intent in dict.fromkeys(row.intents)] for row in rows],
            }
            pq.write_table(pa.table(columns, schema=features.arrow_schema), directory / f"{split}.parquet")
