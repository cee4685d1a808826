"""Find rows by a number that each has, such as the hash of its ID."""

from typing import NamedTuple

import numpy as np

from nearkin._search.results import ranges
from nearkin._types import Array, IntArray

#: The recent keys join the others when they are this share of them, and this many: the cost of
#: copying the recent ones at each change against that of copying them all.
_RECENT_SHARE, _FEWEST_RECENT = 1 / 128, 1024


class _Sorted(NamedTuple):
    """Keys in order, each with its row. Equal keys are in the order of their rows."""

    keys: Array
    rows: IntArray

    def followed_by(self, later: "_Sorted") -> "_Sorted":
        if not len(self.keys):
            return later
        keys = np.concatenate([self.keys, later.keys])
        order = keys.argsort(kind="stable")  # It merges the two sorted runs.
        return _Sorted(keys[order], np.concatenate([self.rows, later.rows])[order])

    def find(self, keys: Array) -> tuple[IntArray, IntArray]:
        starts = self.keys.searchsorted(keys)
        counts = self.keys.searchsorted(keys, "right") - starts
        return np.arange(len(keys)).repeat(counts), self.rows[ranges(starts, counts)]


_NONE = _Sorted(np.empty(0, np.uint64), np.empty(0, np.intp))


class KeyIndex(NamedTuple):
    """An immutable index of the uint64 keys of rows 0, 1, 2..."""

    settled: _Sorted = _NONE
    recent: _Sorted = _NONE

    @property
    def n_rows(self) -> int:
        return len(self.settled.keys) + len(self.recent.keys)

    def extended(self, keys: Array) -> "KeyIndex":
        """Return the index that has the keys of the next rows too."""
        order = keys.argsort(kind="stable")
        recent = self.recent.followed_by(_Sorted(keys[order], self.n_rows + order))
        if len(recent.keys) < max(_FEWEST_RECENT, _RECENT_SHARE * self.n_rows):
            return KeyIndex(self.settled, recent)
        return KeyIndex(self.settled.followed_by(recent))

    def find(self, keys: Array) -> tuple[IntArray, IntArray]:
        """Return every match, as a place among `keys` and a row, sorted by place and then row."""
        found = [part.find(keys) for part in self if len(part.keys)]
        if len(found) == 1:
            return found[0]
        places, rows = map(np.concatenate, zip(*found, strict=True))
        order = places.argsort(kind="stable")
        return places[order], rows[order]
