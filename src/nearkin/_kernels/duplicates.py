"""Find identical rows."""

import numpy as np
from numba import types

from nearkin._kernels.compile import kernel
from nearkin._kernels.ir.intrinsics import emits_ir, over_words, prefetch
from nearkin._kernels.ir.values import I64, ArrayValue, Value
from nearkin._types import Array

#: Rows ahead whose place in the hash table is prefetched.
_AHEAD = 16


@emits_ir(types.int64)
def _weighted_sum(words: ArrayValue, multipliers: ArrayValue) -> Value:
    def product(at: Value, lanes: int) -> Value:
        word = (words.data + at).load(lanes).to(I64, signed=False)
        return (word ^ word >> 15) * (multipliers.data + at).load(lanes)

    return over_words(words.shape[0], product, Value.__add__)


@emits_ir(types.int64)
def _differences(words: ArrayValue, other: ArrayValue) -> Value:
    def unlike(at: Value, lanes: int) -> Value:
        return (words.data + at).load(lanes) ^ (other.data + at).load(lanes)

    return over_words(words.shape[0], unlike, Value.__or__)


@kernel
def hash_rows(words: Array, multipliers: Array, out: Array) -> None:
    for row in range(len(words)):
        total = _weighted_sum(words[row], multipliers)
        out[row] = (total ^ total >> 29) * 0x2545F4914F6CDD1D >> 16


@kernel
def link_duplicates(
    words: Array, hashes: Array, table: Array, duplicates: Array, lasts: Array
) -> None:
    """Write each row's next identical row (or -1), and its last.

    ``table`` starts as -1, and is a power of two long.
    """
    mask = len(table) - 1
    for row in range(len(words) - 1, -1, -1):
        prefetch(table, hashes[np.uint64(max(row - _AHEAD, 0))] & mask)
        at = np.uint64(hashes[row] & mask)
        while table[at] >= 0:
            other = np.uint64(table[at])
            if hashes[other] == hashes[row] and not _differences(words[row], words[other]):
                break
            at = np.uint64(np.int64(at) + 1 & mask)
        duplicates[row], lasts[row] = table[at], row if table[at] < 0 else lasts[table[at]]
        table[at] = row
