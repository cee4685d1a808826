"""What the CPU offers, and the few instructions that LLVM does not reliably find by itself."""

from typing import Any

from llvmlite import ir
from numba import config
from numba.core import codegen

from nearkin._kernels.vectors import I8, Value, bits_in, call

_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")
HAS_AVX2 = "+avx2" in _FEATURES
#: 32-bit lanes in one vector register.
LANES = 16 if "+avx512bw" in _FEATURES else 8 if HAS_AVX2 else 4
#: Whether one instruction multiplies four pairs of bytes into each lane: x86's VNNI, or Arm's.
HAS_VNNI = HAS_AVX2 and ("+avx512vnni" if LANES == 16 else "+avxvnni") in _FEATURES
HAS_DOT = HAS_VNNI or "+dotprod" in _FEATURES

_X86 = {  # name: (AVX2 intrinsic, AVX-512 intrinsic)
    "multiply_words": ("avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "multiply_bytes": ("avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
    "sum_byte_gaps": ("avx2.psad.bw", "avx512.psad.bw.512"),
}


def _by_register(name: str, returns: Any, *operands: Value) -> Value:
    if operands[0].lanes * bits_in(operands[0].element) > 32 * LANES:
        halves = zip(*(operand.halves() for operand in operands), strict=True)
        low, high = (_by_register(name, returns, *half) for half in halves)
        return low.pick(range(2 * low.lanes), high)
    return call(name, ir.VectorType(returns, 32 * LANES // bits_in(returns)), operands)


def x86(name: str, returns: Any, left: Value, right: Value) -> Value:
    return _by_register(f"llvm.x86.{_X86[name][LANES == 16]}", returns, left, right)


def add_byte_products(total: Value, x: Value, q: Value) -> Value:
    """Add to each lane the products of its four bytes. On x86, those of ``x`` are unsigned."""
    name = f"x86.avx512.vpdpbusd.{32 * LANES}" if HAS_VNNI else "aarch64.neon.sdot.v4i32.v16i8"
    return _by_register(f"llvm.{name}", total.element, total, x.view(I8), q.view(I8))


def least_in_one_register(value: Value) -> Value:
    return value.narrow(Value.at_most, 32 * LANES // bits_in(value.element))
