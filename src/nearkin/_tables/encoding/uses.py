"""Count the rows that use each entry of a sorted list of hashes, so that it can go with the last.

An entry with no uses is *forgotten*: it is never found again, and it is not saved. Counts of None
mean that the rows have not been counted yet, and that every entry is in use.
"""

import numpy as np

from nearkin._types import Array, IntArray


def places_of(hashes: Array, known: Array, uses: Array | None) -> IntArray:
    """Return the place of each hash among the `known` ones, or -1."""
    if not len(known):
        return np.full(len(hashes), -1)
    places = known[:-1].searchsorted(hashes)
    is_known = known[places] == hashes
    if uses is not None:
        is_known &= uses[places] > 0
    return np.where(is_known, places, -1)


def recounted(uses: Array | None, n_known: int, places: IntArray, step: int) -> Array:
    """Return the counts, changed by `step` at each of `places` that is not -1."""
    places = places[places >= 0]
    if uses is None:
        return np.bincount(places, minlength=n_known).astype(np.int32)
    if len(places):
        uses = uses.copy()
        np.add.at(uses, places, np.int32(step))
    return uses
