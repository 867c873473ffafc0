"""The optimisation loop, on one device or many, which resumes where it was killed."""

import io
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn
from tqdm import tqdm

from intentspace.backends.hardware import has_accelerator, has_bfloat16
from intentspace.data import atomic_file
from intentspace.training.arguments import TrainingArguments
from intentspace.training.batches import Batch
from modeling_intent.modeling_intent import IntentModel

logger = logging.getLogger(__name__)

VALIDATION_COUNT = 5
SECONDS_BETWEEN_CHECKPOINTS = 60
CHECKPOINT_TIME_FRACTION = 0.01  # of the time: a large model is saved less often


@dataclass(frozen=True)
class Checkpoint:
    """One file with all that an interrupted run needs. `run` identifies the data and settings that wrote it."""

    path: Path
    run: str
    overwrite: bool = False  # another run's file

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()  # on a full disk `torch.save` raises no `OSError`
        torch.save(state | {"run": self.run}, content)
        with atomic_file(self.path) as temporary_path:
            temporary_path.write_bytes(content.getbuffer())

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            run = state["run"]
        except Exception as error:  # unpickling raises all kinds
            if self.overwrite:
                return None
            raise ValueError(f"{self.path}: the checkpoint is corrupt; pass `overwrite` to start again.") from error
        if run != self.run and not self.overwrite:
            raise ValueError(
                f"{self.path}: an unfinished run with other data or settings is here. "
                "Repeat it to finish it, or pass `overwrite`."
            )
        return state if run == self.run else None


def run_training_loop(
    model: IntentModel,
    batches: Iterator[Batch],
    arguments: TrainingArguments,
    validate: Callable[[], float] | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[float]:
    """Train a model from `prepare_model`, keep the weights that `validate` scores highest, and return the losses.

    Every process draws the same batches and takes its shard of each, so the result does not depend on their number.
    """
    accelerator, steps = _create_accelerator(), arguments.max_steps
    if arguments.train_batch_size < accelerator.num_processes:
        raise ValueError(f"`train_batch_size` must be at least the number of processes, {accelerator.num_processes}.")
    is_linear = arguments.lr_scheduler_type == "linear"
    optimizer = _build_optimizer(model, arguments)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: _compute_rate_factor(step, steps) if is_linear else 1.0
    )
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "schedule": schedule}

    progress: dict[str, Any] = {"losses": [], "best_score": float("-inf"), "best_weights": None}
    # Only the first machine has the file.
    (saved,) = broadcast_object_list([checkpoint.load() if checkpoint and accelerator.is_main_process else None])
    if saved:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        progress = saved["progress"]
        logger.info("Resuming at step %d of %d", len(progress["losses"]), steps)
    losses, save_at = progress["losses"], time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    validation_steps = {steps * part // VALIDATION_COUNT for part in range(1, VALIDATION_COUNT + 1)}

    devices = f"{accelerator.num_processes} processes" if accelerator.num_processes > 1 else model.device.type
    logger.info("Training for %d steps on %s, in %s", steps, devices, "bfloat16" if model.autocast_dtype else "float32")
    parallel = accelerator.prepare(model.train())
    quiet = not accelerator.is_main_process or not logger.isEnabledFor(logging.INFO)
    bar = tqdm(
        islice(batches, len(losses), steps), "Training", steps, initial=len(losses), disable=quiet, mininterval=1
    )
    for batch in bar:
        rank, processes = accelerator.process_index, accelerator.num_processes
        torch.manual_seed((arguments.seed * steps + len(losses)) * processes + rank)  # dropout repeats after a resume
        shard = batch._replace(examples=batch.examples[rank::processes])
        weight = len(shard.examples) * processes / len(batch.examples)
        # Within one outer context, the pass over the labels and that over the texts share the cast weights.
        with torch.autocast(
            model.device.type, torch.bfloat16, enabled=arguments.word_vectors and has_bfloat16(model.device)
        ):
            loss = weight * parallel(**_collate_batch(model, shard)).loss
        accelerator.backward(loss)
        if is_linear:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(accelerator.reduce(loss.detach(), "mean").item())
        if not losses[-1] < float("inf"):
            raise ValueError(f"The loss is {losses[-1]} at step {len(losses)}: lower `learning_rate`.")
        bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)

        is_validation_step = len(losses) in validation_steps
        if is_validation_step and validate:
            try:
                score = validate()
            except ValueError as error:  # NaN logits, which the next step's loss would have shown
                raise ValueError(f"Step {len(losses)}: {error} Lower `learning_rate`.") from error
            model.train()
            logger.info("Step %d: validation score %.4f", len(losses), score)
            if score >= progress["best_score"]:
                weights = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
                progress |= {"best_score": score, "best_weights": weights}
        now = time.monotonic()
        if checkpoint and accelerator.is_main_process and (is_validation_step or now > save_at):
            checkpoint.save({name: part.state_dict() for name, part in parts.items()} | {"progress": progress})
            save_at = now + max(SECONDS_BETWEEN_CHECKPOINTS, (time.monotonic() - now) / CHECKPOINT_TIME_FRACTION)

    if progress["best_weights"]:
        model.load_state_dict(progress["best_weights"])
    model.eval()
    return losses


def _create_accelerator() -> Accelerator:
    return Accelerator(
        cpu=not has_accelerator(),
        device_placement=False,
        mixed_precision="no",  # the model applies it to the encoder alone: the head inverts a matrix
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )


def get_device(arguments: TrainingArguments) -> str | torch.device:
    return arguments.device or _create_accelerator().device


def prepare_model(model: IntentModel, arguments: TrainingArguments) -> None:
    """Choose the device and the precision, and what is trained."""
    model.to(get_device(arguments))
    model.autocast_dtype = torch.bfloat16 if has_bfloat16(model.device) and not arguments.word_vectors else None
    model.prototypes.requires_grad_(arguments.prototypes)
    for encoder in filter(None, (model.encoder, model.label_encoder)):
        encoder.get_input_embeddings().requires_grad_(arguments.train_embeddings)
        if model.device.type == "cpu" and not arguments.word_vectors:
            encoder.set_attn_implementation("eager")  # on short texts its backward pass is the faster
        for module in encoder.modules():
            if isinstance(module, nn.Dropout) and arguments.encoder_dropout is not None:
                module.p = arguments.encoder_dropout


def _build_optimizer(model: IntentModel, arguments: TrainingArguments) -> torch.optim.Optimizer:
    head_rate = arguments.head_learning_rate or arguments.learning_rate
    groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "lr": head_rate}]
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            groups[0 if name.startswith(("encoder.", "label_encoder.")) else 1]["params"].append(weight)
    return torch.optim.AdamW(groups, arguments.learning_rate, weight_decay=arguments.weight_decay, fused=True)


def _compute_rate_factor(step: int, steps: int) -> float:
    """Warm up over a twentieth of the steps, then fall to zero."""
    return min((step + 1) / (steps / 20 + 1), (steps - step) / max(steps, 1))


def _collate_batch(model: IntentModel, batch: Batch) -> dict[str, Tensor | tuple]:
    chunks = model.chunker.split_texts(
        [example.text for example in batch.examples],
        keep_blank=True,
        contexts=[example.context for example in batch.examples],
    )
    input_ids, attention_mask = model.pad_chunks(chunks)
    targets = [[label.name in example.intents for label in batch.labels] for example in batch.examples]
    return {
        "input_ids": input_ids,
        "attention_mask": attention_mask,
        "text_index": torch.tensor([chunk.text_index for chunk in chunks], device=model.device),
        "candidate_labels": batch.labels,
        "labels": torch.tensor(targets, device=model.device),
    }
