"""The one way to leave training rows out of a search."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from nearkin._types import Array, BoolArray, IntArray, Matrix


@dataclass(frozen=True, eq=False)
class Filter:
    """Says which rows each query may have as neighbours. A row must pass every condition given.

    Parameters
    ----------
    allowed : boolean array, one for each row
        The rows that any query may have.
    exclude : canonical CSR array, queries x rows
        Each stored entry bars a row for a query, whatever its value.
    groups, query_groups : integer arrays, one for each row and one for each query
        Codes of 0 or more. A query may have only rows of other groups.
    same_group : bool
        A query may instead have only rows of its own group.
    """

    allowed: BoolArray | None = None
    exclude: Matrix | None = None
    groups: Array | None = None
    query_groups: Array | None = None
    same_group: bool = False

    def take(self, index: slice | Array) -> Self:
        """Return the filter for some of the queries."""
        return replace(
            self,
            exclude=None if self.exclude is None else self.exclude[index],
            query_groups=None if self.query_groups is None else self.query_groups[index],
        )

    def without_own(self, own_rows: IntArray, n_rows: int) -> Self:
        """Return the filter that also bars one row for each query."""
        count = len(own_rows)
        own = sp.csr_array((np.ones(count, bool), own_rows, np.arange(count + 1)), (count, n_rows))
        if (barred := self.exclude) is not None:
            flags = np.ones(barred.nnz, bool)
            own = own + sp.csr_array((flags, barred.indices, barred.indptr), barred.shape)
        return replace(self, exclude=own)

    def admits(self, queries: IntArray, rows: IntArray) -> BoolArray:
        """Say whether each query may have the row that it is paired with."""
        passes = np.broadcast_to(rows >= 0, np.broadcast_shapes(queries.shape, rows.shape)).copy()
        if self.allowed is not None:
            passes &= self.allowed[rows]
        if self.groups is not None and self.query_groups is not None:
            passes &= (self.groups[rows] == self.query_groups[queries]) == self.same_group
        if (barred := self.exclude) is not None and barred.nnz:
            owners = np.repeat(np.arange(barred.shape[0]), np.diff(barred.indptr))
            keys, pairs = (owners << 32) + barred.indices, (queries << 32) + rows
            passes &= keys.take(keys.searchsorted(pairs), mode="clip") != pairs
        return passes
