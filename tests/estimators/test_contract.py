"""Inputs on which kNN libraries are known to go wrong, through the public estimators."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import KNNImputer, NearestNeighbors

ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]
SUPERVISED = [
    nearkin.KNeighborsClassifier,
    nearkin.KNeighborsRegressor,
    nearkin.RadiusNeighborsClassifier,
    nearkin.RadiusNeighborsRegressor,
]
SEARCHING = [
    *SUPERVISED,
    NearestNeighbors,
    nearkin.KNeighborsTransformer,
    nearkin.RadiusNeighborsTransformer,
    nearkin.LocalOutlierFactor,
]
every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
every_estimator = pytest.mark.parametrize("kind", SEARCHING)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def whole(n_rows, n_columns, low=0, high=2):
    return np.random.default_rng(n_rows).integers(low, high, (n_rows, n_columns), endpoint=True)


def truth(rows, queries, k, p=2):
    """The k nearest by (distance, row). With queries=None, each row asks for the others."""
    metric = {1: "manhattan", 2: "euclidean"}[p]
    distances = oracle.distances(rows, rows if queries is None else queries, metric)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return oracle.nearest(distances, k)


def search(rows, queries, k, **params):
    return NearestNeighbors(n_neighbors=k, **params).fit(rows).kneighbors(queries)


def ask(model, queries):
    """Distances from whichever search `model` offers."""
    if hasattr(model, "kneighbors"):
        return model.kneighbors_graph(queries, mode="distance").toarray()
    return model.radius_neighbors_graph(queries, mode="distance").toarray()


def assert_same(got, want, rtol=1e-12):
    assert_array_equal(got[1], want[1])
    assert_allclose(got[0], want[0], rtol=rtol)


def split(table):
    return table[:-30], table[-30:]


def thin_shell():
    """Rows whose distances from the origin are all equal in float32."""
    rows = normal(400, 20)
    lengths = 1 + 1e-11 * np.random.default_rng(0).permutation(400)
    return rows * (lengths / np.linalg.norm(rows, axis=1))[:, None], np.zeros((1, 20))


def full_range(dtype):
    return split(whole(130, 24, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


HARD_INPUTS = {
    "large common offset": split(normal(330, 20) + 1e8),
    "a column of Unix times": split(np.c_[1.7e9 + whole(330, 1, high=600), normal(330, 19)]),
    "exact matches": (normal(200, 30), normal(200, 30)),
    "gaps below float32": thin_shell(),
    "float64 query on float32 rows": (np.float32([0, 1, 9, 10, 11, 12])[:, None], [[0.5 + 1e-10]]),
    "lattice": split(whole(630, 4) * 1.0),
    "two squares with one root": (np.r_[[[1, 2.0**-26], [1, 0]], np.full((4, 2), 5)], [[0, 0]]),
    "twins": (normal(20, 3).repeat(2, axis=0), None),
    "more duplicates than k": (np.ones((12, 2)), None),
    **{dtype: full_range(dtype) for dtype in ("uint8", "int8", "uint16", "int32")},
    "Fortran order": split(np.asfortranarray(normal(110, 6))),
    "strides": split(normal(110, 12)[::-1, ::2]),
    "swapped bytes": split(normal(110, 6).astype(np.dtype(float).newbyteorder())),
}
every_hard_input = pytest.mark.parametrize(
    ("rows", "queries"), HARD_INPUTS.values(), ids=HARD_INPUTS
)


@every_algorithm
@every_hard_input
@pytest.mark.parametrize("p", [1, 2])
def test_neighbours_of_hard_inputs(rows, queries, algorithm, p):
    assert_same(search(rows, queries, 5, algorithm=algorithm, p=p), truth(rows, queries, 5, p))


@every_hard_input
def test_predictions_on_hard_inputs(rows, queries):
    y = whole(len(rows), 1).ravel()
    offered = y[truth(rows, queries, 4)[1]]
    votes = nearkin.KNeighborsClassifier(4).fit(rows, y).predict(queries)
    assert_array_equal(votes, [np.bincount(labels).argmax() for labels in offered])
    means = nearkin.KNeighborsRegressor(4).fit(rows, y).predict(queries)
    assert_array_equal(means, offered.mean(axis=1))


@every_hard_input
def test_graphs_of_hard_inputs_keep_twins_and_zeros(rows, queries):
    graph = nearkin.kneighbors_graph(rows, 3, mode="distance")
    assert_same((graph.data.reshape(-1, 3), graph.indices.reshape(-1, 3)), truth(rows, None, 3))
    graph = nearkin.KNeighborsTransformer(n_neighbors=3).fit_transform(rows)
    assert_same((graph.data.reshape(-1, 4), graph.indices.reshape(-1, 4)), truth(rows, rows, 4))


@pytest.mark.filterwarnings("ignore:Duplicate values")
@every_hard_input
def test_outlier_factors_of_hard_inputs(rows, queries):
    distances, near = truth(rows, None, 4)
    density = 1 / (np.maximum(distances, distances[near, -1]).mean(axis=1) + 1e-10)
    factors = -nearkin.LocalOutlierFactor(4).fit(rows).negative_outlier_factor_
    rtol = 1e-6 if rows.dtype == np.float32 else 1e-9
    assert_allclose(factors, density[near].mean(axis=1) / density, rtol=rtol)


@pytest.mark.parametrize("novelty", [False, True])
def test_outlier_factors_warn_of_a_pile_of_duplicates(novelty):
    model = nearkin.LocalOutlierFactor(4, novelty=novelty)
    with pytest.warns(UserWarning, match="Duplicate values"):
        model.fit(np.r_[np.zeros((9, 2)), normal(40, 2)])
    assert np.isfinite(model.negative_outlier_factor_).all()


@every_algorithm
@every_hard_input
def test_the_kth_distance_as_a_radius_holds_the_k_nearest(rows, queries, algorithm):
    model = NearestNeighbors(algorithm=algorithm).fit(rows)
    distances, near = model.kneighbors(queries)
    within = model.radius_neighbors(queries, distances[:, -1], sort_results=True)[1]
    assert_array_equal([found[:5] for found in within], near)


@every_algorithm
@pytest.mark.parametrize(("scale", "p"), [(1e200, 2), (1e-200, 2), (1e4, 100)])
def test_overflow_and_underflow_are_right_or_refused(scale, p, algorithm):
    rows = np.array([[7.0], [4], [1], [9], [2], [8]]) * scale
    try:
        found = search(rows, [[0.0]], 2, algorithm=algorithm, p=p)
    except ValueError:
        return
    assert_same(found, ([[scale, 2 * scale]], [[2, 4]]))


@every_algorithm
@pytest.mark.parametrize("table", [normal(800, 40) + 50, whole(3000, 16, high=1) * 1.0])
def test_batch_threads_and_k_change_no_bit(table, algorithm):
    rows, queries = table[300:], table[:300]
    distances, near = search(rows, queries, 20, algorithm=algorithm, n_jobs=2)
    model = NearestNeighbors(algorithm=algorithm, n_jobs=1).fit(rows)
    for part in (slice(None), slice(0, 1), slice(150, 151), slice(293, None)):
        assert_same(model.kneighbors(queries[part]), (distances[part, :5], near[part, :5]), rtol=0)


@every_algorithm
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("y", [[9, -4, 0, 0], ["pear", "fig", "été", "été"]])
@pytest.mark.parametrize("kind", SUPERVISED[::2])
@pytest.mark.parametrize("p", [1, 2])
def test_a_tied_vote_goes_to_the_smallest_label(kind, y, weights, algorithm, p):
    model = kind(2, weights=weights, algorithm=algorithm, p=p).fit([[-1], [1], [50], [51]], y)
    assert model.predict([[0.0], [50.5]]).tolist() == y[1:3]


@pytest.mark.parametrize("kind", SUPERVISED)
def test_exact_matches_take_the_whole_vote(kind):
    model = kind(4, weights="distance").fit([[2], [2], [3], [4]], [10, 20, 500, 500])
    if hasattr(model, "classes_"):
        assert model.predict_proba([[2]]).tolist() == [[0.5, 0.5, 0]]
    else:
        assert model.predict([[2]]).tolist() == [15]


@pytest.mark.parametrize("kind", SUPERVISED)
def test_all_zero_weights_are_refused(kind):
    model = kind(2, weights=lambda distances: distances * 0).fit([[0], [1], [2]], [0, 1, 1])
    for method in {model.predict, model.explain, getattr(model, "predict_proba", model.predict)}:
        with pytest.raises(ValueError, match="zero weights"):
            method([[0.3]])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_queries_with_nobody_in_the_radius(weights):
    rows, y, queries = [[0], [5]], [3, 4], [[50], [0.2], [5]]
    regressor = nearkin.RadiusNeighborsRegressor(weights=weights).fit(rows, y)
    with pytest.warns(UserWarning, match="predicting NaN"):
        assert_allclose(regressor.predict(queries), [np.nan, 3, 4])
    classifier = nearkin.RadiusNeighborsClassifier(weights=weights, outlier_label=-1).fit(rows, y)
    with pytest.warns(UserWarning, match="not in training classes"):
        assert classifier.predict(queries).tolist() == [-1, 3, 4]


@pytest.mark.filterwarnings("error::UserWarning")
@every_estimator
@pytest.mark.parametrize("library", [pd, pl])
def test_a_matching_frame_is_quiet_and_a_reordered_one_is_refused(kind, library):
    frame = library.DataFrame(dict(zip("uvw", normal(3, 30), strict=True)))
    model = kind().fit(frame, np.arange(30) % 2)
    ask(model, frame)
    if kind in SUPERVISED:
        model.predict(frame)
    with pytest.raises(ValueError, match="same order"):
        ask(model, frame[["w", "v", "u"]])


@every_estimator
@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sp.csr_array])
def test_editing_the_input_after_fit_changes_nothing(kind, form):
    rows, y, queries = form(normal(40, 1)), np.arange(40) % 2 * 1.0, normal(9, 1)
    model = kind().fit(rows, y)
    (rows.data if form is sp.csr_array else getattr(rows, "iloc", rows))[:20] = 7.0
    y[:] = 0
    untouched = kind().fit(form(normal(40, 1)), np.arange(40) % 2)
    assert_array_equal(ask(model, queries), ask(untouched, queries))
    if kind in SUPERVISED:
        assert_array_equal(model.predict(None), untouched.predict(None))


@every_estimator
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_a_memory_map_is_used_in_place(kind, dtype, tmp_path):
    np.save(tmp_path / "rows.npy", whole(40, 3, high=99).astype(dtype))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(kind().fit(mapped, np.arange(40) % 2)._fit_X, mapped)


@every_estimator
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_are_refused(kind, value):
    good, bad, y = normal(30, 2), normal(30, 2), np.arange(30) % 2
    bad[7, 1] = value
    attempts = [lambda: kind().fit(bad, y), lambda: ask(kind().fit(good, y), bad)]
    if kind in SUPERVISED:
        attempts.append(lambda: kind().fit(good, bad[:, 1].round()))
    for attempt in attempts:
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            attempt()


@every_estimator
def test_empty_or_misshapen_input_is_refused(kind):
    rows, y = normal(30, 3), np.arange(30) % 2
    for bad in (rows[:0], rows[:, :0], rows[0], rows[:, :, None], rows.astype("M8[s]")):
        with pytest.raises(ValueError):
            kind().fit(bad, y[: len(bad)])
        with pytest.raises(ValueError):
            ask(kind().fit(rows, y), bad)
    with pytest.raises(ValueError, match="X has 2 features"):
        ask(kind().fit(rows, y), rows[:, :2])


@pytest.mark.parametrize(("queries", "k"), [([[0]], 5), (None, 4), ([[0]], 0), ([[0]], -1)])
def test_an_impossible_k_is_refused(queries, k):
    rows, y = np.arange(4)[:, None], [0, 1, 0, 1]
    with pytest.raises(ValueError, match="n_neighbors"):
        NearestNeighbors().fit(rows).kneighbors(queries, k)
    with pytest.raises(ValueError, match="n_neighbors"):
        nearkin.KNeighborsClassifier(k).fit(rows, y).predict(queries)


@pytest.mark.parametrize("radius", [-1.0, np.nan])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(ValueError, match="radius"):
        NearestNeighbors().fit([[0]]).radius_neighbors([[0]], radius)
    with pytest.raises(ValueError, match="radius"):
        nearkin.radius_neighbors_graph([[0]], radius)


def test_cosine_puts_a_zero_vector_at_one():
    found = search([[0, 0], [2, 0], [-3, 0], [0, 5]], [[1, 0], [0, 0]], 4, metric="cosine")
    assert_same(found, ([[0, 1, 1, 2], [1, 1, 1, 1]], [[1, 0, 3, 2], [0, 1, 2, 3]]))


def test_cosine_tells_nearly_parallel_rows_apart():
    slopes = np.array([5, 3, 1, 4, 2]) * 1e-9
    found = search(np.c_[np.ones(5), slopes], [[1, 0]], 3, metric="cosine")
    assert_same(found, ([slopes[[2, 4, 1]] ** 2 / 2], [[2, 4, 1]]), rtol=1e-6)


def unsorted_indices(rows):
    mirrored = sp.csr_matrix(rows[:, ::-1])
    columns = rows.shape[1] - 1 - mirrored.indices
    return sp.csr_matrix((mirrored.data, columns, mirrored.indptr), rows.shape)


def repeated_entries(rows):
    tidy = sp.csr_matrix(rows)
    halves = tidy.data.repeat(2) / 2
    return sp.csr_matrix((halves, tidy.indices.repeat(2), 2 * tidy.indptr), rows.shape)


def wide_indices(rows):
    matrix = sp.csr_array(rows)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def read_only(rows):
    matrix = unsorted_indices(rows)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    return matrix


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    "form", [unsorted_indices, repeated_entries, wide_indices, read_only, sp.coo_array]
)
def test_sparse_rows_however_scipy_left_them(form, p):
    rows, queries = split(normal(90, 12) * (whole(90, 12) > 0))
    for pair in ((form(rows), form(queries)), (form(rows), queries), (rows, form(queries))):
        before = pickle.dumps([part.data for part in pair if sp.issparse(part)])
        assert_same(search(*pair, 3, p=p), truth(rows, queries, 3, p))
        assert pickle.dumps([part.data for part in pair if sp.issparse(part)]) == before


def with_gaps(table, share):
    return np.where(np.random.default_rng(0).random(table.shape) < share, np.nan, table)


@pytest.mark.parametrize(
    "table",
    [
        with_gaps(normal(60, 8), 0.25),
        with_gaps(normal(60, 8) + 1e8, 0.25),
        with_gaps(normal(12, 3), 0.6),
        np.c_[whole(200, 2), with_gaps(normal(200, 1), 0.1)],
    ],
    ids=["several gaps a row", "large offset", "too few donors", "ties"],
)
def test_imputer_against_one_gap_at_a_time(table):
    want = table.copy()
    for row, column in np.argwhere(np.isnan(table)):
        donors = table[~np.isnan(table[:, column])]
        squares = np.ma.masked_invalid((donors - table[row]) ** 2).mean(axis=1)
        nearest = squares.argsort(kind="stable")[: min(3, squares.count())]
        want[row, column] = (donors[nearest] if len(nearest) else donors)[:, column].mean()
    assert_allclose(KNNImputer(n_neighbors=3).fit_transform(table), want, rtol=1e-12)


@pytest.mark.parametrize("weights", ["distance", "inverse_square", "softmax"])
def test_a_row_at_an_undefined_distance_gets_no_weight(weights):
    model = nearkin.KNeighborsRegressor(2, weights=weights, metric="nan_euclidean")
    assert model.fit([[np.nan, 1], [1, np.nan]], [10, 20]).predict([[0, np.nan]]).tolist() == [20]


def test_imputer_takes_a_donor_at_distance_zero_alone():
    imputer = KNNImputer(n_neighbors=2, weights="distance")
    assert imputer.fit_transform([[4, 2, np.nan], [4, 2, 7], [5, 2, 100]])[0, 2] == 7


def test_imputer_takes_pandas_marker(tmp_path):
    frame = pd.DataFrame({"a": [0, 1, 9], "b": [5, pd.NA, 7]}, dtype="Int64")
    nearkin.save(KNNImputer(missing_values=pd.NA, n_neighbors=1).fit(frame), tmp_path / "model")
    assert nearkin.load(tmp_path / "model").transform(frame).tolist() == [[0, 5], [1, 5], [9, 7]]


@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_inner_product_is_minus_the_dot_product(form):
    rows, queries = np.split(np.random.default_rng(0).integers(-3, 4, (400, 6)) * 1.0, [350])
    products = queries @ rows.T
    model = NearestNeighbors(n_neighbors=7, radius=-9, metric="inner_product").fit(form(rows))
    distances, indices = model.kneighbors(form(queries))
    assert_array_equal(indices, np.argsort(-products, axis=1, kind="stable")[:, :7])
    assert_array_equal(distances, np.sort(-products)[:, :7])
    assert_array_equal(model.radius_neighbors_graph(form(queries)).toarray(), products >= 9)


@pytest.mark.parametrize(
    "model",
    [
        nearkin.KNeighborsClassifier(weights="distance"),
        nearkin.RadiusNeighborsRegressor(weights="gaussian"),
        nearkin.LocalOutlierFactor(3),
        nearkin.KNeighborsRegressorCV(),
    ],
)
def test_what_needs_distances_of_zero_or_more_refuses_inner_product(model):
    with pytest.raises(ValueError, match="inner_product"):
        model.set_params(metric="inner_product").fit(normal(30, 2), np.arange(30) % 2)


def test_cosine_search_builds_no_matrix():
    rows = normal(6000, 8)
    search(rows[:600], rows[:600], 5, metric="cosine")
    tracemalloc.start()
    search(rows, rows, 5, metric="cosine")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@every_algorithm
def test_copies_and_threads_answer_alike(algorithm, tmp_path):
    rows, queries = split(normal(430, 30))
    np.save(tmp_path / "rows.npy", rows)
    model = NearestNeighbors(algorithm=algorithm).fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    joblib.dump(model, tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")]
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda each: each.kneighbors(queries), [model] * 8 + copies):
            assert_same(found, truth(rows, queries, 5))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_predicts_like_its_parent():
    script = """
import os, signal, numpy as np, nearkin
rows = np.random.default_rng(0).random((2000, 20))
model = nearkin.KNeighborsRegressor(n_jobs=2).fit(rows, rows[:, 0])
want = model.predict(rows)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int((model.predict(rows) != want).any()))
assert os.wait()[1] == 0
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
