"""The `intentdata://` protocol, through which `datasets.load_dataset` runs our parsers.

A card names `intentdata://<corpus>/<config>/<split>.parquet`. `datasets` keeps two caches of it, and left alone neither
notices new raw files or a new parser:

- Downloads are keyed by URL, so `glob` resolves the card's URL to one that holds the builder's version.
- Prepared rows are keyed by the card's YAML, hashed before any URL is resolved, and by the config id. No setting ties
  that id to the files, so importing this module extends it with the version, for our URLs only. fsspec imports the
  module when it first resolves the protocol, which is before `datasets` asks for the id.
"""

import re
from typing import IO, Any

from datasets.packaged_modules.parquet.parquet import ParquetConfig
from fsspec import AbstractFileSystem

from .builder import CorpusBuilder

_PATH = re.compile(r"(?P<corpus>\w+)/(?P<config>[\w-]+)/(?:(?P<version>[\w-]+)/)?(?P<split>\w+)\.parquet")


class CorpusFileSystem(AbstractFileSystem):
    protocol = "intentdata"

    def info(self, path: str, **kwargs: Any) -> dict[str, Any]:
        # Builds nothing: `datasets` resolves a card's first config whichever one is asked for.
        builder, split = _parse_url(path)
        name = f"{builder.name}/{builder.config_name}/{builder.version}/{split}.parquet"
        return {"name": name, "type": "file", "size": None}

    def glob(self, path: str, maxdepth: int | None = None, **kwargs: Any) -> dict[str, Any] | list[str]:
        info = self.info(path)
        return {info["name"]: info} if kwargs.get("detail") else [info["name"]]

    def _open(self, path: str, mode: str = "rb", **kwargs: Any) -> IO[bytes]:
        if mode != "rb":
            raise PermissionError(f"{path} is read-only")
        builder, split = _parse_url(path)
        return builder.prepare_split(split).open("rb")


def _parse_url(path: str) -> tuple[CorpusBuilder, str]:
    match = _PATH.fullmatch(CorpusFileSystem._strip_protocol(path))
    if not match:
        raise FileNotFoundError(path)
    builder = CorpusBuilder(match["corpus"], match["config"])
    if match["split"] not in builder.config.splits:
        raise FileNotFoundError(path)
    if match["version"] not in (None, builder.version):
        raise OSError(f"The raw files or the parser of {builder.name} changed after it was opened: load it again")
    return builder, match["split"]


_create_base_config_id = ParquetConfig.create_config_id


def _create_versioned_config_id(config: ParquetConfig, *args: Any, **kwargs: Any) -> str:
    """Extend the config id with the version of our files. Runs once in every `load_dataset`, cached or not."""
    urls = [url for urls in (config.data_files or {}).values() for url in urls]
    builders = (_parse_url(url)[0] for url in urls if url.startswith(f"{CorpusFileSystem.protocol}://"))
    by_version = {builder.version: builder for builder in builders}
    for builder in by_version.values():
        builder.warn_about_differences()
    return "-".join([_create_base_config_id(config, *args, **kwargs), *by_version])


ParquetConfig.create_config_id = _create_versioned_config_id
