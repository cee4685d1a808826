"""The index of rows in lists, and the batches in which queries go through it."""

import copy
import math
import tempfile
import zlib
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.collectors.base import ErrorBound, Slots
from nearkin._kernels.lists import Lists, Reach, Visits, search_lists
from nearkin._kernels.rows import DenseRows
from nearkin._sampling import random_rows
from nearkin._search.encoding.normalizer import Normalizer
from nearkin._search.indexes import costs
from nearkin._search.indexes.base import exact_queries
from nearkin._search.indexes.lists import clustering
from nearkin._search.indexes.lists.clustering import Clustering
from nearkin._search.indexes.passes import Pass
from nearkin._search.indexes.scoring import EncodedIndex, new_hits
from nearkin._search.job import Job
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.results import starts_of
from nearkin._search.store.arrays import from_kernels, is_large_map
from nearkin._search.store.duplicates import Distinct
from nearkin._search.threads import map_threads, threads_for_calls
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours

#: The most numbers that a batch holds for its queries. A larger one has more queries to share the
#: reading of each list, and takes more memory.
_BATCH_VALUES = 2**23
#: A query is central if it is nearer the centre than all but this share of a sample of the rows.
_CENTRAL_SHARE, _CENTRAL_SAMPLE = 0.02, 512
#: Nearly every row is refined for a stray. More than this are left to exact search.
_MOST_STRAYS = 16


class Effort(NamedTuple):
    """How hard to search: the ``n_lists`` nearest lists, and any others within a ``Reach``."""

    n_lists: int
    margin: float
    ratio: float
    #: What calibration measured with these: the recall, and the share of the rows visited.
    recall: float = 1.0
    share: float = 1.0

    def doubled(self) -> "Effort":
        """Return an effort that visits about twice as many lists."""
        more = self.margin / 4
        return Effort(2 * self.n_lists, self.margin + more, self.ratio + more, 1.0, 2 * self.share)


def _in_temporary_file(shape: tuple[int, ...], dtype: Any) -> Array:
    with tempfile.TemporaryFile() as file:
        for start in range(0, size := math.prod(shape) * np.dtype(dtype).itemsize, 2**20):
            file.write(bytes(min(2**20, size - start)))  # through a map, a full disk is a crash
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


class ListIndex(EncodedIndex):
    """The codes of a large memory map lie in a temporary file, and not in memory.

    Given the ``scaling`` of an earlier index with the same kind of quantizer, it chooses the same
    lists for a query as that did, though rows were removed since.
    """

    name = "lists"
    active_queries, extra_room = 8192, 64
    effort: Effort

    def __init__(
        self,
        geometry: Geometry,
        rows: DenseRows,
        distinct: Distinct,
        clusters: Clustering,
        scaling: FloatArray | None,
        n_threads: int,
    ) -> None:
        centroids = clusters.centroids
        members = np.asarray(distinct.rows, np.int32)
        encoder = clustering.choose_encoder(geometry, rows, members)
        kind = zlib.crc32(type(encoder.quantizer).__name__.encode())
        if scaling is not None and scaling[0] == kind:
            encoder = replace(encoder, normalizer=Normalizer.at(geometry, scaling[3:], scaling[1]))
        width = encoder.quantizer.WIDTH
        homes = clusters.homes[members]
        self.clusters = clusters
        self.members = members
        self.sizes = np.bincount(homes, minlength=len(centroids) + -len(centroids) % width)
        starts = starts_of(-(-self.sizes // width))
        # Each list's last row is repeated to fill its last panel.
        copies = np.ones(len(members), np.int8)
        copies[self.sizes.cumsum()[self.sizes > 0] - 1] += -self.sizes[self.sizes > 0] % width
        slots = members[homes.argsort(kind="stable")].repeat(copies)
        filled = np.full(starts[-1], 2**width - 1)
        filled[starts[1:][self.sizes > 0] - 1] >>= -self.sizes[self.sizes > 0] % width
        super().__init__(encoder, rows, Slots(slots, distinct.duplicates))
        store = _in_temporary_file if is_large_map(rows.values) else allocate
        self.encoded = encoder.encode_rows(rows, slots, n_threads, store)
        self._lists = Lists(self.encoded.panels, starts, filled)
        self._centroids = self._encoded(centroids)
        sample = from_kernels(rows.values)[members[random_rows(len(members), _CENTRAL_SAMPLE)]]
        self._central = int(np.quantile(self.prepare(sample)[2].offsets, _CENTRAL_SHARE))
        if scaling is not None and scaling[0] == kind:
            self._central = int(np.clip(scaling[2], 0, 2**31))
        normalizer = encoder.normalizer
        self.scaling = np.r_[kind, normalizer.scale, self._central, normalizer.axes.centre]

    def _encoded(self, centroids: FloatArray) -> Any:
        count = len(centroids)
        if self.geometry.is_inner_product:  # rows are scaled by the longest, so it scales these too
            longest = from_kernels(self.rows.values)[self.rows.directions[:, 1].argmax()]
            centroids = np.vstack([centroids, longest])
        return clustering.encode_centroids(self.encoder, centroids, count)

    def with_centroids(self, centroids: FloatArray) -> "ListIndex":
        """Return the same lists, which queries choose by other centroids."""
        index = copy.copy(self)
        index.clusters = self.clusters._replace(centroids=centroids)
        index._centroids = self._encoded(centroids)
        return index

    def prepare(self, queries: Matrix) -> tuple[Any, Any, ErrorBound]:
        exact = exact_queries(self.geometry, queries)
        return exact, *clustering.encode_queries(self.encoder, exact, self.encoded)

    def visits(self, codes: Array, n_lists: int) -> Visits:
        return clustering.plan_visits(self.encoder, self._centroids, codes, n_lists)

    def search(self, encoded: Any, collector: Any) -> None:
        visits = self.visits(encoded, self.effort.n_lists)
        hits = new_hits(self.encoder.quantizer)
        reach = Reach(self.effort.margin, self.effort.ratio, self._central)
        search_lists(self._lists, encoded, visits, reach, hits, collector)

    def nearest_in_lists(
        self, job: Job, effort: Effort, most_strays: int = _MOST_STRAYS
    ) -> Neighbours:
        """Return each query's k nearest among the rows of the lists that it visits.

        Strays, which lie far outside the codes' range, get no neighbours if they are too many.
        """
        count = job.n_queries
        k = job.k
        homes = self.clusters.homes
        index = copy.copy(self)
        index.effort = effort
        n_scored = len(self.sizes) + int(min(effort.share, 1) * len(self.members))
        n_threads = threads_for_calls(
            count * costs.scan_query(self.encoder, n_scored, k), job.n_jobs
        )
        numbers_each = len(self.sizes) + 2 * job.queries.shape[1] + 8 * k
        most = min(self.active_queries, 1 + _BATCH_VALUES // numbers_each)
        found = Neighbours(allocate((count, k), float), allocate((count, k), np.intp))

        def search(each: Pass, order: IntArray) -> IntArray:
            n_batches = min(n_threads * -(-len(order) // (most * n_threads)), len(order))
            batches = np.array_split(order, n_batches)
            interrupt = each.interrupt(len(batches[0]))
            search_batch = partial(each.nearest, index, found)
            return np.concatenate(map_threads(search_batch, batches, n_threads, interrupt))

        # So many queries are probably the rows themselves. Those of one list visit the same lists.
        order = homes.argsort(kind="stable") if count == len(homes) else np.arange(count)
        first = Pass(index, job, sets_strays_aside=True)
        unproven = search(first, order)
        strays = np.concatenate([order[:0], *(first.strays or ())])
        found.distances[strays], found.rows[strays] = np.inf, -1
        combine = np.setdiff1d if len(strays) > most_strays else np.union1d
        again = combine(unproven, strays)
        if len(again):
            search(Pass(index, job, may_estimate=False), again)
        return found
