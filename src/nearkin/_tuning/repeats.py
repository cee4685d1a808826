"""Keep repeated rows from vouching for each other."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from nearkin._tables import twin_groups
from nearkin._types import Array, FloatArray, IntArray, Matrix

DUPLICATES = ("auto", "together", "natural")
# With fewer distinct rows than this, leaving twins out leaves too little to learn from.
MIN_DISTINCT = 10


class Merged(NamedTuple):
    """One row for each distinct pair of features and target."""

    rows: IntArray
    #: Twins that disagree on the target split one vote in proportion. None if all weigh 1.
    weights: FloatArray | None


def numbered(values: Any) -> IntArray:
    """Number the distinct values from 0."""
    values = np.asarray(values)
    return np.unique(values.astype(str) if values.dtype == object else values, return_inverse=True)[
        1
    ]


def joined_groups(twins: IntArray, groups: Any) -> IntArray:
    """Number the sets of rows that are linked by being identical or by sharing a group."""
    if groups is None:
        return twins
    if np.shape(groups) != twins.shape:
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {len(twins)} rows.")
    n_rows = len(twins)
    links = sp.coo_array((np.ones(n_rows), (twins, n_rows + numbered(groups))), (2 * n_rows,) * 2)
    return numbered(connected_components(links, directed=False)[1][twins])


def merge(twins: IntArray, targets: Array, weights: FloatArray | None) -> Merged:
    """Count identical rows once, at their mean weight."""
    if twins.max() + 1 == len(twins):
        return Merged(np.arange(len(twins)), weights)
    pairs = twin_groups(np.column_stack([twins, targets]))
    rows = np.unique(pairs, return_index=True)[1]
    shares = np.bincount(pairs, weights) / np.bincount(twins)[twins[rows]]
    order = np.lexsort((-shares, twins[rows]))  # Among twins, the commonest target is met first.
    return Merged(rows[order], None if (shares == 1).all() else shares[order])


def look_natural(cells: Matrix, twins: IntArray, targets: Array) -> bool:
    """Whether rows repeat because the columns allow few rows, so that new rows will repeat too.

    That is so if the table holds a good part of all the rows that its values can form, and twins
    often disagree on the target, which copies would not.
    """
    firsts = np.unique(twins, return_index=True)[1]
    if len(firsts) == len(twins):
        return False
    disagree = np.unique(twins[(targets != targets[firsts[twins]]).any(axis=1)])
    if len(firsts) < MIN_DISTINCT:
        return True
    if sp.issparse(cells) or len(disagree) < 0.2 * (np.bincount(twins) > 1).sum():
        return False
    possible = 1
    for column in cells[firsts].T:
        possible *= len(np.unique(column))
        if possible > 10 * len(twins):
            return False
    return True
