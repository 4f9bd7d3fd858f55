"""The one training loop, for every method."""

import atexit
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import cv2
import numpy as np
import torch
import torch.distributed
from rich import progress as bars
from rich.console import Console
from torch import nn
from torch.utils.data import DataLoader, Dataset

from synpo_ros.devices import all_cores, resolve_device, usable_cores
from synpo_ros.errors import SynpoError
from synpo_ros.training.allocator import keep_freed_memory
from synpo_ros.training.checkpoint import Checkpoint, Learner
from synpo_ros.training.precision import MixedPrecision, fast_dtype

# Batches that share renders lie a multiple of this many steps apart. A worker makes every n-th
# batch and n divides this number, so the worker that needs a render again is the one that has it.
REUSE_STRIDE = 12
_LOG_LINES = 10  # where there is no terminal to draw a bar on


class TrainingTask(Protocol):
    """What a method has to say about its training."""

    @property
    def network(self) -> nn.Module: ...

    @property
    def steps(self) -> int: ...

    def batch(self, step: int) -> dict[str, np.ndarray]:
        """A pure function of the task's seed and `step`. It runs in workers, and may cache."""

    def loss(self, network: nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """Call `network` once, on one NCHW tensor; it returns float32."""

    def optimisers(self) -> list[torch.optim.Optimizer]: ...

    def rate(self, step: int) -> float:
        """The factor on the optimisers' base rates."""


def warm_then_decay(step: int, steps: int) -> float:
    """A rate that rises over the first 3% of the steps, holds, and falls over the last 60%."""
    return min((step + 1) / (0.03 * steps), 1.0, (steps - step) / (0.6 * steps))


def is_leader() -> bool:
    """Under torchrun, only one process prints and writes files."""
    return int(os.environ.get("RANK", 0)) == 0


def leader_says(answer: bool) -> bool:
    """The leader's answer in every process, so that all of them go on or stop together."""
    answers = [answer]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.broadcast_object_list(answers)
    return answers[0]


def fit(
    task: TrainingTask,
    device: str = "auto",
    *,
    title: str = "Training",
    checkpoint: Checkpoint | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> list[float]:
    """Train `task.network` in place, leave it on the CPU in eval mode, and return the losses.

    Under torchrun each of N processes takes every Nth batch and their gradients are averaged: the
    same images, in batches N times as large.

    Args:
        checkpoint: Resumed if it exists. The caller deletes it once the model is safely written.
        workers: The most processes that make batches; by default, what the cores allow.
    """
    where = torch.device(resolve_device(device))
    keep_freed_memory()
    rank, processes = _join_processes(where)
    network = task.network.to(where, memory_format=torch.channels_last).train()  # type: ignore
    scaler = torch.amp.GradScaler(where.type, enabled=fast_dtype(where) == torch.float16)
    learner = Learner(network, task.optimisers(), scaler)
    rates = [(group, group["lr"]) for each in learner.optimisers for group in each.param_groups]
    first = checkpoint.resume(learner) if checkpoint else 0
    runner: nn.Module = MixedPrecision(network, where)
    if processes > 1:
        _check_same_start(first, where)
        runner = nn.parallel.DistributedDataParallel(runner)

    steps = range(first, task.steps, processes)
    workers, threads = _share_cores(where, workers)
    batches = _load(task, [(step + rank) % task.steps for step in steps], workers, where)
    losses: list[float] = []
    saved_at = time.monotonic()
    with _torch_threads(threads), _progress(title, first, task.steps, quiet) as report:
        for step, batch in zip(steps, batches, strict=True):
            for group, base in rates:
                group["lr"] = base * task.rate(step)
            losses.append(_learn(task, runner, learner, batch))
            done = min(step + processes, task.steps)
            report(done, losses)
            due = checkpoint and time.monotonic() - saved_at >= checkpoint.interval
            if checkpoint and rank == 0 and (due or done == task.steps):
                checkpoint.save(learner, done)
                saved_at = time.monotonic()
    network.zero_grad()
    network.to("cpu", memory_format=torch.contiguous_format).eval()
    return losses


def _learn(
    task: TrainingTask, runner: nn.Module, learner: Learner, batch: dict[str, torch.Tensor]
) -> float:
    learner.network.zero_grad()
    loss = task.loss(runner, batch)
    learner.scaler.scale(loss).backward()
    if not math.isfinite(value := loss.item()):
        raise SynpoError("training diverged: the loss is not finite. Try another --seed")
    _match_strides(learner.network)
    for optimiser in learner.optimisers:
        learner.scaler.step(optimiser)
    learner.scaler.update()
    return value


def _match_strides(network: nn.Module) -> None:
    """Fused optimisers on CUDA may insist that a gradient has exactly the strides of its weight.

    Autograd does not see to that along a dimension of size one, as in a 1x1 convolution.
    """
    for weight in network.parameters():
        if weight.grad is not None and weight.grad.stride() != weight.stride():
            weight.grad = torch.empty_like(weight).copy_(weight.grad)


def _join_processes(device: torch.device) -> tuple[int, int]:
    """This process's rank, and how many torchrun started."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, 1
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(torch.distributed.destroy_process_group)
    return torch.distributed.get_rank(), torch.distributed.get_world_size()


def _check_same_start(first: int, device: torch.device) -> None:
    extremes = torch.tensor([first, -first], device=device)
    torch.distributed.all_reduce(extremes, torch.distributed.ReduceOp.MAX)
    if extremes.sum() != 0:
        raise SynpoError(
            "the machines do not see the same checkpoint: copy it to each, or share its folder"
        )


def _share_cores(device: torch.device, workers: int | None) -> tuple[int, int]:
    """How many processes make batches, and how many threads learn from them."""
    cores = usable_cores()
    if device.type == "cuda" and "LOCAL_WORLD_SIZE" in os.environ:
        # torchrun sets OMP_NUM_THREADS=1 by itself, and one core cannot feed a GPU.
        cores = max(all_cores() // int(os.environ["LOCAL_WORLD_SIZE"]), 1)
    counts = [0, *(n for n in range(1, REUSE_STRIDE + 1) if REUSE_STRIDE % n == 0)]
    if workers is None and device.type == "cuda":
        # Rounded up, since a GPU waits for its batches and no core should be idle.
        workers = next((n for n in counts if n >= cores - 1), REUSE_STRIDE)
    most = cores // 2 if workers is None else workers
    workers = max(n for n in counts if n <= most)
    return workers, max(cores - workers, 1)


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _Batches(Dataset):
    def __init__(self, task: TrainingTask) -> None:
        self.task = task

    def __getitem__(self, step: int) -> dict[str, np.ndarray] | SynpoError:
        try:
            return self.task.batch(step)
        except SynpoError as error:  # raised in a worker, it would gain a traceback as its text
            return error


def _load(
    task: TrainingTask, steps: list[int], workers: int, device: torch.device
) -> Iterator[dict[str, torch.Tensor]]:
    options: dict[str, Any] = {}
    if workers:
        options = {
            "multiprocessing_context": "fork",  # workers inherit the task and compiled kernels
            "worker_init_fn": lambda _: cv2.setNumThreads(0),
            "prefetch_factor": 4,
        }
        # Tensors travel through shared memory, of which a container may have only 64 MB.
        if not os.path.isdir("/dev/shm") or shutil.disk_usage("/dev/shm").free < workers * 2**28:
            options["collate_fn"] = lambda arrays: arrays
    loader = DataLoader(_Batches(task), None, sampler=steps, num_workers=workers, **options)
    for batch in loader:
        if isinstance(batch, SynpoError):
            raise batch
        yield {name: torch.as_tensor(array).to(device) for name, array in batch.items()}


@contextmanager
def _progress(
    title: str, first: int, steps: int, quiet: bool
) -> Iterator[Callable[[int, list[float]], None]]:
    console = Console(stderr=True, quiet=quiet or not is_leader(), markup=False, highlight=False)
    if first:
        console.print(f"{title}: resuming at step {first} of {steps}")
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("loss {task.fields[loss]:.3f}"),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        auto_refresh=False,  # a drawing thread could hold a lock while the workers fork
        disable=not console.is_terminal,
    )
    task = bar.add_task(title, total=steps, completed=first, loss=math.nan)
    started = drawn_at = time.monotonic()
    lines = first * _LOG_LINES // max(steps, 1)

    def report(done: int, losses: list[float]) -> None:
        nonlocal drawn_at, lines
        now, loss = time.monotonic(), float(np.mean(losses[-50:]))
        if console.is_terminal and (now - drawn_at > 0.25 or done == steps):
            bar.update(task, completed=done, loss=loss, refresh=True)
            drawn_at = now
        elif not console.is_terminal and done * _LOG_LINES // steps > lines:
            lines = done * _LOG_LINES // steps
            left = (now - started) * (steps - done) / (done - first)
            console.print(f"{title}: {done / steps:.0%}, loss {loss:.3f}, {left:.0f} s left")

    with bar:
        yield report
