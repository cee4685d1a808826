"""Make, merge and trim search results."""

from collections.abc import Sequence

import numpy as np

from nearkin._kernels.collectors.order import merge, shell_sort
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, IntArray, Neighbourhoods, Neighbours

#: Neighbours that one task sorts, and the time for each, in nanoseconds.
_SORTED_AT_ONCE, _SORT_COST = 2**16, 50


def no_neighbours(n_queries: int, k: int) -> Neighbours:
    return Neighbours(np.full((n_queries, k), np.inf), np.full((n_queries, k), -1, np.intp))


def mark_undefined(found: Neighbours) -> Neighbours:
    """Show as NaN the distances that sorted last, as infinity, for being undefined."""
    found.distances[np.isinf(found.distances) & (found.rows >= 0)] = np.nan
    return found


def sort_neighbourhoods(found: Neighbourhoods) -> None:
    """Put each query's neighbours in order, in place."""
    room = np.diff(found.starts).max(initial=0) + 1
    shell_sort(found, Neighbourhoods(np.empty(room), *np.empty((2, room), np.intp)))


def sort_in_threads(found: Neighbourhoods, n_jobs: int | None) -> None:
    """Like ``sort_neighbourhoods``, for a result that may be large."""
    n_queries = len(found.starts) - 1
    n_found = len(found.rows)

    def sort(run: slice) -> None:
        sort_neighbourhoods(found._replace(starts=found.starts[run.start : run.stop + 1]))

    runs = spans(n_queries, 1 + n_queries * _SORTED_AT_ONCE // (1 + n_found))
    map_threads(sort, runs, threads_for(_SORT_COST * n_found, n_jobs))


def merge_nearest(parts: Sequence[Neighbours], k: int) -> Neighbours:
    """Return the k best of several results for the same queries. A row of -1 is no neighbour."""
    best = no_neighbours(len(parts[0].rows), k)
    undefined = False
    for distances, rows in parts:
        if np.isnan(distances[:, -1:]).any():
            distances = np.where(np.isnan(distances), np.inf, distances)
            undefined = True
        merge(
            Neighbours(np.array(distances, float, order="C"), np.array(rows, np.intp, order="C")),
            best,
        )
    return mark_undefined(best) if undefined else best


def starts_of(counts: Array) -> IntArray:
    starts = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=starts[1:])
    return starts


def padded_with_nearest(rows: IntArray) -> IntArray:
    """Return rows as (query, neighbour), with each query's nearest in place of any -1."""
    return np.where(rows < 0, rows[:, :1], rows)


def ranges(starts: IntArray, counts: IntArray) -> IntArray:
    """Return `count` consecutive numbers from each start, one run after another."""
    ends = counts.cumsum()
    numbers = (starts - ends + counts).repeat(counts)
    return numbers + np.arange(len(numbers))


def owners(found: Neighbourhoods) -> IntArray:
    """Return the query that each entry belongs to."""
    return np.repeat(np.arange(len(found.starts) - 1), np.diff(found.starts))


def only(found: Neighbourhoods, wanted: Array) -> Neighbourhoods:
    return Neighbourhoods(
        found.distances[wanted], found.rows[wanted], starts_of(wanted)[found.starts]
    )


def one_after_another(parts: list[Neighbourhoods]) -> Neighbourhoods:
    """Join the results of consecutive batches of queries, emptying the list.

    The result's pages come into use only as they are filled, and meanwhile each part is freed, so
    it is never held twice.
    """
    starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
    stop = starts[-1]
    has_distances = any(len(part.distances) for part in parts)
    joined = Neighbourhoods(np.empty(stop * has_distances), np.empty(stop, np.intp), starts)
    while parts:
        part = parts.pop()
        run = slice(stop - len(part.rows), stop)
        joined.distances[run] = part.distances
        joined.rows[run] = part.rows
        stop = run.start
    return joined


def side_by_side(parts: list[Neighbourhoods], n_queries: int) -> Neighbourhoods:
    """Join the results of the same queries on consecutive runs of training rows."""
    if len(parts) == 1:
        return parts[0]
    starts = sum((part.starts for part in parts), np.zeros(n_queries + 1, np.intp))
    has_distances = any(len(part.distances) for part in parts)
    joined = np.empty(starts[-1] * has_distances), np.empty(starts[-1], np.intp)
    filled = starts[:-1].copy()
    for part in parts:
        places = np.repeat(filled - part.starts[:-1], np.diff(part.starts))
        places += np.arange(len(places))
        joined[0][places[: len(part.distances)]], joined[1][places] = part.distances, part.rows
        filled += np.diff(part.starts)
    return Neighbourhoods(*joined, starts)


def skip_own(values: Array, rows: IntArray, own: IntArray) -> Array:
    """Drop the entry at each query's own row; or its last, if earlier duplicates took its place."""
    others, odd = values[:, 1:].copy(), np.flatnonzero(rows[:, 0] != own)  # it is usually first
    passed = np.logical_or.accumulate(rows[odd, :-1] == own[odd, None], axis=1)
    others[odd] = np.where(passed, others[odd], values[odd, :-1])
    return others
