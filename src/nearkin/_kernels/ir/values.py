"""LLVM values with Python operators, so that vector code reads like its formula.

Everything here runs while a kernel compiles. The IR is generic: see ``cpu`` for the rest.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def bits_in(element: Any) -> int:
    return 32 if element == F32 else 64 if element == F64 else element.width


class Value:
    """A scalar or a vector. A scalar or a Python number meeting a vector fills every lane."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        is_vector = isinstance(raw.type, ir.VectorType)
        self.lanes: int = raw.type.count if is_vector else 0
        self.element = raw.type.element if is_vector else raw.type
        self.is_float = self.element in (F32, F64)

    @classmethod
    def counting(cls, builder: Any, lanes: int) -> Value:
        """Return the int32 vector 0, 1, 2..."""
        return cls(builder, ir.VectorType(I32, lanes)(list(range(lanes))))

    @classmethod
    def of(cls, scalars: Sequence[Value]) -> Value:
        """Return the scalars as a vector; one stays a scalar."""
        builder, vector = scalars[0].builder, ir.VectorType(scalars[0].element, len(scalars))(None)
        for lane, scalar in enumerate(scalars):
            vector = builder.insert_element(vector, scalar.raw, I32(lane))
        return cls(builder, vector) if len(scalars) > 1 else scalars[0]

    def _new(self, raw: Any) -> Value:
        return Value(self.builder, raw)

    def _type(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes) if self.lanes else element

    def like(self, other: Value | float) -> Value:
        """Return ``other`` with this value's type."""
        if not isinstance(other, Value):
            other = self._new(self.element(other))
        other = other.to(self.element)
        return other.splat(self.lanes) if self.lanes and not other.lanes else other

    def splat(self, lanes: int) -> Value:
        empty = ir.VectorType(self.element, 1)(None)
        return self._new(self.builder.insert_element(empty, self.raw, I32(0))).pick([0] * lanes)

    def pick(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Return the given lanes of this vector followed by ``other``."""
        chosen = ir.VectorType(I32, len(lanes))(list(lanes))
        return self._new(self.builder.shuffle_vector(self.raw, (other or self).raw, chosen))

    def halves(self) -> tuple[Value, Value]:
        half = self.lanes // 2
        return self.pick(range(half)), self.pick(range(half, self.lanes))

    def narrow(self, combine: Callable[[Value, Value], Value], lanes: int) -> Value:
        """Combine the two halves until ``lanes`` are left."""
        return self if self.lanes <= lanes else combine(*self.halves()).narrow(combine, lanes)

    def reduce(self, combine: Callable[[Value, Value], Value]) -> Value:
        return self._new(self.builder.extract_element(self.narrow(combine, 1).raw, I32(0)))

    def to(self, element: Any, *, signed: bool = True) -> Value:
        """Convert each lane's number."""
        if element == self.element:
            return self
        wider = bits_in(element) > bits_in(self.element)
        if element in (F32, F64):
            from_int = "sitofp" if signed else "uitofp"
            name = ("fpext" if wider else "fptrunc") if self.is_float else from_int
        else:
            from_int = ("sext" if signed else "zext") if wider else "trunc"
            name = "fptosi" if self.is_float else from_int
        return self._new(getattr(self.builder, name)(self.raw, self._type(element)))

    def view(self, element: Any) -> Value:
        """Read the same bits as lanes of another type."""
        lanes = self.lanes * bits_in(self.element) // bits_in(element)
        kind = ir.VectorType(element, lanes) if self.lanes else element
        return self._new(self.builder.bitcast(self.raw, kind))

    def _apply(self, name: str, other: Value | float) -> Value:
        operation = getattr(self.builder, "f" + name if self.is_float else name)
        return self._new(operation(self.raw, self.like(other).raw))

    def __add__(self, other: Value | float) -> Value:
        return self._apply("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._apply("sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self._apply("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self._apply("div", other)

    def __floordiv__(self, other: int) -> Value:
        """Divide an integer that is not negative."""
        return self._apply("udiv", other)

    def __and__(self, other: Value | int) -> Value:
        return self._apply("and_", other)

    def __or__(self, other: Value | int) -> Value:
        return self._apply("or_", other)

    def __xor__(self, other: Value | int) -> Value:
        return self._apply("xor", other)

    def __lshift__(self, other: int) -> Value:
        return self._apply("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._apply("ashr", other)

    def _compare(self, operator: str, other: Value | float) -> Value:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self._new(compare(operator, self.raw, self.like(other).raw))

    def __gt__(self, other: Value | float) -> Value:
        return self._compare(">", other)

    def __le__(self, other: Value | float) -> Value:
        return self._compare("<=", other)

    def is_number(self) -> Value:
        return self._compare("==", self)

    def where(self, condition: Value, otherwise: Value | float) -> Value:
        return self._new(self.builder.select(condition.raw, self.raw, self.like(otherwise).raw))

    def at_least(self, other: Value | float) -> Value:
        """Return the larger; ``other`` where this is NaN."""
        return self.where(self > other, other)

    def at_most(self, other: Value | float) -> Value:
        """Return the smaller; ``other`` where this is NaN."""
        return self.where(self.like(other) > self, other)

    def clipped(self, edge: float) -> Value:
        """Clip to [-edge, edge], this way round so that NaN stays NaN."""
        return self.like(-edge).at_least(self.like(edge).at_most(self))

    def rounded(self) -> Value:
        """Round a number of modest size to a whole one, on any CPU with no library call."""
        whole = 1.5 * 2.0 ** (23 if self.element == F32 else 52)
        return (self + whole) - whole

    def _call(self, name: str, *others: Value | float) -> Value:
        kind = f"{'f' if self.is_float else 'i'}{bits_in(self.element)}"
        suffix = f"v{self.lanes}{kind}" if self.lanes else kind
        operands = [self, *map(self.like, others)]
        return call(f"llvm.{name}.{suffix}", self.raw.type, operands)

    def __abs__(self) -> Value:
        return self._call("fabs")

    def root(self) -> Value:
        return self._call("sqrt")

    def __pow__(self, other: Value | float) -> Value:
        return self._call("pow", other)

    def times_plus(self, factor: Value | float, addend: Value | float) -> Value:
        """Multiply and add, with one rounding or two: never for the deciding distance."""
        return self._call("fmuladd", factor, addend)

    def lowest_bit(self) -> Value:
        """Return the position of an int64's lowest set bit."""
        return call("llvm.cttz.i64", I64, [self, self._new(ir.IntType(1)(1))])

    def bit_count(self) -> Value:
        return self._call("ctpop")

    def all(self) -> Value:
        """Say whether a comparison holds in every lane."""
        return call(f"llvm.vector.reduce.and.v{self.lanes}i1", self.element, [self])

    def bitmask(self) -> Value:
        """Return a comparison's lanes as the low bits of an int64."""
        packed = self.builder.bitcast(self.raw, ir.IntType(self.lanes))
        return self._new(packed).to(I64, signed=False)


class Pointer:
    """The data of a C-contiguous array."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw

    def __add__(self, offset: Value | int) -> Pointer:
        step = offset.to(I64).raw if isinstance(offset, Value) else I64(offset)
        return Pointer(self.builder, self.builder.gep(self.raw, [step], inbounds=True))

    def load(self, lanes: int = 0) -> Value:
        element = self.raw.type.pointee
        kind = ir.VectorType(element, lanes) if lanes else element
        address = self.builder.bitcast(self.raw, kind.as_pointer())
        return Value(self.builder, self.builder.load(address, align=1))

    def prefetch(self) -> None:
        """Start fetching this cache line."""
        address = Value(self.builder, self.builder.bitcast(self.raw, I8.as_pointer()))
        read, keep, data = (Value(self.builder, I32(flag)) for flag in (0, 3, 1))
        call("llvm.prefetch.p0", ir.VoidType(), [address, read, keep, data])

    def store(self, value: Value) -> None:
        address = self.builder.bitcast(self.raw, value.raw.type.as_pointer())
        self.builder.store(value.raw, address, align=1)


class ArrayValue:
    """An array argument: where its data is, its shape, and how to read its numbers."""

    def __init__(self, context: Any, builder: Any, kind: Any, raw: Any) -> None:
        array = context.make_array(kind)(context, builder, raw)
        self.dtype, self.data = kind.dtype, Pointer(builder, array.data)
        self.shape = [Value(builder, size) for size in cgutils.unpack_tuple(builder, array.shape)]

    def numbers(self, at: Value | int, lanes: int = 0) -> Value:
        """Load as float64, exactly. Numba has no float16, so uint16 stands for its bits."""
        return self._as_numbers((self.data + at).load(lanes))

    def gather(self, places: Sequence[Value]) -> Value:
        """Load ``numbers`` from several places into one vector."""
        return self._as_numbers(Value.of([(self.data + at).load() for at in places]))

    def clamped(self, first: Value, count: int) -> list[Value]:
        """Load ``count`` integers from ``first``, repeating the array's last one past its end."""
        places = [(first + i).at_most(self.shape[0] - 1) for i in range(count)]
        return [(self.data + at).load().to(I64) for at in places]

    def row(self, at: Value) -> ArrayValue:
        row = copy.copy(self)
        row.data, row.shape = self.data + at * self.shape[1], self.shape[1:]
        return row

    def _as_numbers(self, value: Value) -> Value:
        if self.dtype == types.uint16:
            bits = value.to(I32, signed=False)
            shifted = ((bits & 0x8000) << 16) | ((bits & 0x7FFF) << 13)
            return (shifted.view(F32).to(F64) * 2.0**112).where(bits & 0x7FFF <= 0x7C00, math.nan)
        return value.to(F64, signed=getattr(self.dtype, "signed", True))


def wrap(context: Any, builder: Any, kind: Any, raw: Any) -> Any:
    """Wrap an intrinsic's argument. A named tuple keeps its class, and so its methods."""
    if isinstance(kind, types.Array):
        return ArrayValue(context, builder, kind, raw)
    if hasattr(kind, "emit_field"):  # a named tuple that is passed by reference
        names = kind.target.fields
        read = ((kind.field_type(name), kind.emit_field(builder, raw, name)) for name in names)
        return kind.instance_class(*(wrap(context, builder, *field) for field in read))
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, raw), strict=True)
        fields = [wrap(context, builder, *part) for part in parts]
        return kind.instance_class(*fields) if hasattr(kind, "instance_class") else fields
    return None if kind == types.none else Value(builder, raw)


Step = Callable[[Value, list[Value]], Sequence[Value]]


def call(name: str, returns: Any, operands: Sequence[Value]) -> Value:
    builder = operands[0].builder
    kind = ir.FunctionType(returns, [operand.raw.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return Value(builder, builder.call(function, [operand.raw for operand in operands]))


def repeat(count: Value, state: Sequence[Value], step: Step) -> list[Value]:
    """Emit a ``loop`` that is known to run at least once, which frees registers after it."""
    count.builder.assume((count > 0).raw)
    return loop(count, state, step)


def loop(count: Value, state: Sequence[Value], step: Step) -> list[Value]:
    """Emit ``for i in range(count): state = step(i, state)`` and return the last state."""
    builder = count.builder
    cells = [cgutils.alloca_once(builder, value.raw.type) for value in state]

    def read() -> list[Value]:
        return [Value(builder, builder.load(cell)) for cell in cells]

    def write(values: Sequence[Value]) -> None:
        for value, cell in zip(values, cells, strict=True):
            builder.store(value.raw, cell)

    write(state)
    with cgutils.for_range(builder, count.raw) as iteration:
        write(step(Value(builder, iteration.index), read()))
    return read()
