import ast
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import ROWS, get_error_message, run_cli
from fake_hub import FakeHub
from huggingface_hub import ModelCard, constants, hf_api

import intentspace
from intentspace.pretrained.loading import load_model
from intentspace.pretrained.registry import ENGLISH

PUSH = Path(__file__).parents[1] / "push_to_hub.py"


def set_endpoint(monkeypatch, url):
    """Send this process's Hub requests, and those of its subprocesses, to `url`."""
    for name, value in {"HF_ENDPOINT": url, "HF_TOKEN": "hf_dummy", "HF_HUB_DISABLE_XET": "1"}.items():
        monkeypatch.setenv(name, value)
    for name in ("HF_HUB_OFFLINE", "HF_HUB_ETAG_TIMEOUT"):
        monkeypatch.delenv(name, raising=False)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    settings = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_DISABLE_XET": True}
    for name, value in (settings | {"HF_HUB_OFFLINE": False, "HF_HUB_ETAG_TIMEOUT": 10}).items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", url)


@pytest.fixture(scope="module")
def default_cache():
    """The Hub cache, with the default model's encoder in it."""
    load_model()
    return constants.HF_HUB_CACHE


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))


@pytest.fixture
def hub(empty_cache, monkeypatch):
    with FakeHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        set_endpoint(monkeypatch, server.url)
        yield server
        server.shutdown()


@pytest.fixture
def unreachable_hub(empty_cache, monkeypatch):
    with socket.socket() as closed_port:  # bound, and not listening
        closed_port.bind(("127.0.0.1", 0))
        set_endpoint(monkeypatch, f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
        yield


def push_model(directory, *flags):
    run_cli("push", "--model", directory, "--repo-id", "me/model", *flags)


def is_private(request):
    return request.get("private") or request.get("visibility") == "private"


def test_a_pushed_model_is_private_holds_only_the_model_and_its_cards_code_runs(hub, trained, tmp_path):
    directory = shutil.copytree(trained, tmp_path / "local")
    (directory / "customers.csv").write_text("secret")
    push_model(directory)
    assert is_private(hub.created["model"])
    assert set(hub.files) == {path.name for path in trained.iterdir()}
    assert intentspace.load("me/model", exact=True)("will it rain")["intents"] == ["get_weather"]

    card = hub.files["README.md"].decode()
    assert "| set_alarm |  | no |" in card
    snippet = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    script = f"""{snippet}
import runpy, sys
sys.argv[1:] = ["--model", "me/model", "--repo-id", "me/other", "--public"]
runpy.run_path({str(PUSH)!r}, run_name="__main__")
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True, timeout=300)
    assert ast.literal_eval(output) == intentspace.load(trained, exact=True)("play music")["intents"]
    assert not is_private(hub.created["other"])


@pytest.mark.xfail(strict=True, reason="a fine-tuned model's bias for an unseen label gives this text a second intent")
def test_the_cards_example_has_its_own_intent_alone(trained):
    assert intentspace.load(trained, exact=True)("play music")["intents"] == ["play_music"]


@pytest.mark.parametrize("get_owner", [lambda detect: detect, lambda detect: detect.model])
def test_push_to_hub_uploads_our_card(hub, trained, get_owner):
    get_owner(intentspace.load(trained, exact=True)).push_to_hub("me/model", private=True)
    card = ModelCard(hub.files["README.md"].decode())
    assert (card.data.pipeline_tag, "model='me/model'" in card.text) == ("zero-shot-classification", True)
    assert is_private(hub.created["model"])


def test_the_card_names_the_base_model_unless_that_is_a_local_path(default_cache, trained, tmp_path):
    intentspace.train(ROWS[::10], max_steps=1, negative_fraction=0).save_pretrained(tmp_path)
    assert ModelCard.load(tmp_path / "README.md").data.base_model == ENGLISH.encoder
    assert ModelCard.load(trained / "README.md").data.base_model is None


def test_pushing_again_renews_the_card_unless_it_was_edited_on_the_hub(hub, trained, tmp_path):
    directory = shutil.copytree(trained, tmp_path / "local")
    push_model(directory)
    for text in (b"Edited locally.", b"Edited locally again."):
        (directory / "README.md").write_bytes(text)
        push_model(directory)
        assert hub.files["README.md"] == text
    hub.files["README.md"] = b"Edited on the Hub."
    for source in (directory, trained):
        push_model(source)
        assert hub.files["README.md"] == b"Edited on the Hub."


def test_pushing_removes_the_code_of_the_replaced_model_and_no_other_file(hub, trained):
    hub.files |= {
        "config.json": b'{"auto_map": {"AutoModel": "modeling_dir.DirModel"}}',
        "modeling_dir.py": b"from .competition import __name__ as _\nfrom .labels import __name__ as _\n",
        **dict.fromkeys(["competition.py", "labels.py", "handler.py", "LICENSE"], b"old"),
    }
    push_model(trained)
    assert set(hub.files) == {path.name for path in trained.iterdir()} | {"handler.py", "LICENSE"}


def test_the_cached_default_model_loads_from_cache_dir_with_no_request(default_cache, hub):
    detect = intentspace.load(exact=True, cache_dir=default_cache)
    assert detect("stop my order", ["cancel_order", "play_music"])["intents"] == ["cancel_order"]
    assert hub.requests == []


def test_the_default_model_obeys_local_files_only_and_sends_the_token(hub):
    with pytest.raises(OSError, match=ENGLISH.encoder):
        intentspace.load(local_files_only=True)
    assert hub.requests == []
    with pytest.raises(OSError, match=ENGLISH.encoder):
        intentspace.load(token="hf_given")
    assert {authorization for path, authorization in hub.requests if "/resolve/" in path} == {"Bearer hf_given"}


def test_an_unreachable_hub_gives_one_line(unreachable_hub, trained, tmp_path):
    assert "127.0.0.1" in get_error_message("push", "--model", trained, "--repo-id", "me/model")
    assert ENGLISH.encoder in get_error_message("predict", "--labels", "a,b", "hello")
    assert "me/model" in get_error_message("predict", "--model", "me/model", "hello")
    (tmp_path / "rows.csv").write_text("text,label\nhello,greet\nbye,leave\n")
    train = "train", "--train-file", tmp_path / "rows.csv", "--output-dir", tmp_path / "model"
    assert "me/encoder" in get_error_message(*train, "--encoder", "me/encoder")
