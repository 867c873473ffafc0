"""A run is one call of a function that returns metrics. `results/runs.jsonl` has the last result of each."""

import hashlib
import inspect
import json
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Self, TypedDict

import torch
from filelock import FileLock

from intentspace.data import atomic_file

ROOT = Path(__file__).parents[1]
RECORDS_PATH = ROOT / "benchmarks" / "results" / "runs.jsonl"
LOCK_DIRECTORY = ROOT / "build" / "benchmark-locks"
CPU_FEATURES = ("avx2", "avx512_vnni", "avx_vnni", "amx_int8", "avx512_bf16", "amx_bf16", "dot")

type Metrics = dict[str, float]
type Records = dict[str, Record]  # by `Run.key`


class Record(TypedDict):
    run: str
    commit: str
    machine: str
    metrics: Metrics


class Run:
    """The call `function(**arguments)`. Its `key` is that call as text, without the arguments that are defaults."""

    def __init__(self, function: Callable[..., Metrics], /, **arguments: Any) -> None:
        defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
        self.function = function
        self.arguments = {name: value for name, value in sorted(arguments.items()) if value != defaults.get(name)}
        self.key = f"{function.__name__}({', '.join(f'{name}={x!r}' for name, x in self.arguments.items())})"
        self.seed = arguments.get("seed", defaults.get("seed", 0))

    def replace(self, **arguments: Any) -> Self:
        return type(self)(self.function, **self.arguments | arguments)

    def vary_seed(self, count: int) -> list[Self]:
        """This run with `count` consecutive seeds. Only the first draws a `picture`."""
        return [self, *(self.replace(seed=self.seed + offset, picture=None) for offset in range(1, count))]


def read_records() -> Records:
    return {x["run"]: x for x in map(json.loads, RECORDS_PATH.read_text(encoding="utf-8").splitlines())}


def update_records(update: Callable[[Records], Records]) -> None:
    """Rewrite the file under a lock, so that several processes can record at once. Sorted lines merge well in git."""
    with get_lock("records"):
        lines = [json.dumps(record) + "\n" for _, record in sorted(update(read_records()).items())]
        with atomic_file(RECORDS_PATH) as temporary_path:
            temporary_path.write_text("".join(lines), encoding="utf-8")


def record_run(run: Run) -> Metrics:
    """Measure `run`, and add or replace its record."""
    commit = get_commit()
    metrics = {name: round(float(value), 4) for name, value in run.function(**run.arguments).items()}
    record = Record(run=run.key, commit=commit, machine=describe_machine(), metrics=metrics)
    update_records(lambda records: records | {run.key: record})
    return metrics


def get_lock(name: str) -> FileLock:
    return FileLock(LOCK_DIRECTORY / _hash_text(name))


@cache
def get_commit() -> str:
    """HEAD, followed by `+` and a hash of the uncommitted changes to code and weights, if there are any."""
    commit, diff = (
        subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()
        for arguments in (["rev-parse", "--short=8", "HEAD"], ["diff", "HEAD", "--", "*.py", "intentspace"])
    )
    return f"{commit}+{_hash_text(diff)[:8]}" if diff else commit


def describe_machine() -> str:
    capabilities = torch.cpu.get_capabilities()
    features = ", ".join(filter(capabilities.get, CPU_FEATURES))
    return f"{capabilities.get('cpu_name')} ({features}), threads: {torch.get_num_threads()}"


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
