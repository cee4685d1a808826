"""The index that scores every row on a GPU, and refines the candidates there too.

For a batch of queries:

1. The tensor cores give the two least scores of each group of slots (``_kernels/cuda/scores.py``).
2. The best rows of the k best groups are refined. The farthest is a proven limit for the k-th
   neighbour, and so gives a threshold on scores.
3. The best row of any other group within the threshold is refined, and so is every row of a
   **crowded** group, whose second score is within it too. No other row can be a neighbour.
4. The refined rows are sorted by (distance, row).
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from nearkin._kernels.cuda import distances, scores
from nearkin._kernels.cuda.distances import CudaRows
from nearkin._search.indexes.base import Index
from nearkin._search.indexes.cuda import memory
from nearkin._search.indexes.cuda.encoder import CudaEncoder, exact_rows
from nearkin._search.indexes.cuda.filters import BatchFilter, SlotFilter
from nearkin._search.job import Job
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.threads import spans
from nearkin._types import IntArray, Matrix, Neighbours

#: The sizes that a group may have. Each is compiled when first used.
_GROUPS = (scores.TILE, 32, 8)
#: The most memory that a search works in, in bytes, and the most as a share of what is free.
_WORKING_BYTES, _WORKING_SHARE = 2**32, 1 / 4
#: A search that needs less does not take the time to ask what is free.
_LITTLE_BYTES = 2**21
#: Working memory for each of a query's groups, candidates and columns, in bytes.
_GROUP_BYTES, _CANDIDATE_BYTES, _COLUMN_BYTES = 24, 80, 20
#: What the index keeps for each row besides its code, with a filter's arrays, in bytes.
_ROW_BYTES = 96
#: A query may have this many candidates, so many more for each neighbour, and this share of the
#: rows. One that has more is left to the CPU, whose indexes merge identical rows and resolve more.
_CANDIDATES, _CANDIDATES_PER_NEIGHBOUR, _CANDIDATE_SHARE = 2048, 16, 1 / 256


def rows_that_fit(values: Matrix) -> int:
    """Return how many rows like these the GPU now has room to hold, index and search."""
    n_columns = values.shape[1]
    row_bytes = n_columns * memory.stored_type(values).itemsize
    row_bytes += 2 * scores.code_width(n_columns) + _ROW_BYTES
    return int(memory.free_bytes() * (1 - 2 * _WORKING_SHARE) / row_bytes)


def _group_size(n_rows: int, k: int) -> int:
    """Return the largest size at which crowded groups should add under 2k rows to refine.

    Of k rows in shuffled slots, about ``k**2 / (2 * groups)`` pairs share a group.
    """
    return next((size for size in _GROUPS if size * size * k <= 4 * n_rows), _GROUPS[-1])


def _batch_size(n_queries: int, query_bytes: int) -> int:
    if n_queries * query_bytes <= _LITTLE_BYTES:
        return n_queries
    size = int(min(_WORKING_BYTES, memory.free_bytes() * _WORKING_SHARE)) // query_bytes
    return size - size % scores.TILE if size > scores.TILE else max(1, size)


class _Pairs(NamedTuple):
    """Refined pairs of a query and a row. Where the row was barred it is -1, and infinitely far."""

    queries: torch.Tensor
    rows: torch.Tensor
    distances: torch.Tensor


class CudaScan(Index):
    """It leaves unanswered the queries that have too many candidates."""

    name = "GPU scan"

    def __init__(self, geometry: Geometry, values: torch.Tensor) -> None:
        self.geometry = geometry
        self._distance = distances.DISTANCES[type(geometry.metric)]
        with torch.cuda.device_of(values):
            self._rows = exact_rows(geometry, values)
            # Rows that lie together in a table are often alike, and would crowd one group.
            seeded = torch.Generator(values.device).manual_seed(0)
            order = torch.randperm(len(values), generator=seeded, device=values.device)
            self._slot_rows = scores.padded(order)
            self._encoder, self._points, self._starts = CudaEncoder.fit(
                geometry, self._rows, self._slot_rows
            )
            memory.wait()

    def nearest(self, job: Job, may_leave: bool) -> tuple[Neighbours, IntArray]:
        assert may_leave
        queries = job.queries
        k = job.k
        limits = job.limits
        values = self._rows.values
        n_rows, n_columns = values.shape
        group = _group_size(n_rows, k)
        most = _CANDIDATES + _CANDIDATES_PER_NEIGHBOUR * k + int(_CANDIDATE_SHARE * n_rows)
        query_bytes = (
            n_rows // group * _GROUP_BYTES
            + min(most, len(self._slot_rows)) * _CANDIDATE_BYTES
            + n_columns * _COLUMN_BYTES
        )
        count = queries.shape[0]
        found = Neighbours(np.empty((count, k)), np.empty((count, k), np.intp))
        is_left = np.empty(count, bool)
        with torch.cuda.device_of(values):
            size = _batch_size(count, query_bytes)
            slots = SlotFilter.of(job.where, self._slot_rows, n_rows)
            starts = torch.where(slots.is_allowed, self._starts, scores.BARRED)
            for run in spans(count, size):
                batch = exact_rows(
                    self.geometry, memory.upload(queries[run], job.n_jobs, values.device).double()
                )
                given = None if limits is None else memory.beside(values, limits[run])
                allowed = BatchFilter.of(slots, job.where.take(run))
                results = self._search(batch, k, given, allowed, starts, group, most)
                for whole, part in zip((*found, is_left), results, strict=True):
                    torch.from_numpy(whole[run]).copy_(part)
        return found, np.flatnonzero(is_left)

    def _search(
        self,
        batch: CudaRows,
        k: int,
        given_limits: torch.Tensor | None,
        allowed: BatchFilter,
        starts: torch.Tensor,
        group: int,
        most: int,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the neighbours' distances and rows, and which queries have too many candidates."""
        count = len(batch.values)
        points = self._encoder.encode(batch)
        if allowed.query_keys is not None:
            points = points._replace(keys=scores.padded(allowed.query_keys))
        rows = self._points._replace(keys=allowed.slots.keys)
        least, second = scores.best_of_groups(rows, points, starts, group, allowed.same_key)
        least = least[:count].contiguous()

        # The scores do not know which rows a query excludes, so that many more groups are taken.
        n_first = min(k + allowed.most_excluded, most // 2, least.shape[1])
        best, groups = least.topk(n_first, largest=False, sorted=False)
        slots = groups * group + scores.place_in_group(best, group)
        queries = torch.arange(count, device=slots.device).repeat_interleave(n_first)
        first = self._refine(batch, allowed, queries, slots.ravel())
        limits = _kth_least(first.distances.view(count, n_first), k)
        if given_limits is not None:
            limits = limits.minimum(given_limits)

        thresholds = self._encoder.thresholds(batch, points, limits)[:, None]
        is_candidate = (least <= thresholds).scatter_(1, groups, False)
        is_crowded = second[:count] <= thresholds
        is_left = is_candidate.sum(1) + is_crowded.sum(1) * group > most
        is_kept = ~is_left[:, None]
        candidates = _slots_within(least, is_candidate & is_kept, is_crowded & is_kept, group)
        later = self._refine(batch, allowed, *candidates)
        pairs = _Pairs(*map(torch.cat, zip(first, later, strict=True)))
        return *_nearest_of(pairs, limits, k), is_left

    def _refine(
        self, batch: CudaRows, allowed: BatchFilter, queries: torch.Tensor, slots: torch.Tensor
    ) -> _Pairs:
        rows = torch.where(allowed.admits(queries, slots), self._slot_rows[slots], -1)
        found = distances.measure(self._distance, self._rows, batch, rows, queries)
        return _Pairs(queries, rows, found)


def _kth_least(values: torch.Tensor, k: int) -> torch.Tensor:
    """Return each line's k-th least value, which is infinite if there are fewer."""
    if values.shape[1] < k:
        return values.new_full((len(values),), math.inf)
    return values.topk(k, largest=False, sorted=False).values.amax(1)


def _slots_within(
    least: torch.Tensor, is_candidate: torch.Tensor, is_crowded: torch.Tensor, group: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pair queries with the best slot of their candidate groups, and the others of crowded ones."""
    queries, groups = is_candidate.nonzero(as_tuple=True)
    bests = groups * group + scores.place_in_group(least[queries, groups], group)
    asking, crowded = is_crowded.nonzero(as_tuple=True)
    steps = torch.arange(1, group, device=least.device)
    places = (scores.place_in_group(least[asking, crowded], group)[:, None] + steps) % group
    others = crowded[:, None] * group + places
    return (
        torch.cat([queries, asking.repeat_interleave(group - 1)]),
        torch.cat([bests, others.ravel()]),
    )


def _nearest_of(pairs: _Pairs, limits: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each query's first k by (distance, row), filled up with (infinity, -1)."""
    (order,) = ((pairs.distances <= limits[pairs.queries]) & (pairs.rows >= 0)).nonzero(
        as_tuple=True
    )
    for key in (pairs.rows.int(), pairs.distances, pairs.queries.int()):
        order = order[key[order].argsort(stable=True)]
    every_query = torch.arange(len(limits) + 1, device=order.device)
    starts = torch.searchsorted(pairs.queries[order], every_query)
    places = starts[:-1, None] + torch.arange(k, device=order.device)
    is_found = places < starts[1:, None]
    chosen = torch.nn.functional.pad(order, (0, k))[places]
    return (
        torch.where(is_found, pairs.distances[chosen], math.inf),
        torch.where(is_found, pairs.rows[chosen], -1),
    )
