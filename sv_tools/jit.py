"""numba with the project's options, keeping each function's type; and one instruction that it lacks."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic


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


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """prefetch(array, index), in compiled code, starts to bring an entry of a contiguous array into the cache
    and does not wait for it. An index out of bounds does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        entries = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(entries, [arguments[1]]), cgutils.voidptr_t)
        for_reading, in_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, for_reading, in_all_caches, as_data])

    return types.void(array, types.intp), generate


prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
