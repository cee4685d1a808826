"""Find the cheapest search of some lists that reaches a recall.

Costs are nanoseconds of one core per query, worked out from shapes and never from a clock, so the
same rows always give the same answer. Only their ratios matter.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin._search.approximate.lists import InvertedLists
from nearkin._search.approximate.native import map_blocks
from nearkin._search.results import skip_own
from nearkin._types import Array, BoolArray, IntArray

# Approximate search must promise at least this speed-up, or exact search is used.
MIN_SPEED_UP = 1.5
# Each effort tried visits this many times more lists than the last: finer steps calibrate longer.
LIST_GROWTH = 1.15


class Effort(NamedTuple):
    """How many lists to scan and candidates to rank, and the recall measured with them."""

    n_lists: int
    n_candidates: int
    recall: float
    cost: float


class HeldOutQueries(NamedTuple):
    """Training rows that the index was not trained on, and their exact neighbours."""

    rows: IntArray
    points: Array
    truth: IntArray
    n_columns: int


def least_effort(
    lists: InvertedLists, asked: HeldOutQueries, recall: float, n_threads: int
) -> Effort | None:
    """Return the least effort that reaches `recall`, or None if exact search is about as fast."""
    k = asked.truth.shape[1]
    best, budget = None, _exact_cost(lists) / MIN_SPEED_UP
    for n_lists, scan_cost in _promising_scans(lists, asked, recall):
        affordable = int((budget - scan_cost) / _candidate_cost(asked))
        if affordable < k:
            break
        hits = _hits(lists, asked, n_lists, min(affordable, 8 * k + 100), n_threads)
        recalls = hits.cumsum(axis=1, dtype=np.float32) / k
        enough = np.flatnonzero(_assured(recalls) >= recall)
        if len(enough):
            n_candidates = max(k, int(enough[0]) + 1)
            budget = scan_cost + n_candidates * _candidate_cost(asked)
            measured = float(hits[:, :n_candidates].sum() / asked.truth.size)
            best = Effort(n_lists, n_candidates, measured, budget)
    return best


def _promising_scans(
    lists: InvertedLists, asked: HeldOutQueries, recall: float
) -> Iterator[tuple[int, float]]:
    """Yield growing numbers of lists that hold enough true neighbours, with their cost."""
    most = len(lists.centroids) // 4
    order = lists.nearest_lists(asked.points, most)[1]
    sizes = np.bincount(lists.homes, minlength=len(lists.centroids))
    rows_scanned = sizes[order].mean(axis=0).cumsum()
    homes, n_lists = lists.homes[asked.truth].astype(np.intp), 1
    while n_lists <= most:
        if _assured(_among(homes, order[:, :n_lists]).mean(axis=1)) >= recall:
            yield n_lists, _scan_cost(lists, n_lists, rows_scanned[n_lists - 1])
        n_lists = math.ceil(n_lists * LIST_GROWTH)


def _hits(
    lists: InvertedLists, asked: HeldOutQueries, n_lists: int, n_candidates: int, n_threads: int
) -> BoolArray:
    """Return whether each candidate, in the order proposed, is a true neighbour."""

    def block_hits(at: slice) -> BoolArray:
        proposed = lists.propose(asked.points[at], n_lists, n_candidates + 1)
        return _among(skip_own(proposed, proposed, asked.rows[at]), asked.truth[at])

    return np.concatenate(map_blocks(block_hits, asked.points, n_threads))


def _among(values: IntArray, allowed: IntArray) -> BoolArray:
    """Return whether each value is in its own row of `allowed`."""
    offsets = np.arange(len(values))[:, None] << 40
    known = (np.sort(allowed, axis=1) + offsets).ravel()
    wanted = values + offsets
    return known.take(known.searchsorted(wanted), mode="clip") == wanted


def _assured(recalls: Array) -> Array:
    """Return the mean recall less two standard errors: fresh queries are likely to reach it."""
    error = recalls.std(axis=0) / math.sqrt(len(recalls))
    return recalls.mean(axis=0, dtype=np.float64) - 2 * error


def _exact_cost(lists: InvertedLists) -> float:
    # The exact scan also works on the leading axes when they hold most of the variance.
    return len(lists.homes) * (0.3 + 0.016 * len(lists.steps))


def _scan_cost(lists: InvertedLists, n_lists: int, n_rows: float) -> float:
    n_axes = len(lists.steps)
    choosing = 2_500 + len(lists.centroids) * (2 + 0.025 * n_axes)
    per_list = 300 + 30 * n_axes * lists.residual
    return choosing + n_lists * per_list + n_rows * 0.028 * n_axes


def _candidate_cost(asked: HeldOutQueries) -> float:
    return 130 + 0.5 * asked.n_columns
