import io
import json
import os
import re
import shutil
import subprocess
from base64 import b64encode
from hashlib import sha256
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from intentspace.data.examples import Example
from intentspace.evaluation import Evaluation, render_tsne_svg
from intentspace.metrics import compute_metrics

LABELS = ["refund", "cancel", "track"]
SVG = "{http://www.w3.org/2000/svg}"


def make_result(text, scores, threshold=0.5, multi_label=True, spans=None):
    labels = sorted(scores, key=scores.get, reverse=True)
    intents = [label for label in labels if scores[label] > threshold][: None if multi_label else 1]
    result = {"sequence": text, "labels": labels, "scores": [scores[label] for label in labels], "intents": intents}
    if spans:
        result["spans"] = {name: {"start": a, "end": b, "text": text[a:b]} for name, (a, b) in spans.items()}
    return result


def make_row(text, intents, spans=None, **scores):
    return Example(text, tuple(intents.split())), make_result(text, dict.fromkeys(LABELS, 0.1) | scores, spans=spans)


def make_evaluation(rows, labels=LABELS, **options):
    return Evaluation([example for example, _ in rows], [result for _, result in rows], labels, **options)


def make_vectors(count):
    return np.random.default_rng(count).normal(size=(count, 8))


def render_page(evaluation):
    return evaluation.to_html(make_vectors(len(evaluation.sample_indices)), make_vectors(len(evaluation.labels)))


def get_section(html, name):
    return re.search(f'<section id="{name}">(.*?)</section>', html, re.DOTALL)[1]


def extract_text(html):
    return " ".join(unescape(re.sub("<[^>]*>", "", html)).split())


def load_in_browser(html, directory, test_script=""):
    """Return the DOM after the page has loaded and `test_script` has run."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    if test_script:
        digest = b64encode(sha256(test_script.encode()).digest()).decode()
        html = html.replace("script-src ", f"script-src 'sha256-{digest}' ", 1) + f"<script>{test_script}</script>"
    file = directory / "report.html"
    file.write_text(html, encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update" + (" --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else "")
    command = ["chromium", *flags.split(), f"--user-data-dir={directory / 'profile'}", "--dump-dom", file.as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


def render_terminal(evaluation):
    console = Console(file=io.StringIO(), width=80, color_system=None)
    console.print(evaluation)
    return " ".join(console.file.getvalue().split())


@pytest.fixture
def evaluation():
    rows = [
        make_row("my money back please", "refund", refund=0.9),
        make_row("undo the payment", "refund", cancel=0.7),
        make_row("stop, and pay me back", "refund", cancel=0.99, refund=0.01),
        make_row("where is it? forget it", "track", {"track": (0, 12), "cancel": (9, 22)}, track=0.9, cancel=0.6),
        make_row("any news on my parcel", "track", track=0.45),
        make_row("nice weather", "", track=0.8),
        make_row("hello", ""),
    ]
    return make_evaluation(rows, unseen=["track"])


def test_the_json_report_ranks_errors_and_confusions(evaluation):
    report = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    assert report["metrics"]["exact_match"] == pytest.approx(2 / 7)
    assert report["per_intent"]["cancel"] == {"precision": 0, "recall": None, "f1": 0, "support": 0}
    assert [error["index"] for error in report["worst_errors"]] == [2, 1, 5, 3, 4]
    assert [(pair["expected"], pair["found"], pair["count"]) for pair in report["confused_pairs"]] == [
        ("refund", "cancel", 2),
        (None, "track", 1),
        ("track", "cancel", 1),
    ]


def test_one_recurring_error_does_not_hide_the_others():
    evaluation = make_evaluation(
        [make_row("undo it", "refund", cancel=0.99)] * 100 + [make_row("any news", "track", track=0.4)]
    )
    assert [error.index for error in evaluation.worst_errors] == [0, 1, 2, 100]


scores = st.fixed_dictionaries(dict.fromkeys(LABELS, st.sampled_from([0, 0.1, 0.333, 0.5, 0.9, 1])))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.lists(st.sampled_from(LABELS)), scores), min_size=1), st.booleans())
def test_the_threshold_curve_is_what_each_threshold_would_score(rows, multi_label):
    def evaluate_at(threshold):
        scored_rows = [
            (Example("", tuple(expected)), make_result("", scores, threshold, multi_label)) for expected, scores in rows
        ]
        return make_evaluation(scored_rows, threshold=threshold, multi_label=multi_label)

    curve = {point["threshold"]: point for point in evaluate_at(0.333).threshold_curve}
    for threshold in (0.01, 0.333, 0.5, 0.99):
        metrics = compute_metrics(
            [result["intents"] for result in evaluate_at(threshold).results], [expected for expected, _ in rows]
        )
        assert curve[threshold].get("micro_f1") == pytest.approx(metrics.get("micro_f1"))
        assert curve[threshold].get("out_of_scope_recall") == metrics.get("out_of_scope_recall")
        in_scope = metrics.get("in_scope_accuracy" if "out_of_scope_recall" in metrics else "exact_match")
        assert curve[threshold].get("in_scope_accuracy") == pytest.approx(in_scope)


def test_the_terminal_shows_label_names_as_they_are():
    names = ["[/red]", "[bold]:smile:", "clear\x1b[2J"]
    rows = [(Example("hi", (name,)), make_result("hi", {name: 0.9})) for name in names]
    output = render_terminal(make_evaluation(rows, names, unseen=names[:1], title="[/title]"))
    assert all(text in output for text in ["[/title]", "[/red] (unseen)", "[bold]:smile:", "clear [2J"])
    assert re.search(r"Micro F1 +100.0% +100.0% +100.0%", output)


def test_the_page_says_what_to_fix(evaluation):
    advice = extract_text(get_section(render_page(evaluation), "advice"))
    assert "got 5 of 7 messages wrong" in advice
    assert "2 messages about refund got cancel" in advice
    assert "Teach the unseen intents. Start with track" in advice
    assert "No test message has cancel" in advice


def test_an_intent_that_the_model_was_not_offered_is_reported():
    advice = extract_text(
        get_section(render_page(make_evaluation([make_row("money back", "refunds", refund=0.9)] * 2)), "advice")
    )
    assert "expects refunds unknown, which the model was not offered" in advice
    assert "Tell two intents apart" not in advice


def test_overlapping_spans_are_marked_and_the_text_stays_whole(evaluation):
    assert (
        '<mark class="right" title="track">where is </mark><mark class="wrong" title="track, cancel">it?</mark>'
        '<mark class="wrong" title="cancel"> forget it</mark></div>'
    ) in render_page(evaluation)


@pytest.mark.parametrize("rows", [[make_row("money back", "refund", refund=0.9)] * 2, [make_row("hello", "")]])
def test_a_tiny_error_free_test_set_gets_a_page_even_from_equal_vectors(rows):
    html = make_evaluation(rows).to_html(np.ones((len(rows), 8)), np.ones((len(LABELS), 8)))
    assert 'id="errors"' not in html
    assert "<circle" in html
    assert "nan" not in get_section(html, "map")


def test_a_large_test_set_is_sampled_from_end_to_end():
    sample = make_evaluation([make_row("hello", "")] * 5_000).sample_indices
    assert len(set(sample)) == 1_000
    assert sample[0] < 100 and sample[-1] > 4_900


def test_the_map_is_a_repeatable_svg_file_with_labels_beside_their_utterances():
    examples = [Example(f"<{label}> & \x00{number}", (label,)) for label in LABELS for number in range(10)]
    arguments = examples, np.eye(3, 8).repeat(10, axis=0) + 0.05 * make_vectors(30), LABELS, np.eye(3, 8)
    svg = render_tsne_svg(*arguments)
    assert svg == render_tsne_svg(*arguments)

    root = ElementTree.fromstring(svg)
    assert root.find(f".//{SVG}title").text == "<refund> &  0 | refund"
    dots = np.array([[dot.get("cx"), dot.get("cy")] for dot in root.iter(f"{SVG}circle")], dtype=float)
    diamonds = np.array([path.get("d").split()[0][1:].split(",") for path in root.iter(f"{SVG}path")], dtype=float)
    assert np.linalg.norm(dots[:, None] - diamonds, axis=2).argmin(axis=1).tolist() == [0] * 10 + [1] * 10 + [2] * 10


def test_mismatched_inputs_are_rejected(evaluation):
    with pytest.raises(ValueError, match="no test rows"):
        make_evaluation([])
    with pytest.raises(ValueError, match="0 results for 7"):
        Evaluation(evaluation.examples, [], LABELS)
    with pytest.raises(ValueError, match="7 text vectors and 3 label vectors"):
        evaluation.to_html(make_vectors(6), make_vectors(3))


def test_markup_in_texts_and_labels_stays_text_in_a_browser(tmp_path):
    text = "</title></svg></div><script>document.body.remove()</script><img onerror=x> &amp; ok"
    right, wrong, title = "</title><u>right</u>", '"><img id="wrong">', "</title><u>Report</u>"
    turn = "<u>Shall I cancel?</u>"
    result = make_result(text, {right: 0.1, wrong: 0.9}, spans={wrong: (4, 30)})
    evaluation = make_evaluation(
        [(Example(text, (right,), (turn,)), result)] * 2, [right, wrong], unseen=[wrong], title=title
    )
    dom = load_in_browser(render_page(evaluation), tmp_path)

    # The browser serializes its DOM, so markup that it parsed would appear as elements.
    dom = re.sub(r' title="[^"]*"', "", dom)
    dom, script_count = re.subn("<script.*?</script>", "", dom, flags=re.DOTALL)
    assert script_count == 2  # the error list's data and code
    assert {"script", "img", "u"}.isdisjoint(re.findall(r"<(\w+)", dom))
    assert title in extract_text(dom)
    assert all(turn in extract_text(get_section(dom, name)) for name in ("errors", "all-errors"))
    for name in ("confusions", "errors", "all-errors", "map"):
        assert all(value in extract_text(get_section(dom, name)) for value in (text, right, wrong))


def make_comparison(outcomes):
    """Compare two models on `refund` rows, given the (baseline, current) predicted label of each."""
    baseline, current = (
        [make_row(f"row {index}", "refund", **{label: 0.9}) for index, label in enumerate(labels)]
        for labels in zip(*outcomes, strict=True)
    )
    return make_evaluation(current, baseline=make_evaluation(baseline))


def test_a_comparison_is_in_the_json_the_terminal_and_the_page():
    evaluation = make_comparison(
        [("refund", "track"), ("refund", "refund"), ("cancel", "track")] + [("cancel", "refund")] * 9
    )
    comparison = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))["comparison"]
    assert [row["index"] for row in comparison["fixed"]] == list(range(3, 12))
    intents = {"expected": ["refund"], "found": ["track"], "baseline_found": ["refund"]}
    assert comparison["broken"] == [{"index": 0, "text": "row 0", "context": [], **intents}]
    assert (comparison["p_value"], comparison["significant"]) == (pytest.approx(22 / 1024), True)
    assert comparison["per_intent"] == {
        "track": {"baseline_f1": None, "f1": 0, "fixed": 0, "broken": 2},
        "refund": {"baseline_f1": pytest.approx(4 / 14), "f1": pytest.approx(20 / 22), "fixed": 9, "broken": 1},
        "cancel": {"baseline_f1": 0, "f1": None, "fixed": 10, "broken": 0},
    }
    terminal = render_terminal(evaluation)
    assert "row 0 refund refund track" in terminal
    for output in (terminal, extract_text(get_section(render_page(evaluation), "comparison"))):
        assert "Significantly better than the baseline: 9 fixed, 1 broken (exact McNemar test, p = 0.021)" in output
        assert re.search(r"28.6% ?90.9% ?\+62.3", output)


@pytest.mark.parametrize(
    ("outcomes", "conclusion"),
    [
        ([("refund", "refund")] * 2, "No significant difference"),
        ([("cancel", "refund")] * 5, "No significant difference"),
        ([("refund", "cancel")] * 6, "Significantly worse"),
    ],
)
def test_a_difference_is_significant_only_with_enough_changed_rows(outcomes, conclusion):
    evaluation = make_comparison(outcomes)
    assert conclusion in render_terminal(evaluation)
    assert conclusion in render_page(evaluation)


def test_a_baseline_on_other_rows_is_rejected(evaluation):
    with pytest.raises(ValueError, match="`baseline` must be an evaluation on the same rows"):
        make_evaluation([make_row("hello", "")], baseline=evaluation)


def test_intervals_and_the_calibration_error_are_in_every_format(evaluation):
    report = json.loads(json.dumps(evaluation.to_dict()))
    assert report["intervals"]["exact_match"] == pytest.approx([0.0367, 0.7096], abs=1e-4)  # 2 of 7
    assert report["per_intent_intervals"]["cancel"] == {
        "precision": pytest.approx([0, 0.7076], abs=1e-4),
        "recall": None,
    }
    # The bins' sums of (top score - correctness): 0.9, 0.99 and 0.9; 0.8; 0.7; 0.45; 0.1.
    assert report["expected_calibration_error"] == pytest.approx((0.79 + 0.8 + 0.7 + 0.55 + 0.1) / 7)
    for output in (render_terminal(evaluation), render_page(evaluation)):
        assert "3.7-71.0%" in output and "42.0%" in output


def test_precision_is_measured_on_results_with_an_intent_and_coverage_on_all_rows():
    rows = [
        make_row("correct", "refund", refund=0.85),
        make_row("uncertain runner-up", "refund", refund=0.99, cancel=0.25),
        make_row("one extra intent", "refund", refund=0.99, cancel=0.625),
        make_row("correctly rejected", ""),
    ]
    report = make_evaluation(rows).to_dict()
    curve = [(point["min_confidence"], point["coverage"], point["precision"]) for point in report["precision_coverage"]]
    assert curve == [(0.625, 3 / 4, 2 / 3), (0.75, 2 / 4, 1), (0.85, 1 / 4, 1)]
    assert report["operating_point"] is None

    for (_, result), needs_review in zip(rows, [False, True, False, False], strict=True):
        result["needs_review"] = needs_review
    evaluation = make_evaluation(rows)
    assert evaluation.to_dict()["operating_point"].items() >= {"rows": 2, "coverage": 0.5, "precision": 0.5}.items()
    assert "No review needed 50.0% 50.0% 1.3-98.7%" in render_terminal(evaluation)
    assert "No review needed250.0%50.0% 1.3-98.7%" in extract_text(get_section(render_page(evaluation), "coverage"))


def test_a_model_that_defers_every_row_has_no_precision():
    example, result = make_row("money back", "refund", refund=0.9)
    evaluation = make_evaluation([(example, result | {"needs_review": True})])
    assert evaluation.to_dict()["operating_point"] == {"rows": 0, "coverage": 0}
    assert "No review needed 0.0% -" in render_terminal(evaluation)
    assert "No review needed" in render_page(evaluation)


def test_thousands_of_errors_are_paged_and_filtered_in_a_browser(tmp_path, monkeypatch):
    monkeypatch.setattr("intentspace.evaluation.report.SAMPLE_SIZE", 10)
    repeated = [make_row(f"undo {index}", "refund", cancel=0.9) for index in range(2_000)]
    current = [make_row("Où est-il", "track"), make_row("hi", "", track=0.8), make_row("stop", "cancel", cancel=0.9)]
    baseline = [make_row("Où est-il", "track", track=0.9), make_row("hi", "", track=0.8), make_row("stop", "cancel")]
    evaluation = make_evaluation(repeated + current, baseline=make_evaluation(repeated + baseline))
    test_script = """addEventListener("pageshow", () => {
      const getElement = (name) => document.getElementById(`error-${name}`);
      const states = [];
      function recordState() {
        const rows = getElement("rows").rows;
        states.push([getElement("count").textContent, rows.length, rows[0]?.cells[0].textContent]);
      }
      recordState();
      getElement("next").click();
      recordState();
      const types = ["rejected", "accepted", "broken", "fixed"].map((type) => ["type", type]);
      for (const [name, value] of [["search", "OÙ"], ["search", ".*"], ["intent", "track"], ...types]) {
        const control = getElement(name), initialValue = control.value;
        control.value = value;
        control.dispatchEvent(new Event("input", { bubbles: true }));
        recordState();
        control.value = initialValue;
      }
      document.title = JSON.stringify(states);
    })"""
    dom = load_in_browser(render_page(evaluation), tmp_path, test_script)
    assert json.loads(re.search("<title>(.*?)</title>", dom)[1]) == [
        ["1–50 of 2,002", 50, "undo 0"],
        ["51–100 of 2,002", 50, "undo 50"],
        ["1–1 of 1", 1, "Où est-il"],
        ["No matches", 0, None],
        ["1–2 of 2", 2, "Où est-il"],
        ["1–1 of 1", 1, "Où est-il"],
        ["1–1 of 1", 1, "hi"],
        ["1–1 of 1", 1, "Où est-il"],
        ["1–1 of 1", 1, "stop"],
    ]
