"""Dynamic batching, with one queue for each order of magnitude of request size."""

import asyncio
from bisect import bisect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from intentspace.server.monitoring import ServerMetrics

type Detector = Callable[..., Any]
type Result = dict[str, Any]

QUEUE_BOUNDARIES = (1_000, 10_000, 100_000)  # characters
MAX_QUEUE_LENGTH = 256  # requests
BATCH_CHARACTERS = 16_000
TEXT_OVERHEAD = 16  # the fixed cost of a text, in characters
LABEL_COST = 0.1  # of a label's character, relative to a text's: encoded label sets are cached


@dataclass(eq=False)
class Job:
    """One request. Jobs with equal `options`, the detector's keyword arguments, can share a batch."""

    texts: list[str]
    contexts: list[list[str]]  # the earlier turns of each text
    options: dict[str, Any]
    label_characters: int = 0
    results: list[Result] = field(default_factory=list)
    future: asyncio.Future[list[Result]] = field(default_factory=asyncio.Future)

    def count_characters(self, index: int) -> int:
        return sum(TEXT_OVERHEAD + len(text) for text in (self.texts[index], *self.contexts[index]))


class Batcher:
    """Scores each queue in its own thread, so that a short request never waits for a long one."""

    def __init__(self, detect: Detector, metrics: ServerMetrics) -> None:
        self.queues = [BatchQueue(detect, metrics) for _ in range(len(QUEUE_BOUNDARIES) + 1)]
        metrics.queued_requests.set_function(lambda: sum(not job.future.done() for q in self.queues for job in q.jobs))

    def submit(self, job: Job) -> asyncio.Future[list[Result]]:
        """Enqueue `job`, or raise `asyncio.QueueFull`. Cancelling the returned future drops its unscored texts."""
        size = sum(map(job.count_characters, range(len(job.texts)))) + LABEL_COST * job.label_characters
        self.queues[bisect(QUEUE_BOUNDARIES, size)].put(job)
        return job.future


class BatchQueue:
    """Runs one detector call at a time. The jobs that arrive during a call form the next batch."""

    def __init__(self, detect: Detector, metrics: ServerMetrics) -> None:
        self.detect, self.metrics = detect, metrics
        self.jobs: list[Job] = []
        self.executor = ThreadPoolExecutor(1)
        self.worker: asyncio.Task[None] | None = None

    def put(self, job: Job) -> None:
        if len(self.jobs) >= MAX_QUEUE_LENGTH and len(self._prune_jobs()) >= MAX_QUEUE_LENGTH:
            raise asyncio.QueueFull
        self.jobs.append(job)
        if self.worker is None or self.worker.done():
            self.worker = asyncio.create_task(self._process_jobs())

    def _prune_jobs(self) -> list[Job]:
        self.jobs = [job for job in self.jobs if not job.future.done()]
        return self.jobs

    async def _process_jobs(self) -> None:
        while self._prune_jobs():
            batch = self._select_batch()
            await self._score_batch(batch)
            self.jobs.sort(key=batch.__contains__)  # round robin: partly scored jobs move to the back

    def _select_batch(self) -> dict[Job, slice]:
        """The next texts of the first job and of the jobs with its options, until `BATCH_CHARACTERS` is reached."""
        batch, character_count = {}, 0
        for job in self.jobs:
            if character_count < BATCH_CHARACTERS and job.options == self.jobs[0].options:
                start = stop = len(job.results)
                while stop < len(job.texts) and character_count < BATCH_CHARACTERS:
                    character_count += job.count_characters(stop)
                    stop += 1
                batch[job] = slice(start, stop)
        return batch

    async def _score_batch(self, batch: dict[Job, slice]) -> None:
        texts = [text for job, rows in batch.items() for text in job.texts[rows]]
        call = partial(self.detect, texts, **next(iter(batch)).options)
        if any(contexts := [turns for job, rows in batch.items() for turns in job.contexts[rows]]):
            call = partial(call, context=contexts)
        try:
            results = await asyncio.get_running_loop().run_in_executor(self.executor, call)
        except Exception as error:
            for job, rows in batch.items():
                if job.future.done():
                    continue
                if len(batch) == 1:
                    job.future.set_exception(error)
                else:  # retry separately, so that only the job that caused the error fails
                    await self._score_batch({job: rows})
            return
        self.metrics.record_batch(results)
        remaining_results = iter(results)
        for job, rows in batch.items():
            job.results += islice(remaining_results, rows.stop - rows.start)
            if len(job.results) == len(job.texts) and not job.future.done():
                job.future.set_result(job.results)
