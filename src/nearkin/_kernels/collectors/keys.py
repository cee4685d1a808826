"""Ordering candidates by their keys: int64, with a score in the high half and a slot in the low.

Subscripts in the hottest loops are unsigned, which spares Numba's check for a negative one.
"""

import numpy as np

from nearkin._kernels.compile import inlined, outlined
from nearkin._types import Array

SLOT_MASK = 2**32 - 1


@inlined
def drop_above(keys: Array, score: int) -> int:
    """Move to the front the keys whose score is at most this one. Return how many they are."""
    kept = 0
    for key in keys:
        keys[np.uint64(kept)] = key
        kept += key >> 32 <= score
    return kept


@outlined
def select(keys: Array, boundary: int, spare: Array) -> None:
    """Move the ``boundary`` smallest of some distinct keys to the front, by quickselect.

    Large keys wait in ``spare``: swapping in place makes each load wait for the store before it.
    """
    low, high, seed = 0, len(keys), len(keys)
    while low < boundary < high:
        seed = (seed * 1103515245 + 12345) & SLOT_MASK
        third = (high - low + 2) // 3
        at = low + (seed * third >> 32)
        a, b, c = keys[at], keys[min(at + third, high - 1)], keys[min(at + 2 * third, high - 1)]
        pivot = max(min(a, b), min(max(a, b), c))
        pivot += pivot < max(a, b, c)  # so that neither side can be empty
        split, waiting = np.uint64(low), np.uint64(0)
        for key in keys[low:high]:
            keys[split] = spare[waiting] = key
            split, waiting = split + np.uint64(key < pivot), waiting + np.uint64(key >= pivot)
        for i in range(waiting):
            keys[split + i] = spare[i]
        cut = high - int(np.int64(waiting))
        low, high = (cut, high) if cut <= boundary else (low, cut)


@inlined
def sort_roughly(keys: Array, shortest: int, spare: Array) -> None:
    """Put each key in the run of ``shortest`` where a sort would leave it."""
    size = shortest
    while size < len(keys):
        size *= 2
    for start in range(0, len(keys), shortest):
        run = start & -start if start else size  # the longest that halving ``size`` starts here
        while run > shortest:
            if start + run // 2 < len(keys):
                select(keys[start : start + run], run // 2, spare)
            run //= 2
