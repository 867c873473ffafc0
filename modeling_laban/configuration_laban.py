"""LABAN's configuration."""

from typing import Any

from modeling_intent.configuration_intent import IntentConfig
from modeling_intent.heads import Head
from modeling_laban.laban_heads import LinearHead, ProjectionHead
from modeling_laban.window_head import WindowSoftmaxHead


class LabanConfig(IntentConfig):
    """The label-aware model of Wu, Su and Juang (2021). `IntentConfig` has the other arguments.

    Args:
        head: `windows` is our recipe, and `projection` the paper's. `dot` and `linear` are its baselines.
    """

    model_type = "laban"
    heads = {"windows": WindowSoftmaxHead, "projection": ProjectionHead, "dot": Head, "linear": LinearHead}

    def __init__(self, head: str = "windows", **kwargs: Any) -> None:
        super().__init__(head, **kwargs)
