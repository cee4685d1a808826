"""Make, merge and trim search results."""

from collections.abc import Sequence

import numpy as np

from nearkin._kernels.collectors.order import merge
from nearkin._types import Array, IntArray, Neighbourhoods, Neighbours


def no_neighbours(n_queries: int, k: int) -> Neighbours:
    return Neighbours(np.full((n_queries, k), np.inf), np.full((n_queries, k), -1, np.intp))


def mark_undefined(found: Neighbours) -> Neighbours:
    """Show as NaN the distances that sorted last, as infinity, for being undefined."""
    found.distances[np.isinf(found.distances) & (found.rows >= 0)] = np.nan
    return found


def merge_nearest(parts: Sequence[Neighbours], k: int) -> Neighbours:
    """Return the k best of several results for the same queries. A row of -1 is no neighbour."""
    best, undefined = no_neighbours(len(parts[0].rows), k), False
    for distances, rows in parts:
        if np.isnan(distances[:, -1:]).any():
            distances, undefined = np.where(np.isnan(distances), np.inf, distances), True
        merge(
            Neighbours(np.array(distances, float, order="C"), np.array(rows, np.intp, order="C")),
            best,
        )
    return mark_undefined(best) if undefined else best


def starts_of(counts: Array) -> IntArray:
    starts = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=starts[1:])
    return starts


def owners(found: Neighbourhoods) -> IntArray:
    """Return the query that each entry belongs to."""
    return np.repeat(np.arange(len(found.starts) - 1), np.diff(found.starts))


def only(found: Neighbourhoods, wanted: Array) -> Neighbourhoods:
    return Neighbourhoods(
        found.distances[wanted], found.rows[wanted], starts_of(wanted)[found.starts]
    )


def one_after_another(parts: Sequence[Neighbourhoods]) -> Neighbourhoods:
    """Join the results of consecutive batches of queries."""
    return Neighbourhoods(
        np.concatenate([part.distances for part in parts]),
        np.concatenate([part.rows for part in parts]),
        starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
    )


def side_by_side(parts: Sequence[Neighbourhoods]) -> Neighbourhoods:
    """Join the results of the same queries on consecutive runs of training rows."""
    if len(parts) == 1:
        return parts[0]
    joined = one_after_another(parts)
    order = np.argsort(np.concatenate([owners(part) for part in parts]), kind="stable")
    starts = np.sum([part.starts for part in parts], axis=0)
    return Neighbourhoods(joined.distances[order], joined.rows[order], starts)


def skip_own(values: Array, rows: IntArray, own: IntArray) -> Array:
    """Drop the entry at each query's own row; or its last, if earlier duplicates took its place."""
    passed = np.logical_or.accumulate(rows[:, :-1] == own[:, None], axis=1)
    return np.where(passed, values[:, 1:], values[:, :-1])


def nearest_others(found: Neighbours, own: IntArray) -> Neighbours:
    return Neighbours(*(skip_own(part, found.rows, own) for part in found))


def others_within(found: Neighbourhoods, own: IntArray) -> Neighbourhoods:
    return only(found, found.rows != own[owners(found)])
