"""The configuration that both model families share."""

import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from transformers import AutoConfig, PretrainedConfig

from modeling_intent.fit_scoring import FitConfig
from modeling_intent.heads import Head
from modeling_intent.labels import Label
from modeling_intent.migrations import FORMAT_VERSION, migrate_config
from modeling_intent.remote_code import copy_code
from modeling_intent.validation import check_integer, check_number

SINGLE_LABEL, MULTI_LABEL = "single_label_classification", "multi_label_classification"
PIPELINE_TASKS = ("intent-detection", "zero-shot-classification")


class IntentConfig(PretrainedConfig):
    """An encoder, a head, the model's own labels, and the decision rule. It holds every number that affects a score.

    Args:
        head: A key of the family's `heads`.
        head_config: The fields of that head's `Config`.
        encoder_config: Configuration of the transformer that reads texts.
        word_vectors: Instead of a transformer, the shape (words, size) of a table of word vectors.
        intents: The model's own labels, each as `{"name", "text", "description", "seen"}`. One that is not `seen`
            had no labelled row, though it may be `pseudo_labeled` from unlabelled ones.
        multi_label: Whether an utterance may have several intents, unless the caller says otherwise.
        threshold: The score that an intent must exceed, unless the caller says otherwise.
        pooler: The arguments of `Pooler`.
        shared_encoder: Whether one encoder reads both utterances and labels.
        shared_pooler: Whether one pooler does.
        max_tokens: The length of the longest chunk that the encoder reads.
        chunk_overlap: The fraction of a chunk that the next one repeats.
        context_tokens: The most tokens of earlier turns that follow a chunk; 0 for a model that reads no context.
        separator_id: The token that ends the text. What follows its first occurrence is context.
        language_penalty: What the logits lose for a text in a language that the model cannot read; 0 reads any.
        description_weight: The weight of a label's description, where that of its name is 1.
        examples_weight: The limit w of the total weight of n examples, which is n w / (n + w - 1).
        fit_config: The fields of `FitConfig`. Only a head that `supports_fit` uses them.
        review_threshold: A result whose confidence is not above it `needs_review`; None omits that field.
        provenance: What the model card says about the training.
    """

    sub_configs = {"encoder_config": AutoConfig}
    has_no_defaults_at_init = True
    heads: ClassVar[dict[str, type[Head]]] = {}

    def __init__(
        self,
        head: str,
        head_config: dict[str, Any] | None = None,
        encoder_config: PretrainedConfig | dict[str, Any] | None = None,
        word_vectors: list[int] | None = None,
        intents: list[dict[str, Any]] | None = None,
        multi_label: bool = True,
        threshold: float = 0.5,
        pooler: dict[str, Any] | None = None,
        shared_encoder: bool = True,
        shared_pooler: bool = True,
        max_tokens: int = 128,
        chunk_overlap: float = 0.25,
        context_tokens: int = 0,
        separator_id: int | None = None,
        language_penalty: float = 0.0,
        description_weight: float = 1.0,
        examples_weight: float = 5.0,
        fit_config: dict[str, Any] | None = None,
        review_threshold: float | None = None,
        provenance: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if head not in self.heads:
            raise ValueError(f"Unknown head {head!r}: expected one of {', '.join(self.heads)}.")
        if isinstance(encoder_config, dict):
            encoder_config = AutoConfig.for_model(**encoder_config)
        # A copy, since the base class resets the attention of a live encoder, which then ignores its mask.
        own_config: Any = copy.deepcopy(encoder_config)
        if own_config is not None:
            own_config.name_or_path = ""  # may be a private path
        self.encoder_config = own_config
        self.head = head
        self.head_config: Any = self.heads[head].Config(**head_config or {})
        self.word_vectors = word_vectors
        self.intents = intents or []
        self.multi_label = multi_label
        self.threshold = threshold
        self.pooler = pooler or {}
        self.shared_encoder = shared_encoder
        self.shared_pooler = shared_pooler
        self.max_tokens = max_tokens
        self.chunk_overlap = chunk_overlap
        self.context_tokens = context_tokens
        self.separator_id = separator_id
        self.language_penalty = language_penalty
        self.description_weight = description_weight
        self.examples_weight = examples_weight
        self.fit_config = FitConfig(**(fit_config or {}) if self.heads[head].supports_fit else {"max_labels": 0})
        self.review_threshold = review_threshold
        self.provenance = provenance or {}
        self.format_version = kwargs.pop("format_version", FORMAT_VERSION)
        kwargs.setdefault("id2label", {index: intent["name"] for index, intent in enumerate(self.intents)})
        kwargs["label2id"] = {name: int(index) for index, name in kwargs["id2label"].items()}
        kwargs["problem_type"] = kwargs.get("problem_type") or MULTI_LABEL
        super().__init__(**kwargs)
        self.check_values()

    def check_values(self) -> None:
        """Raise a `ValueError` for an invalid value. `from_pretrained` sets its overrides after `__init__`."""
        check_number("threshold", self.threshold, 0, 1)
        check_number("review_threshold", self.review_threshold or 0, 0, 1)
        check_integer("max_tokens", self.max_tokens, 8)
        check_number("chunk_overlap", self.chunk_overlap, 0, 0.9)
        for name in ("context_tokens", "language_penalty", "description_weight"):
            check_number(name, getattr(self, name))
        check_number("examples_weight", self.examples_weight, 1)
        for name in ("multi_label", "shared_encoder", "shared_pooler"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"`{name}` must be true or false, got {getattr(self, name)!r}.")
        if type(self.head_config) is not getattr(self.heads.get(self.head), "Config", None):
            raise ValueError(f"The head {self.head!r} does not match `head_config`: a head cannot change on loading.")
        if dict(enumerate(intent["name"] for intent in self.intents)) != self.id2label:
            raise ValueError("`id2label` must list the names in `intents`; pass other labels as `candidate_labels`.")

    @property
    def state_size(self) -> int:
        return self.word_vectors[1] if self.word_vectors else self.encoder_config.hidden_size

    @property
    def uses_softmax(self) -> bool:
        return self.problem_type == SINGLE_LABEL

    @property
    def own_labels(self) -> list[Label]:
        return [
            Label(intent["name"], intent["description"], (), intent["text"], index)
            for index, intent in enumerate(self.intents)
        ]

    @property
    def unseen(self) -> list[str]:
        return [intent["name"] for intent in self.intents if not intent["seen"]]

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        return super().from_dict(migrate_config(config_dict), **kwargs)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"head_config": asdict(self.head_config), "fit_config": asdict(self.fit_config)}

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        """Save with the modelling code, so that the directory loads where this package is not installed."""
        self.check_values()
        family, config_class = self.model_type, type(self).__name__
        model_class = f"modeling_{family}.{config_class.removesuffix('Config')}Model"
        self.auto_map = {
            "AutoConfig": f"configuration_{family}.{config_class}",
            **dict.fromkeys(("AutoModel", "AutoModelForSequenceClassification"), model_class),
        }
        pipeline = {"impl": "pipeline_intent.IntentPipeline", "pt": ["AutoModel"]}
        self.custom_pipelines = dict.fromkeys(PIPELINE_TASKS, pipeline)
        super().save_pretrained(save_directory, **kwargs)
        if __package__ == "modeling_intent":  # transformers itself copies code that it loaded from a directory
            copy_code(f"modeling_{family}", Path(save_directory))
