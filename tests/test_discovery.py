import json
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import PHRASES, ROWS
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from test_report import extract_text, load_in_browser

import intentspace
from intentspace.cli import main
from intentspace.data import Example, read_labels_file, read_rows
from intentspace.discovery import Cluster, Discovery, clustering
from intentspace.discovery.clustering import cluster_texts
from intentspace.discovery.coverage import Coverage
from intentspace.discovery.naming import name_clusters
from intentspace.discovery.texts import embed_texts
from modeling_intent.labels import get_name_key, parse_labels

MESSAGES = Path(__file__).parents[1] / "examples/logs/messages.csv"
TEXTS = [row.text for row in read_rows(MESSAGES)]


@pytest.fixture(scope="module")
def detector():
    return intentspace.load(exact=True)


@pytest.fixture(scope="module")
def tiny_detector(trained):
    return intentspace.load(trained, exact=True)


@pytest.fixture(scope="module")
def discovery(detector):
    return intentspace.discover([*TEXTS, "", "  "], model=detector)


def make_blobs(sizes, noise_count=0, seed=0):
    """Return unit vectors and their labels, which are -1 for noise."""
    rng = np.random.default_rng(seed)
    labels = np.repeat([*range(len(sizes)), -1], [*sizes, noise_count])
    centers = np.vstack([rng.normal(size=(len(sizes), 128)), np.zeros(128)])
    return normalize(centers[labels] + 0.7 * rng.normal(size=(len(labels), 128))).astype(np.float32), labels


def cluster_vectors(vectors, counts=None, **options):
    labels = np.full(len(vectors), -1)
    counts = np.ones(len(vectors), int) if counts is None else counts
    for label, indices in enumerate(cluster_texts([""] * len(vectors), vectors, counts, **options)):
        labels[indices] = label
    return labels


@pytest.mark.parametrize("sizes", [[40], [30, 30], [150, 40, 20, 12], [15] * 25])
def test_the_number_of_clusters_is_estimated(sizes):
    vectors, expected = make_blobs(sizes)
    assert adjusted_rand_score(expected, cluster_vectors(vectors)) == 1


def test_noise_is_unassigned():
    vectors, expected = make_blobs([40] * 5, noise_count=60)
    labels = cluster_vectors(vectors)
    assert (labels[expected < 0] < 0).mean() > 0.9
    assert adjusted_rand_score(expected[expected >= 0], labels[expected >= 0]) == 1


def test_texts_outside_the_sample_join_the_clusters_largest_first(monkeypatch):
    monkeypatch.setattr(clustering, "MAX_SAMPLE_SIZE", 150)
    vectors, expected = make_blobs([900, 600, 300], noise_count=30)
    assert (cluster_vectors(vectors) == expected).mean() > 0.99


def test_cluster_count_overrides_the_estimate():
    vectors, _ = make_blobs([50, 50, 30, 15])
    assert cluster_vectors(vectors, cluster_count=6).max() + 1 == 6
    assert cluster_vectors(vectors, cluster_count=2).max() + 1 == 2


def test_min_cluster_size_drops_smaller_clusters(discovery, detector):
    expected = [cluster.size for cluster in discovery.clusters if cluster.size >= 12]
    clusters = intentspace.discover(TEXTS, model=detector, min_cluster_size=12).clusters
    assert [cluster.size for cluster in clusters] == expected
    assert 0 < len(clusters) < len(discovery)


def test_a_cluster_is_not_covered_by_a_label_that_fits_another_one_better():
    # Label 0 on its own cluster, label 0 on a related cluster, and a cluster that two other labels share.
    coverage = Coverage([], np.array([0, 0, 0, 0, 1, 2]), np.array([0.9, 0.9, 0.6, 0.6, 0.8, 0.8]))
    assert coverage.score_clusters(np.arange(6).reshape(3, 2), np.ones(6)) == pytest.approx([0.9, 0.4, 0.8])


def test_a_sample_stands_for_the_confident_texts():
    weights = Coverage([], np.zeros(10_005, int), np.array([0.99] * 10_000 + [0.3] * 5)).compute_sampling_weights()
    assert (weights.sum(), np.count_nonzero(weights), weights[-5:].tolist()) == (10_005, 2_005, [1] * 5)


def test_greetings_and_thanks_are_named_as_such(detector):
    clusters = [["hi", "hello there", "good morning", "hellow"], ["thank you", "ok thanks", "many thanks sir"]]
    centroids = normalize([embed_texts(detector, texts).mean(0) for texts in clusters])
    assert name_clusters(detector, clusters, centroids) == ["say_hello", "say_thanks"]


def test_a_frequent_message_without_neighbors_is_a_cluster():
    vectors, _ = make_blobs([30, 30], noise_count=2)
    assert cluster_vectors(vectors, np.array([1] * 60 + [80, 1]))[-2:].tolist() == [0, -1]


def test_intents_get_readable_names_sizes_and_their_own_examples(discovery):
    assert {"track_order", "rent_bike", "reset_password", "return_item"} <= set(discovery)
    assert all(re.fullmatch(r"[a-z]+(_[a-z]+){1,2}", name) for name in discovery)
    assignments = dict(zip(TEXTS, discovery.assignments, strict=False))
    for name, size, examples in discovery.clusters:
        assert size == discovery.assignments.count([name])
        assert all(assignments[text] == [name] for text in examples)
    assert assignments["my cat sleeps all day"] == assignments["asdfgh"] == []
    assert discovery.assignments[len(TEXTS) :] == [[], []]


def test_the_result_is_candidate_labels_and_json(discovery, detector):
    assert detector("I'd like to hire a bicycle", discovery)["intents"] == ["rent_bike"]
    assert parse_labels(json.loads(json.dumps(discovery))) == parse_labels(discovery)


def test_known_intents_are_not_discovered_again(discovery, detector):
    known = {name: details for name, details in discovery.items() if name != "reset_password"}
    remaining = intentspace.discover(TEXTS, known, model=detector)
    assert list(remaining) == ["reset_password"]
    assert remaining.assignments[TEXTS.index("where is my order")] == ["track_order"]


def test_names_are_unique_in_any_spelling(detector):
    texts = ["cancel order"]
    centroids = np.repeat(embed_texts(detector, texts), 8, axis=0)
    names = name_clusters(detector, [texts] * 8, centroids, reserved=["CancelOrder"])
    assert len({get_name_key(name) for name in [*names, "CancelOrder"]}) == 9


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=20) | st.sampled_from([row.text for row in ROWS]), max_size=25), st.integers(1, 4))
def test_any_texts_give_one_assignment_each_and_a_readable_labels_file(tiny_detector, tmp_path_factory, texts, copies):
    texts = ["hello", *texts] * copies
    result = intentspace.discover(texts, ["zzz"], model=tiny_detector)
    assert len(result.assignments) == len(texts)
    assert sum(cluster.size for cluster in result.clusters) + result.covered_count + result.unassigned_count == len(
        texts
    )
    if result:
        path = tmp_path_factory.mktemp("labels") / "labels.yml"
        path.write_text(result.to_yaml(), encoding="utf-8")
        assert read_labels_file(path) == result


def test_the_command_writes_one_assignment_for_each_row(tmp_path):
    (tmp_path / "logs.txt").write_text("\n".join([*TEXTS[:45], "", *TEXTS[45:]]))
    output, assignments = tmp_path / "labels.json", tmp_path / "rows.jsonl"
    main(f"discover --exact --input {tmp_path}/logs.txt --output {output} --assignments {assignments}".split())
    rows = [json.loads(line) for line in assignments.read_text().splitlines()]
    assert [row["text"] for row in rows] == [*TEXTS[:45], "", *TEXTS[45:]]
    assert {name for row in rows for name in row["intents"]} == set(read_labels_file(output))


def test_no_labels_file_is_written_when_the_model_covers_everything(trained, tmp_path, caplog):
    (tmp_path / "logs.txt").write_text("\n".join(text for texts in PHRASES.values() for text in texts))
    flags = f"--input {tmp_path}/logs.txt --output {tmp_path}/new.yml --report {tmp_path}/new.html"
    main(f"discover --exact --model {trained} {flags}".split())
    assert "No intent was found" in caplog.text
    assert not (tmp_path / "new.yml").exists()
    assert "known intent" in (tmp_path / "new.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output labels.yml", "labels.yml: exists; .* --overwrite"),
        ("--output labels.csv", "--output must end in .yml"),
        ("--output new.yml --report logs.txt", "--report must end in .html"),
    ],
)
def test_outputs_are_checked_before_any_work(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.yml").write_text("edited")
    with pytest.raises(SystemExit, match=message):
        main(f"discover --input missing.txt {flags}".split())
    assert Path("labels.yml").read_text() == "edited"


def test_blank_input_is_an_error(tiny_detector):
    with pytest.raises(ValueError, match="at least one message"):
        intentspace.discover(["", " "], model=tiny_detector)


def test_the_page_shows_markup_as_text_in_a_browser(tmp_path):
    text, title = "</title></svg></div><script>document.body.remove()</script><img onerror=x> &amp; ok", "<u>Logs</u>"
    examples = [Example(text, ("get_help",))] * 4 + [Example(f"noise {text}", ())]
    vectors, _ = make_blobs([4], noise_count=1)
    clusters = [Cluster("get_help", 4, [text] * 4)]
    page = Discovery([list(row.intents) for row in examples], clusters, vectors[:1], examples, vectors).to_html(title)
    dom = load_in_browser(page, tmp_path)
    assert {"script", "img", "u", "link"}.isdisjoint(re.findall(r"<(\w+)", dom))
    sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', dom, re.DOTALL))
    assert all(text in extract_text(sections[name]) for name in ("map", "clusters", "unassigned"))
    assert "get_help 4 80.0%" in extract_text(sections["clusters"])
    assert title in extract_text(dom) and sections["map"].count("<circle") == 5
