"""Trains a model's encoder and head by gradient descent."""

import random
from collections import defaultdict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from intentspace.data import Example, Splits
from intentspace.data.synthetic import load_calibration_negatives, load_off_topic_texts, load_synthetic_datasets
from intentspace.pretrained.registry import ShippedModel
from intentspace.training.arguments import MAX_STEPS_WITH_UNSEEN, TrainingArguments
from intentspace.training.batches import generate_batches
from intentspace.training.loop import Checkpoint, prepare_model, run_training_loop
from intentspace.training.validation import score_rows, score_thresholds
from modeling_intent.fitting import MANY_UNSEEN_FRACTION
from modeling_intent.labels import Label
from modeling_intent.modeling_intent import IntentModel
from modeling_intent.softmax_head import SoftmaxHead

PROTOTYPE_ROWS, REFERENCE_ROWS = 20, 200
MAX_NEGATIVES = 5_000


def fine_tune_model(
    model: IntentModel, splits: Splits, arguments: TrainingArguments, checkpoint: Checkpoint | None = None
) -> None:
    """Train on `splits.train`, keep the weights that do best on `splits.validation`, and calibrate the head."""
    config, labels, seed = model.config, model.config.own_labels, arguments.seed
    rows = splits.train + (_build_pseudo_utterances(model, len(splits.train)) if arguments.pseudo_utterances else [])
    arguments = arguments.resolve_schedule(rows, len(labels), has_many_unseen(splits))
    if isinstance(model.head, SoftmaxHead) and isinstance(arguments.encoder, ShippedModel):
        # The less the encoder changes, the less bias an unseen label needs.
        config.head_config.max_unseen_bias *= min(1, arguments.max_steps / MAX_STEPS_WITH_UNSEEN)
    prepare_model(model, arguments)
    with torch.no_grad():
        if arguments.prototypes:
            model.prototypes.copy_(_compute_prototypes(model, splits.train, seed))
        in_scope = [row.text for row in splits.train if row.intents]
        negatives, calibration_negatives = select_negatives(model, in_scope, arguments)

    seen = [label for label, intent in zip(labels, config.intents, strict=True) if intent["seen"]]
    batches = generate_batches(rows, labels if arguments.pseudo_utterances else seen, negatives, arguments)
    sample = sample_rows(splits.validation, max(arguments.max_steps, 300), seed)  # cheap beside the training

    def validate() -> float:
        scored = score_rows(model, sample, [label.name for label in seen])
        return float(score_thresholds(scored, [config.threshold], config.multi_label)[0])

    selects_best = sample and arguments.load_best_model_at_end
    losses = run_training_loop(model, batches, arguments, validate if selects_best else None, checkpoint)
    config.provenance |= {"steps": arguments.max_steps, "final_loss": losses[-1]}
    _fit_calibration(model, splits.train, calibration_negatives, seed)
    model.autocast_dtype = None


def has_many_unseen(splits: Splits) -> bool:
    return len(splits.unseen) >= MANY_UNSEEN_FRACTION * len(splits.labels)


def select_negatives(
    model: IntentModel, in_scope: Sequence[str], arguments: TrainingArguments
) -> tuple[list[Example], list[Example]]:
    """Texts with no intent: some to train on, and others to calibrate with.

    A text may belong to the task after all, so it is dropped if its cosine to the nearest label is closer to the
    median of the `in_scope` texts than to that of the candidates. Encoders differ too much for a fixed cosine.
    """
    if not arguments.negative_fraction:
        return [], []
    # About as many as training draws: a few, repeated, would be memorized.
    count = round(arguments.negative_fraction * arguments.train_batch_size * arguments.max_steps)
    count, seed = min(max(count, 200), MAX_NEGATIVES), arguments.seed
    requests = [row.text for dataset in load_synthetic_datasets() for row in dataset.rows]
    training_texts = sample_rows(load_off_topic_texts(), count // 2, seed) + sample_rows(requests, count, seed)
    groups = training_texts, load_calibration_negatives()[::3], sample_rows(in_scope, REFERENCE_ROWS, seed)
    labels = F.normalize(model.embed_labels(model.config.own_labels), dim=-1)
    cosines = [(F.normalize(model.embed_texts(texts), dim=-1) @ labels.T).amax(1) for texts in groups]
    cutoff = (cosines[0].median() + cosines[2].median()) / 2
    training, calibration = (
        [Example(text, ()) for text, is_far in zip(groups[i], cosines[i] < cutoff, strict=True) if is_far]
        for i in (0, 1)
    )
    return training, calibration


def _build_pseudo_utterances(model: IntentModel, row_count: int) -> list[Example]:
    """Each unseen intent's name, as often as an average seen intent has rows."""
    unseen = [label for label in model.config.own_labels if label.name in model.config.unseen]
    copies = max(1, row_count // max(1, len(model.config.intents) - len(unseen)))
    return [Example(label.text, (label.name,)) for label in unseen] * copies


def _compute_prototypes(model: IntentModel, rows: Sequence[Example], seed: int) -> Tensor:
    """What some rows of each own label, those with the fewest other intents, would add to it as examples."""
    texts = defaultdict(list)
    for row in sorted(sample_rows(rows, len(rows), seed), key=lambda row: len(row.intents)):
        for intent in row.intents:
            texts[intent].append(row.text)
    labels = [
        Label(x.name, examples=tuple(texts[x.name][:PROTOTYPE_ROWS]), text=x.text) for x in model.config.own_labels
    ]
    names = model.embed_texts([label.text for label in labels], as_label=True)
    return (model.embed_labels(labels) - names) / names.norm(dim=-1, keepdim=True)


@torch.no_grad()
def _fit_calibration(model: IntentModel, rows: Sequence[Example], negatives: Sequence[Example], seed: int) -> None:
    rows = [*sample_rows(rows, model.head.calibration_row_count, seed), *negatives]
    targets = [[intent["name"] in row.intents for intent in model.config.intents] for row in rows]
    model.fit_calibration([row.text for row in rows], torch.tensor(targets, device=model.device).float())


def sample_rows[Row](rows: Sequence[Row], count: int, seed: int) -> list[Row]:
    return random.Random(seed).sample(rows, min(count, len(rows)))
