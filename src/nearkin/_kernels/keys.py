"""Ordering of int64 keys: an int32 score in the high half, a slot in the low half.

Indexes in the hottest loops are unsigned, which spares Numba's check for a negative one.
"""

import numpy as np

from nearkin._kernels.compile import inlined, outlined
from nearkin._types import Array

SLOT = 2**32 - 1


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
def sort_roughly(keys: Array, shortest: int) -> None:
    """Put each key in the run of ``shortest`` where a sort would leave it."""
    size = shortest
    while size < len(keys):
        size *= 2
    for start in range(0, len(keys), shortest):
        run = next_run(start, size)
        while run > shortest:
            if start + run // 2 < len(keys):
                select(keys[start : start + run], run // 2)
            run //= 2
