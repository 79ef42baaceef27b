"""Using the threads that a job was given, for pieces of numpy work that one process must hold together."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from sv_tools.errors import Item, Result


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The function of each item, in order. The executable sets the variable from the job's allocation."""
    threads = int(os.environ.get("POLARS_MAX_THREADS", "1"))
    if threads == 1:
        return list(map(function, items))
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)
