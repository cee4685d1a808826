"""Which training rows the queries of one call may have."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors import row_filter
from nearkin._kernels.collectors.row_filter import RowFilter, mark_admitted
from nearkin._search.store.arrays import for_kernels
from nearkin._search.store.tombstones import NO_TOMBSTONES
from nearkin._types import Array, BoolArray, IntArray, Matrix

#: Entries of a mask from which the share that it allows is judged.
_MASK_SAMPLE = 509


def _readable(values: Array | None, dtype: Any) -> Array:
    return for_kernels(np.ascontiguousarray(() if values is None else values, dtype))


NO_NUMBERS = _readable(None, np.intp)
NO_FILTER = RowFilter(
    is_active=False,
    first=0,
    tombstones=NO_TOMBSTONES.table,
    numbers=NO_NUMBERS,
    allowed=_readable(None, bool),
    groups=NO_NUMBERS,
    same_group=False,
    excluded=NO_NUMBERS,
    conditions=np.empty((0, len(row_filter.CONDITIONS)), np.intp),
)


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
        Codes counted from 0. A query may have only rows of other groups.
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
        each = {name: getattr(self, name) for name in ("exclude", "query_groups")}
        return replace(self, **{name: its[index] for name, its in each.items() if its is not None})

    def within(self, allowed: BoolArray) -> Self:
        """Return the filter that also bars the rows outside a mask."""
        return replace(self, allowed=allowed if self.allowed is None else allowed & self.allowed)

    def without_own(self, own_rows: IntArray, n_rows: int) -> Self:
        """Return the filter that also bars one row for each query, as leave-one-out does."""
        count = len(own_rows)
        barred = sp.csr_array(
            (np.ones(count, bool), own_rows, np.arange(count + 1)), (count, n_rows)
        )
        if (old := self.exclude) is not None:
            barred += sp.csr_array((np.ones(old.nnz, bool), old.indices, old.indptr), old.shape)
        return replace(self, exclude=barred)

    def own_rows(self) -> IntArray | None:
        """Return the row that each query excludes, if each excludes exactly one."""
        if self.exclude is None or (np.diff(self.exclude.indptr) != 1).any():
            return None
        return self.exclude.indices

    def check(self, n_queries: int, n_rows: int) -> None:
        """Refuse arrays of the wrong shape, which the kernels would read past."""
        if (self.groups is None) != (self.query_groups is None):
            raise ValueError("A filter needs the groups of both the rows and the queries.")
        shapes = {"allowed": (n_rows,), "groups": (n_rows,), "exclude": (n_queries, n_rows)}
        for name, shape in (shapes | {"query_groups": (n_queries,)}).items():
            if (given := getattr(self, name)) is not None and given.shape != shape:
                raise ValueError(f"{name} has shape {given.shape}, but this search needs {shape}.")

    def for_kernels(self, n_queries: int) -> RowFilter:
        """Return the conditions in the kernels' form. A mask is neither copied nor read."""
        conditions, excluded = NO_FILTER.conditions, None
        if self.exclude is not None or self.groups is not None:
            conditions = np.zeros((n_queries, conditions.shape[1]), np.intp)
            conditions[:, row_filter.GROUP] = 0 if self.query_groups is None else self.query_groups
        if self.exclude is not None:
            excluded, starts = self.exclude.indices, self.exclude.indptr
            conditions[:, row_filter.EXCLUDED_START] = starts[:-1]
            conditions[:, row_filter.EXCLUDED_STOP] = starts[1:]
        return NO_FILTER._replace(
            is_active=self.allowed is not None or len(conditions) > 0,
            allowed=_readable(self.allowed, bool),
            groups=_readable(self.groups, np.intp),
            same_group=bool(self.same_group),
            excluded=_readable(excluded, np.intp),
            conditions=conditions,
        )


def share_allowed(mask: Array) -> float:
    """Estimate from a sample the share of a mask that is set. It is never zero."""
    sample = mask[:: 1 + len(mask) // _MASK_SAMPLE]
    return max(float(np.count_nonzero(sample)), 0.5) / len(sample)


def admitted(where: RowFilter, rows: IntArray, starts: IntArray | None = None) -> BoolArray:
    """Say which rows their queries may have: a line for each query, or runs from ``starts``."""
    if starts is None:
        starts = np.arange(len(rows) + 1) * rows.shape[1]
    out = np.empty(rows.shape, bool)
    mark_admitted(where, np.ascontiguousarray(rows, np.intp).ravel(), starts, out.ravel())
    return out
