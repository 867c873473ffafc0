"""LABAN: label-aware projection for several intents an utterance."""

from modeling_laban.configuration_laban import LabanConfig
from modeling_laban.modeling_laban import LabanModel

__all__ = ["LabanConfig", "LabanModel"]
