"""The manual's page from raw logs to a server runs with the default model."""

import json
import re
import shlex
import shutil
from pathlib import Path

from fastapi.testclient import TestClient

from intentspace import server
from intentspace.cli import main
from intentspace.data import read_examples, read_labels_file

ROOT = Path(__file__).parents[1]


def test_the_page_goes_from_raw_logs_to_a_served_router(tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page, responses = (ROOT / "docs/from-logs.md").read_text(), []

    def serve_one_request(load_detector, labels, host, port):
        with TestClient(server.create_app(load_detector(), labels)) as client:
            responses.append(client.post("/", json=json.loads(re.search(r"-d '(.*)'", page)[1])).json())

    monkeypatch.setattr(server, "serve", serve_one_request)
    for language, code in re.findall(r"```(python|sh|bash)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            capfd.readouterr()
            exec(code, {})
            assert capfd.readouterr().out.splitlines() == re.findall(r"^# (.*)", code, re.MULTILINE)
        for command in re.findall(r"^intentspace (.*)", code, re.MULTILINE):
            main(shlex.split(command))

    assert {"rent_bike", "track_order", "reset_password"} <= set(labels := read_labels_file("labels.yml"))
    assert len(labels) == len(read_labels_file("examples/logs/labels.yml"))
    first, second = ({row.text for row in read_examples(path)} for path in ("to-label.csv", "round-2.xlsx"))
    assert (len(first), len(second), first & second) == (40, 20, set())
    report = json.loads(Path("report/report.json").read_text())
    assert report["comparison"] and report["metrics"]["exact_match"] >= 0.75
    assert [response["intents"] for response in responses] == [["track_order"]]
    new_intents = set(read_labels_file("new-intents.yml"))
    assert "reset_password" in new_intents and new_intents <= {"reset_password", "rent_bike"}
    assert sorted(read_examples("checked.csv")) == sorted(read_examples("examples/rows.jsonl"))
