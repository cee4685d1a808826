"""Mark removed rows, so that the others need be neither copied nor indexed again."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.collectors.row_filter import REMOVED_BITS
from nearkin._kernels.tombstones import to_ranks, to_rows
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
        """Return the ranks of live rows, in an array of any shape. -1 stays."""
        return self._translated(to_ranks, rows)

    def rows_at(self, ranks: IntArray) -> IntArray:
        """Return the rows that have these ranks, in an array of any shape. -1 stays."""
        return self._translated(to_rows, ranks)

    def _translated(self, kernel: Any, numbers: IntArray) -> IntArray:
        if not self.n_removed:
            return numbers
        out = np.array(numbers, np.intp, order="C")
        kernel(self.table, out.ravel())
        return out


NO_TOMBSTONES = Tombstones(np.empty((2, 0), np.intp), 0)
