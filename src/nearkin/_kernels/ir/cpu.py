"""What the CPU offers, and the few instructions that LLVM does not reliably find by itself."""

from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import config

from nearkin._kernels.compile import backend
from nearkin._kernels.ir.values import I8, I32, Value, bits_in, call

_FEATURES = (backend.host_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
HAS_AVX2 = "+avx2" in _FEATURES
#: 32-bit lanes in one vector register.
LANES = 16 if "+avx512bw" in _FEATURES else 8 if HAS_AVX2 else 4
_ARM_PROBE = """
define i32 @dot(<16 x i8> %x) {
  %wide = sext <16 x i8> %x to <16 x i32>
  %squares = mul <16 x i32> %wide, %wide
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
  ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
"""


def _has_arm_dot() -> bool:
    """The CPU's name implies this feature and no list shows it, so see whether LLVM uses it."""
    if not llvm.get_process_triple().startswith(("aarch64", "arm64")):
        return False
    return "sdot" in backend.assembly_of(llvm.parse_assembly(_ARM_PROBE))


#: Whether one instruction multiplies four pairs of bytes into each lane: x86's VNNI, or Arm's.
HAS_VNNI = HAS_AVX2 and ("+avx512vnni" if LANES == 16 else "+avxvnni") in _FEATURES
HAS_DOT = HAS_VNNI or _has_arm_dot()
#: Whether one instruction counts the bits of each 32-bit lane. Other CPUs count them by the byte.
HAS_WORD_POPCOUNT = LANES == 16 and "+avx512vpopcntdq" in _FEATURES

_X86 = {  # name: (AVX2 intrinsic, AVX-512 intrinsic)
    "multiply_words": ("avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "multiply_bytes": ("avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
    "sum_byte_differences": ("avx2.psad.bw", "avx512.psad.bw.512"),
}


def _by_register(name: str, returns: Any, *operands: Value) -> Value:
    """Call an intrinsic once for each register that the operands fill, and join the results."""
    if operands[0].lanes * bits_in(operands[0].element) > 32 * LANES:
        halves = zip(*(operand.halves() for operand in operands), strict=True)
        low, high = (_by_register(name, returns, *half) for half in halves)
        return low.pick(range(2 * low.lanes), high)
    return call(name, ir.VectorType(returns, 32 * LANES // bits_in(returns)), operands)


def x86(name: str, returns: Any, left: Value, right: Value) -> Value:
    return _by_register(f"llvm.x86.{_X86[name][LANES == 16]}", returns, left, right)


def add_byte_products(total: Value, x: Value, q: Value) -> Value:
    """Add to each lane the products of its four bytes. On x86, those of ``x`` are unsigned."""
    if HAS_VNNI:  # LLVM before 22 wants whole lanes here, and later ones convert
        return _by_register(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", I32, total, x, q)
    return _by_register("llvm.aarch64.neon.sdot.v4i32.v16i8", I32, total, x.view(I8), q.view(I8))


def least_in_one_register(value: Value) -> Value:
    """Fold a vector of several registers into one, keeping the smaller of each pair of lanes."""
    return value.narrow(Value.at_most, 32 * LANES // bits_in(value.element))
