import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from intentspace.metrics import (
    EVALUATE_MODULE,
    compute_binomial_interval,
    compute_calibration_error,
    compute_intervals,
    compute_mcnemar_p_value,
    compute_metrics,
    per_intent,
    sweep_thresholds,
)

SEEN, UNSEEN = ["a", "b", "c"], ["x", "y"]
LABELS = SEEN + UNSEEN
GROUPS = [("", "f1_a", LABELS), ("_seen", "f1_s", SEEN), ("_unseen", "f1_u", UNSEEN)]

seeded = settings(derandomize=True, deadline=None, max_examples=40)
name = st.sampled_from(LABELS)
names = st.lists(name, max_size=3)


def binarize_rows(rows, labels):
    return np.array([[label in row for label in labels] for row in rows], dtype=int)


@seeded
@given(st.lists(st.tuples(names, names), min_size=1, max_size=12))
def test_multi_intent_metrics_agree_with_scikit_learn(rows):
    predictions, references = zip(*rows, strict=True)
    metrics = compute_metrics(predictions, references, LABELS, UNSEEN)
    for suffix, row_f1, labels in GROUPS:
        predicted, expected = binarize_rows(predictions, labels), binarize_rows(references, labels)
        if not (predicted | expected).any():
            assert f"micro_f1{suffix}" not in metrics
            continue
        assert metrics[f"exact_match{suffix}"] == pytest.approx(accuracy_score(expected, predicted))
        assert metrics[row_f1] == pytest.approx(f1_score(expected, predicted, average="samples", zero_division=0))
        for average in ("micro", "macro"):
            reference_value = f1_score(expected, predicted, average=average, zero_division=np.nan)
            assert metrics[f"{average}_f1{suffix}"] == pytest.approx(reference_value)


@seeded
@given(st.lists(st.tuples(names, name), min_size=1, max_size=12))
def test_single_intent_metrics_agree_with_scikit_learn(rows):
    metrics = compute_metrics(
        [predicted for predicted, _ in rows], [[expected] for _, expected in rows], LABELS, UNSEEN
    )
    first = np.array([predicted[0] if predicted else "nothing" for predicted, _ in rows])
    expected = np.array([expected for _, expected in rows])
    for suffix, _, labels in GROUPS:
        group = np.isin(expected, labels)
        if not group.any():
            assert {f"accuracy{suffix}", f"weighted_f1{suffix}"}.isdisjoint(metrics)
            continue
        assert metrics[f"accuracy{suffix}"] == pytest.approx(accuracy_score(expected[group], first[group]))
        reference_value = f1_score(expected, first, labels=labels, average="weighted", zero_division=0)
        assert metrics[f"weighted_f1{suffix}"] == pytest.approx(reference_value)


@seeded
@given(st.lists(st.tuples(names, names), min_size=1, max_size=12))
def test_per_intent_metrics_agree_with_scikit_learn(rows):
    predictions, references = zip(*rows, strict=True)
    scores = per_intent(predictions, references, LABELS)
    actual_values = np.array([[s.precision, s.recall, s.f1, s.support] for s in scores.values()], dtype=float)
    reference_value = precision_recall_fscore_support(
        binarize_rows(references, LABELS), binarize_rows(predictions, LABELS), average=None, zero_division=np.nan
    )
    assert list(scores) == LABELS
    np.testing.assert_allclose(actual_values.T, reference_value)


def test_out_of_scope_rows_are_scored_separately():
    metrics = compute_metrics([["a"], ["a", "b"], [], [], ["b"], []], [["a"], ["a"], ["b"], [], [], []])
    assert metrics["in_scope_accuracy"] == pytest.approx(1 / 3)
    assert metrics["out_of_scope_recall"] == pytest.approx(2 / 3)
    assert metrics["accuracy"] == pytest.approx(4 / 6)


def test_undefined_metrics_are_omitted():
    assert compute_metrics([], []) == {}
    assert set(compute_metrics([["a"]], [["a", "b"]])) == {"exact_match", "micro_f1", "macro_f1", "f1_a"}
    assert set(compute_metrics([[]], [[]])) == {"exact_match", "f1_a", "accuracy", "out_of_scope_recall"}
    assert not [key for key in compute_metrics([["x"]], [["x"]], unseen=["x"]) if key.endswith(("_seen", "_s"))]


def test_an_intent_outside_the_labels_is_still_a_miss():
    metrics = compute_metrics([["a"]], [["a", "unknown"]], LABELS, UNSEEN)
    assert (metrics["exact_match"], metrics["exact_match_seen"]) == (0, 1)


@pytest.mark.parametrize(("predictions", "message"), [([], "0 predictions for 1"), (["a"], "not a string")])
def test_malformed_rows_are_rejected(predictions, message):
    with pytest.raises(ValueError, match=message):
        compute_metrics(predictions, [["a"]])


def test_memory_does_not_grow_with_rows_times_labels():
    labels = [f"intent {number}" for number in range(10_000)]
    rows = [[label] for label in labels]
    tracemalloc.start()
    metrics = compute_metrics(rows, rows, labels, labels[:5_000])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert metrics["macro_f1_unseen"] == 1
    assert peak < len(rows) * len(labels) / 2


def test_evaluate_loads_the_same_metrics(tmp_path):
    import evaluate

    rows = {"predictions": [[], ["a", "x"], ["b"]], "references": [[], ["x"], ["b", "y"]]}
    metric = evaluate.load(EVALUATE_MODULE, cache_dir=str(tmp_path))
    assert metric.compute(**rows, unseen=UNSEEN) == compute_metrics(**rows, unseen=UNSEEN)


def test_importing_the_metrics_loads_no_heavy_library():
    code = "import sys, intentspace.metrics; print(sorted({'evaluate', 'torch', 'sklearn'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


score_rows = st.lists(st.sampled_from([0, 0.1, 0.5, 0.9, 1]), min_size=3, max_size=3)


@seeded
@given(st.lists(st.tuples(score_rows, names), min_size=1, max_size=12), st.booleans())
def test_the_sweep_equals_the_metrics_at_each_threshold(rows, multi_label):
    scores, references = zip(*rows, strict=True)
    thresholds = [0.5, 0, 1, 0.1, 0.7]
    sweep = sweep_thresholds(scores, references, SEEN, thresholds, multi_label)
    rankings = [sorted(zip(SEEN, row, strict=True), key=lambda pair: -pair[1]) for row in scores]
    for index, threshold in enumerate(thresholds):
        predictions = [
            [name for name, score in row[: 3 if multi_label else 1] if score > threshold] for row in rankings
        ]
        metrics = compute_metrics(predictions, references)
        if all(references):
            metrics["in_scope_accuracy"] = metrics["exact_match"]
        keys = {"exact_match", "micro_f1", "in_scope_accuracy", "out_of_scope_recall"} & metrics.keys()
        actual = {key: values[index] for key, values in sweep.items() if not np.isnan(values[index])}
        assert actual == pytest.approx({key: metrics[key] for key in keys})


def test_the_sweep_rejects_scores_of_the_wrong_shape():
    with pytest.raises(ValueError, match=r"shape \(1, 2\); expected .* \(1, 3\)"):
        sweep_thresholds([[0.1, 0.2]], [["a"]], SEEN, [0.5], True)


@seeded
@given(st.integers(0, 500), st.integers(0, 500), st.sampled_from([0.8, 0.95]))
def test_the_binomial_interval_and_the_mcnemar_test_agree_with_scipy(successes, failures, confidence):
    if not (trials := successes + failures):
        assert (compute_binomial_interval(0, 0), compute_mcnemar_p_value(0, 0)) == ((0, 1), 1)
        return
    two_sided, one_sided = binomtest(successes, trials), binomtest(successes, trials, alternative="greater")
    assert compute_mcnemar_p_value(successes, failures) == pytest.approx(two_sided.pvalue)
    assert compute_binomial_interval(successes, trials, confidence) == pytest.approx(
        two_sided.proportion_ci(confidence)
    )
    lower, _ = compute_binomial_interval([successes], [trials], confidence, one_sided=True)
    assert lower == pytest.approx([one_sided.proportion_ci(confidence).low])


@pytest.mark.parametrize("arguments", [(3, 2), (-1, 2), (1, 2, 95)])
def test_the_binomial_interval_rejects_values_out_of_range(arguments):
    with pytest.raises(ValueError, match="`successes` <= `trials`"):
        compute_binomial_interval(*arguments)


@seeded
@given(st.lists(st.tuples(names, names), min_size=1, max_size=12))
def test_each_interval_contains_its_metric_and_is_exact_for_a_proportion(rows):
    predictions, references = zip(*rows, strict=True)
    metrics = compute_metrics(predictions, references, LABELS, UNSEEN)
    intervals = compute_intervals(predictions, references, LABELS, UNSEEN)
    keys = {"exact_match", "in_scope_accuracy", "out_of_scope_recall", "micro_f1", "micro_f1_seen", "micro_f1_unseen"}
    assert intervals.keys() == keys & metrics.keys()
    assert all(lower <= metrics[key] <= upper and lower < upper for key, (lower, upper) in intervals.items())
    correct_count = round(metrics["exact_match"] * len(rows))
    assert intervals["exact_match"] == pytest.approx(compute_binomial_interval(correct_count, len(rows)))


@pytest.mark.parametrize("row_count", [30, 300])
def test_the_micro_f1_interval_contains_the_population_s_value_in_95_percent_of_samples(row_count):
    population = [(["a"], ["a"])] * 10 + [(["a", "b"], ["a", "b"])] * 6
    population += [(["a"], ["b"]), (["a"], ["a", "b"]), (["a", "c"], ["b", "x"]), ([], [])]
    true_value = compute_metrics(*zip(*population, strict=True))["micro_f1"]
    samples = np.random.default_rng(0).integers(len(population), size=(400, row_count))
    intervals = [
        compute_intervals(*zip(*(population[i] for i in sample), strict=True))["micro_f1"] for sample in samples
    ]
    assert 0.93 < np.mean([lower <= true_value <= upper for lower, upper in intervals]) < 0.995


def test_the_calibration_error_weights_each_bin_by_its_size():
    assert compute_calibration_error([0.75] * 4, [1, 1, 1, 0]) == 0
    assert compute_calibration_error([1, 0.9, 0.95, 0.2], [1, 0, 1, 1]) == pytest.approx((0.85 + 0.8) / 4)
