"""Downloads, against a local server that stands in for GitHub."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import datasets
import huggingface_hub
import pytest
import urllib3

import dataset_scripts
from dataset_scripts import raw

CONTENT = b"hum O\nit O\nPlayMusic\n\n"
ENTRIES = [
    raw.ManifestEntry(f"snips/{stem}.txt", "owner/repo", "c0ffee", f"data/{stem}.txt", raw.compute_blob_id(CONTENT))
    for stem in ("train", "dev", "test")
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.transient_faults.pop(0) if self.server.transient_faults else self.server.fault
        self.server.paths.append(self.path)
        if fault == "disconnect":
            return
        self.send_response({"absent": 404, "rate limit": 429, "unavailable": 503}.get(fault, 200))
        if fault == "rate limit":
            self.send_header("Retry-After", "37")
        if fault != "truncated with no length":
            self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(
            CONTENT[:9] if fault.startswith("truncated") else CONTENT.upper() if fault == "corrupt" else CONTENT
        )

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.transient_faults, server.paths = "", [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.delenv("INTENTSPACE_CORPORA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(raw, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(raw, "read_manifest", lambda: ENTRIES)
        monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    """The seconds that urllib3 would have slept between attempts."""
    delays = []
    monkeypatch.setattr(urllib3.util.retry, "time", SimpleNamespace(sleep=delays.append, time=time.time))
    return delays


def test_a_blob_id_is_the_one_git_gives():
    assert raw.compute_blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_files_come_from_the_pinned_commit_once_and_then_load_offline(server, monkeypatch):
    raw.fetch_files(ENTRIES)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert dataset_scripts.load("snips")["test"]["text"] == ["hum it"]
    assert sorted(server.paths) == [f"/owner/repo/c0ffee/data/{stem}.txt" for stem in ("dev", "test", "train")]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("truncated", "Could not"), ("truncated with no length", "checksum"), ("corrupt", "checksum"), ("absent", "404")],
)
def test_a_bad_download_leaves_nothing_and_a_retry_works(server, fault, message):
    server.fault = fault
    with pytest.raises(OSError, match=message):
        dataset_scripts.load("snips")
    assert [path for path in raw.get_cache_directory().rglob("*") if path.is_file() and path.suffix != ".lock"] == []
    server.fault = ""
    assert dataset_scripts.load("snips")["test"]["text"] == ["hum it"]


@pytest.mark.parametrize("fault", ["unavailable", "disconnect", "truncated", "truncated with no length", "corrupt"])
def test_a_transient_fault_is_retried(server, fault):
    server.transient_faults = [fault] * 2
    assert raw.download_file(ENTRIES[0]).read_bytes() == CONTENT
    assert len(server.paths) == 3


def test_a_retry_waits_for_retry_after(server, retry_delays):
    server.transient_faults = ["rate limit"] * 2
    assert raw.download_file(ENTRIES[0]).read_bytes() == CONTENT
    assert retry_delays == [37, 37]


@pytest.mark.parametrize(("fault", "request_count"), [("unavailable", 7), ("corrupt", 3), ("absent", 1)])
def test_retries_are_bounded(server, fault, request_count):
    server.fault = fault
    with pytest.raises(OSError, match="Could not download"):
        raw.download_file(ENTRIES[0])
    assert len(server.paths) == request_count


def test_a_corrupt_file_in_the_cache_is_fetched_again(server):
    raw.download_file(ENTRIES[0]).write_bytes(CONTENT[:5])
    assert raw.download_file(ENTRIES[0]).read_bytes() == CONTENT


def test_load_dataset_keeps_local_and_upstream_rows_apart(server, tmp_path, monkeypatch, caplog):
    def load():
        caplog.clear()
        card = Path(dataset_scripts.__file__).with_name("snips")
        corpus = datasets.load_dataset(str(card), cache_dir=str(tmp_path / "hf"))
        return corpus["test"][0]["text"], "differs from upstream's" in caplog.text

    (tmp_path / "local/snips").mkdir(parents=True)
    for entry in ENTRIES:
        (tmp_path / "local" / entry.file).write_bytes(CONTENT)
    (tmp_path / "local/snips/test.txt").write_text("mine O\nPlayMusic\n")
    for _ in ("built", "cached"):
        monkeypatch.setenv("INTENTSPACE_CORPORA", str(tmp_path / "local"))
        assert load() == ("mine", True)
        assert dataset_scripts.differences("snips") == "1 of 3 files changed (snips/test.txt)"
        monkeypatch.delenv("INTENTSPACE_CORPORA")
        assert load() == ("hum it", False)

    (tmp_path / "local/snips/test.txt").write_bytes(CONTENT)
    monkeypatch.setenv("INTENTSPACE_CORPORA", str(tmp_path / "local"))
    assert load() == ("hum it", False)
