"""numba with the project's options, keeping each function's type."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    # Reordered sums let loops use vector instructions; infinities must keep their meaning.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
    options["nogil"] = True  # so that a job notices its launcher's end during a long loop
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # nowhere to write a cache: a read-only install with no home folder
        return cast(F, numba.njit(**options)(function))
