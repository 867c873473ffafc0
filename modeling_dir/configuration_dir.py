"""DIR's configuration."""

from typing import Any

from modeling_dir.capsules import CapsuleClassifier
from modeling_dir.classifiers import CosineClassifier, LinearClassifier, SoftmaxClassifier
from modeling_intent.configuration_intent import IntentConfig

SIMILARITIES = ("learned", "embedding", "none")


class DirConfig(IntentConfig):
    """The class-transductive model of Si et al. (2021). `IntentConfig` has the other arguments.

    Args:
        head: `softmax` is our recipe. The paper's classifiers are `cosine`, `linear` and `capsule`.
        transductive: Whether unseen intents were trained on, with their names as utterances.
        multitask_weight: The weight of the seen-or-unseen loss: alpha in eqs. 3 and 9, lambda' in eq. 4.
        similarity: What relates the outputs of `linear` and `capsule` to the candidates: the similarity scorer
            (`learned`), the names' word vectors (`embedding`), or nothing (`none`).
        first_stage: The arguments of `FirstStage`, for the two-stage method.
    """

    model_type = "dir"
    heads = {
        "softmax": SoftmaxClassifier,
        "cosine": CosineClassifier,
        "linear": LinearClassifier,
        "capsule": CapsuleClassifier,
    }

    def __init__(
        self,
        head: str = "softmax",
        transductive: bool = True,
        multitask_weight: float = 0.05,
        similarity: str = "learned",
        first_stage: dict[str, Any] | None = None,
        multi_label: bool = False,
        **kwargs: Any,
    ) -> None:
        if similarity not in SIMILARITIES:
            raise ValueError(f"Unknown similarity {similarity!r}: expected one of {', '.join(SIMILARITIES)}.")
        self.transductive = transductive
        self.multitask_weight = multitask_weight
        self.similarity = similarity
        self.first_stage = first_stage
        super().__init__(head, multi_label=multi_label, **kwargs)
