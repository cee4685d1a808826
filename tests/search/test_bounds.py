"""Try to break each bound, and show that the attempt succeeds once the margin is shrunk.

A radius equal to a row's own distance must return that row, so every pair tests a threshold.
"""

import dataclasses

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from awkward import refined
from numba.core.caching import NullCache
from plans import index_of

from nearkin._kernels import norms
from nearkin._kernels.compile import kernel
from nearkin._kernels.ir.cpu import HAS_AVX2, HAS_DOT
from nearkin._kernels.quantizers import base, integers
from nearkin._search import Searcher
from nearkin._search.encoding import encoder
from nearkin._search.encoding.normalizer import Normalizer, as_rows, as_tiles
from nearkin._search.encoding.projection import Projection
from nearkin._search.indexes.inverted import InvertedIndex
from nearkin._search.indexes.scan import Scan
from nearkin._search.job import Job
from nearkin._search.metrics.table import geometry_of
from nearkin._search.store.duplicates import Distinct

needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason="this quantizer needs AVX2")
needs_dot = pytest.mark.skipif(not HAS_DOT, reason="this quantizer needs VNNI or Arm's dot product")
INTEGER_CODES = [
    pytest.param(integers.Int16, "euclidean"),
    pytest.param(integers.Int8Pairs, "euclidean", marks=needs_avx2),
    pytest.param(integers.Int8Dot, "euclidean", marks=needs_dot),
    pytest.param(integers.ManhattanBytes, "manhattan", marks=needs_avx2),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scan(
    rows,
    metric,
    quantizer=base.Float32,
    projection=None,
    params=None,
    zoom=1.0,
    centre=0.0,
    **changes,
):
    """Index the rows as they are: no centring and no scaling."""
    geometry = dataclasses.replace(geometry_of(metric, params or {}, rows), **changes)
    normalizer = Normalizer.at(geometry, np.zeros(int(geometry.norm.columns)) + centre, zoom)
    slots = Distinct(range(len(rows)))
    chosen = getattr(quantizer, "of", quantizer)(geometry.norm, rows.shape[1])
    return Scan(encoder.Encoder(normalizer, chosen, projection), geometry.dense(rows), slots, 1)


def lost(index, rows, queries, metric, params=None):
    """Count the queries i that miss row i at exactly its distance."""
    own = np.arange(queries.shape[0])
    radii = refined(rows, queries, own[:, None], metric, params).distances
    found = index.within(Job(queries, 1, n_jobs=1, limits=radii[:, 0].copy()), True)
    return sum(i not in found.rows[found.starts[i] : found.starts[i + 1]] for i in own)


def with_slack_times(factor, index):
    prepare = index.prepare

    def shrunk(queries):
        exact, encoded, bound = prepare(queries)
        return exact, encoded, bound._replace(slack=bound.slack * factor)

    index.prepare = shrunk
    return index


@pytest.mark.parametrize(("quantizer", "metric"), INTEGER_CODES)
@pytest.mark.parametrize("columns", [25, 64, 203])
def test_rounding_that_pushes_two_points_apart(quantizer, metric, columns, rng):
    middles = rng.integers(-9, 9, (60, columns)) + 0.5
    nudges = rng.choice([-1e-3, 1e-3], middles.shape)
    rows, queries = middles + nudges, middles - nudges
    assert lost(scan(rows, metric, quantizer), rows, queries, metric) == 0
    assert lost(with_slack_times(0.85, scan(rows, metric, quantizer)), rows, queries, metric) > 0


@pytest.mark.parametrize(("quantizer", "metric"), INTEGER_CODES)
@pytest.mark.parametrize("columns", [1, 2, 4, 31, 32, 64, 65, 1000, 4096])
def test_integer_sums_do_not_overflow(quantizer, metric, columns, rng):
    """Parallel and opposite points at every size up to far past the code's range."""
    signs = rng.choice([-1.0, 1.0], (400, columns))
    signs[::2], signs[::4] = 1, rng.random((100, columns)) < 0.1
    rows = signs * 2 ** rng.uniform(2, 18, (400, 1))
    for queries in (rows, -rows, rows * 1.001, rows[::-1].copy()):
        assert lost(scan(rows, metric, quantizer), rows, queries, metric) == 0


@pytest.mark.parametrize(
    ("quantizer", "growth"),
    [(integers.Int16, 1.03), pytest.param(integers.Int8Pairs, 1.02, marks=needs_avx2)],
)
def test_a_larger_ball_overflows(quantizer, growth, rng, monkeypatch):
    rows = rng.normal(size=(200, 64)) * quantizer.BALL / 4
    rows[::2] = np.eye(64)[0] * quantizer.BALL * 1.05

    def count_lost():
        return sum(
            lost(scan(rows, "euclidean", quantizer), rows, q, "euclidean")
            for q in (rows, rows * 0.9)
        )

    assert count_lost() == 0
    uncached = kernel(integers.quantize.py_func)
    uncached._cache = NullCache()
    monkeypatch.setattr(integers, "quantize", uncached)
    monkeypatch.setattr(quantizer, "BALL", quantizer.BALL * growth)
    assert count_lost() > 0


@needs_avx2
@pytest.mark.parametrize("columns", [64, 128, 1024])
def test_narrow_scores_overflow_with_one_bit_less_dropped(columns, rng):
    rows = rng.normal(size=(400, columns)) * rng.uniform(15, 35, (400, 1))
    queries = rows + 10 * rng.normal(size=rows.shape)

    def count_lost(fewer):
        def quantizer(norm, columns):
            usual = integers.Int8Pairs.of(norm, columns)
            return usual._replace(shift=usual.shift - fewer)

        return lost(scan(rows, "euclidean", quantizer), rows, queries, "euclidean")

    assert count_lost(0) == 0
    assert count_lost(1) > 0


def test_integer_ranges_are_as_large_as_is_safe():
    words, paired, dot = integers.Int16, integers.Int8Pairs, integers.Int8Dot
    assert words.BALL + words.MOST_COLUMNS**0.5 / 2 < 2**15
    assert 1.5 * dot.BOX**2 * dot.MOST_COLUMNS < 2**31
    assert 2 * integers.ManhattanBytes.BOX * integers.ManhattanBytes.MOST_COLUMNS < 2**31
    assert 2 * (paired.BOX + paired.BIAS) * paired.BOX < 2**15
    span = paired.SPAN * paired.PER_WORD
    square, start = (paired.BALL + span**0.5 / 2) ** 2, paired(None).row_starts(0)
    assert 1.5 * square + start < 2**15 - 1
    assert -square / 2 - 1 - (paired.MOST_COLUMNS / span + 1) + start > -(2**15)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
def test_float32_rounding_far_from_the_origin(p, rng):
    middles = 2.0**24 + 1 + 2 * rng.integers(0, 99, (60, 1))
    rows, queries, params = middles + 1e-3, middles - 1e-3, {"p": p}
    assert lost(scan(rows, "minkowski", params=params), rows, queries, "minkowski", params) == 0
    shrunk = with_slack_times(0.4, scan(rows, "minkowski", params=params))
    assert lost(shrunk, rows, queries, "minkowski", params) > 0


def test_float32_sums_that_always_round_up():
    rows = np.full((4, 2000), 2.0**-24 * 1.01)
    rows[:, 0] = 1
    queries = np.zeros_like(rows)
    assert lost(scan(rows, "manhattan"), rows, queries, "manhattan") == 0
    shrunk = scan(
        rows, "manhattan", lambda n, _: base.Float32(n, base.Float32.of(n, 2000).sum_error ** 0.4)
    )
    assert lost(shrunk, rows, queries, "manhattan") > 0


@pytest.mark.parametrize("p", [0.1, 0.9, 1.01, 2.5, 3, 11.9])
def test_understated_powers(p, rng):
    rows, params = 2 ** rng.uniform(-140, 30, (3000, 1)), {"p": p}
    rows[:1500] = 2 ** rng.uniform(-3, 3, (1500, 1))
    queries = np.zeros_like(rows)
    assert lost(scan(rows, "minkowski", params=params), rows, queries, "minkowski", params) == 0


def test_the_overshoot_of_powers_is_tight(rng):
    rows, params = 2 ** rng.uniform(-20, 20, (3000, 1)), {"p": 0.9}
    shrunk = scan(rows, "minkowski", lambda norm, _: base.Float32(norm, 0.99), params=params)
    assert lost(shrunk, rows, np.zeros_like(rows), "minkowski", params) > 0
    fractions = np.linspace(0, 1, 10001)
    assert ((1 + fractions) / 2**fractions).max() * 1.0005 < norms.Lp.OVERSHOOT


def test_projection_rounding_that_adds_up(rng):
    """Equal terms round the same way all along a long dot product."""
    columns = 2**14
    components = np.zeros((30, columns))
    components[0] = columns**-0.5
    rows = np.repeat(rng.uniform(150, 240, (300, 1)), columns, axis=1)
    queries = rows * (1 + 2e-5 * rng.normal(size=(300, 1)))
    projection = Projection(components, np.arange(columns))
    assert (
        lost(scan(rows, "euclidean", integers.Int16, projection), rows, queries, "euclidean") == 0
    )
    projection.error = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(norms, "POINT_ERROR", 0.0)  # its 1-norm would cover for the projection
        shrunk = scan(rows, "euclidean", integers.Int16, projection)
        assert lost(shrunk, rows, queries, "euclidean") > 0


def test_projection_never_stretches(rng):
    projection = Projection(rng.normal(size=(30, 64)), np.arange(64))
    matrix = as_rows(projection.apply(as_tiles(np.eye(64, dtype="f4"), base.Products.WIDTH)))
    assert 0.5 < np.linalg.norm(matrix.astype(float), 2) <= 1


def test_haversine_past_the_pole(rng):
    """The same place written two ways: the formula's terms cancel to rounding noise."""
    rows = np.column_stack([rng.uniform(0.1, 1.4, 500), rng.uniform(-3, 0, 500)])
    queries = np.column_stack([np.pi - rows[:, 0], rows[:, 1] + np.pi]) + 1e-8
    assert lost(scan(rows, "haversine"), rows, queries, "haversine") == 0
    assert lost(with_slack_times(0, scan(rows, "haversine")), rows, queries, "haversine") > 0


def test_cosine_of_rows_that_differ_by_rounding(rng):
    """Centred on the rows' common direction and zoomed in, float64's own rounding shows."""
    rows = rng.normal(size=6) * rng.uniform(1, 2, (200, 1))
    queries = rows * rng.uniform(1, 2, (200, 1))

    def zoomed(**changes):
        geometry = dataclasses.replace(geometry_of("cosine", {}, rows), **changes)
        dense, slots = geometry.dense(rows), Distinct(range(200))
        normalizer = Normalizer.around(geometry, dense, slots.rows)
        return Scan(encoder.float32_encoder(normalizer), dense, slots, 1)

    assert lost(zoomed(), rows, queries, "cosine") == 0
    assert lost(zoomed(absolute_error=0.0), rows, queries, "cosine") > 0


def test_mahalanobis_along_its_weakest_direction(rng):
    lost_without_margin = 0
    for _ in range(8):
        turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        params = {"VI": turn @ np.diag([1, 1, 1e-11]) @ turn.T}
        rows, queries = np.outer(rng.normal(size=50), turn[:, 2]), np.zeros((50, 3))
        index = scan(rows, "mahalanobis", params=params)
        assert lost(index, rows, queries, "mahalanobis", params) == 0
        factor = np.linalg.cholesky(params["VI"])
        shrunk = scan(rows, "mahalanobis", params=params, transform=factor.__rmatmul__)
        lost_without_margin += lost(shrunk, rows, queries, "mahalanobis", params)
    assert lost_without_margin > 0


def test_sparse_totals_that_cancel(rng):
    rows = sp.csr_array(rng.uniform(1, 2, (200, 3000)))
    queries = rows * (1 + 1e-7)

    def index():
        geometry = geometry_of("euclidean", {}, rows)
        return InvertedIndex(geometry, geometry.sparse(rows))

    assert lost(index(), rows, queries, "euclidean") == 0
    assert lost(index(), rows, rows.copy(), "euclidean") == 0
    shrunk = with_slack_times(0, index())
    shrunk._postings.own_totals[:] *= 1 + 2 * 3016 * 2.0**-48
    assert lost(shrunk, rows, rows.copy(), "euclidean") > 0


@pytest.mark.parametrize(("quantizer", "_"), INTEGER_CODES[:3])
@pytest.mark.parametrize("columns", [3, 32, 203])
def test_inner_products_of_rows_of_any_length(quantizer, _, columns, rng):
    """Short rows start from the largest scores, and a zoom past the range clips rows and starts."""
    rows = rng.normal(size=(300, columns)) * rng.uniform(0, 1, (300, 1)) ** 3
    reach = min(quantizer.BOX * columns**0.5 / 3, quantizer.BALL)
    for zoom in (0.2 * reach, reach, 30 * reach):
        index = scan(rows, "inner_product", quantizer, zoom=zoom)
        for queries in (rows, -rows, rows[::-1] * 1e9, rows * 0):
            assert lost(index, rows, queries, "inner_product") == 0
    shrunk = with_slack_times(0, scan(rows, "inner_product", quantizer, zoom=0.2 * reach))
    assert lost(shrunk, rows, rows[::-1].copy(), "inner_product") > 0


def test_inner_products_of_parallel_rows(rng):
    """The bound is the root of 2 + 2 * distance / unit, of which only rounding is left here."""
    rows = rng.normal(size=6) * (1 - 1e-16 * rng.integers(0, 40, (300, 1)))
    queries = rows * rng.uniform(1, 2, (300, 1))

    def zoomed(**changes):  # centred, as no real index is, so that float32's own slack vanishes
        centre = rows[0] / np.linalg.norm(rows[0])
        return scan(rows, "inner_product", base.Float32WithStarts, centre=centre, **changes)

    assert lost(zoomed(), rows, queries, "inner_product") == 0
    assert lost(zoomed(absolute_error=0.0), rows, queries, "inner_product") > 0


@needs_avx2
def test_the_manhattan_offset_allows_for_rows_that_were_clipped_too(rng):
    rows = rng.normal(size=(200, 9)) * 200
    queries, index = rows * 1.5, scan(rows, "manhattan", integers.ManhattanBytes)
    assert lost(index, rows, queries, "manhattan") == 0
    index.encoded = index.encoded._replace(clipped=index.encoded.clipped * 0.9)
    assert lost(index, rows, queries, "manhattan") > 0


def one_hot_table(rng, count):
    """Its covariance is singular twice: the categories add up to 1, and a column is constant."""
    numbers = rng.normal(size=(count, 3)) * [1, 1e3, 1e-2] + [0, 1e5, 0]
    return np.c_[numbers, np.eye(4)[rng.integers(4, size=count)], np.full(count, 7)]


def test_mahalanobis_along_the_null_space_of_a_singular_matrix(rng):
    lost_without_margin = 0
    for _ in range(8):
        mix = rng.normal(size=(2, 4))
        params, null = {"VI": mix.T @ mix}, np.linalg.svd(mix)[2][2:]
        rows, queries = rng.normal(size=(50, 2)) @ null, np.zeros((50, 4))
        index = scan(rows, "mahalanobis", params=params)
        assert index.geometry.is_local
        assert lost(index, rows, queries, "mahalanobis", params) == 0
        shrunk = scan(rows, "mahalanobis", params=params, absolute_error=0.0)
        lost_without_margin += lost(shrunk, rows, queries, "mahalanobis", params)
    assert lost_without_margin > 0


def test_a_pseudo_inverse_is_indexed_for_rows_and_queries_however_far(rng):
    rows, queries = one_hot_table(rng, 3000), one_hot_table(rng, 200)
    params = {"VI": np.linalg.pinv(np.cov(rows.T))}
    model = Searcher(rows, "mahalanobis", params)
    found, matrix = (
        model.nearest(queries, 5),
        oracle.distances(rows, queries, "mahalanobis", **params),
    )
    np.testing.assert_array_equal(found.rows, oracle.nearest(matrix, 5)[1])
    assert index_of(model.nearest, queries, 5).count_work(queries, 5).n_refined < 20
    far = queries + np.outer(rng.normal(size=200) * 1e7, [0, 0, 0, 1, 1, 1, 1, 0])
    for searcher, asked in (model, far), (model.extended(far), queries):
        everyone = np.tile(np.arange(len(searcher)), (len(asked), 1))
        expected = refined(searcher.rows, asked, everyone, "mahalanobis", params)
        oracle.assert_same(searcher.nearest(asked, 5), [part[:, :5] for part in expected])


@pytest.mark.parametrize("algorithm", ["auto", "approximate"])
def test_rows_added_under_a_pseudo_inverse_are_as_if_fitted(algorithm, rng):
    rows = one_hot_table(rng, 900)
    params = {"VI": np.linalg.pinv(np.cov(rows.T))}
    grown = Searcher(rows[:600], "mahalanobis", params, algorithm=algorithm)
    grown, whole = grown.extended(rows[600:]), Searcher(rows, "mahalanobis", params)
    oracle.assert_same(grown.nearest(rows, 5), whole.nearest(rows, 5))
    assert (grown.algorithm, grown.measured_recall) == (algorithm, 1)
