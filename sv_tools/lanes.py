"""Instructions that numba lacks, for compiled code: vectors of LANES numbers, and prefetching.

numba vectorises only long inner loops, whose data then outgrow the fastest cache. What `load` gives stays in
registers, and has +, − and × with its like or with a single-precision number. LLVM fits it to the processor.
No index is checked. numba's cache does not notice a change to this file, so clear it after one.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_PLACES = ir.VectorType(cgutils.int32_t, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES_TYPE = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A definition takes numba's typing context and the arguments' types, and compiled code calls it with the
    arguments alone."""
    return cast(Callable[..., Any], intrinsic(definition))


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _PLACES([0] * LANES))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    operands = [(_LANES_TYPE, _LANES_TYPE), (_LANES_TYPE, types.float32), (types.float32, _LANES_TYPE)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_as_vector(builder, value) for value in arguments))

    type_callable(operation)(lambda _: lambda left, right: _LANES_TYPE if (left, right) in operands else None)
    for pair in operands:
        lower_builtin(operation, *pair)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Of the LANES entries from array.flat[index]."""
    assert kind.layout == "C"
    entries = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(entries, [index]), vector.as_pointer())


@_instruction
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """load(array, index): array.flat[index : index + LANES]."""
    assert array.dtype == types.float32

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return _LANES_TYPE(array, types.intp), generate


@_instruction
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """store(array, index, value): array.flat[index : index + LANES] = value."""
    assert array.dtype == types.float32

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, *arguments[:2])
        builder.store(_as_vector(builder, arguments[2]), address, align=1)

    return types.void(array, types.intp, value if value == _LANES_TYPE else types.float32), generate


@_instruction
def transpose(typing_context: Any, source: Any, source_place: Any, target: Any, target_place: Any) -> Any:
    """transpose(source, (a, s), target, (b, t)): target.flat[b + i t + j] = source.flat[a + j s + i], for i
    and j below LANES. The entries may be of any one type."""
    assert source.dtype == target.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row_addresses(kind: Any, array: Any, place: Any) -> list[Any]:
            start, stride = cgutils.unpack_tuple(builder, place)
            starts = [builder.add(start, builder.mul(stride, stride.type(row))) for row in range(LANES)]
            return [_address(context, builder, kind, array, index) for index in starts]

        rows = [builder.load(address, align=1) for address in row_addresses(source, *arguments[:2])]
        # Each round interleaves the upper half of the rows with the lower, which moves one bit of an index.
        half = LANES // 2
        orders = [[begin + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for begin in (0, half)]
        for _ in range(half.bit_length()):
            rows = [
                builder.shuffle_vector(upper, lower, _PLACES(order))
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for order in orders
            ]
        for row, address in zip(rows, row_addresses(target, *arguments[2:]), strict=True):
            builder.store(row, address, align=1)

    place = types.UniTuple(types.intp, 2)
    return types.void(source, place, target, place), generate


@_instruction
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """prefetch(array, index) starts to bring array.flat[index] into the cache, and does not wait for it. An
    index out of bounds does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        for_reading, in_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, for_reading, in_all_caches, as_data])

    return types.void(array, types.intp), generate
