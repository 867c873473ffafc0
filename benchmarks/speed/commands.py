"""The sections that run the commands as processes."""

import asyncio
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product
from statistics import median
from time import perf_counter, sleep

import aiohttp
import numpy as np
import psutil

from benchmarks.runs import Metrics
from benchmarks.speed.workload import (
    add_unit,
    get_labels,
    get_temporary_path,
    load_detector,
    load_system,
    measure_rates,
    sample_texts,
    time_call,
    train_compact_model,
)

COMMAND = [sys.executable, "-m", "intentspace"]
CLIENT_COUNT = 32
LONG_CLIENT_COUNT, LONG_REQUEST_UTTERANCES, CONTENTION_SECONDS = 2, 500, 8


def time_server(scale: float = 1) -> Metrics:
    """The server, with clients on the same machine that send one text a request."""
    (batch_rate,) = measure_rates({"": (load_system(), 1500 * scale)}).values()
    with subprocess.Popen([*COMMAND, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr or () if line.startswith("Listening")).split()[-1]
            rate, alone, contended = asyncio.run(_load_server(url, scale))
        finally:
            process.terminate()
    return {
        f"{CLIENT_COUNT} clients, requests/s": rate,
        f"{CLIENT_COUNT} clients over batch throughput": rate / batch_rate,
        "A short request alone, median, ms": 1000 * alone,
        "A short request beside long ones, 99th percentile, ms": 1000 * contended,
        "That over its time alone": contended / alone,
    }


async def _load_server(url: str, scale: float) -> tuple[float, float, float]:
    """Return the requests a second, a short request's median time alone, and its 99th percentile beside long ones."""

    async def run_client(texts: Iterable[str]) -> list[float]:
        latencies = []
        for text in texts:
            start = perf_counter()
            async with session.post(url, json={"inputs": text, "parameters": parameters}) as response:
                await response.read()
            latencies.append(perf_counter() - start)
        return latencies

    def generate_until(deadline: float, utterances: int) -> Iterator[str]:
        yield from sample_texts(1, utterances)
        while perf_counter() < deadline:
            yield from sample_texts(1, utterances)

    parameters = {"candidate_labels": get_labels()}
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        alone = median(await run_client(sample_texts(200 * scale)))
        texts = sample_texts(3000 * scale)
        unsent, start = iter(texts), perf_counter()
        await asyncio.gather(*(run_client(unsent) for _ in range(CLIENT_COUNT)))
        rate, deadline = len(texts) / (perf_counter() - start), perf_counter() + CONTENTION_SECONDS * scale
        lengths = [*[LONG_REQUEST_UTTERANCES] * LONG_CLIENT_COUNT, 1]
        *_, contended = await asyncio.gather(*(run_client(generate_until(deadline, length)) for length in lengths))
    return rate, alone, np.percentile(contended, 99)


def time_startup(scale: float = 1) -> Metrics:
    """From a new process to its exit."""
    environment = os.environ | {"HF_ASSETS_CACHE": str(get_temporary_path("assets"))}

    def time_command(*command: str, repeats: float = 3 * scale) -> float:
        options = {"check": True, "capture_output": True, "env": environment}
        return median(time_call(subprocess.run, command, **options) for _ in range(math.ceil(repeats)))

    predict = [*COMMAND, "predict", "--labels", ",".join(get_labels()), *sample_texts(1)]
    load = [sys.executable, "-c", "import intentspace; intentspace.load(device='cpu')"]
    baseline = time_command(sys.executable, "-c", "import sentence_transformers")
    seconds = {
        "`predict` on one text, with an empty cache": time_command(*predict, repeats=1),
        "`load`, which waits for the conversion that this starts": time_command(*load, repeats=1),
        "`predict` on one text": time_command(*predict),
    }
    others = {"`import sentence_transformers`": baseline, "`intentspace --help`": time_command(*COMMAND, "--help")}
    return add_unit(others | seconds, "s") | {f"{name}, over the import": x / baseline for name, x in seconds.items()}


def measure_memory(scale: float = 1) -> Metrics:
    """Peak memory of `predict`, with the compact model on texts of two words."""
    load_detector(model := train_compact_model(scale))  # so that neither run converts it
    words = sorted({word for text in sample_texts(20_000) for word in text.split() if word.isalpha() and len(word) < 6})
    path, megabytes = get_temporary_path("rows.jsonl"), {}
    for row_count in (round(100_000 * scale), round(1_000_000 * scale)):
        texts = islice(map(" ".join, product(words, repeat=2)), row_count)
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        command = [*COMMAND, "predict", "--model", str(model), "--input", str(path)]
        megabytes[f"{row_count:,} rows"] = _measure_peak_bytes(command) / 1e6
    return add_unit(megabytes, "MB")


def _measure_peak_bytes(command: list[str]) -> int:
    """Sampled, since the kernel's own figure starts from the peak of the parent."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        sleep(0.05)
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak
