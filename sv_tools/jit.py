"""numba with the project's options, keeping each function's type."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys


class _Cache(FunctionCache):
    """Before numba looks in its cache, it loads all that it would need to compile, which takes a third of a
    second. Compiled code needs only the runtime, and the compiler loads the rest if it is called."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def compiled[F: Callable[..., Any]](function: F) -> F:
    # Reordered sums let loops use vector instructions; infinities must keep their meaning.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
    options["nogil"] = True  # so that a job notices its launcher's end during a long loop
    dispatcher: Any = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write: a read-only install with no home folder
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A part of a compiled function. Otherwise numba compiles it both alone and within its caller."""
    return cast(F, numba.njit(inline="always")(function))
