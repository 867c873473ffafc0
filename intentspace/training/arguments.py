"""How a model is built and trained. Imports no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from intentspace.data import Example
from intentspace.pretrained.registry import ENGLISH, ModelSource
from modeling_intent.validation import check_integer, check_number

MAX_EPOCHS, MAX_WORDS = 5, 1_500_000
MIN_STEPS = 100
STEPS_FOR_FEW_LABELS, STEPS_PER_LABEL_PAIR = 1_200, 25
MAX_STEPS_WITHOUT_DROPOUT = 1_000
MAX_STEPS_WITH_UNSEEN, UNSEEN_RATE_FACTOR = 200, 0.75


@dataclass(frozen=True)
class TrainingArguments:
    """The settings of a run, with transformers' names where it has one. The defaults are our recipe for LABAN.

    Args:
        family: `laban` or `dir`.
        model_config: Arguments of the family's configuration class.
        encoder: A text encoder, a trained model, or a file of word vectors.
        num_hidden_layers: Keep only this many of the encoder's layers.
        word_vectors: Use only the encoder's embedding table, or the file of word vectors.
        seed: Seeds the weights, the sampling and the order of the rows.
        device: By default an accelerator, if there is one.
        num_train_epochs: Fine-tune for this long. By default, only where that beats the closed-form fit.
        max_steps: Overrides `num_train_epochs`.
        train_batch_size: The rows of a step, over all processes together.
        learning_rate: The encoder's.
        head_learning_rate: That of the weights that are not pretrained; None is `learning_rate`.
        weight_decay: AdamW's.
        lr_scheduler_type: `linear` warms up, decays and clips the gradients; `constant` does none of these.
        encoder_dropout: None keeps the encoder's own.
        train_embeddings: Whether the embedding table is trained.
        prototypes: Start each label from the centroid of its rows.
        joined_fraction: Of the rows, those made of several, where the data has few with several intents.
        negative_fraction: Of the rows, those of off-topic text.
        label_dropout: The probability that a step omits a label, which teaches its rows to have no intent.
        pseudo_utterances: Train unseen intents on their names, as DIR does.
        keyword_labels: A label's description replaces its name.
        load_best_model_at_end: Keep the weights that score best on the validation rows.
        fit_threshold: Fit the threshold on the validation rows.
    """

    family: Literal["laban", "dir"] = "laban"
    model_config: dict[str, Any] = field(default_factory=dict)
    encoder: ModelSource = ENGLISH
    num_hidden_layers: int | None = None
    word_vectors: bool = False

    seed: int = 42
    device: str | None = None
    num_train_epochs: float = 0
    max_steps: int = 0
    train_batch_size: int = 32
    learning_rate: float = 2e-4
    head_learning_rate: float | None = 2e-3
    weight_decay: float = 0.01
    lr_scheduler_type: Literal["linear", "constant"] = "linear"
    encoder_dropout: float | None = 0.0
    train_embeddings: bool = False

    prototypes: bool = True
    joined_fraction: float = 0.3
    negative_fraction: float = 0.05
    label_dropout: float = 0.1
    pseudo_utterances: bool = False
    keyword_labels: bool = False

    load_best_model_at_end: bool = True
    fit_threshold: bool = True

    def __post_init__(self) -> None:
        for name in ("num_train_epochs", "learning_rate", "weight_decay"):
            check_number(name, getattr(self, name))
        for name in ("joined_fraction", "negative_fraction", "label_dropout"):
            check_number(name, getattr(self, name), 0, 1)
        check_integer("max_steps", self.max_steps)
        check_integer("train_batch_size", self.train_batch_size, 1)
        if self.lr_scheduler_type not in ("linear", "constant"):
            raise ValueError(f"`lr_scheduler_type` must be linear or constant, got {self.lr_scheduler_type!r}.")

    @property
    def requires_fine_tuning(self) -> bool:
        """Whether a length is given, or the settings ask for something that only gradients can train."""
        has_new_weights = self.model_config.get("pooler", {}).get("pooling") == "attentive"
        changes_encoder = self.num_hidden_layers or self.model_config.get("shared_encoder") is False
        return bool(
            self.max_steps or self.num_train_epochs or self.pseudo_utterances or has_new_weights or changes_encoder
        )

    def resolve_schedule(self, rows: Sequence[Example], label_count: int, has_many_unseen: bool = False) -> Self:
        """Set `max_steps`: from `num_train_epochs`, or else from the data, together with what depends on it."""
        steps_per_epoch = len(rows) / self.train_batch_size
        if self.max_steps or self.num_train_epochs:
            return replace(self, max_steps=self.max_steps or math.ceil(self.num_train_epochs * steps_per_epoch))
        epochs = min(MAX_EPOCHS, max(1, MAX_WORDS / (1 + sum(len(row.text.split()) for row in rows))))
        max_steps = max(STEPS_FOR_FEW_LABELS, STEPS_PER_LABEL_PAIR * label_count**2)  # after that it only memorizes
        steps = min(max(math.ceil(epochs * steps_per_epoch), MIN_STEPS), max_steps)
        if has_many_unseen:  # the more the encoder learns of the rows, the less it knows of other intents
            rate = self.learning_rate * UNSEEN_RATE_FACTOR
            return replace(self, max_steps=min(steps, MAX_STEPS_WITH_UNSEEN), learning_rate=rate)
        return replace(self, max_steps=steps, encoder_dropout=0.1 if steps > MAX_STEPS_WITHOUT_DROPOUT else 0.0)
