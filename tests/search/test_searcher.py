"""The Searcher as its callers see it, whichever index it picks."""

import mmap
import pickle
import subprocess
import sys

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from awkward import KINDS, awkward
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as drawn
from plans import index_of, names, recorded, steps_of
from scipy.spatial.distance import cdist

from nearkin._kernels.quantizers.integers import Int8
from nearkin._search import Searcher, merge_nearest, nearest_donors
from nearkin._search.indexes import scoring
from nearkin._search.plan import cache
from nearkin._search.store import arrays
from nearkin._types import Neighbours


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [2, 12, 100])
def test_automatic_choice_against_oracle(kind, columns, rng):
    rows, queries = awkward(kind, rng, 6000, 2500 if columns < 100 else 500, columns)
    found = Searcher(rows).nearest(queries, 6)
    some = slice(None, None, -len(queries) // 12)
    expected = oracle.nearest(oracle.distances(rows, queries[some]), 6)
    oracle.assert_same([part[some] for part in found], expected)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.data(), st.sampled_from(["brute", "kd_tree"]), st.sampled_from(["manhattan", "chebyshev"])
)
def test_any_finite_numbers(data, algorithm, metric):
    shape = data.draw(st.tuples(st.integers(2, 80), st.integers(1, 10)))
    rows = data.draw(drawn.arrays(float, shape, elements=st.floats(-1e150, 1e150)))
    k, matrix = data.draw(st.integers(1, shape[0])), oracle.distances(rows, rows, metric)
    model = Searcher(rows, metric, algorithm=algorithm)
    oracle.assert_same(model.within(rows, matrix[:, 0]), oracle.within(matrix, matrix[:, 0]))
    found, expected = model.nearest(rows, k), oracle.nearest(matrix, k)
    np.testing.assert_allclose(found.distances, expected[0], rtol=1e-14)


def test_the_choice_follows_the_data(rng):
    def choice(rows, n_queries):
        model = Searcher(rows.astype(np.float32))
        return index_of(model.nearest, model.rows[:n_queries] + 0.01, 10).name

    assert choice(rng.normal(size=(100, 4)), 30) == "no index"
    assert choice(rng.normal(size=(20000, 3)), 5000) == "kd-tree"
    assert choice(rng.normal(size=(20000, 32)), 2000) == "int16 scan"
    assert choice(rng.normal(size=(30000, 3)) @ rng.normal(size=(3, 32)), 30000) == "kd-tree"
    assert choice(rng.normal(size=(20000, 200)), 3000) == ("int8 scan" if Int8 else "int16 scan")
    assert (
        choice(rng.normal(size=(20000, 24)) @ rng.normal(size=(24, 500)), 3000) == "projected scan"
    )


@pytest.mark.parametrize("kind", KINDS)
def test_one_point_a_call_against_oracle(kind, rng):
    rows, queries = awkward(kind, rng, 3000, 40, 3)
    model, matrix = Searcher(rows, algorithm="kd_tree"), oracle.distances(rows, queries)
    for k in (1, 10, 40):
        found = [model.nearest(query[None], k) for query in queries]
        oracle.assert_same(
            list(map(np.vstack, zip(*found, strict=True))), oracle.nearest(matrix, k)
        )
    assert not steps_of(model.nearest, rows[:1], 40)
    with pytest.raises(ValueError, match="NaN"):
        model.nearest(queries[:1] * np.nan, 40)
    with pytest.raises(ValueError, match="Cannot find"):
        model.nearest(queries[:1], 3001)
    shrunk = model.without(found[0].rows[0, :1])
    assert shrunk.nearest(queries[:1], 40).distances[0, 0] == found[0].distances[0, 1]


def test_a_model_called_again_builds_an_index(rng):
    model = Searcher(rng.normal(size=(30000, 20)))
    with recorded() as steps:
        oracle.assert_same(model.nearest(model.rows[:1], 3), model.nearest(model.rows[:1], 3))
    assert [name == "no index" for name in names(steps)] == [True, False]


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
@pytest.mark.parametrize("power", [-1000, -520, -300, 300, 490])
def test_scaling_by_a_power_of_two_scales_the_distances(algorithm, power, rng):
    rows = rng.normal(size=(900, 9))
    plain = Searcher(rows).nearest(rows[:99], 5)
    scaled = Searcher(rows * 2.0**power, algorithm=algorithm).nearest(rows[:99] * 2.0**power, 5)
    np.testing.assert_array_equal(scaled.rows, plain.rows)
    np.testing.assert_allclose(scaled.distances, plain.distances * 2.0**power, rtol=1e-14)


def test_each_row_leaves_out_itself_and_not_its_duplicates(rng):
    rows = rng.integers(0, 4, (2500, 3)).astype(float)
    matrix = oracle.distances(rows, rows)
    np.fill_diagonal(matrix, np.inf)
    for k in (3, 60):
        oracle.assert_same(Searcher(rows).nearest(None, k), oracle.nearest(matrix, k))
    oracle.assert_same(Searcher(rows).within(None, 1.0), oracle.within(matrix, 1.0))


def test_radius_results_that_outgrow_their_batch_and_are_sorted(rng, monkeypatch):
    monkeypatch.setattr(scoring, "_MOST_PAIRS", 100)
    rows = rng.integers(0, 9, (400, 3)).astype(float)
    distances, order = oracle.nearest(oracle.distances(rows, rows[:30]), 400)
    found = Searcher(rows).within(rows[:30], np.inf, sort=True)
    oracle.assert_same(found[:2], (distances.ravel(), order.ravel()))


@pytest.mark.parametrize("as_type", [np.asarray, sp.csr_array])
def test_added_rows_are_searched_as_if_fitted_at_once(as_type, rng):
    rows = rng.integers(0, 4, (3000, 5)).astype(float)
    model, count = Searcher(as_type(rows[:2].astype(np.float32))), 2
    for step in (1, 900, 1, 1, 30, 7, 1500, 2, 100, 3):
        model = model.extended(as_type(rows[count : count + step]))
        count += step
        matrix, k = oracle.distances(rows[:count], rows[-9:]), min(count, 12)
        oracle.assert_same(model.nearest(rows[-9:], k), oracle.nearest(matrix, k))
        oracle.assert_same(model.within(rows[-9:], 1.5), oracle.within(matrix, 1.5))
    assert 0 < len(steps_of(model.nearest, rows[-9:], k)) < 5
    with pytest.raises(ValueError, match="NaN"):
        model.extended(rows[:1] * np.nan)
    oracle.assert_same(
        pickle.loads(pickle.dumps(model)).nearest(rows[-9:], k), oracle.nearest(matrix, k)
    )


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
def test_a_memory_map_is_searched_in_place_in_blocks(dtype, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_STREAMED_VALUES", 30000)
    monkeypatch.setattr(arrays, "_LARGE_MAP", 1000)
    rows, queries = awkward("lattice", rng, 5003, 40, 20, dtype)
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model, matrix = Searcher(mapped), oracle.distances(rows, queries)
    oracle.assert_same(model.nearest(queries, 9), oracle.nearest(matrix, 9))
    assert np.shares_memory(model.rows, mapped)
    first, again = (steps_of(model.nearest, queries, 9) for _ in range(2))
    assert [len(step.part) for step in first] == [1216] * 4 + [139]
    assert first[0].index is not again[0].index


def test_memory_that_its_owner_can_edit_or_close_is_copied(tmp_path):
    writable = np.memmap(tmp_path / "rows", float, "w+", shape=(4, 2))
    assert not np.shares_memory(Searcher(writable).rows, writable)
    with (tmp_path / "rows").open("rb") as file:
        for memory in mmap.mmap(-1, 64), mmap.mmap(file.fileno(), 64, access=mmap.ACCESS_READ):
            rows = np.ndarray((4, 2), float, memory)
            assert not np.shares_memory(Searcher(rows).rows, rows)


RADIUS_SEARCH = """
import sys, numpy as np
from benchmarks.measure import measure
from nearkin._search.indexes import scoring
from nearkin._search import Searcher, memory
scoring._MOST_PAIRS = 2**16
memory._WORTH_RETURNING = 2**16
rows = np.random.default_rng(0).random((4000, 3))
model = Searcher(rows)
model.within(rows[:500], 0.1, 1)
run = measure(lambda: model.within(rows, 2.0, 1, distances=sys.argv[1] == "True"))
print(len(run.value.rows), run.peak_bytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of resident memory")
@pytest.mark.parametrize(("distances", "bytes_each"), [(True, 16), (False, 8)])
def test_a_radius_search_holds_its_result_once(distances, bytes_each, pytestconfig):
    """tracemalloc sees neither the pieces, nor memory that is kept after it is freed."""
    command = [sys.executable, "-c", RADIUS_SEARCH, str(distances)]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath)
    n_found, peak = map(int, output.split())
    assert n_found == 4000 * 4000
    assert peak < 1.25 * n_found * bytes_each


def test_a_read_only_view_of_writable_memory_is_copied(rng):
    rows = rng.normal(size=(9, 2))
    view = rows.view()
    view.flags.writeable = False
    assert not np.shares_memory(Searcher(view).rows, rows)
    rows.flags.writeable = False
    assert np.shares_memory(Searcher(rows).rows, rows)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
def test_sparse_rows_give_the_dense_answer_bit_for_bit(metric, rng):
    for kind in KINDS:
        both = awkward(kind, rng, 300, 20, int(rng.choice([5, 16, 43, 200])))
        rows, queries = (part * (rng.random(part.shape) < 0.15) for part in both)
        dense, sparse = Searcher(rows, metric), Searcher(sp.coo_array(rows), metric)
        expected = dense.nearest(queries, 11)
        radii = expected.distances[:, -1]
        for model, asked in (
            (sparse, queries),
            (sparse, sp.csc_array(queries)),
            (dense, sp.csr_array(queries)),
        ):
            oracle.assert_same(model.nearest(asked, 11), expected)
            oracle.assert_same(model.within(asked, radii), dense.within(queries, radii))


def test_sparse_rows_with_a_trillion_columns():
    columns = np.array([5, 10**12 - 1, 7, 5, 10**11])
    rows = sp.csr_array(([3.0, 4, 1, 3, 2], columns, [0, 2, 3, 4, 5]), shape=(4, 10**12))
    found = Searcher(rows[:3]).nearest(rows[[0, 3]], 2)
    np.testing.assert_array_equal(found.rows, [[0, 2], [1, 2]])
    np.testing.assert_array_equal(found.distances, np.sqrt([[0, 16], [5, 13]]))


@pytest.mark.parametrize(("metric", "params"), [("jensenshannon", {}), ("dice", {"w": [1, 2] * 3})])
def test_scipy_metrics_follow_the_same_order(metric, params, rng):
    rows = rng.integers(0, 2, (300, 6)).astype(float)
    matrix, model = cdist(rows[:40], rows, metric, **params), Searcher(rows, metric, params)
    oracle.assert_same(model.nearest(rows[:40], 9), oracle.nearest(matrix, 9))
    oracle.assert_same(model.within(rows[:40], 0.5), oracle.within(matrix, 0.5))


def test_merging_shards_of_any_size(rng):
    matrix = rng.integers(0, 5, (20, 60)).astype(float)
    shards = []
    for start, stop in ((40, 60), (0, 2), (2, 2), (2, 40)):
        distances, rows = oracle.nearest(matrix[:, start:stop], 7)
        shards.append(Neighbours(distances, rows + start))
    oracle.assert_same(merge_nearest(shards, 7), oracle.nearest(matrix, 7))


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_donors_against_oracle(share, rng):
    rows = rng.integers(0, 4, (400, 6)).astype(float)
    rows[rng.random(rows.shape) < share], rows[3:, 5] = np.nan, np.nan
    asker, column = np.nonzero(np.isnan(rows))
    matrix = oracle.distances(rows, rows, "nan_euclidean")[asker]
    matrix[np.isnan(matrix) | np.isnan(rows).T[column]] = np.inf
    distances, donors = oracle.nearest(matrix, 4)
    oracle.assert_same(
        nearest_donors(rows, ~np.isnan(rows), rows, 4),
        (distances, np.where(distances < np.inf, donors, -1)),
    )


@pytest.mark.parametrize(
    ("rows", "metric", "params", "cause"),
    [
        ([[1e200, 0]], "euclidean", {}, "Rescale"),
        ([[1e-200, 0]], "cosine", {}, "underflow"),
        ([[np.inf, np.nan]], "nan_euclidean", {}, "infinity"),
        ([[1, 2]], "minkowski", {"w": [1, -1]}, "'w'"),
        ([[1, 2]], "minkowski", {"w": [1]}, "shape"),
        ([[1, 2]], "seuclidean", {"V": [1, 0]}, "constant columns"),
        ([[1, 2]], "mahalanobis", {}, "needs V or VI"),
        ([[1, 2]], "minkowski", {"p": 1e-4}, "overflows"),
    ],
)
def test_refusals_name_the_cause(rows, metric, params, cause):
    with pytest.raises(ValueError, match=cause):
        Searcher(np.array(rows, float), metric, params).nearest(np.array([[5.0, 7.0]]), 1)


def test_a_missing_float16_is_missing():
    rows = np.array([[5, 5], [1, np.nan], [9, 9]], np.float16)
    found = Searcher(rows, "nan_euclidean").nearest(np.array([[1.0, 1.0]]), 2)
    oracle.assert_same(found, ([[0, 32**0.5]], [[1, 0]]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_weights_that_a_small_power_would_overflow(algorithm, rng):
    rows, params = rng.normal(size=(3000, 3)), {"p": 0.25, "w": np.array([1e90, 1, 1e-90])}
    rows[:, 0] = rng.integers(0, 3, 3000)
    found = Searcher(rows, "minkowski", params, algorithm=algorithm).nearest(rows[:300], 5)
    with np.errstate(over="ignore"):
        expected = oracle.nearest(oracle.distances(rows, rows[:300], "minkowski", **params), 5)
    np.testing.assert_array_equal(found.rows, expected[1])


@pytest.mark.filterwarnings("error")
def test_one_distinct_row_and_many_queries(rng):
    found = Searcher(np.ones((3000, 100))).nearest(rng.normal(size=(100_000, 100)), 2)
    assert (found.rows == [0, 1]).all()


def test_tiny_manhattan_distances_are_plain_sums():
    rows = np.array([[1.05599905e-287, 3.43252318e-298], [3e-200, 7e-201]])
    found = Searcher(rows, "manhattan").nearest(np.zeros((1, 2)), 2)
    np.testing.assert_array_equal(found.distances[0], rows.sum(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming", "nan_euclidean"])
def test_one_point_a_call_among_few_rows(metric, rng):
    rows, queries = awkward("lattice", rng, 200, 30, 40)
    model, matrix = Searcher(rows, metric), oracle.distances(rows, queries, metric)
    for k in (3, 200):
        found = [model.nearest(query[None], k) for query in queries]
        oracle.assert_same(
            list(map(np.vstack, zip(*found, strict=True))), oracle.nearest(matrix, k)
        )
        assert not steps_of(model.nearest, queries[:1], k)
    with pytest.raises(ValueError, match="infinity"):
        model.nearest(queries[:1] + np.inf, 200)
