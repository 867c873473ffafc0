"""Our recipes and every system of the two papers, as combinations of the same few parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from intentspace.training.arguments import TrainingArguments

BERT = "google-bert/bert-base-uncased"

# The papers train on the rows as they are, at a constant rate, and decide at a fixed threshold.
_PUBLISHED = TrainingArguments(
    encoder=BERT,
    num_train_epochs=5,
    learning_rate=2e-5,
    head_learning_rate=None,
    lr_scheduler_type="constant",
    encoder_dropout=None,
    train_embeddings=True,
    prototypes=False,
    joined_fraction=0.0,
    negative_fraction=0.0,
    label_dropout=0.0,
    fit_threshold=False,
)
_WORD_VECTORS = replace(_PUBLISHED, word_vectors=True, train_embeddings=False, learning_rate=1e-3)

_SINGLE: dict[str, Any] = {"problem_type": "single_label_classification", "multi_label": False, "threshold": 0.0}
_TWO_TOWERS: dict[str, Any] = {"shared_encoder": False, "shared_pooler": False}
_COSINE: dict[str, Any] = {
    "head": "cosine",
    "shared_pooler": False,
    "head_config": {"scale": 2.0},
    "multitask_weight": 0.0125,
}
_CNN = {"extractor": "cnn", "extractor_size": 300, "pooling": "sum"}
_LSTM = {"extractor": "lstm", "extractor_size": 128, "pooling": "sum"}
_CDSSM = {"extractor": "cnn", "extractor_size": 1000, "pooling": "max", "dense": [300]}
_PAPER: dict[str, Any] = {"head": "projection", "pooler": {"pooling": "attentive"}, **_TWO_TOWERS}


def _build_laban(base: TrainingArguments = _PUBLISHED, **config: Any) -> TrainingArguments:
    return replace(base, model_config=config)


def _build_dir(base: TrainingArguments, **config: Any) -> TrainingArguments:
    """The paper chose its epochs on the test set. We keep the last, so its rate decays."""
    return replace(
        base,
        family="dir",
        pseudo_utterances=True,
        load_best_model_at_end=False,
        lr_scheduler_type="linear",
        model_config=_SINGLE | config,
    )


def _build_schedule(learning_rate: float, weight_decay: float, epochs: int = 3) -> TrainingArguments:
    """Strong decay shrinks the random weights, which a few pseudo utterances would never train."""
    return replace(
        _WORD_VECTORS,
        num_train_epochs=epochs,
        train_batch_size=64,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
    )


PRESETS: dict[str, dict[str, TrainingArguments]] = {
    "laban": {
        "default": TrainingArguments(),
        "compact": TrainingArguments(num_hidden_layers=2, learning_rate=4e-4),
        "paper": _build_laban(**_PAPER),
        "paper-single": _build_laban(**_PAPER, **_SINGLE),
        "albert-la": replace(_build_laban(**_PAPER), encoder="albert/albert-base-v2"),
        "tod-bert-la": replace(_build_laban(**_PAPER), encoder="TODBERT/TOD-BERT-JNT-V1"),
        "bert-finetune": _build_laban(head="linear", pooler={"pooling": "cls"}),
        "bert-attn": _build_laban(head="linear", pooler={"pooling": "attentive"}),
        "zero-shot-bert": _build_laban(head="dot", pooler={"pooling": "cls", "dense": [384]}, **_TWO_TOWERS),
        "cdssm-bert": _build_laban(head="dot", pooler=_CDSSM, **_TWO_TOWERS),
        "zero-shot-lstm": _build_laban(
            _WORD_VECTORS, head="dot", pooler={"extractor": "bilstm", "extractor_size": 64}, shared_pooler=False
        ),
        "cdssm": _build_laban(_WORD_VECTORS, head="dot", pooler=_CDSSM, shared_pooler=False),
    },
    "dir": {
        "default": TrainingArguments(family="dir", joined_fraction=0.0),
        "cnn": _build_dir(_build_schedule(3e-3, 3.0), head="linear", pooler=_CNN),
        "lstm": _build_dir(_build_schedule(1e-2, 0.5), head="linear", pooler=_LSTM),
        "bert": _build_dir(
            replace(_PUBLISHED, num_train_epochs=1, learning_rate=5e-5, head_learning_rate=1e-2), head="linear"
        ),
        "capsnet": _build_dir(
            _build_schedule(3e-3, 0.01), head="capsule", pooler={"extractor": "bilstm", "extractor_size": 64}
        ),
        "zsdnn": _build_dir(
            replace(_build_schedule(1e-2, 0.3, epochs=4), train_batch_size=128), **_COSINE, pooler={"dense": [128]}
        ),
        "cdssm": _build_dir(_build_schedule(1e-3, 0.01, epochs=2), **_COSINE, pooler=_CDSSM),
    },
}

# Each changes the arguments and their `model_config`. Those that change the configuration are DIR's alone.
VARIANTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "pseudo-utterances": ({"pseudo_utterances": True}, {}),
    "short-schedule": ({"lr_scheduler_type": "linear", "learning_rate": 1e-4}, {}),
    "keyword-labels": ({"keyword_labels": True}, {}),
    "no-dir": ({"pseudo_utterances": False}, {"multitask_weight": 0.0, "similarity": "embedding"}),
    "no-multitask": ({}, {"multitask_weight": 0.0}),
    "no-similarity": ({}, {"similarity": "none"}),
    "embedding-similarity": ({}, {"similarity": "embedding"}),
    "two-stage": ({}, {"first_stage": {"num_points": 0, "num_neighbors": 20, "scale": 30.0}}),
}


def get_preset(family: str | None = None, preset: str | None = None, variants: Sequence[str] = ()) -> TrainingArguments:
    """Look `preset` up in `family`, or with no family in the one that has it, and apply `variants`."""
    name = preset or "default"
    matches = [presets[name] for key, presets in PRESETS.items() if family in (None, key) and name in presets]
    if not matches:
        known = "; ".join(f"{key} has {', '.join(presets)}" for key, presets in PRESETS.items())
        raise ValueError(f"There is no preset {name!r} in {family or 'any family'}: {known}.")
    if len(matches) > 1 and name != "default":
        raise ValueError(f"Both families have a preset {name!r}: choose one with `family`.")
    arguments = matches[0]
    for variant in variants:
        if variant not in VARIANTS:
            raise ValueError(f"Unknown variant {variant!r}: expected one of {', '.join(VARIANTS)}.")
        fields, config = VARIANTS[variant]
        if config and (arguments.family != "dir" or name == "default"):
            raise ValueError(f"The variant {variant} needs one of the DIR paper's presets, such as `preset` cnn.")
        arguments = replace(arguments, model_config=arguments.model_config | config, **fields)
    return arguments
