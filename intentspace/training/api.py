"""`intentspace.train`."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import dataset_scripts
from intentspace.backends.detector import Detector
from intentspace.backends.distributed import detect_sharded, get_distributed_state
from intentspace.backends.hardware import check_device
from intentspace.data import (
    DataSource,
    Example,
    LabelCanonicalizer,
    ReaderOptions,
    SplitConfig,
    Splits,
    build_splits,
    describe_splits,
    get_corpus_name,
    get_credit,
    load_splits,
    read_examples,
    read_labels_file,
    read_rows,
)
from intentspace.data.examples import get_text_key
from intentspace.pretrained.registry import resolve_source
from intentspace.pretrained.saving import check_replaceable
from intentspace.training.arguments import TrainingArguments
from intentspace.training.loop import Checkpoint
from intentspace.training.presets import get_preset
from intentspace.training.trainer import record_metrics, train_model
from modeling_intent.labels import CandidateLabels, Label, parse_labels
from modeling_intent.validation import check_number

logger = logging.getLogger(__name__)


def train(
    data: DataSource | None = None,
    labels: CandidateLabels | Path | None = None,
    validation_data: DataSource | None = None,
    unlabeled: DataSource | None = None,
    target_precision: float | None = None,
    *,
    test_data: DataSource | None = None,
    output_dir: str | Path | None = None,
    overwrite: bool = False,
    dataset_config: str | None = None,
    reader_options: ReaderOptions | None = None,
    split_config: SplitConfig | None = None,
    **settings: Any,
) -> Detector:
    """Train a model on labelled rows, on labels with examples, on unlabelled texts, or on several of these.

    Args:
        data: A path, a list of `Path`s or of rows, a `Dataset` or `DatasetDict`, a pandas frame, a corpus or a Hub id.
            In a list of paths, a later file's rows replace an earlier file's with the same text and context.
        labels: Descriptions, examples, and intents with no rows: a labels file, or any form of `candidate_labels`.
        validation_data: By default the validation split of `data`, or else held-out training rows.
        unlabeled: Raw texts, which may be out of scope.
        target_precision: Add `needs_review` to each result, so that this fraction of the others is exactly right.
        test_data: Scored once, for the model card.
        output_dir: Save the model here, and a checkpoint beside it, from which the same call resumes.
        overwrite: Replace a model or an unfinished run that is in `output_dir`.
        dataset_config: The configuration of a corpus or a Hub dataset.
        reader_options: Column names, encoding and separator.
        split_config: An experiment that holds out intents or keeps few rows.
        settings: The arguments of `build_arguments`, such as `preset`, `encoder`, `max_steps` and `seed`.

    Returns:
        A detector that computes in float32. Save and `load` it for the fast backends.
    """
    arguments, options = build_arguments(**settings), reader_options or ReaderOptions()
    if target_precision is not None:
        check_number("target_precision", target_precision, 0.001, 0.9999)
    if output_dir is not None:
        check_replaceable(output_dir := Path(output_dir), overwrite)
    if isinstance(labels, Path) or (isinstance(labels, str) and labels.endswith((".yml", ".yaml", ".json", ".txt"))):
        labels = read_labels_file(labels, options.encoding)
    given = () if labels is None else parse_labels(labels)
    if isinstance(data, list) and data and all(isinstance(path, Path) for path in data):
        splits = build_splits(train=_merge_files([read_examples(path, options) for path in data]))
    else:
        splits = Splits([]) if data is None else load_splits(data, dataset_config, options)
    sources = {"validation": validation_data, "test": test_data}
    rows = {key: read_examples(x, options, f"{key}_data") for key, x in sources.items() if x is not None}
    corpus = get_corpus_name(data)
    splits = _add_labels(replace(splits, **rows), given)  # type: ignore[arg-type]
    splits = (split_config or SplitConfig()).apply(splits, corpus)
    texts = [] if unlabeled is None else [x.text for x in read_rows(unlabeled, options, "unlabeled") if x.text.strip()]
    if unlabeled is not None and not texts:
        raise ValueError("`unlabeled` holds no text.")
    if not any(row.intents for row in splits.train) and not (texts and splits.labels):
        raise ValueError(
            "Nothing to learn from: give `data` with intents, or `labels` with examples or with `unlabeled`. "
            "Names alone need no training."
        )
    for line in describe_splits(splits):
        logger.info(line)

    descriptions = dataset_scripts.descriptions(corpus, dataset_config) if corpus else {}
    canonicalizer = LabelCanonicalizer(splits.labels)
    descriptions |= {canonicalizer.canonicalize(label.name): label.description for label in given if label.description}
    run_id = hashlib.sha256(ascii((splits, arguments, descriptions, texts)).encode()).hexdigest()
    # Beside the output, which stays as it was until the new model is complete.
    checkpoint = Checkpoint(Path(f"{output_dir.resolve()}.checkpoint"), run_id, overwrite) if output_dir else None
    model = train_model(splits, arguments, descriptions, texts, checkpoint, target_precision)
    detect = Detector(model, exact=True, device=arguments.device or get_distributed_state().device)

    is_hub_id = isinstance(data, str) and not Path(data).exists()
    credit = f"{data if is_hub_id else 'Private data'}: {len(splits.train):,} rows."
    credits = [*model.config.provenance.get("data", []), get_credit(corpus, dataset_config) if corpus else credit]
    model.config.provenance |= {"seed": arguments.seed, "data": credits}
    if splits.test:
        results = detect_sharded(detect, [row.text for row in splits.test], [row.context for row in splits.test])
        record_metrics(model, "test", [result["intents"] for result in results], [row.intents for row in splits.test])
    if output_dir and checkpoint and get_distributed_state().is_main_process:
        check_replaceable(output_dir, overwrite)
        detect.save_pretrained(output_dir)
        checkpoint.path.unlink(missing_ok=True)
        logger.info("Saved the model in %s", output_dir)
    return detect


def build_arguments(
    family: str | None = None,
    preset: str | None = None,
    variants: Sequence[str] = (),
    pooling: str | None = None,
    two_encoders: bool = False,
    single_intent: bool = False,
    **overrides: Any,
) -> TrainingArguments:
    """A preset with some settings changed.

    Args:
        family: `laban` or `dir`.
        preset: A key of `PRESETS[family]`.
        variants: Keys of `VARIANTS`.
        pooling: `mean`, `cls` or `attentive`; by default the encoder's own.
        two_encoders: Read labels with an encoder of their own.
        single_intent: The model finds at most one intent.
        overrides: Fields of `TrainingArguments`. None keeps the preset's value.
    """
    arguments = get_preset(family, preset, variants)
    config, changes = dict(arguments.model_config), {key: x for key, x in overrides.items() if x is not None}
    if pooling:
        config["pooler"] = config.get("pooler", {}) | {"pooling": pooling}
    if two_encoders:
        config["shared_encoder"] = False
    if single_intent:
        config["multi_label"], changes["joined_fraction"] = False, 0.0
    if "encoder" in changes:
        changes["encoder"] = resolve_source(changes["encoder"])
    check_device(changes.get("device"))
    return replace(replace(arguments, model_config=config), **changes)


def _add_labels(splits: Splits, labels: Sequence[Label]) -> Splits:
    """Add `labels`, and their examples as training rows. The test rows add no label."""
    known = build_splits(splits.labels, train=splits.train, validation=splits.validation)
    canonicalizer = LabelCanonicalizer([*known.labels, *(label.name for label in labels)])
    names = dict.fromkeys([*known.labels, *(canonicalizer.canonicalize(label.name) for label in labels)])
    examples = canonicalizer.canonicalize_examples(Example(text, (x.name,)) for x in labels for text in x.examples)
    return Splits(
        list(names), known.train + examples, known.validation, canonicalizer.canonicalize_examples(splits.test)
    )


def _merge_files(files: list[list[Example]]) -> list[Example]:
    """All rows, but for those whose text occurs again in a later file, which holds its correction."""
    last_file = {get_text_key(row): index for index, rows in enumerate(files) for row in rows}
    return [row for index, rows in enumerate(files) for row in rows if last_file[get_text_key(row)] == index]
