"""Raw files: downloaded from pinned commits and checked, or taken from INTENTSPACE_CORPORA."""

import csv
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import requests
from filelock import FileLock
from huggingface_hub import constants
from requests.adapters import HTTPAdapter, Retry
from tqdm.contrib.concurrent import thread_map

from .corpus import RawFiles

HOST = "https://raw.githubusercontent.com"
# Waits for Retry-After if the response has one, else backs off exponentially.
RETRY = Retry(total=6, connect=2, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), retry_after_max=600)


@dataclass(frozen=True)
class ManifestEntry:
    """A line of the manifest: where upstream keeps a file, and its git blob id."""

    file: str
    repository: str
    commit: str
    path: str
    blob_id: str


@cache
def read_manifest() -> list[ManifestEntry]:
    with Path(__file__).with_name("manifest.tsv").open(encoding="utf-8") as lines:
        return [ManifestEntry(**line) for line in csv.DictReader(lines, delimiter="\t")]


def find_entries(pattern: str) -> list[ManifestEntry]:
    return [entry for entry in read_manifest() if re.fullmatch(pattern, entry.file)]


def get_cache_directory() -> Path:
    return Path(constants.HF_ASSETS_CACHE) / "intentspace"


def get_local_directory() -> Path | None:
    root = os.environ.get("INTENTSPACE_CORPORA")
    return Path(root).expanduser().absolute() if root else None


def compute_blob_id(content: bytes) -> str:
    """Hash bytes as `git hash-object` does."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def hash_file(path: Path) -> str | None:
    if not path.is_file():
        return None
    stat = path.stat()
    return _hash_file_cached(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=1024)
def _hash_file_cached(path: Path, *state: int) -> str:
    return compute_blob_id(path.read_bytes())


def resolve_blob_id(entry: ManifestEntry) -> str | None:
    """Identify the bytes that `fetch_files` would return, without downloading. None: the local copy lacks the file."""
    root = get_local_directory()
    return hash_file(root / entry.file) if root else entry.blob_id


def fetch_files(entries: list[ManifestEntry], *, allow_missing: bool = False) -> RawFiles:
    root = get_local_directory()
    if root is None:
        paths = thread_map(download_file, entries, max_workers=8, desc="Downloading", leave=False, disable=None)
        return {entry.file: path for entry, path in zip(entries, paths, strict=True)}
    files = {entry.file: root / entry.file for entry in entries}
    present = {name: path for name, path in files.items() if path.is_file()}
    if not present or (present != files and not allow_missing):
        missing = next(path for name, path in files.items() if name not in present)
        raise FileNotFoundError(f"{missing} is missing: add it, or unset INTENTSPACE_CORPORA to download the corpus")
    return present


def download_file(entry: ManifestEntry) -> Path:
    """Return the cached file of `entry`. The checksum is verified on every call, so a partial write is replaced."""
    path = get_cache_directory() / "raw" / entry.commit / entry.file
    if hash_file(path) != entry.blob_id:
        with FileLock(f"{path}.lock"):
            if hash_file(path) != entry.blob_id:
                path.write_bytes(_request_content(entry))
    return path


def _request_content(entry: ManifestEntry, body_retries: int = 2) -> bytes:
    if constants.HF_HUB_OFFLINE:
        raise OSError(f"{entry.file} is not cached and HF_HUB_OFFLINE is set: unset it, or set INTENTSPACE_CORPORA")
    url = f"{HOST}/{entry.repository}/{entry.commit}/{entry.path}"
    try:
        with requests.Session() as session:
            session.mount(HOST, HTTPAdapter(max_retries=RETRY))
            response = session.get(url, timeout=60, stream=True)
            response.raise_for_status()
            with suppress(requests.RequestException):  # RETRY covers the headers only, not a truncated body
                if compute_blob_id(response.content) == entry.blob_id:
                    return response.content
    except requests.RequestException as error:
        raise OSError(f"Could not download {url} ({error}): try again, or set INTENTSPACE_CORPORA") from error
    if not body_retries:
        raise OSError(f"Could not download {url}: the response is truncated or does not match its checksum")
    return _request_content(entry, body_retries - 1)
