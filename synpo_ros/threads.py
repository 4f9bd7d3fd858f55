"""Sharing the CPU's cores: among jobs if there are several, or else within each network."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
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


def side_by_side(work: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    """`map`, on this thread and others. Kernels and networks release the interpreter's lock."""
    if min(threads, len(jobs)) < 2 or is_one_of_several():
        return [work(job) for job in jobs]
    waiting, results = iter(range(len(jobs))), {}

    def take_jobs() -> None:
        _here.busy = True
        try:
            for index in waiting:
                results[index] = work(jobs[index])
        finally:
            _here.busy = False

    helpers = [_pool(threads - 1, getpid()).submit(take_jobs) for _ in jobs[1:threads]]
    take_jobs()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(jobs))]
