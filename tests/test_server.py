"""The API of `intentspace serve`, on a trained model."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError

import intentspace
from intentspace.cli import main
from intentspace.server.app import MAX_BODY_BYTES

SECRET = "my card is 4111"
TOOLS = [
    {"type": "function", "function": {"name": "play_music", "description": "play a song", "parameters": {}}},
    {"name": "get_weather", "description": "show the forecast", "input_schema": {"type": "object"}},
]


@contextmanager
def run_serve_command(model_directory):
    command = [sys.executable, "-m", "intentspace", "serve", "--model", str(model_directory), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Listening"))
            assert line.startswith("Listening on http://127.0.0.1:")
            yield process, int(line.rpartition(":")[2])
        finally:
            process.terminate()
        log = process.stdout.read()
    assert "4111" not in log and "Traceback" not in log


@pytest.fixture(scope="module")
def port(trained):
    with run_serve_command(trained) as (_, port):
        yield port


@pytest.fixture(scope="module")
def detect(trained):
    return intentspace.load(trained)


def send_request(port, body=None, path="/"):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    content = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, content, {"Content-Type": "application/json"})
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, json.loads(text) if "json" in response.getheader("Content-Type") else text


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"candidate_labels": ["PlayMusic", "cancel"], "multi_label": False, "hypothesis_template": "It is {}."},
        {"candidate_labels": "play_music, get_weather", "threshold": 0.01, "return_spans": True},
        {"candidate_labels": {"wake": {"description": "set an alarm", "examples": ["alarm please"]}, "eat": None}},
        {"candidate_labels": TOOLS},
        {"context": ["will it rain", "book a table"]},
        {"top_k": 1},
    ],
)
@pytest.mark.parametrize("text", ["play some jazz and book a café table", "play some jazz and book a table \ud83d"])
def test_results_match_the_pipeline(port, detect, parameters, text):
    status, result = send_request(port, {"inputs": text, "parameters": parameters})
    expected = detect(text, **parameters)
    assert status == 200
    assert result == expected | {"scores": pytest.approx(expected["scores"], abs=1e-4)}


def test_a_list_returns_a_list(port):
    assert [result["intents"] for result in send_request(port, {"inputs": ["will it rain", ""]})[1]] == [
        ["get_weather"],
        [],
    ]
    assert send_request(port, {"inputs": []}) == (200, [])


def test_concurrent_clients_get_their_own_results(port):
    labels = [["play_music"], ["get_weather", "cancel"], [" "]]
    bodies = [{"inputs": f"play song {n}", "parameters": {"candidate_labels": labels[n % 3]}} for n in range(96)]
    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(lambda body: send_request(port, body), bodies))
    assert [status for status, _ in results] == [200, 200, 422] * 32
    for body, (status, result) in zip(bodies, results, strict=True):
        if status == 200:
            assert result["sequence"] == body["inputs"]
            assert set(result["labels"]) == set(body["parameters"]["candidate_labels"])


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"text": SECRET}, 422, "inputs"),
        ({"inputs": [SECRET, 5]}, 422, "inputs"),
        (f'{{"inputs": "{SECRET}', 422, "JSON"),
        ({"inputs": SECRET, "parameters": {"threshold": float("nan")}}, 422, "threshold"),
        ({"inputs": SECRET, "parameters": {"labels": ["a"]}}, 422, "parameters.labels"),
        ({"inputs": SECRET, "parameters": {"candidate_labels": []}}, 422, "candidate labels"),
        ({"inputs": SECRET, "parameters": {"candidate_labels": {"a": 5}}}, 422, "description"),
        ({"inputs": SECRET, "parameters": {"candidate_labels": [{"description": "unnamed"}]}}, 422, "name"),
        ({"inputs": SECRET, "parameters": {"top_k": 0}}, 422, "top_k"),
        ({"inputs": SECRET, "parameters": {"context": [["a"]]}}, 422, "a list of turns"),
        ({"inputs": [SECRET], "parameters": {"context": ["a"]}}, 422, "each of the 1 `inputs`"),
        ({"inputs": [SECRET] * 2, "parameters": {"context": [["a"]]}}, 422, "each of the 2 `inputs`"),
        ({"inputs": SECRET, "parameters": {"context": ["a"] * 4097}}, 413, "4,096 turns"),
        ({"inputs": [SECRET] * 257}, 413, "256 texts"),
        ({"inputs": SECRET, "parameters": {"candidate_labels": list(map(str, range(1001)))}}, 413, "1,000 labels"),
        ({"inputs": [SECRET] * 256, "parameters": {"candidate_labels": ["a" * 50_000]}}, 413, "too large"),
    ],
)
def test_a_bad_request_returns_its_cause(port, body, status, message):
    actual_status, result = send_request(port, body)
    assert actual_status == status
    assert message in result["error"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_rejected(port, chunked):
    if chunked:
        assert send_request(port, iter([b" " * (MAX_BODY_BYTES + 1)]))[0] == 413
    else:  # on its header alone
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", "/", headers={"Content-Length": str(MAX_BODY_BYTES + 1)})
        assert connection.getresponse().status == 413


def test_has_health_and_openapi_pages(port):
    assert send_request(port, path="/health?card=4111") == (200, {"status": "ok"})
    assert (
        "candidate_labels"
        in send_request(port, path="/openapi.json")[1]["components"]["schemas"]["PredictionParameters"]["properties"]
    )
    assert send_request(port, path="/docs")[0] == 200


@pytest.mark.parametrize(("content_type", "status"), [("application/json; charset=utf-8", 200), ("text/plain", 422)])
def test_the_content_type_must_be_json(port, content_type, status):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST", "/", '{"inputs": "will it rain"}', {"Content-Type": content_type})
    assert connection.getresponse().status == status


def test_a_port_in_use_is_one_line(port, trained):
    with pytest.raises(SystemExit, match="already in use"):
        main(["serve", "--model", str(trained), "--port", str(port)])


@pytest.mark.parametrize("options", [{}, {"multi_label": True, "hypothesis_template": "It is {}."}])
def test_inference_client_gets_the_pipeline_scores(port, detect, options):
    client = InferenceClient(f"http://127.0.0.1:{port}/zero-shot-classification", token="unused", timeout=60)
    text, labels = "play some jazz and book a table", ["get_weather", "play_music", "book_table"]
    output, expected = client.zero_shot_classification(text, labels, **options), detect(text, labels)
    assert [element.label for element in output] == expected["labels"]
    assert [element.score for element in output] == pytest.approx(expected["scores"], abs=1e-4)
    with pytest.raises(HfHubHTTPError, match="must be a text that is not blank"):
        client.zero_shot_classification(text, [" "])


def test_zero_shot_classification_returns_one_list_for_each_text(port):
    _, results = send_request(port, {"inputs": ["will it rain", "play some jazz"]}, "/zero-shot-classification")
    assert [result[0]["label"] for result in results] == ["get_weather", "play_music"]


def test_a_stalled_upload_does_not_block_sigterm(trained):
    with socket.socket() as client, run_serve_command(trained) as (process, port):
        client.settimeout(60)
        client.connect(("127.0.0.1", port))
        client.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000\r\nExpect: 100-continue\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        process.terminate()
        try:
            assert process.wait(60) == -signal.SIGTERM
        finally:
            process.kill()
