"""Opens models of earlier formats. Formats 1 and 2 had the numbers below as literals in the code: never edit them."""

from typing import Any

FORMAT_VERSION = 3
KEY_MAPPING = {
    r"^competition\.landmarks": "head.centroids",
    r"^competition\.log_scale": "head.log_scale",
    r"^competition\.margins": "head.margins",
    r"^pooling\.": "pooler.pool.",
    r"^label_pooling\.": "label_pooler.pool.",
    r"^linear\.": "head.linear.",
    r"^capsules\.": "head.",
    r"^similarity$": "head.similarity",
}


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Bring the content of a `config.json` to `FORMAT_VERSION`."""
    version = config.get("format_version", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"The model has format version {version!r}, and this intentspace reads up to {FORMAT_VERSION}: "
            "upgrade intentspace."
        )
    if version == 1 and "pooling" in config:
        return _migrate_early_format_1(dict(config))
    return config if version == FORMAT_VERSION else _migrate_format_2(dict(config))


def _migrate_early_format_1(config: dict[str, Any]) -> dict[str, Any]:
    """It named the pooler's arguments differently, and a label took the logit of its best window."""
    pooler = {"pooling": config.pop("pooling"), "heads": config.pop("attention_heads")}
    config = _migrate_format_2(config | {"pooler": pooler, "shared_pooler": config["shared_encoder"]})
    if config["head"] == "windows":
        config["head_config"]["window_sharpness"] = 1e5
    return config


def _migrate_format_2(config: dict[str, Any]) -> dict[str, Any]:
    """The later format 1 is a subset of format 2."""
    count = config.pop("landmarks")
    calibration = {"num_centroids": count, "max_unseen_bias": config.pop("max_bonus", 0.25), "min_neighbors": 2}
    head_configs: dict[str, dict[str, Any]]
    if config["model_type"] == "laban":
        windows = {"window_sizes": config.pop("window_sizes"), "ridge": config.pop("ridge"), "ridge_labels": 32}
        calibration |= {"neighbor_fraction": 0.0, "whitening_strength": 15.0, "unseen_logit_gain": 8.0}
        head_configs = {"windows": calibration | windows | {"window_sharpness": 0.5}, "projection": {"rtol": 1e-5}}
    else:
        config["head"] = config.pop("classifier").replace("competition", "softmax")
        routing = {"routing_iterations": 2, "transfer_iterations": 3, "length_scale": 10.0, "squash_offset": 0.5}
        head_configs = {
            "softmax": calibration | {"neighbor_fraction": 0.12, "whitening_strength": 0.0, "unseen_logit_gain": 3.0},
            "cosine": {"scale": config.pop("cosine_scale")},
            "capsule": routing | {"capsule_size": config.pop("capsule_size")},
        }
        first_stage = {"num_points": count, "num_neighbors": 20, "scale": 30.0}
        config["first_stage"] = first_stage if config.pop("two_stage") else None
    config["intents"] = [
        {key.replace("self_taught", "pseudo_labeled"): value for key, value in intent.items()}
        for intent in config["intents"]
    ]
    shared = {"chunk_overlap": 0.25, "description_weight": 1.0, "examples_weight": 5.0, "format_version": 3}
    return config | shared | {"head_config": head_configs.get(config["head"], {}), "fit_config": {"max_labels": 0}}
