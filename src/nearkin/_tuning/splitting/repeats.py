"""Keep repeated rows from vouching for each other."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from nearkin._model.table.exact import exact_values
from nearkin._types import Array, IntArray, Matrix

DUPLICATES = ("auto", "together", "natural")
# With fewer distinct rows than this, leaving duplicates out leaves too little to learn from.
MIN_DISTINCT = 10
# Repeats pass for natural only from this many rows per different one. Below it, keeping them
# together costs little and cannot leak.
MIN_NATURAL_REPEATS = 2


def numbered(values: Any) -> IntArray:
    """Number the distinct values from 0."""
    values = exact_values(values, "groups")
    values = values.astype(str) if values.dtype == object else values
    return np.unique(values, return_inverse=True)[1]


def joined_groups(duplicates: IntArray, groups: Any) -> IntArray:
    """Number the sets of rows that are linked by being identical or by sharing a group."""
    if groups is None:
        return duplicates
    n_rows = len(duplicates)
    links = sp.coo_array(
        (np.ones(n_rows), (duplicates, n_rows + numbered(groups))), (2 * n_rows,) * 2
    )
    return numbered(connected_components(links, directed=False)[1][duplicates])


def look_natural(cells: Matrix, duplicates: IntArray, targets: Array) -> bool:
    """Whether rows repeat because the columns allow few rows, so that new rows will repeat too.

    That is so if the table holds a good part of all the rows that its values can form, and
    duplicates often disagree on the target, which copies would not.
    """
    firsts = np.unique(duplicates, return_index=True)[1]
    if len(duplicates) < MIN_NATURAL_REPEATS * len(firsts):
        return False
    disagree = np.unique(duplicates[(targets != targets[firsts[duplicates]]).any(axis=1)])
    if len(firsts) < MIN_DISTINCT:
        return True
    if sp.issparse(cells) or len(disagree) < 0.2 * (np.bincount(duplicates) > 1).sum():
        return False
    possible = 1
    for column in np.asarray(cells[firsts]).T:
        possible *= len(np.unique(column))
        if possible > 10 * len(duplicates):
            return False
    return True
