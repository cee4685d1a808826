"""Index each distinct row once, so that duplicates make a search cheaper."""

import math

import numpy as np

from nearkin._kernels import twins
from nearkin._kernels.collectors import Slots
from nearkin._search.storage import for_kernels
from nearkin._search.threads import map_threads, spans
from nearkin._types import Array

NO_TWINS = np.empty(0, np.int32)
#: Under this many rows, looking for twins costs more than they do.
FEWEST_ROWS = 2048


def _words(values: Array) -> Array:
    return for_kernels(values.view(np.int32 if values[0].nbytes % 4 == 0 else np.int8))


def _hashes(words: Array, n_threads: int) -> Array:
    multipliers = np.random.default_rng(0).integers(-(2**62), 2**62, words.shape[1]) | 1
    hashes = np.empty(len(words), np.int64)
    blocks = spans(len(words), 1 + 2**19 // words.shape[1])
    map_threads(lambda s: twins.hash_rows(words[s], multipliers, hashes[s]), blocks, n_threads)
    return hashes


def has_many_twins(values: Array) -> bool:
    """Say whether a row has more than about one twin on average, from a sample's matches.

    Of 6 sqrt(n) random rows, about 18 pairs match for each twin that the average row has.
    """
    if len(values) < FEWEST_ROWS:
        return False
    chosen = np.random.default_rng(0).choice(len(values), int(6 * math.sqrt(len(values))), False)
    counts = np.unique(_hashes(_words(values.take(chosen, axis=0)), 1), return_counts=True)[1]
    return bool((counts * (counts - 1)).sum() > 2 * 12)


def first_twins(values: Array, n_threads: int) -> Array:
    """Return, for each row, the first row with the same bytes."""
    words = _words(values)
    table = np.full(2 ** (len(words) * 3 // 2).bit_length(), -1, np.int32)
    firsts = np.empty(len(words), np.int32)
    twins.find_firsts(words, _hashes(words, n_threads), table, firsts)
    return firsts


def distinct_slots(values: Array, n_threads: int) -> Slots:
    everyone = np.arange(len(values), dtype=np.int32)
    if not has_many_twins(values):
        return Slots(everyone, NO_TWINS)
    firsts, links = first_twins(values, n_threads), np.full(len(values), -1, np.int32)
    twins.link_twins(firsts, links)
    return Slots(everyone[firsts == everyone], links)
