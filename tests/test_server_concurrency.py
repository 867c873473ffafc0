"""Batching, cancellation, timeouts and metrics, with a detector whose calls the test controls."""

import asyncio
import json
import socket
import threading
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families
from test_server import SECRET, send_request

from intentspace.server import batching, create_app, transport
from intentspace.server.batching import BATCH_CHARACTERS, MAX_QUEUE_LENGTH, Batcher, Job
from intentspace.server.monitoring import ServerMetrics

HEADERS = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


class FakeDetector:
    """Records its calls. A call blocks until `release` is set if a text or a label starts with "block".

    A result's `intents` are the text's context turns.
    """

    model = SimpleNamespace(config=SimpleNamespace(intents=[]))

    def __init__(self):
        self.calls, self.release = [], threading.Event()

    def __call__(self, texts, candidate_labels=None, context=None, **options):
        self.calls.append(texts)
        if any(text.startswith("block") for text in [*texts, *(label.name for label in candidate_labels or ())]):
            assert self.release.wait(60)
        if SECRET in texts:
            raise RuntimeError(SECRET)
        return [
            {"sequence": text, "intents": turns, "needs_review": text == "uncertain"}
            for text, turns in zip(texts, context or [[]] * len(texts), strict=True)
        ]


@pytest.fixture
def detect():
    return FakeDetector()


@pytest.fixture
def server(detect):
    server = transport.create_server(create_app(detect))
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as server.clients:
        server.port = listener.getsockname()[1]
        server.thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        server.thread.start()
        wait_until(lambda: server.started)
        yield server
        detect.release.set()
        server.clients.close()
        server.should_exit = True
        server.thread.join(60)


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("The condition was not met after 3,000 polls.")


def open_connection(server, data=b""):
    client = server.clients.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30))
    client.sendall(data)
    return client


def start_request(server, inputs, **parameters):
    body = json.dumps({"inputs": inputs, "parameters": parameters}).encode()
    return open_connection(server, HEADERS % len(body) + body)


def read_response(client):
    with HTTPResponse(client) as response:
        response.begin()
        return json.load(response)


def is_closed(client):
    with suppress(ConnectionResetError):
        return client.recv(100) == b""
    return True


def get_metric_samples(server):
    families = text_string_to_metric_families(send_request(server.port, path="/metrics")[1])
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def submit_together(detect, requests):
    async def submit_all():
        batcher = Batcher(detect, ServerMetrics())
        futures = [batcher.submit(Job(texts, [[]] * len(texts), {})) for texts in requests]
        return await asyncio.gather(*futures, return_exceptions=True)

    return asyncio.run(submit_all())


def test_queued_requests_share_a_call(detect):
    texts = [str(index) for index in range(MAX_QUEUE_LENGTH)]
    results = submit_together(detect, [[text] for text in texts])
    assert detect.calls == [texts]
    assert [result["sequence"] for (result,) in results] == texts


def test_large_requests_are_scored_round_robin(detect):
    requests = [[(name + index).ljust(BATCH_CHARACTERS) for index in "012"] for name in "ab"]
    results = submit_together(detect, requests)
    assert [text.strip() for (text,) in detect.calls] == ["a0", "b0", "a1", "b1", "a2", "b2"]
    assert [[result["sequence"] for result in request] for request in results] == requests


def test_a_failure_does_not_affect_the_rest_of_the_batch(detect):
    before, failed, after = submit_together(detect, [["a"], [SECRET], ["b"]])
    assert (before[0]["sequence"], after[0]["sequence"]) == ("a", "b")
    assert isinstance(failed, RuntimeError)


def test_a_failure_logs_no_text(server, caplog):
    assert send_request(server.port, {"inputs": SECRET}) == (500, {"error": "The model failed on this request."})
    assert "RuntimeError" in caplog.text and "4111" not in caplog.text


@pytest.mark.parametrize(
    ("inputs", "parameters"),
    [
        ("block " * 500, {}),
        ("block " * 25_000, {}),
        ("block " * 160_000, {}),
        (["block " * 10] * 256, {}),
        ("hello", {"candidate_labels": {"block": "description " * 10_000}}),
        ("block", {"context": ["an earlier turn " * 100] * 100}),
    ],
    ids=["3 kB", "150 kB", "960 kB", "many texts", "long labels", "long context"],
)
def test_a_short_request_finishes_during_a_long_one(server, detect, inputs, parameters):
    long_client = start_request(server, inputs, **parameters)
    wait_until(lambda: detect.calls)
    assert send_request(server.port, {"inputs": "short"})[0] == 200
    detect.release.set()
    assert long_client.recv(100).startswith(b"HTTP/1.1 200")


def test_requests_with_different_contexts_share_a_call(server, detect):
    start_request(server, "block")
    wait_until(lambda: detect.calls)
    clients = [
        start_request(server, "a", context=["first", "second"]),
        start_request(server, "b"),
        start_request(server, ["c", "d"], context=[[], ["third"]]),
    ]
    wait_until(lambda: get_metric_samples(server)["intentspace_queued_requests",] == 4)
    detect.release.set()
    first, second, others = map(read_response, clients)
    assert [result["intents"] for result in (first, second, *others)] == [["first", "second"], [], [], ["third"]]
    assert sorted(detect.calls[1]) == ["a", "b", "c", "d"]


def test_metrics_count_requests_and_contain_no_request_text(server):
    parameters = {"candidate_labels": ["private_label"], "context": [["private turn"], [], [], []]}
    _, results = send_request(server.port, {"inputs": ["private", "a", "b", "uncertain"], "parameters": parameters})
    assert results[-1]["needs_review"] is True
    send_request(server.port, {"private": 1}, "/?private")
    send_request(server.port, path="/private")
    expected = {
        ("intentspace_request_duration_seconds_count", "/", "200"): 1,
        ("intentspace_request_duration_seconds_count", "/", "422"): 1,
        ("intentspace_request_duration_seconds_count", "unmatched", "404"): 1,
        ("intentspace_batch_size_sum",): 4,
        ("intentspace_queued_requests",): 0,
        ("intentspace_texts_total", "in_scope"): 1,
        ("intentspace_texts_total", "out_of_scope"): 2,
        ("intentspace_texts_total", "needs_review"): 1,
    }
    samples = get_metric_samples(server)
    assert {key: samples[key] for key in expected} == expected
    assert "private" not in str(samples)


def test_a_full_queue_rejects_only_requests_of_its_size(server, detect, monkeypatch):
    monkeypatch.setattr(batching, "MAX_QUEUE_LENGTH", 1)
    start_request(server, "block " * 500)
    wait_until(lambda: detect.calls)
    assert send_request(server.port, {"inputs": "other " * 500})[0] == 503
    assert send_request(server.port, {"inputs": "short"})[0] == 200


def test_an_abandoned_request_is_not_scored(server, detect):
    start_request(server, "block")
    wait_until(lambda: detect.calls)
    with start_request(server, "abandoned"):
        wait_until(lambda: len(server.server_state.tasks) == 2)
    wait_until(lambda: len(server.server_state.tasks) == 1)
    detect.release.set()
    assert send_request(server.port, {"inputs": "last"})[0] == 200
    assert detect.calls == [["block"], ["last"]]
    assert get_metric_samples(server)["intentspace_request_duration_seconds_count", "/", "499"] == 1


def test_an_abandoned_request_stops_after_the_running_batch(server, detect):
    texts = [name.ljust(BATCH_CHARACTERS) for name in ("block", "abandoned", "last")]
    with start_request(server, texts[:2]):
        wait_until(lambda: detect.calls)
    wait_until(lambda: not server.server_state.tasks)
    detect.release.set()
    assert send_request(server.port, {"inputs": texts[2]})[0] == 200
    assert detect.calls == [texts[:1], texts[2:]]


def test_stalled_clients_time_out_but_a_request_being_scored_does_not(server, detect, monkeypatch):
    scored_client = start_request(server, "block")
    wait_until(lambda: detect.calls)
    reused_client = open_connection(server, b"HEAD /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert reused_client.recv(1000).endswith(b"\r\n\r\n")
    reused_client.sendall(b"POST / HT")
    clients = [open_connection(server, data) for data in (b"", b"POST / HTTP/1.1\r\nHo", HEADERS % 100 + b"{")]
    monkeypatch.setattr(transport, "CLIENT_TIMEOUT", 0)
    assert all(is_closed(client) for client in [*clients, reused_client])
    detect.release.set()
    assert scored_client.recv(100).startswith(b"HTTP/1.1 200")


def test_a_client_that_does_not_read_times_out(server, detect, monkeypatch):
    monkeypatch.setattr(FakeDetector, "__call__", lambda *_, **options: [{"sequence": "a" * 2**25, "intents": []}])
    monkeypatch.setattr(transport, "MIN_TRANSFER_RATE", float("inf"))
    assert start_request(server, "hello").recv(12) == b"HTTP/1.1 200"
    monkeypatch.setattr(transport, "CLIENT_TIMEOUT", 0)
    wait_until(lambda: not server.server_state.connections)


def test_health_recovers_while_idle_connections_fill_the_limit(server, monkeypatch):
    connection_count = 50  # both ends are in this process, whose file descriptor limit may be 256
    monkeypatch.setattr(transport, "MAX_CONNECTIONS", connection_count)
    monkeypatch.setattr(server.config, "limit_concurrency", connection_count)
    monkeypatch.setattr(transport, "CLIENT_TIMEOUT", 3600)
    clients = [open_connection(server) for _ in range(connection_count)]
    wait_until(lambda: send_request(server.port, path="/health")[0] == 200)
    assert is_closed(clients[0])


def test_shutdown_completes_a_running_request(server, detect, monkeypatch):
    monkeypatch.setattr(transport, "SHUTDOWN_TIMEOUT", 60)
    monkeypatch.setattr(server.config, "timeout_graceful_shutdown", 60)
    idle_client, client = open_connection(server), start_request(server, "block")
    wait_until(lambda: detect.calls)
    server.should_exit = True
    assert is_closed(idle_client)
    detect.release.set()
    assert client.recv(100).startswith(b"HTTP/1.1 200")
    wait_until(lambda: not server.thread.is_alive())
