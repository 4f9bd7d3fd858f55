"""Sharing the CPU's cores: among jobs if there are several, or else within each network."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from operator import length_hint
from os import getpid
from typing import TypeVar

from synpo_ros.devices import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")

_DEFAULT_THREADS = 4  # the networks are too small to gain from more
_here = threading.local()


def thread_count(setting: int) -> int:
    """What the `threads` setting comes to."""
    return setting or min(usable_cores(), _DEFAULT_THREADS)


def is_one_of_several() -> bool:
    """Whether this thread is running a job of `side_by_side`, and so has one core only."""
    return getattr(_here, "busy", False)


@cache
def _pool(helpers: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked one inherits no threads."""
    return ThreadPoolExecutor(helpers, "synpo")


def side_by_side(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """`map`, on this thread and others. Kernels and networks release the interpreter's lock.

    Lazy jobs are made one at a time and in order, while earlier ones run.
    """
    count = min(threads, length_hint(jobs, threads))
    if count < 2 or is_one_of_several():
        return [work(job) for job in jobs]
    waiting, turn, results = enumerate(jobs), threading.Lock(), {}

    def next_job() -> tuple[int, Job] | None:
        with turn:
            return next(waiting, None)

    def take_jobs() -> None:
        _here.busy = True
        try:
            for index, job in iter(next_job, None):
                results[index] = work(job)
        finally:
            _here.busy = False

    helpers = [_pool(threads - 1, getpid()).submit(take_jobs) for _ in range(count - 1)]
    take_jobs()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(results))]
