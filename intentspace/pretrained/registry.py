"""The shipped models. Imports no torch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ShippedModel:
    """A model that the package holds as its difference from `encoder` at `revision`, in the directory `name`."""

    name: str
    encoder: str
    revision: str

    @property
    def directory(self) -> Path:
        return Path(__file__).parent / self.name

    def __str__(self) -> str:
        return f"intentspace's {self.name} model"


ENGLISH = ShippedModel("english", "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
MULTILINGUAL = ShippedModel(
    "multilingual",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
SHIPPED_MODELS = {model.name: model for model in (ENGLISH, MULTILINGUAL)}

type ModelSource = ShippedModel | str | Path


def resolve_source(source: ModelSource | None) -> ModelSource:
    """Look `source` up in the registry. None is the default model, and a directory wins over a name."""
    if isinstance(source, str) and not Path(source).is_dir():
        return SHIPPED_MODELS.get(source, source)
    return source or ENGLISH
