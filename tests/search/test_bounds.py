"""Try to break each bound, and show that the attempt succeeds once the margin is shrunk.

A radius equal to a row's own distance must return that row, so every pair tests a gate.
"""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from numba.core.caching import NullCache

from nearkin._kernels import codes, integers, norms
from nearkin._kernels.compile import kernel
from nearkin._kernels.cpu import HAS_AVX2, HAS_DOT
from nearkin._search import Searcher, coding
from nearkin._search.driver import search_within
from nearkin._search.frames import Frame, as_rows, as_tiles
from nearkin._search.indexes import Scan
from nearkin._search.projection import Projection
from nearkin._search.spaces import space_of
from nearkin._search.sparse import InvertedIndex
from nearkin._search.twins import Distinct

needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason="this code needs AVX2")
needs_dot = pytest.mark.skipif(not HAS_DOT, reason="this code needs VNNI or Arm's dot product")
INTEGER_CODES = [
    pytest.param(integers.Words, "euclidean"),
    pytest.param(integers.PairedBytes, "euclidean", marks=needs_avx2),
    pytest.param(integers.DotBytes, "euclidean", marks=needs_dot),
    pytest.param(integers.ByteGaps, "manhattan", marks=needs_avx2),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scan(
    rows, metric, code=lambda norm, _: coding.floats(norm), projection=None, params=None, **changes
):
    """Index the rows as they are: no centring and no scaling."""
    space = dataclasses.replace(space_of(metric, params or {}, rows), **changes)
    frame = Frame.at(space, np.zeros(int(space.norm.columns)), 1.0)
    slots = Distinct(range(len(rows)))
    chosen = getattr(code, "of", code)(space.norm, rows.shape[1])
    return Scan(coding.Coding(frame, chosen, projection), space.dense(rows), slots, 1)


def lost(index, rows, queries, metric, params=None):
    """Count the queries i that miss row i at exactly its distance."""
    own = np.arange(queries.shape[0])
    radii = Searcher(rows, metric, params).nearest_among(queries, own[:, None], 1).distances
    found = search_within(index, queries, radii[:, 0].copy(), 1)
    return sum(i not in found.rows[found.starts[i] : found.starts[i + 1]] for i in own)


def with_slack_times(factor, index):
    prepare = index.prepare

    def shrunk(queries):
        exact, coded, gauge = prepare(queries)
        return exact, coded, gauge._replace(slack=gauge.slack * factor)

    index.prepare = shrunk
    return index


@pytest.mark.parametrize(("code", "metric"), INTEGER_CODES)
@pytest.mark.parametrize("columns", [25, 64, 203])
def test_rounding_that_pushes_two_points_apart(code, metric, columns, rng):
    middles = rng.integers(-9, 9, (60, columns)) + 0.5
    nudges = rng.choice([-1e-3, 1e-3], middles.shape)
    rows, queries = middles + nudges, middles - nudges
    assert lost(scan(rows, metric, code), rows, queries, metric) == 0
    assert lost(with_slack_times(0.85, scan(rows, metric, code)), rows, queries, metric) > 0


@pytest.mark.parametrize(("code", "metric"), INTEGER_CODES)
@pytest.mark.parametrize("columns", [1, 2, 4, 31, 32, 64, 65, 1000, 4096])
def test_integer_sums_do_not_overflow(code, metric, columns, rng):
    """Parallel and opposite points at every size up to far past the code's range."""
    signs = rng.choice([-1.0, 1.0], (400, columns))
    signs[::2], signs[::4] = 1, rng.random((100, columns)) < 0.1
    rows = signs * 2 ** rng.uniform(2, 18, (400, 1))
    for queries in (rows, -rows, rows * 1.001, rows[::-1].copy()):
        assert lost(scan(rows, metric, code), rows, queries, metric) == 0


@pytest.mark.parametrize(
    ("code", "growth"),
    [(integers.Words, 1.03), pytest.param(integers.PairedBytes, 1.02, marks=needs_avx2)],
)
def test_a_larger_ball_overflows(code, growth, rng, monkeypatch):
    rows = rng.normal(size=(200, 64)) * code.BALL / 4
    rows[::2] = np.eye(64)[0] * code.BALL * 1.05

    def count_lost():
        return sum(
            lost(scan(rows, "euclidean", code), rows, q, "euclidean") for q in (rows, rows * 0.9)
        )

    assert count_lost() == 0
    uncached = kernel(integers.quantise.py_func)
    uncached._cache = NullCache()
    monkeypatch.setattr(integers, "quantise", uncached)
    monkeypatch.setattr(code, "BALL", code.BALL * growth)
    assert count_lost() > 0


@needs_avx2
@pytest.mark.parametrize("columns", [64, 128, 1024])
def test_narrow_scores_overflow_with_one_bit_less_dropped(columns, rng):
    rows = rng.normal(size=(400, columns)) * rng.uniform(15, 35, (400, 1))
    queries = rows + 10 * rng.normal(size=rows.shape)

    def count_lost(fewer):
        def code(norm, columns):
            usual = integers.PairedBytes.of(norm, columns)
            return usual._replace(shift=usual.shift - fewer)

        return lost(scan(rows, "euclidean", code), rows, queries, "euclidean")

    assert count_lost(0) == 0
    assert count_lost(1) > 0


def test_integer_ranges_are_as_large_as_is_safe():
    words, paired, dot = integers.Words, integers.PairedBytes, integers.DotBytes
    assert words.BALL + words.MOST_COLUMNS**0.5 / 2 < 2**15
    assert 1.5 * dot.BOX**2 * dot.MOST_COLUMNS < 2**31
    assert 2 * integers.ByteGaps.BOX * integers.ByteGaps.MOST_COLUMNS < 2**31
    assert 2 * (paired.BOX + paired.LIFT) * paired.BOX < 2**15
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
    shrunk = scan(rows, "manhattan", lambda n, _: codes.Floats(n, coding.floats(n).excess ** 0.4))
    assert lost(shrunk, rows, queries, "manhattan") > 0


@pytest.mark.parametrize("p", [0.1, 0.9, 1.01, 2.5, 3, 11.9])
def test_understated_powers(p, rng):
    rows, params = 2 ** rng.uniform(-140, 30, (3000, 1)), {"p": p}
    rows[:1500] = 2 ** rng.uniform(-3, 3, (1500, 1))
    queries = np.zeros_like(rows)
    assert lost(scan(rows, "minkowski", params=params), rows, queries, "minkowski", params) == 0


def test_the_overshoot_of_powers_is_tight(rng):
    rows, params = 2 ** rng.uniform(-20, 20, (3000, 1)), {"p": 0.9}
    shrunk = scan(rows, "minkowski", lambda norm, _: codes.Floats(norm, 0.99), params=params)
    assert lost(shrunk, rows, np.zeros_like(rows), "minkowski", params) > 0
    fractions = np.linspace(0, 1, 10001)
    assert ((1 + fractions) / 2**fractions).max() * 1.0005 < norms.Powers.OVERSHOOT


def test_projection_rounding_that_adds_up(rng):
    """Equal terms round the same way all along a long dot product."""
    columns = 2**14
    components = np.zeros((30, columns))
    components[0] = columns**-0.5
    rows = np.repeat(rng.uniform(150, 240, (300, 1)), columns, axis=1)
    queries = rows * (1 + 2e-5 * rng.normal(size=(300, 1)))
    projection = Projection(components, np.arange(columns))
    assert (
        lost(scan(rows, "euclidean", integers.Words, projection), rows, queries, "euclidean") == 0
    )
    projection.error = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(norms, "POINT_ERROR", 0.0)  # its 1-norm would cover for the projection
        shrunk = scan(rows, "euclidean", integers.Words, projection)
        assert lost(shrunk, rows, queries, "euclidean") > 0


def test_projection_never_stretches(rng):
    projection = Projection(rng.normal(size=(30, 64)), np.arange(64))
    matrix = as_rows(projection.apply(as_tiles(np.eye(64, dtype="f4"), codes.Products.WIDTH)))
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
        space = dataclasses.replace(space_of("cosine", {}, rows), **changes)
        dense, slots = space.dense(rows), Distinct(range(200))
        frame = Frame.around(space, dense, slots.rows)
        return Scan(coding.Coding(frame, coding.floats(space.norm)), dense, slots, 1)

    assert lost(zoomed(), rows, queries, "cosine") == 0
    assert lost(zoomed(blur=0.0), rows, queries, "cosine") > 0


def test_mahalanobis_along_its_weakest_direction(rng):
    lost_without_margin = 0
    for _ in range(8):
        turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        params = {"VI": turn @ np.diag([1, 1, 1e-11]) @ turn.T}
        rows, queries = np.outer(rng.normal(size=50), turn[:, 2]), np.zeros((50, 3))
        index = scan(rows, "mahalanobis", params=params)
        assert lost(index, rows, queries, "mahalanobis", params) == 0
        factor = np.linalg.cholesky(params["VI"])
        shrunk = scan(rows, "mahalanobis", params=params, embed=factor.__rmatmul__)
        lost_without_margin += lost(shrunk, rows, queries, "mahalanobis", params)
    assert lost_without_margin > 0


def test_sparse_totals_that_cancel(rng):
    rows = sp.csr_array(rng.uniform(1, 2, (200, 3000)))
    queries = rows * (1 + 1e-7)

    def index():
        space = space_of("euclidean", {}, rows)
        return InvertedIndex(space, space.sparse(rows))

    assert lost(index(), rows, queries, "euclidean") == 0
    assert lost(index(), rows, rows.copy(), "euclidean") == 0
    shrunk = with_slack_times(0, index())
    shrunk._lists.alone[:] *= 1 + 2 * 3016 * 2.0**-48
    assert lost(shrunk, rows, rows.copy(), "euclidean") > 0
