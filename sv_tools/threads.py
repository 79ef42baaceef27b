"""Using the threads that a job was given, for pieces of numpy work that one process must hold together."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sv_tools.runners.array import ALLOCATION_VARIABLES, THREAD_VARIABLES

_MOST_CASE_THREADS = 4


def _thread_limits() -> list[int]:
    """What the scheduler and the user allow. OpenMP's variable may list a count for each level of nesting."""
    counts = (
        os.environ.get(name, "").partition(",")[0] for name in (*ALLOCATION_VARIABLES, "OMP_NUM_THREADS")
    )
    return [int(count) for count in counts if count.strip().isdecimal() and int(count)]


# As given, before `limit_library_threads` sets any variable.
GIVEN_ENVIRONMENT, _LIMITS = dict(os.environ), _thread_limits()


def limit_library_threads() -> None:
    """Parallel work comes from jobs. Each has the threads that its scheduler gave it, and otherwise one."""
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, str(_LIMITS[0] if _LIMITS else 1))


def cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def job_threads() -> int:
    """The executable sets the variable from the job's allocation."""
    return int(os.environ.get("POLARS_MAX_THREADS", "1"))


def case_threads() -> int:
    """For one recording that someone is waiting on: up to four cores, within the scheduler's and the user's
    limits."""
    return min(cores(), _MOST_CASE_THREADS, *_LIMITS)


def threaded_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], most_threads: int = sys.maxsize
) -> Iterator[Result]:
    """As `map`, with the job's threads working ahead."""
    threads = min(job_threads(), most_threads)
    if threads <= 1:
        yield from map(function, items)
        return
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], most_threads: int = sys.maxsize
) -> list[Result]:
    """The function of each item, in order."""
    return list(threaded_map(function, items, most_threads))


def side_by_side[First, Second](
    first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    """Both results, at once if the job has two threads. It pays most where one runs mainly outside Python."""
    tasks: list[Callable[[], Any]] = [first, second]
    first_result, second_result = in_threads(lambda task: task(), tasks)
    return first_result, second_result
