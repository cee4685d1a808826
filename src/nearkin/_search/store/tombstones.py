"""Mark removed rows, so that the others need be neither copied nor indexed again."""

from typing import NamedTuple

import numpy as np

from nearkin._kernels.collectors.row_filter import REMOVED_BEFORE, REMOVED_BITS
from nearkin._types import Array, BoolArray, IntArray

#: Rows in a block: the bits of one word.
BLOCK = 64


def _is_live(words: Array) -> BoolArray:
    return np.unpackbits(words.view(np.uint8), bitorder="little") == 0


class Tombstones(NamedTuple):
    """A bit for each row. A live row's *rank* is its place among the live rows."""

    #: See ``RowFilter``. It has no blocks while nothing is removed.
    table: IntArray
    n_removed: int

    @classmethod
    def of(cls, words: IntArray) -> "Tombstones":
        counts = np.bitwise_count(words.view(np.uint64))
        so_far = counts.cumsum(dtype=np.intp)
        return cls(np.stack([words, so_far - counts]), int(so_far[-1]))

    def adding(self, rows: IntArray, n_rows: int) -> "Tombstones":
        """Return the marks with these rows, of a segment of ``n_rows``, removed too."""
        words = np.zeros(-(-n_rows // BLOCK), np.intp)
        words[: self.table.shape[1]] = self.table[REMOVED_BITS]
        np.bitwise_or.at(words, rows // BLOCK, 1 << rows % BLOCK)
        return Tombstones.of(words)

    def covering(self, n_rows: int) -> "Tombstones":
        """Return the same marks, for rows that have grown to `n_rows`."""
        n_more = -(-n_rows // BLOCK) - self.table.shape[1]
        if not (self.n_removed and n_more):
            return self
        more = np.repeat([[0], [self.n_removed]], n_more, axis=1)
        return self._replace(table=np.concatenate([self.table, more], axis=1))

    def run(self, rows: slice) -> "Tombstones":
        """Return the marks of a run of rows that starts a block."""
        blocks = slice(rows.start // BLOCK, -(-rows.stop // BLOCK))
        return Tombstones.of(self.table[REMOVED_BITS, blocks]) if self.n_removed else self

    def live(self, n_rows: int) -> BoolArray:
        return _is_live(self.table[REMOVED_BITS])[:n_rows]

    def are_live(self, rows: IntArray) -> BoolArray:
        if not self.n_removed:
            return np.ones(rows.shape, bool)
        return self.table[REMOVED_BITS, rows // BLOCK] >> rows % BLOCK & 1 == 0

    def ranks_of(self, rows: IntArray) -> IntArray:
        if not self.n_removed:
            return rows
        words, before = self.table[:, rows // BLOCK]
        return rows - before - np.bitwise_count((words & ~(-1 << rows % BLOCK)).view(np.uint64))

    def rows_at(self, ranks: IntArray) -> IntArray:
        if not self.n_removed:
            return ranks
        if len(ranks) > self.table.shape[1]:
            return np.flatnonzero(_is_live(self.table[REMOVED_BITS]))[ranks]
        live_before = np.arange(self.table.shape[1]) * BLOCK - self.table[REMOVED_BEFORE]
        blocks = np.searchsorted(live_before, ranks, "right") - 1
        live_so_far = _is_live(self.table[REMOVED_BITS, blocks]).reshape(-1, BLOCK).cumsum(axis=1)
        places = (live_so_far > (ranks - live_before[blocks])[:, None]).argmax(axis=1)
        return blocks * BLOCK + places

    def padded_rows_at(self, ranks: IntArray) -> IntArray:
        """Like `rows_at`, for a search's result: it may have any shape, and -1 stays -1."""
        if not self.n_removed:
            return ranks
        rows = self.rows_at(np.maximum(ranks, 0).ravel())
        return np.where(ranks < 0, -1, rows.reshape(ranks.shape))


NO_TOMBSTONES = Tombstones(np.empty((2, 0), np.intp), 0)
