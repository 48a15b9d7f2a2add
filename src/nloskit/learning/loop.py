"""The training loop, on Lightning Fabric."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from nloskit.core.errors import InputError
from nloskit.learning.files import Replacing
from nloskit.learning.run import Run, check_destination, checkpoint_of
from nloskit.learning.task import Batch, Schedule, Task

if TYPE_CHECKING:
    from lightning.fabric import Fabric

_VALIDATIONS = 10
_SECONDS_A_CHECKPOINT = 10.0
_LARGEST_GRADIENT = 1.0
_WEIGHT_DECAY = 1e-4


def fit(
    task: Task,
    schedule: Schedule,
    output: Path,
    *,
    device: torch.device,
    replacing: Replacing,
    command: str,
    progress: Callable[[float], None] | None = None,
    log: Callable[[str], None] | None = None,
) -> dict[str, Any] | None:
    """Train, or resume from the checkpoint beside `output`, and write the best weights there.

    Returns the description of the model, or None in all but the first of several processes.
    """
    check_destination(output)
    fabric = _launch(schedule, device)
    leads = fabric.is_global_zero
    tell = log if log and leads else lambda line: None
    objective = _Objective(task, _is_mixed(schedule.precision, fabric.device)).to(fabric.device)
    optimizer = torch.optim.AdamW(objective.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    run = Run(task, optimizer, output, replacing, command)
    run.resume()
    if run.step:
        tell(f"resuming at step {run.step}")
    shared = fabric.setup_module(objective)

    def validate() -> None:
        scores = _score(fabric, objective, task.validation)
        better = run.note_validation(scores)
        tell(f"step {run.step}, {run.seconds:.0f} s: validation {_listed(scores)}")
        if leads:
            run.write_checkpoint()  # First: a model without a checkpoint counts as finished.
            if better:
                run.write_model()

    if not run.history:
        validate()
    began, saved = time.monotonic() - run.seconds, run.seconds
    with _deferred_signals() as signals:
        while (share := schedule.share(run.step, run.seconds)) < 1:
            optimizer.param_groups[0]["lr"] = schedule.rate_at(run.step, run.seconds)
            optimizer.zero_grad()
            fabric.backward(shared(task.draw(fabric.global_rank, run.step))["loss"])
            if not nn.utils.clip_grad_norm_(objective.parameters(), _LARGEST_GRADIENT).isfinite():
                raise InputError(f"Training diverged at step {run.step}. Lower --rate.")
            optimizer.step()
            run.step += 1
            # Every process must take the same turns, so they share one clock and one signal.
            run.seconds, stopped = _mean(fabric, [time.monotonic() - began, len(signals)])
            done = schedule.share(run.step, run.seconds)
            if int(done * _VALIDATIONS) > int(share * _VALIDATIONS):
                validate()
            elif leads and (stopped or run.seconds > saved + _SECONDS_A_CHECKPOINT):
                run.write_checkpoint()
                saved = run.seconds
            if stopped:
                tell(f"stopped at step {run.step}; the same command resumes")
                fabric.barrier()
                signals.append(signal.SIGTERM)
                break
            if progress and leads:
                progress(done)
    if run.history[-1]["step"] < run.step:
        validate()
    task.network.load_state_dict(run.best)
    scores = _score(fabric, objective, task.test)
    tell(f"test: {_listed(scores)}")
    if not leads:
        return None
    description = run.write_model(scores)
    checkpoint_of(output).unlink()
    return description


class _Objective(nn.Module):
    """The whole loss as one module, so that it may call the network several times a step."""

    def __init__(self, task: Task, mixed: bool) -> None:
        super().__init__()
        self.network, self.losses, self.mixed = task.network, task.losses, mixed

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        device = next(self.parameters()).device
        batch = {name: values.to(device) for name, values in batch.items()}
        # Fabric's own mixed precision would round the targets too.
        with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed and self.training):
            return self.losses(self.network, batch)


def _launch(schedule: Schedule, device: torch.device) -> "Fabric":
    try:
        from lightning.fabric import Fabric
    except ImportError:
        raise InputError("Training needs Lightning: pip install 'nloskit[train]'.") from None

    logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
    devices: int | list[int] = schedule.processes
    if device.type == "cuda":
        devices = [(device.index or 0) + k for k in range(schedule.processes)]
        if devices[-1] >= torch.cuda.device_count():
            raise InputError(f"There is no GPU cuda:{devices[-1]} here. Lower --processes.")
    several = schedule.processes * schedule.machines > 1
    fabric = Fabric(
        accelerator=device.type,
        devices=devices,
        num_nodes=schedule.machines,
        strategy="ddp" if several else "auto",
    )
    fabric.launch()
    return fabric


def _is_mixed(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@torch.no_grad()
def _score(fabric: "Fabric", objective: nn.Module, batches: Iterable[Batch]) -> dict[str, float]:
    """Return the mean of each loss, in full precision, as the model will be used."""
    objective.eval()
    rows = [objective(batch) for batch in batches]
    objective.train()
    means = [sum(float(row[name]) for row in rows) / len(rows) for name in rows[0]]
    return dict(zip(rows[0], _mean(fabric, means), strict=True))


def _mean(fabric: "Fabric", values: list[float]) -> list[float]:
    total: Any = fabric.all_reduce(torch.tensor(values, dtype=torch.float64), reduce_op="sum")
    return (total / fabric.world_size).tolist()


def _listed(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in scores.items())


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect interrupts in a list, and deliver the first at the end of the block."""
    caught: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    handlers = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in numbers}
    try:
        yield caught
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        raise KeyboardInterrupt if caught[0] == signal.SIGINT else SystemExit(128 + caught[0])
