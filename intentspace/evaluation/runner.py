"""Runs a model on labelled rows. No other file of this package touches the model."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from tqdm import tqdm

from intentspace.backends.detector import load
from intentspace.backends.distributed import detect_sharded, get_distributed_state
from intentspace.data import DataSource, Example, LabelCanonicalizer, Splits, build_splits, load_splits, read_examples
from intentspace.data.rows import DEFAULT_OPTIONS, ReaderOptions
from intentspace.evaluation.report import Evaluation
from intentspace.evaluation.writing import check_report_directory, write_reports
from modeling_intent.labels import CandidateLabels, Label, parse_labels
from modeling_intent.modeling_intent import IntentModel
from modeling_intent.pipeline_intent import IntentPipeline

logger = logging.getLogger(__name__)


def evaluate(
    detect: IntentPipeline | str | Path | None,
    data: DataSource | Splits,
    labels: CandidateLabels | None = None,
    *,
    baseline: IntentPipeline | str | Path | None = None,
    threshold: float | None = None,
    multi_label: bool | None = None,
    unseen_only: bool = False,
    split: str = "test",
    output_dir: str | Path | None = None,
    reader_options: ReaderOptions = DEFAULT_OPTIONS,
    title: str = "Evaluation",
) -> Evaluation:
    """Score a model on labelled rows.

    Args:
        detect: A detector, or the `model` argument of `intentspace.load`.
        data: A path, a `datasets.Dataset`, a pandas frame or a list of rows; or a `DatasetDict` or `Splits`.
        labels: The candidate labels. By default, the labels of `data` that the model can score, plus the model's own
            unless `data` has splits. Names match in any letter case and with any separator.
        baseline: Another model to compare with, on the same rows. Each model has its own defaults for `labels`,
            `threshold` and `multi_label`.
        threshold: The score that an intent must exceed; by default the model's.
        multi_label: `False` allows at most one intent a row; by default the model's setting.
        unseen_only: Keep only the intents without training rows, and the rows that have no other (ZSID). `threshold`
            then defaults to 0 and `multi_label` to `False`.
        split: `test` or `validation`, if `data` has splits.
        output_dir: Where to write `report.json` and `report.html`. Only earlier reports are replaced.
        reader_options: Overrides for column names, encoding and separator.
        title: The report's heading.

    Returns:
        The `Evaluation`, with `metrics`, `intervals`, `per_intent`, `errors` and, given a `baseline`, `comparison`.
    """
    if output_dir is not None:
        check_report_directory(Path(output_dir))
    if isinstance(data, Mapping):
        data = load_splits(data, options=reader_options)
    if not isinstance(data, Splits):
        splits, split = build_splits(test=read_examples(data, reader_options)), "test"
    elif split not in ("test", "validation") or not getattr(splits := data, split):
        raise ValueError(f"The data has no {split} rows to evaluate; choose other rows with `split`.")

    detect = detect if callable(detect) else load(detect)
    baseline = baseline if baseline is None or callable(baseline) else load(baseline)
    model, add_own = detect.model, splits is not data
    candidates = parse_labels(_select_labels(model, splits.labels, add_own) if labels is None else labels)
    canonicalizer = LabelCanonicalizer(label.name for label in candidates)
    examples = canonicalizer.canonicalize_examples(getattr(splits, split))
    if unseen_only:
        names = set(map(canonicalizer.canonicalize, splits.unseen if splits.train else model.config.unseen))
        candidates = tuple(label for label in candidates if label.name in names)
        examples = [example for example in examples if example.intents and names.issuperset(example.intents)]
        if not examples:
            raise ValueError("`unseen_only`: no row has only unseen intents.")
        threshold, multi_label = threshold or 0.0, bool(multi_label)

    baseline_evaluation = None
    if baseline is not None:
        if labels is None and not unseen_only:
            baseline_labels = parse_labels(_select_labels(baseline.model, splits.labels, add_own))
        else:
            baseline_labels = _adapt_labels(baseline.model, candidates)
        baseline_evaluation = _rename_labels(
            _run_model(baseline, examples, baseline_labels, threshold, multi_label),
            LabelCanonicalizer([*(label.name for label in candidates), *splits.labels]),
        )
    evaluation = _run_model(detect, examples, candidates, threshold, multi_label, return_spans=output_dir is not None)
    evaluation = replace(evaluation, title=title, baseline=baseline_evaluation)
    if output_dir is not None and get_distributed_state().is_main_process:
        vectors = _embed_for_map(model, [examples[index].text for index in evaluation.sample_indices], candidates)
        report = json.dumps(evaluation.to_dict(), indent=2)
        write_reports(Path(output_dir), {"report.json": report, "report.html": evaluation.to_html(*vectors)})
    return evaluation


def _run_model(
    detect: IntentPipeline,
    examples: Sequence[Example],
    labels: Sequence[Label],
    threshold: float | None,
    multi_label: bool | None,
    return_spans: bool = False,
) -> Evaluation:
    threshold = detect.model.config.threshold if threshold is None else threshold
    multi_label = detect.model.config.multi_label if multi_label is None else multi_label
    options: dict[str, Any] = {"threshold": threshold, "multi_label": multi_label, "return_spans": return_spans}
    if any(example.context for example in examples):
        options["context"] = [list(example.context) for example in examples]
    results = detect_sharded(detect, [example.text for example in examples], candidate_labels=labels, **options)
    progress = tqdm(results, total=len(examples), unit=" rows", delay=3, disable=not logger.isEnabledFor(logging.INFO))
    names, unseen = [label.name for label in labels], _find_unseen(detect.model, labels)
    return Evaluation(examples, list(progress), names, unseen, threshold, multi_label)


def _rename_labels(evaluation: Evaluation, canonicalizer: LabelCanonicalizer) -> Evaluation:
    """Respell the labels of the baseline, which may have been trained on `PlayMusic` rather than `play_music`."""
    names = {name: canonicalizer.canonicalize(name) for name in evaluation.labels}
    results = [
        result | {key: [names[name] for name in result[key]] for key in ("labels", "intents")}
        for result in evaluation.results
    ]
    return replace(evaluation, results=results, labels=[*names.values()], unseen=[names[x] for x in evaluation.unseen])


def _adapt_labels(model: IntentModel, labels: Sequence[Label]) -> tuple[Label, ...]:
    """Return the `labels` that the baseline can score, in its spelling."""
    own = model.config.label2id
    canonicalizer = LabelCanonicalizer(own)
    renamed = (label._replace(name=canonicalizer.canonicalize(label.name)) for label in labels)
    if not (adapted := tuple(label for label in renamed if model.head.reads_labels or label.name in own)):
        raise ValueError("`baseline` can score none of the candidate labels: it has outputs only for its own.")
    return adapted


def _select_labels(model: IntentModel, data_labels: Sequence[str], add_own: bool) -> list[str]:
    """Return the `data_labels` that the model can score, in its spelling, then its own labels if `add_own`."""
    own = list(model.config.label2id)
    names = map(LabelCanonicalizer(own).canonicalize, data_labels)
    selected = [name for name in names if model.head.reads_labels or name in own]
    return selected + own if add_own or not selected else selected


def _find_unseen(model: IntentModel, labels: Sequence[Label]) -> list[str]:
    """Return the labels without labelled training rows, or none if there is no seen label to compare them with."""
    encoding = model.encode_labels(labels)
    trained = model.get_trained_mask([label.own_id for label in encoding.labels])[encoding.columns].tolist()
    pairs = zip(encoding.names, trained, strict=True)
    unseen = [name for name, is_trained in pairs if not is_trained or name in model.config.unseen]
    return unseen if len(unseen) < len(labels) else []


@torch.no_grad()
def _embed_for_map(model: IntentModel, texts: Sequence[str], labels: Sequence[Label]) -> list[np.ndarray]:
    """Return unit vectors (texts, H) and (labels, H)."""
    encoding = model.encode_labels(labels)
    vectors = model.embed_texts(texts), model.embed_labels(encoding.labels)[encoding.columns]
    return [F.normalize(matrix.float(), dim=-1).cpu().numpy() for matrix in vectors]
