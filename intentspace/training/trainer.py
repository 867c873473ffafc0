"""From a task's rows and labels to a calibrated model: the closed-form fit, or fine-tuning where that is better."""

import copy
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from transformers import set_seed

from intentspace.data import Example, Splits, split_validation
from intentspace.metrics import compute_intervals, compute_metrics
from intentspace.pretrained.registry import ENGLISH, MULTILINGUAL
from intentspace.training.arguments import TrainingArguments
from intentspace.training.closed_form import fit_model
from intentspace.training.fine_tuning import fine_tune_model, has_many_unseen, sample_rows
from intentspace.training.initialization import has_foreign_rows, initialize_model
from intentspace.training.loop import Checkpoint, get_device
from intentspace.training.unlabeled import learn_from_unlabeled
from intentspace.training.validation import ScoredRows, fit_review_threshold, fit_threshold, score_rows
from modeling_intent.modeling_intent import IntentModel

logger = logging.getLogger(__name__)

MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 8, 4_000  # fewer are worth more as training rows
MIN_FINE_TUNING_ROWS, MIN_FINE_TUNING_ROWS_PER_LABEL = 2_000, 50
FINE_TUNED_THRESHOLDS = {True: 0.35, False: 0.2}  # by `multi_label`: labels share a score, most where only one may win


def train_model(
    splits: Splits,
    arguments: TrainingArguments,
    descriptions: Mapping[str, str] | None = None,
    unlabeled: Sequence[str] = (),
    checkpoint: Checkpoint | None = None,
    target_precision: float | None = None,
) -> IntentModel:
    """Train a model.

    Args:
        splits: It learns from `train`. It makes its choices on `validation`, or else on held-out training rows.
        arguments: The settings.
        descriptions: Descriptions by label name.
        unlabeled: Texts without labels.
        checkpoint: Where fine-tuning saves its progress, and resumes from.
        target_precision: Set the model's `review_threshold` for this precision.
    """

    def create_model() -> IntentModel:
        set_seed(arguments.seed)
        return initialize_model(arguments, splits, descriptions or {}).to(get_device(arguments))

    def fine_tune(model: IntentModel) -> ScoredRows | None:
        divided = split_validation(splits, arguments.seed)
        divided = divided if len(divided.validation) >= MIN_VALIDATION_ROWS else splits
        fine_tune_model(model, divided, arguments, checkpoint)
        if arguments.fit_threshold and not divided.validation:
            model.config.threshold = FINE_TUNED_THRESHOLDS[model.config.multi_label]
        return _validate_model(model, divided, arguments)

    model, held_out, split_name = create_model(), None, "validation"
    if has_foreign_rows(model, splits.train or [Example(text, ()) for text in unlabeled]):
        if arguments.encoder == ENGLISH:
            logger.warning("The rows are not all in English, so training starts from the multilingual model.")
            arguments = replace(arguments, encoder=MULTILINGUAL)
        else:  # the caller chose a model that was trained from the English one
            arguments = replace(arguments, model_config=arguments.model_config | {"language_penalty": 0.0})
        model = create_model()
    can_fit = len(splits.labels) <= model.config.fit_config.max_labels
    if unlabeled and not can_fit:
        raise ValueError("`unlabeled` needs the closed-form fit: leave out `preset`, and use at most 2,000 labels.")
    has_rows = len(splits.unseen) < len(splits.labels)
    if has_rows and (arguments.requires_fine_tuning or not can_fit):
        held_out = fine_tune(model)
    elif has_rows:
        cross_validated = fit_model(model, splits.train)
        held_out = _validate_model(model, splits, arguments) or cross_validated
        split_name = "validation" if splits.validation else "cross-validation"
        if _should_try_fine_tuning(splits, arguments):
            tuned_held_out = fine_tune(tuned := create_model())
            if tuned_held_out and _shows_gain(model, held_out, tuned, tuned_held_out):
                model, held_out, split_name = tuned, tuned_held_out, "validation"
    if unlabeled:
        learn_from_unlabeled(updated := copy.deepcopy(model), splits.train, unlabeled)
        sample = sample_rows(splits.validation, MAX_VALIDATION_ROWS, arguments.seed)
        scored = [score_rows(x, sample, splits.labels) for x in (model, updated) if sample]
        counts = [rows.find_exact_matches(model.config).sum() for rows in scored]
        if scored and counts[1] < counts[0]:
            logger.info("The unlabelled texts lower the validation rows' exact match, and are not used")
            held_out = scored[0]
        else:
            model, held_out = updated, scored[1] if scored else held_out
    if held_out:
        record_metrics(
            model,
            split_name,
            held_out.list_names(held_out.predict_intents(model.config)),
            held_out.list_names(held_out.targets),
        )
    if target_precision is not None:
        if held_out is None:
            raise ValueError("`target_precision` needs held-out labelled rows: give `validation_data`.")
        model.config.review_threshold = fit_review_threshold(held_out, model.config, target_precision)
        model.config.provenance["target_precision"] = target_precision
    return model.cpu()


def record_metrics(
    model: IntentModel, split_name: str, predictions: Sequence[Sequence[str]], references: Sequence[Sequence[str]]
) -> None:
    """Log a split's exact match with its interval, and keep its metrics for the model card."""
    labels, unseen = list(model.config.label2id), model.config.unseen
    metrics = compute_metrics(predictions, references, labels, unseen if len(unseen) < len(labels) else [])
    lower, upper = map(float, compute_intervals(predictions, references)["exact_match"])
    metrics |= {"exact_match_lower": lower, "exact_match_upper": upper}
    model.config.provenance.setdefault("metrics", {})[split_name] = metrics
    logger.info(
        "%s: exact match %.4f (95%% interval %.3f to %.3f, %d rows), micro F1 %.4f",
        *(split_name.capitalize(), metrics["exact_match"], lower, upper, len(references), metrics.get("micro_f1", 0)),
    )


def _validate_model(model: IntentModel, splits: Splits, arguments: TrainingArguments) -> ScoredRows | None:
    """Score the validation rows, if there are any, and fit the threshold on them."""
    if not splits.validation:
        return None
    sample, unseen = sample_rows(splits.validation, MAX_VALIDATION_ROWS, arguments.seed), set(splits.unseen)
    rows = score_rows(model, sample, splits.labels)
    if arguments.fit_threshold:  # unseen labels would only show false alarms, and raise it
        seen = [label for label in splits.labels if label not in unseen]
        model.config.threshold = fit_threshold(score_rows(model, sample, seen) if unseen else rows, model.config)
    return rows


def _should_try_fine_tuning(splits: Splits, arguments: TrainingArguments) -> bool:
    """Fine-tuning costs DIR its unseen intents, which held-out rows cannot show."""
    has_enough = len(splits.train) >= max(MIN_FINE_TUNING_ROWS, MIN_FINE_TUNING_ROWS_PER_LABEL * len(splits.labels))
    return has_enough and not (arguments.family == "dir" and has_many_unseen(splits))


def _shows_gain(fitted: IntentModel, fitted_rows: ScoredRows, tuned: IntentModel, tuned_rows: ScoredRows) -> bool:
    """Whether fine-tuning raises the exact match by more than the standard error of the difference."""
    before, after = fitted_rows.find_exact_matches(fitted.config), tuned_rows.find_exact_matches(tuned.config)
    has_gain = after.mean() - before.mean() > math.sqrt(before.var() / len(before) + after.var() / len(after))
    logger.info(
        "Held-out exact match is %.4f in closed form and %.4f fine-tuned: keeping the %s model",
        *(before.mean(), after.mean(), "fine-tuned" if has_gain else "closed-form"),
    )
    return bool(has_gain)
