"""Index each distinct row once, so that duplicates make a search cheaper."""

import functools
import math
from typing import NamedTuple

import numpy as np

from nearkin._kernels import duplicates
from nearkin._search.memory import allocate, filled
from nearkin._search.store.arrays import for_kernels
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array

NO_DUPLICATES = np.empty(0, np.int32)
#: Under this many rows, looking for duplicates costs more than they do.
FEWEST_ROWS = 2048


class Distinct(NamedTuple):
    """The rows to index, and each row's next identical row. A range from 0 takes no memory."""

    rows: Array | range
    duplicates: Array = NO_DUPLICATES


def as_slots(rows: Array | range, padding: int = 0) -> Array:
    """Return the rows in a new array, followed in memory by ``padding`` zeros."""
    if isinstance(rows, range):
        slots = np.arange(len(rows) + padding, dtype=np.int32)
    else:
        slots = np.concatenate([rows, np.empty(padding, np.int32)])
    slots[len(rows) :] = 0
    return slots[: len(rows)]


def _words(values: Array) -> Array:
    return for_kernels(values.view(np.int32 if values[0].nbytes % 4 == 0 else np.int8))


@functools.lru_cache(maxsize=8)
def _random_words(count: int) -> Array:
    return np.random.default_rng(0).integers(2**31, size=count, dtype=np.int32) | 1


def _hashes(words: Array, n_threads: int) -> Array:
    multipliers = _random_words(words.shape[1])
    hashes = allocate((len(words),), np.int64, brief=True)
    blocks = spans(len(words), 1 + 2**18 // (words.shape[1] + 4))
    map_threads(lambda s: duplicates.hash_rows(words[s], multipliers, hashes[s]), blocks, n_threads)
    return hashes


def has_many_duplicates(values: Array) -> bool:
    """Say whether a row has more than about one duplicate on average, from a sample's matches.

    Of 6 sqrt(n) random rows, about 18 pairs match for each duplicate of the average row.
    """
    if len(values) < FEWEST_ROWS:
        return False
    count = int(6 * math.sqrt(len(values)))
    chosen = np.sort(_random_words(1 << count.bit_length())[:count] >> 1) * np.int64(len(values))
    chosen >>= 30
    sample = values.take(chosen[1:][chosen[1:] > chosen[:-1]], axis=0)
    hashes = np.sort(_hashes(_words(sample), 1))
    repeats = hashes[1:][hashes[1:] == hashes[:-1]]
    return bool((np.arange(1, len(repeats) + 1) - repeats.searchsorted(repeats)).sum() > 12)


def find_duplicates(values: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """Return, for each row, the next row with the same bytes (or -1), and the last."""
    words = _words(values)
    table = filled((2 ** (len(words) * 3 // 2).bit_length(),), -1, np.int32, brief=True)
    links, lasts = (allocate((len(words),), np.int32) for _ in range(2))
    hashes = _hashes(words, threads_for(words.size / 4 + 2 * len(words), n_jobs))
    duplicates.link_duplicates(words, hashes, table, links, lasts)
    return links, lasts


def find_distinct(values: Array, n_jobs: int | None) -> Distinct:
    if not has_many_duplicates(values):
        return Distinct(range(len(values)))
    links, is_first = find_duplicates(values, n_jobs)[0], np.ones(len(values) + 1, bool)
    is_first[links] = False
    return Distinct(np.flatnonzero(is_first[:-1]).astype(np.int32), links)
