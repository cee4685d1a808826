"""Ordering of int64 keys: an int32 score in the high half, a slot in the low half."""

from nearkin._kernels.compile import inlined
from nearkin._types import Array

SLOT = 2**32 - 1
#: Greater than any key.
NO_KEY = 2**63 - 1
#: Up to this many keys, shifting all of them without a branch beats sifting a heap.
_LADDER = 24


@inlined
def replace_largest(heap: Array, key: int) -> int:
    """Keep the smallest of a max-heap's keys and this one. Return the key left over."""
    size, left_over = len(heap), max(heap[0], key)
    key = min(heap[0], key)
    at = 0
    if size <= _LADDER:  # sorted downwards, which is also a heap
        while at < size - 1:
            heap[at], key = max(heap[at + 1], key), min(heap[at + 1], key)
            at += 1
    else:
        while 2 * at + 1 < size:
            child = 2 * at + 1
            child += heap[min(child + 1, size - 1)] > heap[child]
            heap[at], key = max(heap[child], key), min(heap[child], key)
            at = child
    heap[at] = key
    return left_over


@inlined
def drain(heap: Array, out: Array) -> None:
    """Move a heap's keys to ``out``, largest first, and leave it filled with NO_KEY."""
    for i in range(len(heap)):
        out[i] = heap[i] if len(heap) <= _LADDER else replace_largest(heap, -NO_KEY)
    for i in range(len(heap)):
        heap[i] = NO_KEY


@inlined
def drop_above(keys: Array, count: int, score: int) -> int:
    """Keep the first ``count`` keys whose score is at most this one. Return how many are."""
    kept = 0
    for i in range(count):
        key = keys[kept] = keys[i]
        kept += key >> 32 <= score
    return kept


@inlined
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
        for i in range(low, high):
            key = keys[i]
            keys[i] = keys[split]
            keys[split] = key
            split += key < pivot
        low, high = (split, high) if split <= boundary else (low, split)
