"""Check the ways in which users name rows, and turn them into a search `Filter`."""

from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._model.table import exact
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
    pair = other_group if same_group is None else same_group
    if pair is not None:
        parts["groups"], parts["query_groups"] = _group_numbers(pair, n_queries, n_rows)
    return Filter(**parts, same_group=same_group is not None) if parts else None


def row_numbers(rows: Any, n_rows: int, name: str) -> IntArray:
    """Return the rows that a mask, a slice or some numbers name, refusing any doubtful choice."""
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
    if not given.size:
        return given.astype(np.intp)
    low = int(given.min())
    high = int(given.max())
    if low < -n_rows or high >= n_rows:
        outside = high if high >= n_rows else low
        raise ValueError(f"{name} names row {outside}, but there are {n_rows:,} training rows.")
    if low >= 0:
        _refuse_flags(len(given), high, name)
    if low < 0 and type(rows) is not int and (given == -1).any():
        raise ValueError(
            f"{name} holds -1, with which a search fills up a short result. Leave it out, as in "
            f"rows[rows >= 0], or call the last row {n_rows - 1}."
        )
    return given.astype(np.intp) % n_rows


def _refuse_flags(n_numbers: int, highest: int, name: str) -> None:
    if highest <= 1 and n_numbers > 2:
        raise ValueError(
            f"{name} holds only zeros and ones, which could be flags or row numbers. Pass a "
            "boolean mask, as from .astype(bool), or name each row once."
        )


def _exclusions(exclude: Any, n_queries: int, n_rows: int) -> Matrix:
    """Return a canonical CSR array that stores just the barred pairs."""
    is_dense = hasattr(exclude, "shape") and not sp.issparse(exclude)
    exclude = np.asarray(exclude) if is_dense else exclude
    if sp.issparse(exclude) or (is_dense and exclude.dtype == bool):
        barred = sp.csr_array(exclude, copy=True) != 0  # SciPy sorts a matrix that it compares.
    else:
        barred = _listed_exclusions(exclude, n_rows)
    if barred.shape != (n_queries, n_rows):
        raise ValueError(
            f"exclude has shape {barred.shape}, but there are {n_queries:,} queries and "
            f"{n_rows:,} training rows."
        )
    barred.sum_duplicates()
    return barred


def _listed_exclusions(exclude: Any, n_rows: int) -> Matrix:
    try:
        lists = [list(rows) for rows in exclude]
    except TypeError:
        raise ValueError(
            "exclude must be a sparse matrix of queries by training rows, or hold a list of "
            "rows for each query. To bar the same rows for all, use allowed."
        ) from None
    rows = np.array(list(chain.from_iterable(lists)))
    if rows.size and (rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0):
        raise ValueError("exclude must hold row numbers of 0 or more, or be a boolean array.")
    if rows.size and rows.max() >= n_rows:
        raise ValueError(f"exclude names row {rows.max()}, but there are {n_rows:,} training rows.")
    for own in lists:
        _refuse_flags(len(own), max(own, default=0), "exclude")
    starts = starts_of(np.array([*map(len, lists)]))
    entries = np.ones(len(rows), bool), rows.astype(np.intp), starts
    return sp.csr_array(entries, (len(lists), n_rows))


def _group_numbers(pair: Any, n_queries: int, n_rows: int) -> list[IntArray]:
    """Number the groups of the training rows and those of the queries together."""
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    parts = [exact.exact_values(part, "A group") for part in pair] if is_pair else []
    if [part.shape for part in parts] != [(n_rows,), (n_queries,)]:
        raise ValueError(
            f"same_group and other_group take a pair: a group for each of the {n_rows:,} training "
            f"rows, and one for each of the {n_queries:,} queries."
        )
    return exact.numbered_together(parts[0], parts[1], "The groups of the rows and the queries")
