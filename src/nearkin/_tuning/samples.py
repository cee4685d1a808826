"""Training rows with all that is known about them, and searches that leave their own kind out."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin._search import Searcher
from nearkin._tables import Column
from nearkin._tuning.targets import Targets
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours

# A query fetches its whole group in order to skip it. Past this size, averaged over the rows,
# it is cheaper to search a copy of the rows that lacks the queries' groups.
MAX_SKIPPED_GROUP = 32


@dataclass(frozen=True)
class Sample:
    """Rows to learn from."""

    cells: Matrix
    columns: list[Column]
    targets: Targets
    #: Rows that share a number must not predict each other.
    groups: IntArray
    #: How much each row counts in a score, and in a vote, which class weights also affect.
    weights: FloatArray | None
    vote_weights: FloatArray | None

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: IntArray) -> "Sample":
        weights = (pick(each, rows) for each in (self.weights, self.vote_weights))
        targets = self.targets.take(rows)
        return Sample(self.cells[rows], self.columns, targets, self.groups[rows], *weights)

    def weighted(self, weights: FloatArray | None, vote_weights: FloatArray | None) -> "Sample":
        return replace(self, weights=weights, vote_weights=vote_weights)

    def grouped(self, groups: IntArray) -> "Sample":
        return replace(self, groups=groups)


def pick(values: Array | None, rows: IntArray | slice) -> Array | None:
    """Index an array that may be None."""
    return None if values is None else values[rows]


def spaced(n_rows: int, limit: int) -> IntArray:
    """Return at most `limit` row numbers, evenly spread."""
    count = min(n_rows, limit)
    return np.arange(count) * n_rows // count


def nearest_outsiders(
    searcher: Searcher,
    groups: IntArray,
    queries: Matrix,
    own_groups: IntArray,
    k: int,
    n_jobs: int | None,
) -> Neighbours:
    """Return each query's `k` nearest rows outside its own group; there must be that many.

    A query fetches as many extra rows as its group has. Queries are batched by that number,
    rounded up to a power of two, so that one large group does not slow the others.
    """
    sizes = np.bincount(groups, minlength=own_groups.max() + 1)[own_groups]
    extras = 1 << np.frexp(np.maximum(sizes, 1) - 1)[1].astype(np.intp)
    result = Neighbours(np.empty((len(sizes), k)), np.empty((len(sizes), k), np.intp))
    for extra in np.unique(extras).tolist():
        asked = np.flatnonzero(extras == extra)
        batch = queries if len(asked) == len(sizes) else queries[asked]
        found = searcher.nearest(batch, min(k + extra, len(groups)), n_jobs)
        kept = groups[found.rows] != own_groups[asked, None]
        if (kept.sum(axis=1) > k).any():
            kept &= kept.cumsum(axis=1) <= k
        for whole, part in zip(result, found, strict=True):
            whole[asked] = part[kept].reshape(-1, k)
    return result


def groups_are_small(groups: IntArray) -> bool:
    """Whether `nearest_outsiders` is cheap for queries from these groups."""
    return bool(np.bincount(groups)[groups].mean() <= MAX_SKIPPED_GROUP)


def count_outsiders(groups: IntArray) -> int:
    """Return how many rows lie outside the largest group."""
    return len(groups) - int(np.bincount(groups).max())
