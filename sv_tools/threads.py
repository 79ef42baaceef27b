"""Using the threads that a job was given, for pieces of numpy work that one process must hold together."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from sv_tools.errors import Item, Result


def job_threads() -> int:
    """The executable sets the variable from the job's allocation."""
    return int(os.environ.get("POLARS_MAX_THREADS", "1"))


def case_threads() -> int:
    """For one recording that someone is waiting on: up to four of the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 4)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The function of each item, in order."""
    threads = job_threads()
    if threads == 1:
        return list(map(function, items))
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)
