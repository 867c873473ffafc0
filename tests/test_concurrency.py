"""A detector shared by threads, inherited by a forked process, and pickled."""

import copy
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import intentspace
from intentspace.backends.hardware import has_int8

TEXTS = ["cancel my order", "where is my parcel? I also moved, so update my address", "[SEP] lovely weather"]
LABELS = ["cancel_order", "track_parcel", "change_address", "talk_to_human"]

# The default model, since a tiny one starts no thread pool.
FORK_SCRIPT = f"""
import json, multiprocessing, os, signal, sys, torch, intentspace

def find_intents(detect):
    results = [detect({TEXTS[0]!r}, {LABELS!r}), *detect({TEXTS!r}, {LABELS!r}, return_spans=True)]
    return [[backend.name for backend in detect.backends], [sorted(result["intents"]) for result in results]]

torch.set_num_threads(2)
detect = intentspace.load(device="cpu")
detect({TEXTS!r} * 20, ["first", "label", "set"])
detect({TEXTS[0]!r}, ["first", "label", "set"])
if not (pid := os.fork()):
    signal.alarm(90)
    print(json.dumps(find_intents(detect)), flush=True)
    del detect
    sys.exit()
assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0
if not (pid := os.fork()):
    signal.alarm(90)
    sys.exit()
assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(json.dumps(pool.apply_async(find_intents, [detect]).get(90)))
print(json.dumps(find_intents(detect)))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
def test_a_forked_process_scores_new_labels_and_exits():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    run = subprocess.run([sys.executable, "-c", FORK_SCRIPT], env=environment, capture_output=True, timeout=600)
    assert run.returncode == 0, run.stderr.decode()
    child, pool_worker, parent = map(json.loads, run.stdout.splitlines())
    assert child == pool_worker == parent
    assert ("int8" in parent[0]) == has_int8()
    assert parent[1][0] == ["cancel_order"]


def test_threads_that_share_a_detector_get_the_serial_results(trained):
    detect = intentspace.load(trained, exact=True)
    label_sets = [["play_music", f"label {index % 40}"] for index in range(240)]  # more than the cache holds

    def detect_intents(labels):
        return detect("play some jazz", labels, return_spans=True)

    expected, interval = list(map(detect_intents, label_sets[:40])), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(detect_intents, label_sets)) == expected * 6
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda detect: pickle.loads(pickle.dumps(detect))])
def test_a_used_detector_is_pickled_and_copied(trained, duplicate):
    detect = intentspace.load(trained)
    expected = detect(TEXTS, LABELS, return_spans=True)
    assert duplicate(detect)(TEXTS, LABELS, return_spans=True) == expected
