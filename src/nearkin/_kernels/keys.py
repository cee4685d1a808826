"""Ordering of int64 keys: an int32 score in the high half, a slot in the low half.

Indexes in the hottest loops are unsigned, which spares Numba's check for a negative one.
"""

import numpy as np

from nearkin._kernels.compile import inlined, outlined
from nearkin._types import Array

SLOT = 2**32 - 1
#: This, or a little less, marks an empty place: its score passes no gate.
NO_KEY = 2**63 - 1
#: Runs this short are left for an insertion sort to finish.
_SHORT_RUN = 8


@inlined
def climb(ladder: Array, key: int) -> int:
    """Insert a key into a sorted array without a branch, and return the key pushed off its end."""
    for at in range(len(ladder)):
        ladder[at], key = min(ladder[at], key), max(ladder[at], key)
    return key


@inlined
def drop_above(keys: Array, score: int) -> int:
    """Move to the front the keys whose score is at most this one. Return how many they are."""
    kept = 0
    for key in keys:
        keys[np.uint64(kept)] = key
        kept += key >> 32 <= score
    return kept


@outlined
def select(keys: Array, boundary: int) -> None:
    """Move the ``boundary`` smallest of some distinct keys to the front."""
    low, high, seed = 0, len(keys), len(keys)
    while low < boundary < high:
        seed = (seed * 1103515245 + 12345) & SLOT
        third = (high - low + 2) // 3
        at = low + (seed * third >> 32)
        a, b, c = keys[at], keys[min(at + third, high - 1)], keys[min(at + 2 * third, high - 1)]
        pivot = max(min(a, b), min(max(a, b), c))
        pivot += pivot < max(a, b, c)  # so that neither side can be empty
        split = low
        for i in range(np.uint64(low), np.uint64(high)):
            key, keys[i] = keys[i], keys[np.uint64(split)]
            keys[np.uint64(split)] = key
            split += key < pivot
        low, high = (split, high) if split <= boundary else (low, split)


@inlined
def next_run(start: int, size: int) -> int:
    """Return the longest run that begins here when ``size``, a power of two, is halved in turn."""
    return size if start == 0 else min(start & -start, size)


@inlined
def sort_roughly(keys: Array) -> None:
    """Leave each key within a short run of its sorted place."""
    size = _SHORT_RUN
    while size < len(keys):
        size *= 2
    for start in range(0, len(keys), _SHORT_RUN):
        run = next_run(start, size)
        while run > _SHORT_RUN:
            select(keys[start : start + run], run // 2)
            run //= 2
