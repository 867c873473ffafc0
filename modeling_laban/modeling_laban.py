"""LABAN: an utterance is projected onto the space that its candidate labels span."""

from modeling_intent.modeling_intent import IntentModel
from modeling_laban.configuration_laban import LabanConfig


class LabanModel(IntentModel):
    """Finds several intents in an utterance, with one of the heads that `LabanConfig` lists."""

    config_class = LabanConfig

    def __init__(self, config: LabanConfig) -> None:
        super().__init__(config)
        self.post_init()
