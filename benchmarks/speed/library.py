"""The sections that call the library in this process."""

import math
from functools import partial
from itertools import combinations
from statistics import fmean
from unittest.mock import patch

import numpy as np

import intentspace
from benchmarks.accuracy import TRAINING_TIME_RUNS
from benchmarks.corpus import load_corpus
from benchmarks.peers import NLI_MODELS, load_nli, sample_rows
from benchmarks.runs import Metrics
from benchmarks.speed.workload import (
    add_unit,
    get_labels,
    get_temporary_path,
    load_detector,
    load_int8_peer,
    load_sentence_transformers,
    load_system,
    measure_rates,
    sample_texts,
    sample_training_rows,
    time_call,
    train_compact_model,
    train_model,
)
from intentspace.backends.export import export_model
from intentspace.backends.hardware import disable_malloc_trim
from intentspace.metrics import compute_metrics
from intentspace.training.presets import PRESETS

DEFAULT, FITTED, INT8_PEER, FLOAT_PEER = "Default model", "Fitted on examples", "int8 peer", "sentence-transformers"
EMAIL = "Hi Jo,\n\n{}\n\nThanks,\nSam Reed\n\nOn Mon, 3 Mar 2025 at 09:12, Jo <jo@example.com> wrote:\n> {}\n> {}"


def time_throughput(scale: float = 1) -> Metrics:
    """Batches of short texts."""
    rates = measure_rates(
        {
            DEFAULT: (load_system(), 1500 * scale),
            FITTED: (load_system(train_model("fitted", 10)), 1500 * scale),
            INT8_PEER: (load_int8_peer(), 1000 * scale),
            FLOAT_PEER: (load_sentence_transformers(), 400 * scale),
        }
    )
    ratios = {f"{DEFAULT} over {peer}": rates[DEFAULT] / rates[peer] for peer in (INT8_PEER, FLOAT_PEER)}
    return add_unit(rates) | ratios | {f"{FITTED} over the default model": rates[FITTED] / rates[DEFAULT]}


def time_latency(scale: float = 1) -> Metrics:
    """One text."""
    systems, metrics = {DEFAULT: load_system(), FLOAT_PEER: load_sentence_transformers()}, {}
    times: dict[str, list[float]] = {name: [] for name in systems}
    for _ in range(3):  # in blocks, since a thread pool that still spins would slow the other system's next call
        for name, system in systems.items():
            times[name] += [1000 * time_call(system, text) for text in sample_texts(10 + 200 * scale)][10:]
    for statistic, percentile in {"median": 50, "99th percentile": 99}.items():
        values = {name: np.percentile(times[name], percentile) for name in systems}
        metrics |= add_unit(values, f"{statistic}, ms")
        metrics[f"{DEFAULT} over {FLOAT_PEER}, {statistic}"] = values[DEFAULT] / values[FLOAT_PEER]
    return metrics


def time_labels(scale: float = 1) -> Metrics:
    """Many labels."""
    detect, counts = load_detector(), (10, math.ceil(1000 * scale), math.ceil(10_000 * scale))
    pairs = sample_rows(list(combinations(load_corpus("clinc", None).labels, 2)), max(counts))
    names = list(map("_".join, pairs))
    seconds = time_call(detect, "a text", names)
    rates = {}
    for count, row_count in zip(counts, (600, 600, 150), strict=True):
        system = partial(detect, candidate_labels=names[:count])
        rates |= measure_rates({f"{count:,} labels": (system, row_count * scale)})
    return add_unit(rates) | {f"First call with {len(names):,} labels, which encodes them, s": seconds}


def time_inputs(scale: float = 1) -> Metrics:
    """Other inputs."""
    detect = load_system()
    systems = {
        "Short texts": detect,
        "With two turns of context": lambda x: detect(x, context=[sample_texts(2) for _ in x]),
        "In e-mails, with a signature and a quote": lambda x: detect([EMAIL.format(y, *sample_texts(2)) for y in x]),
    }
    rates = measure_rates({name: (system, 400 * scale) for name, system in systems.items()})
    long_systems = {
        "Long texts": (detect, 80 * scale),
        f"Long texts, {FLOAT_PEER}": (load_sentence_transformers(), 20 * scale),
    }
    return add_unit(rates | measure_rates(long_systems, utterances=8))


def time_multilingual(scale: float = 1) -> Metrics:
    """The multilingual model, on the same English texts."""
    systems = {"Multilingual model": load_system("multilingual"), DEFAULT: load_system()}
    return add_unit(measure_rates({name: (system, 500 * scale) for name, system in systems.items()}))


def time_evaluate_export(scale: float = 1) -> Metrics:
    """`evaluate` and `export`."""
    rows = sample_rows(load_corpus("mixsnips", None).validation, max(50, round(2000 * scale)))
    evaluate = partial(intentspace.evaluate, load_detector(), [{"text": x.text, "intents": x.intents} for x in rows])
    seconds = {
        f"Predicting {len(rows):,} rows": time_call(load_system(), [row.text for row in rows]),
        "`evaluate` on them": time_call(lambda: evaluate().metrics),
        "`evaluate` with its HTML report": time_call(evaluate, output_dir=get_temporary_path("report")),
        "`export`": time_call(export_model, None, get_temporary_path("export")),
    }
    return add_unit(seconds, "s")


def time_nli(scale: float = 1) -> Metrics:
    """The zero-shot pipeline."""
    systems = {name: (partial(load_nli(model), names=get_labels()), 4 * scale) for name, model in NLI_MODELS.items()}
    return add_unit(measure_rates(systems))


def time_backends(scale: float = 1) -> Metrics:
    """The backends against float32, on validation rows."""
    with patch("intentspace.backends.selection.has_onnx", return_value=False):
        without_extra = intentspace.load(device="cpu")
    fast = {"With the `fast` extra": load_detector(), "Without the extra": without_extra}
    detectors = fast | {"`exact=True`": load_detector(exact=True)}
    systems = {name: (partial(x, candidate_labels=get_labels()), 500 * scale) for name, x in detectors.items()}
    metrics = add_unit(measure_rates(systems))
    for title, data in {"MixSNIPS": "mixsnips", "FSPS": "fsps"}.items():
        corpus = load_corpus(data, None)
        rows = sample_rows(corpus.validation, math.ceil(1000 * scale))
        texts, expected = [row.text for row in rows], [row.intents for row in rows]
        exact, *others = (
            [set(result["intents"]) for result in detect(texts, corpus.labels)]
            for detect in (load_detector(exact=True), *fast.values())
        )
        for name, predicted in zip(fast, others, strict=True):
            f1, exact_f1 = (compute_metrics(intents, expected)["micro_f1"] for intents in (predicted, exact))
            metrics[f"{name}, {title}: same intents, %"] = 100 * fmean(map(set.__eq__, predicted, exact, strict=True))
            metrics[f"{name}, {title}: F1 difference, points"] = 100 * abs(f1 - exact_f1)
    return metrics


def time_compact(scale: float = 1) -> Metrics:
    """A model trained with `--preset compact`."""
    systems = {"Compact model": load_system(train_compact_model(scale)), INT8_PEER: load_int8_peer()}
    rates = measure_rates({name: (system, 2000 * scale) for name, system in systems.items()})
    return add_unit(rates) | {f"Compact model over {INT8_PEER}": rates["Compact model"] / rates[INT8_PEER]}


def time_presets(scale: float = 1) -> Metrics:
    """DIR's presets, in float32."""
    rates = {}
    for name, arguments in PRESETS["dir"].items():
        detect = intentspace.train(sample_training_rows(5), family="dir", preset=name, max_steps=1, device="cpu")
        row_count = (600 if arguments.word_vectors else 50) * scale
        rates |= measure_rates({f"`{name}`": (detect, row_count)})
        rates |= measure_rates({f"`{name}`: long texts": (detect, row_count / 12)}, utterances=8)
    return add_unit(rates)


def time_training(scale: float = 1) -> Metrics:
    """Training to the LABAN paper's accuracy on MixATIS."""
    disable_malloc_trim()
    rows = [{"text": row.text, "intents": row.intents} for row in load_corpus("mixatis", "paper").train]
    seconds, step_count = {}, math.ceil(32 * scale)
    for name, run in TRAINING_TIME_RUNS.items():
        settings = {key: value for key, value in run.arguments.items() if key not in ("data", "dataset_config")}
        train = partial(intentspace.train, rows, validation_data=rows[:8], **settings)
        # The time is linear in the steps, so two short runs give the fixed cost and the cost of a step.
        short, long = (time_call(train, max_steps=count) for count in (step_count, 2 * step_count))
        total = short + (long - short) * (settings["max_steps"] / step_count - 1)
        seconds[f"{name}, {settings['max_steps']} steps"] = total
    paper_seconds, our_seconds = seconds.values()
    return add_unit(seconds, "s") | {"Ours over the paper's": our_seconds / paper_seconds}
