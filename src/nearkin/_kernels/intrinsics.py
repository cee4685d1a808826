"""Functions written in vector IR that kernels call like any other."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nearkin._kernels.vectors import (
    F32,
    F64,
    I8,
    I32,
    I64,
    ArrayValue,
    Value,
    bits_in,
    call,
    loop,
    wrap,
)

#: Column j adds into partial sum j % 8. This is part of the distance's definition, so it does
#: not follow the CPU's vector width.
PARTIAL_SUMS = 8


def emits(returns: Any) -> Callable[[Callable[..., Value | int | None]], Any]:
    """Turn a function of wrapped values into one that kernels call."""

    def decorate(emit: Callable[..., Value | int | None]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
            result = emit(*wrap(context, builder, signature.args[0], raws[0]))
            if result is None:
                return context.get_dummy_value()
            return result.raw if isinstance(result, Value) else I64(result)

        def declare(_: Any, *arguments: Any) -> Any:
            return returns(types.StarArgTuple.from_types(arguments)), generate

        declare.__name__, declare.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(declare)

    return decorate


def _read(operands: Sequence[Any], column: Value, lanes: int) -> list[Any]:
    """Give an array's numbers at these columns, and any other operand as it is."""
    return [o.numbers(column, lanes) if isinstance(o, ArrayValue) else o for o in operands]


def over_columns(formula: Callable[..., Value]) -> Any:
    """Make ``formula(norm, *operands)`` a float64 total over columns, in the one fixed order.

    Whole groups of eight columns go to eight partial sums, which are combined by halves. The
    remaining columns follow one by one.
    """

    @functools.wraps(formula)
    def emit(norm: Any, *operands: Any) -> Value:
        def add(total: Value, column: Value, lanes: int) -> list[Value]:
            return [norm.add(total, formula(norm, *_read(operands, column, lanes)))]

        columns = operands[0].shape[0]
        grouped, zeros = columns & -PARTIAL_SUMS, Value(columns.builder, F64(0)).splat(PARTIAL_SUMS)
        (partial,) = loop(grouped >> 3, [zeros], lambda i, s: add(s[0], i << 3, PARTIAL_SUMS))
        whole = partial.reduce(norm.add)
        return loop(columns - grouped, [whole], lambda i, s: add(s[0], grouped + i, 0))[0]

    return emits(types.float64)(emit)


def each_column(formula: Callable[..., Value]) -> Any:
    """Make ``name(out, *operands)`` set ``out[j] = formula(*operands at j)``, in float64."""

    @functools.wraps(formula)
    def emit(out: ArrayValue, *operands: Any) -> None:
        def write(column: Value, lanes: int) -> list[Value]:
            (out.data + column).store(formula(*_read(operands, column, lanes)))
            return []

        columns = operands[0].shape[0]
        loop(columns >> 3, [], lambda i, _: write(i << 3, 8))
        loop(columns & 7, [], lambda i, _: write((columns & -8) + i, 0))

    return emits(types.void)(emit)


@emits(types.float64)
def number(values: ArrayValue, at: Value) -> Value:
    """Return ``values[at]`` as float64."""
    return values.numbers(at)


@emits(types.int64)
def float_bits(value: Value) -> Value:
    """Round to float32 and return its bits, which sort as non-negative floats do."""
    return value.to(F32).view(I32).to(I64)


@emits(types.float64)
def bits_float(bits: Value) -> Value:
    return bits.to(I32).view(F32).to(F64)


@emits(types.int64)
def lowest_bit(mask: Value) -> Value:
    return mask.lowest_bit()


@emits(types.int64)
def per_line(values: ArrayValue) -> int:
    """Return how many elements a cache line holds."""
    return 512 // bits_in(values.data.raw.type.pointee)


@emits(types.void)
def prefetch(values: ArrayValue, at: Value) -> None:
    """Start fetching the cache line of the flat element ``at``."""
    builder = at.builder
    address = Value(builder, builder.bitcast((values.data + at).raw, I8.as_pointer()))
    read, keep, data = (Value(builder, I32(flag)) for flag in (0, 3, 1))
    call("llvm.prefetch.p0", ir.VoidType(), [address, read, keep, data])
