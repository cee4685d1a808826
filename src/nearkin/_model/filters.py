"""Check the ways in which users name rows, and turn them into a search `Filter`."""

from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._search import Filter
from nearkin._search.results import starts_of
from nearkin._types import IntArray, Matrix


def make_filter(
    n_queries: int,
    n_rows: int,
    *,
    allowed: Any = None,
    exclude: Any = None,
    same_group: Any = None,
    other_group: Any = None,
) -> Filter | None:
    """Return the filter that the keywords of a search describe; None if it bars no row."""
    if same_group is not None and other_group is not None:
        raise ValueError("Give same_group or other_group, not both.")
    parts: dict[str, Any] = {}
    if allowed is not None:
        mask = np.asarray(allowed)
        if mask.dtype != bool or mask.shape != (n_rows,):
            mask = np.zeros(n_rows, bool)
            mask[row_numbers(allowed, n_rows, "allowed")] = True
        parts["allowed"] = mask
    if exclude is not None:
        parts["exclude"] = _exclusions(exclude, n_queries, n_rows)
    if (pair := other_group if same_group is None else same_group) is not None:
        parts["groups"], parts["query_groups"] = _group_numbers(pair, n_queries, n_rows)
    return Filter(**parts, same_group=same_group is not None) if parts else None


def row_numbers(rows: Any, n_rows: int, name: str) -> IntArray:
    """Return the rows that a mask, a slice or some numbers name. -1 is the last, as in NumPy."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(n_rows))
    given = np.atleast_1d(list(rows) if isinstance(rows, set | frozenset) else rows)
    if given.dtype == bool and given.shape == (n_rows,):
        return np.flatnonzero(given)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must hold row numbers, or a boolean for each of the {n_rows:,} training "
            f"rows; got {given.dtype} of shape {given.shape}."
        )
    if len(outside := given[(given < -n_rows) | (given >= n_rows)]):
        raise ValueError(f"{name} names row {outside[0]}, but there are {n_rows:,} training rows.")
    return given.astype(np.intp) % n_rows


def _exclusions(exclude: Any, n_queries: int, n_rows: int) -> Matrix:
    """Return a canonical CSR array that stores just the barred pairs."""
    if sp.issparse(exclude) or (isinstance(exclude, np.ndarray) and exclude.dtype == bool):
        barred = sp.csr_array(exclude != 0)
    else:
        try:
            lists = [list(rows) for rows in exclude]
        except TypeError:
            raise ValueError(
                "exclude must be a sparse matrix of queries by training rows, or hold a list of "
                "rows for each query. To bar the same rows for all, use allowed."
            ) from None
        rows = np.array(list(chain.from_iterable(lists)))
        # A search pads its result with -1, which must not come back to mean the last row.
        if rows.dtype.kind in "iu" and rows.min() < 0:
            raise ValueError("exclude must hold row numbers of 0 or more.")
        rows, starts = row_numbers(rows, n_rows, "exclude"), starts_of(np.array([*map(len, lists)]))
        barred = sp.csr_array((np.ones(len(rows), bool), rows, starts), (len(lists), n_rows))
    if barred.shape != (n_queries, n_rows):
        raise ValueError(
            f"exclude has shape {barred.shape}, but there are {n_queries:,} queries and "
            f"{n_rows:,} training rows."
        )
    barred.sum_duplicates()
    return barred


def _group_numbers(pair: Any, n_queries: int, n_rows: int) -> list[IntArray]:
    """Number the groups of the training rows and those of the queries together."""
    parts = list(map(np.asarray, pair)) if isinstance(pair, tuple | list) and len(pair) == 2 else []
    if [part.shape for part in parts] != [(n_rows,), (n_queries,)]:
        raise ValueError(
            f"same_group and other_group take a pair: a group for each of the {n_rows:,} training "
            f"rows, and one for each of the {n_queries:,} queries."
        )
    kinds = {part.dtype.kind for part in parts}
    if len(kinds & set("US")) and len(kinds & set("biuf")):
        raise ValueError("The groups of the rows and of the queries must both be text, or neither.")
    groups = np.concatenate(parts)
    if groups.dtype.kind in "iu" and 0 <= groups.min() <= groups.max() < len(groups):
        numbers = groups.astype(np.intp, copy=False)
    elif groups.dtype.kind in "OUS":
        seen: dict[Any, int] = {}
        keys = (None if isinstance(g, float) and g != g else g for g in groups.tolist())
        numbers = np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.intp)
    else:
        numbers = np.unique(groups, return_inverse=True)[1]
    return np.split(numbers, [n_rows])
