"""Inverted lists: points grouped round centroids and stored in four bits an axis.

faiss scans the codes. Training and choosing lists are done here, in blocks of a fixed size, so a
build is the same for any number of threads and the whole index is a few plain arrays.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._search.approximate.native import import_faiss, map_blocks, without_openmp
from nearkin._search.threads import ProcessLock
from nearkin._types import Array, IntArray

LEVELS = np.arange(16, dtype=np.float32) - 7.5
# The steps between levels to try, in standard deviations. The first suits a normal distribution;
# the wider ones give up precision to reach heavier tails.
STEP_CHOICES = (0.335, 0.4, 0.5, 0.65)
# More rounds make slightly tighter lists, and a longer build.
KMEANS_ROUNDS = 10
# faiss can scan query by query, which has less overhead, or list by list, which reads each list
# once for all its queries. The second wins when the codes outgrow the processor's cache.
QUERY_BY_QUERY, LIST_BY_LIST, CACHE_BYTES = 10, 12, 8_000_000
_INTERLEAVING = ProcessLock()


@dataclass(frozen=True, eq=False)
class InvertedLists:
    """Every training row's list and code, and what is needed to read them."""

    centroids: Array
    #: The step between neighbouring levels on each axis.
    steps: Array
    #: Whether codes describe offsets from the centroid: finer for tight clusters, slower to scan.
    residual: bool
    homes: Array
    codes: Array

    @classmethod
    def empty(cls, centroids: Array, sample: Array, *, residual: bool) -> Self:
        """Return lists with no rows yet, whose levels suit the points in `sample`."""
        if residual:
            sample = sample - centroids[_nearest_centroid(centroids, sample)]
        spread = np.sqrt((sample**2).mean(axis=0)) + np.float32(1e-9)
        steps = min((spread * step for step in STEP_CHOICES), key=lambda s: _error(sample, s))
        no_codes = np.empty((0, (len(steps) + 1) // 2), np.uint8)
        return cls(centroids, steps, residual, np.empty(0, np.uint16), no_codes)

    def encode(self, points: Array) -> tuple[Array, Array]:
        """Return the list and the code of each point."""
        homes = _nearest_centroid(self.centroids, points)
        levels = _levels(points - self.centroids[homes] if self.residual else points, self.steps)
        codes = levels[:, ::2].copy()
        codes[:, : levels.shape[1] // 2] |= levels[:, 1::2] << 4
        return homes, codes

    def extended(self, blocks: list[tuple[Array, Array]]) -> Self:
        """Return these lists with blocks of encoded rows added."""
        homes, codes = zip((self.homes, self.codes), *blocks, strict=True)
        return replace(self, homes=np.concatenate(homes), codes=np.concatenate(codes))

    def nearest_lists(self, points: Array, n_lists: int) -> tuple[Array, IntArray]:
        """Return the squared distances and numbers of each point's nearest lists, in order."""
        squares = _centroid_scores(self.centroids, points)
        squares += np.einsum("ij,ij->i", points, points)[:, None]
        # Positive floats sort as their bits do. With the list's number in the lowest bits, a
        # plain vectorised sort does the work of a much slower argsort.
        low_bits = (1 << len(self.centroids).bit_length()) - 1
        keys = squares.view(np.int32)
        keys &= ~low_bits
        keys |= np.arange(len(self.centroids), dtype=np.int32)
        keys.partition(n_lists - 1, axis=1)
        keys = np.sort(keys[:, :n_lists], axis=1)
        return keys.view(np.float32), (keys & low_bits).astype(np.int64)

    def propose(self, points: Array, n_lists: int, n_candidates: int) -> IntArray:
        """Return the rows that seem nearest in each point's nearest lists, padded with -1."""
        faiss = import_faiss()
        squares, lists = self.nearest_lists(points, n_lists)
        scores = np.empty((len(points), n_candidates), np.float32)
        rows = np.empty(scores.shape, np.int64)
        asked, *arrays = map(faiss.swig_ptr, (points, lists, squares, scores, rows))
        options = faiss.SearchParametersIVF(nprobe=n_lists)
        with without_openmp():
            scan = self.scanner.search_preassigned_c
            scan(len(points), asked, n_candidates, *arrays, False, options)
        return rows

    @property
    def scanner(self) -> Any:
        with _INTERLEAVING():  # before Python 3.12, cached_property's lock does not survive a fork
            if "scanner" not in vars(self):
                vars(self)["scanner"] = self._interleaved()
            return vars(self)["scanner"]

    def _interleaved(self) -> Any:
        """Return the same lists in the layout that faiss scans."""
        faiss = import_faiss()
        n_lists, n_axes = self.centroids.shape
        quantizer = faiss.IndexFlatL2(n_axes)
        quantizer.add(self.centroids)
        plain = faiss.IndexIVFPQ(quantizer, n_axes, n_lists, n_axes, 4)
        faiss.copy_array_to_vector(np.outer(self.steps, LEVELS).ravel(), plain.pq.centroids)
        plain.by_residual, plain.is_trained, plain.ntotal = self.residual, True, len(self.homes)
        ends = np.bincount(self.homes, minlength=n_lists).cumsum()
        for number, rows in enumerate(np.split(self.homes.argsort(kind="stable"), ends[:-1])):
            codes = self.codes[rows]
            plain.invlists.add_entries(number, len(rows), *map(faiss.swig_ptr, (rows, codes)))
        with without_openmp():
            plain.precompute_table()
            scanner = faiss.IndexIVFPQFastScan(plain)
        large = self.codes.nbytes > CACHE_BYTES and not self.residual
        scanner.implem = LIST_BY_LIST if large else QUERY_BY_QUERY
        # The scanner outlives `plain`, and shares its quantizer.
        scanner.orig_invlists, scanner.referenced_objects = None, [quantizer]
        return scanner


def fit_centroids(sample: Array, n_lists: int, n_threads: int) -> Array:
    """Run k-means on `sample`, whose rows must be in random order."""
    centroids, everyone = sample[:n_lists].copy(), np.arange(len(sample))
    for _ in range(KMEANS_ROUNDS):
        blocks = map_blocks(lambda at: _nearest_centroid(centroids, sample[at]), sample, n_threads)
        homes, ones = np.concatenate(blocks), np.ones(len(sample), np.float32)
        sums = sp.csr_array((ones, (homes, everyone)), (n_lists, len(sample))) @ sample
        sizes = np.bincount(homes, minlength=n_lists)[:, None]
        np.divide(sums, sizes, out=centroids, where=sizes > 0)
    return centroids


def _centroid_scores(centroids: Array, points: Array) -> Array:
    """Return squared distances to the centroids, less each point's own squared length."""
    scores = (-2 * points) @ centroids.T
    scores += np.einsum("ij,ij->i", centroids, centroids)
    return scores


def _nearest_centroid(centroids: Array, points: Array) -> Array:
    return _centroid_scores(centroids, points).argmin(axis=1).astype(np.uint16)


def _levels(points: Array, steps: Array) -> Array:
    return np.clip(points / steps + len(LEVELS) // 2, 0, len(LEVELS) - 1).astype(np.uint8)


def _error(points: Array, steps: Array) -> float:
    return float(((points - LEVELS[_levels(points, steps)] * steps) ** 2).sum())
