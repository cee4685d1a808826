"""Find the rows that repeat."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._tables.inference import fit_schema
from nearkin._types import IntArray, Matrix

# Rows compared at a time: memory against the cost of a call.
BLOCK_ROWS = 8192


def duplicate_groups(X: Any, *, all_columns: bool = False) -> IntArray:
    """Give identical rows of a raw table one number, counting from 0 by first appearance.

    Rows that differ only in ID columns are identical, unless `all_columns`.
    """
    return number_duplicates(fit_schema(X, keep_all=all_columns)[1])


def number_duplicates(cells: Matrix) -> IntArray:
    """Give identical rows of a matrix one number, counting from 0 by first appearance."""
    if sp.issparse(cells):
        seen: dict[bytes, int] = {}
        spans = pairwise(cells.indptr)
        keys = (cells.indices[a:b].tobytes() + cells.data[a:b].tobytes() for a, b in spans)
        return np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.intp)
    cells = np.asarray(cells)
    first = np.sort(cells[:, 0])
    if (first[1:] > first[:-1]).all():  # One column often tells all rows apart.
        return np.arange(len(cells))
    if cells.dtype.kind == "f":  # Zero and NaN each have several bit patterns.
        cells = np.add(cells, 0.0, order="C")
        cells[np.isnan(cells)] = np.nan
    rows = np.ascontiguousarray(cells).view(f"V{cells.shape[1] * cells.itemsize}").ravel()
    order = rows.argsort(kind="stable")
    is_first = np.ones(len(rows), bool)
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[order[start : start + BLOCK_ROWS + 1]]
        is_first[start + 1 : start + len(block)] = block[1:] != block[:-1]
    groups = np.empty(len(rows), np.intp)
    groups[order] = order[is_first].argsort().argsort()[is_first.cumsum() - 1]
    return groups
