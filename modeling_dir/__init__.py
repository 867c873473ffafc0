"""DIR: one intent an utterance, trained on unseen intents' names."""

from modeling_dir.configuration_dir import DirConfig
from modeling_dir.modeling_dir import DirModel

__all__ = ["DirConfig", "DirModel"]
