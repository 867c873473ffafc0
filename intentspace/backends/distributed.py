"""Spreads prediction over the processes of `accelerate launch`."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object

from intentspace.backends.hardware import has_accelerator
from modeling_intent.decision import Result
from modeling_intent.pipeline_intent import IntentPipeline

ROWS_PER_PROCESS = 1024


def get_distributed_state() -> PartialState:
    """Join the other processes, if there are any. On a CPU they connect only when asked for it by name."""
    return PartialState(cpu=not has_accelerator())


def destroy_process_group() -> None:
    """End together. A process that exits with its connections open can abort, and fail a run that had succeeded."""
    state = get_distributed_state()
    state.wait_for_everyone()
    gc.collect()  # the trainer's wrappers still hold the process group
    state.destroy_process_group()


def detect_sharded(
    detect: IntentPipeline, texts: Iterable[str], context: Iterable[Sequence[str]] | None = None, **options: Any
) -> Iterator[Result]:
    """Yield one result for each text, in order, on every process. Each process computes only its shard."""
    state = get_distributed_state()
    if state.num_processes == 1:
        yield from detect(iter(texts), context=context, **options)
        return
    remaining = zip(texts, repeat(()) if context is None else context, strict=False)
    while chunk := list(islice(remaining, ROWS_PER_PROCESS * state.num_processes)):
        start, end = (len(chunk) * (state.process_index + edge) // state.num_processes for edge in (0, 1))
        shard = chunk[start:end]
        yield from gather_object(detect([text for text, _ in shard], context=[turns for _, turns in shard], **options))
