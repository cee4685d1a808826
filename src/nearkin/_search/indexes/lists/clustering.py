"""Group rows into lists with k-means, scoring the centroids with the search's own tiles."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels import norms
from nearkin._kernels.collectors.base import ErrorBound
from nearkin._kernels.ir.cpu import HAS_AVX2
from nearkin._kernels.lists import ROUNDS, Visits, add_to_lists, score_lists
from nearkin._kernels.quantizers import integers
from nearkin._kernels.quantizers.base import NO_STARTS, Panels
from nearkin._kernels.rows import DenseRows
from nearkin._sampling import random_rows
from nearkin._search.encoding.encoder import (
    EncodedRows,
    Encoder,
    byte_encoder,
    float32_encoder,
    int16_encoder,
)
from nearkin._search.encoding.normalizer import Normalizer, as_rows
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.metrics.table import geometry_of
from nearkin._search.store.arrays import from_kernels
from nearkin._search.threads import map_threads, one_blas_thread, spans
from nearkin._types import Array, BoolArray, FloatArray

#: More rows and rounds make slightly tighter lists, and a longer build.
_SAMPLE_PER_LIST, _KMEANS_ROUNDS = 40, 7
#: Rows that set the quantizer's scale.
_SCALE_ROWS = 1024
#: Bytes serve while rounding moves a row less than this share of the way to the nearest other in
#: that sample. Past it, refining the extra candidates costs more than finer codes do.
_COARSEST = 0.04
#: Scores and coordinates held at a time while assigning rows: few enough to stay in the cache.
_BLOCK_VALUES = 2**19
_NO_ROWS = EncodedRows(Panels(np.empty(0), NO_STARTS))


class Clustering(NamedTuple):
    """The centroid of each list, in the rows' own space, and the list of each row."""

    centroids: FloatArray
    homes: Array


def choose_encoder(geometry: Geometry, rows: DenseRows, which: Array) -> Encoder:
    """Return the coarsest encoder that still tells near rows apart."""
    normalizer = Normalizer.around(geometry, rows, which)
    norm = type(geometry.norm)
    sample = normalizer.points(rows, which[random_rows(len(which), _SCALE_ROWS)])
    manhattan = integers.ManhattanBytes if norm is norms.L1 and HAS_AVX2 else None
    kind = integers.Int8 if norm is norms.L2 else manhattan
    if kind:
        encoder = byte_encoder(normalizer, sample, kind)
        points = sample * np.float64(encoder.normalizer.scale / normalizer.scale)
        with one_blas_thread():
            products = points @ points.T
        squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
        np.fill_diagonal(squares, np.inf)
        if sample.shape[1] / 12 < _COARSEST**2 * np.median(squares.min(axis=1)):
            return encoder  # the error of rounding has a variance of 1/12
    return int16_encoder(normalizer, sample) if norm is norms.L2 else float32_encoder(normalizer)


def encode_queries(
    encoder: Encoder, queries: DenseRows, rows: EncodedRows = _NO_ROWS
) -> tuple[Array, ErrorBound]:
    """Return the queries' codes, one to a row, and their bound."""
    tiles, bound = encoder.encode_queries(queries, rows)
    return as_rows(tiles)[: len(queries.values)], bound


def encode_centroids(encoder: Encoder, centroids: FloatArray, count: int) -> Panels:
    """Return the codes of the first ``count`` centroids."""
    rows = encoder.normalizer.geometry.dense(centroids)
    return encoder.encode_rows(rows, np.arange(count, dtype=np.int32), 1).panels


def plan_visits(encoder: Encoder, centroids: Panels, codes: Array, n_lists: int) -> Visits:
    """Score the centroids, and choose each query's ``n_lists`` nearest, if any."""
    quantizer = encoder.quantizer
    count = len(codes)
    n_panels = len(centroids.words)
    visits = Visits(
        allocate((count, n_panels * quantizer.WIDTH), quantizer.SCORE),
        np.empty((ROUNDS, count), np.int64),
        np.zeros((ROUNDS, n_panels, count), np.uint32),
        np.empty((quantizer.WIDTH, count), np.int32),
        np.empty(quantizer.WIDTH, np.int64),
    )
    spare = allocate((quantizer.HEIGHT, quantizer.WIDTH), quantizer.SCORE)
    score_lists(quantizer, centroids, codes, n_lists, visits, spare)
    return visits


def _clustering_geometry(geometry: Geometry, values: Array) -> Geometry:
    """By the inner product a row need not be nearest to its own list, so that takes Euclid's."""
    euclidean = geometry_of("euclidean", {}, values) if geometry.is_inner_product else None
    return euclidean or geometry


def recentred(
    geometry: Any, values: Array, clusters: Clustering, remaining: BoolArray, gone: Array
) -> FloatArray:
    """Return centroids that show nothing of the rows that have `gone`; a list of one has a copy.

    Each list that they were in moves to the mean of its `remaining` rows. An empty one takes the
    centroid of another.
    """
    centroids = clusters.centroids.copy()
    homes = clusters.homes
    has_lost = np.zeros(len(centroids), bool)
    has_lost[homes[gone]] = True
    members = np.flatnonzero(has_lost.take(homes) & remaining)
    sums = np.zeros_like(centroids)
    for run in spans(len(members), 1 + _BLOCK_VALUES // values.shape[1]):
        some = values[members[run]]
        rows = _clustering_geometry(geometry, some).dense(some)
        add_to_lists(rows, np.arange(len(some), dtype=np.int32), homes[members[run]], sums)
    sizes = np.bincount(homes[members], minlength=len(centroids))[:, None]
    np.divide(sums, sizes, out=centroids, where=sizes > 0)
    is_empty = has_lost & (sizes[:, 0] == 0)
    # A list that was emptied earlier may have taken a centroid that has now moved.
    for other in np.flatnonzero(np.isin(clusters.centroids[:, 0], clusters.centroids[has_lost, 0])):
        is_empty[other] |= not (has_lost[other] or remaining[homes == other].any())
    empty = np.flatnonzero(is_empty)
    filled = np.flatnonzero(~is_empty)
    centroids[empty] = centroids[filled[empty % len(filled)]]
    return centroids


def cluster(
    geometry: Geometry, rows: DenseRows, distinct: Array, n_lists: int, n_threads: int
) -> Clustering:
    """Fit centroids to a sample of the ``distinct`` rows, and give every row its nearest."""
    values = from_kernels(rows.values)
    if geometry.is_inner_product:
        geometry = _clustering_geometry(geometry, values)
        rows = geometry.dense(values)
    encoder = choose_encoder(geometry, rows, distinct)
    size = _BLOCK_VALUES // max(n_lists, values.shape[1])

    def encode(some: Array | slice) -> Array:
        return encode_queries(encoder, geometry.dense(values[some]))[0]

    def nearest(codes: Array) -> Array:
        return plan_visits(encoder, panels, codes, 0).scores.argmin(axis=1).astype(np.uint16)

    sample = distinct[random_rows(len(distinct), n_lists * _SAMPLE_PER_LIST)]
    blocks = map_threads(lambda run: encode(sample[run]), spans(len(sample), size), n_threads)
    centroids = geometry.mapped(rows, sample[random_rows(len(sample), n_lists)])
    panels = encode_centroids(encoder, centroids, n_lists)
    for _ in range(_KMEANS_ROUNDS):
        homes = np.concatenate(map_threads(nearest, blocks, n_threads))
        sums = 0 * centroids
        add_to_lists(rows, sample, homes, sums)
        sizes = np.bincount(homes, minlength=n_lists)[:, None]
        np.divide(sums, sizes, out=centroids, where=sizes > 0)
        panels = encode_centroids(encoder, centroids, n_lists)
    each = map_threads(lambda run: nearest(encode(run)), spans(len(values), size), n_threads)
    return Clustering(centroids, np.concatenate(each))
