"""Functions written in vector IR that kernels call like any other."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.extending import intrinsic

from nearkin._kernels.ir.values import (
    F32,
    F64,
    I32,
    I64,
    ArrayValue,
    Value,
    bits_in,
    loop,
    repeat,
    wrap,
)

#: Column j adds into partial sum j % 8. This is part of the distance's definition, so it does
#: not follow the CPU's vector width.
PARTIAL_SUMS = 8


def emits_ir(returns: Any) -> Callable[[Callable[..., Value | int | None]], Any]:
    """Let kernels call a function that emits IR. It gets their arguments wrapped (see ``wrap``)."""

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


def sum_columns(
    formula: Callable[..., Value], norm: Any, rows: list[list[Any]], later: Sequence[Any] = ()
) -> Value:
    """Total ``formula(norm, *operands)`` over columns in float64, in the one fixed order.

    Whole groups of eight columns go to eight partial sums, which are combined by halves. The
    remaining columns follow one by one. ``rows`` has the operands of each lane of the result.
    The ``later`` arrays, which the caller needs next, are prefetched meanwhile.
    """

    def add_group(group: Value, partials: list[Value]) -> list[Value]:
        for array in later:
            (array.data + (group << 3)).prefetch()
        terms = [formula(norm, *_read(row, group << 3, PARTIAL_SUMS)) for row in rows]
        return [norm.emit_add(partial, term) for partial, term in zip(partials, terms, strict=True)]

    def add_groups(_: Value, __: list[Value]) -> list[Value]:
        partials = repeat(grouped >> 3, [zero.splat(PARTIAL_SUMS)] * len(rows), add_group)
        return [Value.of([partial.reduce(norm.emit_add) for partial in partials])]

    def add_column(i: Value, total: list[Value]) -> list[Value]:
        each = zip(*(_read(row, grouped + i, 0) for row in rows), strict=True)
        return [norm.emit_add(total[0], formula(norm, *(x[0] and Value.of(x) for x in each)))]

    columns = rows[0][0].shape[0]
    grouped, zero = columns & -PARTIAL_SUMS, Value(columns.builder, F64(0))
    whole = loop(grouped.at_most(1), [Value.of([zero] * len(rows))], add_groups)
    return loop(columns - grouped, whole, add_column)[0]


def over_columns(formula: Callable[..., Value]) -> Any:
    """Turn a formula for one column into a function that kernels call, which sums it over a row."""

    @functools.wraps(formula)
    def emit(norm: Any, *operands: Any) -> Value:
        return sum_columns(formula, norm, [list(operands)])

    return emits_ir(types.float64)(emit)


def over_words(count: Value, term: Any, combine: Any) -> Value:
    """Combine ``term(first word, lanes)`` over a row, eight words at a time while they last."""
    zeros = count.like(0).splat(8)
    (whole,) = loop(count >> 3, [zeros], lambda i, s: [combine(s[0], term(i << 3, 8).to(I64))])
    start = [whole.reduce(combine)]
    return loop(count & 7, start, lambda i, s: [combine(s[0], term((count & -8) + i, 0))])[0]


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

    return emits_ir(types.void)(emit)


@emits_ir(types.float64)
def number(values: ArrayValue, at: Value) -> Value:
    """Return ``values[at]`` as float64."""
    return values.numbers(at)


@emits_ir(types.int64)
def float_bits(value: Value) -> Value:
    """Round to float32 and return its bits, which sort as non-negative floats do."""
    return value.to(F32).view(I32).to(I64)


@emits_ir(types.float64)
def bits_float(bits: Value) -> Value:
    return bits.to(I32).view(F32).to(F64)


@emits_ir(types.int64)
def lowest_bit(mask: Value) -> Value:
    return mask.lowest_bit()


@emits_ir(types.int64)
def bit_count(bits: Value) -> Value:
    return bits.bit_count()


@emits_ir(types.int64)
def per_line(values: ArrayValue) -> int:
    """Return how many elements a cache line holds."""
    return 512 // bits_in(values.data.raw.type.pointee)


@emits_ir(types.void)
def prefetch(values: ArrayValue, at: Value) -> None:
    """Start fetching the cache line of the flat element ``at``."""
    (values.data + at).prefetch()
