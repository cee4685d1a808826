"""What classifiers and regressors add to scikit-learn's: weights, ties, partial_fit, explain."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    KNNImputer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from nearkin._estimators import imputer
from nearkin._model import WEIGHTS

RNG = np.random.default_rng(0)
X, QUERIES = RNG.integers(0, 5, (90, 3)) * 1.0, RNG.integers(0, 5, (40, 3)) * 1.0
Y, SAMPLE_WEIGHT = RNG.choice(3, 90, p=[0.6, 0.3, 0.1]), RNG.integers(0, 4, 90)
MODELS = [
    KNeighborsClassifier(),
    KNeighborsRegressor(),
    RadiusNeighborsClassifier(3.0),
    RadiusNeighborsRegressor(3.0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def like(model, **params):
    return clone(model).set_params(**params)


def answers(model, queries=QUERIES):
    return getattr(model, "predict_proba", model.predict)(queries)


@every_model
def test_sample_weight_multiplies_votes(model):
    model = like(model, n_neighbors=3) if hasattr(model, "kneighbors") else clone(model)
    model.fit([[0], [1], [2], [50]], [0, 0, 1, 1], sample_weight=[1, 2, 9, 100])
    assert_allclose(answers(model, [[0]]).ravel()[-1], 0.75)


@every_model
@pytest.mark.parametrize("weights", WEIGHTS)
def test_weight_zero_equals_leaving_the_row_out(model, weights):
    kept = SAMPLE_WEIGHT > 0
    masked = like(model, weights=weights).fit(X, Y, sample_weight=SAMPLE_WEIGHT)
    smaller = clone(masked).fit(X[kept], Y[kept], sample_weight=SAMPLE_WEIGHT[kept])
    assert_array_equal(answers(masked), answers(smaller))
    assert_array_equal(answers(masked, None)[kept], answers(smaller, None))
    assert_array_equal(answers(masked, None)[~kept], answers(smaller, X[~kept]))


@every_model
def test_weight_zero_with_precomputed_distances(model):
    direct = clone(model).fit(X, Y, sample_weight=SAMPLE_WEIGHT)
    given = like(model, metric="precomputed").fit(cdist(X, X), Y, sample_weight=SAMPLE_WEIGHT)
    assert_array_equal(answers(given, cdist(QUERIES, X)), answers(direct))
    assert_array_equal(answers(given, None), answers(direct, None))


@every_model
@pytest.mark.parametrize("scale", [2.0**-1040, 2.0**1021])
def test_the_scale_of_sample_weights_does_not_matter(model, scale):
    scaled = clone(model).fit(X, Y, sample_weight=SAMPLE_WEIGHT * scale)
    assert_array_equal(
        answers(scaled), answers(clone(model).fit(X, Y, sample_weight=SAMPLE_WEIGHT))
    )


@pytest.mark.parametrize("model", MODELS[::2], ids=["nearest", "radius"])
@pytest.mark.parametrize(
    ("y", "class_weight"),
    [(Y, "balanced"), (Y, {2: 5.0}), (np.c_[Y, Y % 2], [{0: 0.5}, {1: 3}])],
)
def test_class_weight_equals_scikit_learns_sample_weights(model, y, class_weight):
    by_row = clone(model).fit(X, y, sample_weight=compute_sample_weight(class_weight, y))
    by_class = like(model, class_weight=class_weight).fit(X, y)
    assert_allclose(by_class.predict_proba(QUERIES)[0], by_row.predict_proba(QUERIES)[0])
    assert_array_equal(by_class.predict(QUERIES), by_row.predict(QUERIES))


@pytest.mark.parametrize("model", [KNeighborsClassifier(4), RadiusNeighborsClassifier(9.0)])
def test_tie_break(model):
    rows, labels = [[4], [3], [2], [1]], ["ant", "wasp", "ant", "wasp"]
    assert clone(model).fit(rows, labels).predict([[0]]) == ["ant"]
    assert like(model, tie_break="nearest").fit(rows, labels).predict([[0]]) == ["wasp"]


@every_model
@pytest.mark.parametrize("weights", ["uniform", "triangular"])
def test_batches_change_nothing(model, weights, monkeypatch):
    model = like(model, weights=weights).fit(X, Y)
    want = answers(model), answers(model, None), model.predict(QUERIES)
    monkeypatch.setattr("nearkin._model.model.BATCH_BALLOTS", 60)
    got = answers(model), answers(model, None), model.predict(QUERIES)
    for one, other in zip(got, want, strict=True):
        assert_array_equal(one, other)


def test_imputer_batches_change_nothing(monkeypatch):
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    want = KNNImputer().fit_transform(gappy)
    monkeypatch.setattr(imputer, "BATCH_BALLOTS", 12)
    assert_array_equal(KNNImputer().fit_transform(gappy), want)


def test_a_radius_that_holds_every_row_builds_no_matrix():
    rows = np.random.default_rng(0).random((3000, 2))
    model = RadiusNeighborsRegressor(9.0).fit(rows, rows[:, 0])
    model.predict(rows[:100])
    tracemalloc.start()
    predictions = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(predictions, rows[:, 0].mean())
    assert peak < 8 * len(rows) ** 2


@every_model
@pytest.mark.parametrize("y", [Y, np.c_[Y, Y % 2]], ids=["one output", "two outputs"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_partial_fit_equals_fit(model, y, form):
    order = np.argsort(-Y, kind="stable")  # So that smaller classes appear in later batches.
    rows, y, weights = X[order], y[order], np.r_[np.ones(30), SAMPLE_WEIGHT[30:60], np.ones(30)]
    grown = clone(model).partial_fit(form(rows[:30]), y[:30])
    grown.partial_fit(form(rows[30:60]), y[30:60], sample_weight=weights[30:60])
    grown.partial_fit(form(rows[60:]), y[60:])
    whole = clone(model).fit(form(rows), y, sample_weight=weights)
    assert_array_equal(grown.predict(QUERIES), whole.predict(QUERIES))
    assert_array_equal(answers(grown)[0], answers(whole)[0])


def test_partial_fit_takes_declared_and_longer_labels():
    model = KNeighborsClassifier(1, class_weight="balanced")
    model.partial_fit([[0]], ["b"], classes=["b", "z"]).partial_fit([[5.5]], ["aardvark"])
    assert model.classes_.tolist() == ["aardvark", "b", "z"]
    assert model.predict([[1], [6]]).tolist() == ["b", "aardvark"]
    assert model.predict_proba([[1]]).tolist() == [[0, 1, 0]]


def test_partial_fit_without_targets():
    grown = NearestNeighbors().partial_fit(X[:10].astype(np.uint8)).partial_fit(X[10:] + 0.5)
    whole = NearestNeighbors().fit(np.r_[X[:10], X[10:] + 0.5])
    assert_array_equal(grown.kneighbors(), whole.kneighbors())
    transformer = KNeighborsTransformer().fit(X).partial_fit(QUERIES)
    assert transformer.transform(X).shape[1] == len(transformer.get_feature_names_out()) == 130


@pytest.mark.parametrize(
    ("rows", "y"),
    [([[np.nan, 0, 0]], [7]), ([[0, 0]], [7]), ([[0, 0, 0]], ["text"]), ([[0, 0, 0]], [[1, 2]])],
)
def test_a_refused_batch_changes_nothing(rows, y):
    model = KNeighborsClassifier().fit(X, Y)
    want = answers(model)
    with pytest.raises(ValueError):
        model.partial_fit(rows, y)
    assert model.n_samples_fit_ == len(X)
    assert_array_equal(answers(model), want)


@every_model
def test_a_refused_fit_leaves_the_old_one(model):
    model = clone(model).fit(X, Y)
    before, want = dict(vars(model)), answers(model)
    with pytest.raises(ValueError):
        model.fit(pd.DataFrame({"a": np.full(9, np.nan)}), np.arange(9))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert_array_equal(answers(model), want)


@every_model
@pytest.mark.parametrize("y", [Y, np.c_[Y, Y % 2]], ids=["one output", "two outputs"])
def test_explain_accounts_for_the_prediction(model, y):
    model = like(model, weights="gaussian").fit(X, y, sample_weight=SAMPLE_WEIGHT)
    why = model.explain(QUERIES)
    assert_array_equal(why.predictions, model.predict(QUERIES))
    for i, rows in enumerate(why.indices):
        assert_allclose(why.distances[i], np.sort(cdist(QUERIES[[i]], X[rows])[0]))
        assert_array_equal(why.targets[i], y[rows])
        if hasattr(model, "classes_") and y.ndim == 1:
            assert_allclose(np.bincount(y[rows], why.shares[i], 3), answers(model, QUERIES[[i]])[0])
        elif not hasattr(model, "classes_"):
            assert_allclose(why.shares[i] @ y[rows], why.predictions[i])


def test_an_explanation_prints_labels_as_text():
    why = KNeighborsClassifier(1).fit([[0], [5]], ["<b>\x1b[2J", "c"]).explain([[2]])
    assert repr(why).split("\n")[-1].split() == ["0", "2", "100.0%", "<b>", "[2J"]
    assert "&lt;b&gt;" in why._repr_html_()
    assert "<b>" not in why._repr_html_()


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize(
    ("y", "label"), [(["a", "b"], "unknown"), (np.uint8([1, 2]), -1), ([True, False], -1)]
)
def test_an_outlier_label_is_not_squeezed_into_the_dtype_of_y(y, label):
    model = RadiusNeighborsClassifier(outlier_label=label).fit([[0], [5]], y)
    assert model.predict([[0], [99]]).tolist() == [y[0], label]
    assert model.explain([[0], [99]]).predictions.tolist() == [y[0], label]


@pytest.mark.parametrize(
    "y",
    [
        [True, False, True],
        [-5, 2**40, 3],
        np.uint8([255, 0, 7]),
        [2.0, -1.0, 0.0],
        pd.Series(["b", "é", "a"]),
        pd.Series(["b", "c", "a"], dtype="category"),
        pd.Series([2**60 + 1, 2**60, 2], dtype="Int64"),
        pd.Series([True, False, True], dtype="boolean"),
        pl.Series(["b", "é", "a"]),
    ],
)
def test_kinds_of_label(y):
    model = KNeighborsClassifier(1).fit([[0], [1], [2]], y)
    assert model.predict([[0], [1], [2]]).tolist() == list(y)
    assert model.classes_.tolist() == sorted(set(y))


@pytest.mark.parametrize(
    ("params", "y", "sample_weight", "cause"),
    [
        ({}, pd.Series(["a", None, "b"]), None, "missing labels"),
        ({}, pd.Series(["a", None, "b"], dtype="string"), None, "missing labels"),
        ({}, [0, np.nan, 1], None, "y contains NaN"),
        ({}, [0.5, 1, 2], None, "continuous"),
        ({}, [0, 1], None, "inconsistent numbers"),
        ({}, [0, 1, 1], [1, -1, 1], "Negative"),
        ({}, [0, 1, 1], [1, np.nan, 1], "sample_weight contains NaN"),
        ({}, [0, 1, 1], [1, 1], "sample_weight.shape"),
        ({}, [0, 1, 1], [0, 0, 0], "weight is zero"),
        ({"class_weight": {"1": 2}}, [0, 1, 1], None, "which y lacks"),
        ({"class_weight": {1: -2}}, [0, 1, 1], None, "Negative"),
        ({"class_weight": {1: 2}}, np.eye(3), None, "list of 3 dicts"),
        ({"weights": "triangle"}, [0, 1, 1], None, "'triangular'"),
        ({"temperature": 0}, [0, 1, 1], None, "'temperature' parameter"),
        ({"tie_break": "first"}, [0, 1, 1], None, "'tie_break' parameter"),
        ({"n_neighbors": 2.5}, [0, 1, 1], None, "'n_neighbors' parameter"),
        ({"p": np.nan}, [0, 1, 1], None, "'p' parameter"),
    ],
)
def test_bad_input_names_its_cause(params, y, sample_weight, cause):
    with pytest.raises(ValueError, match=cause):
        KNeighborsClassifier(**params).fit([[0], [1], [2]], y, sample_weight=sample_weight)


def test_a_misspelt_fit_keyword_is_refused():
    with pytest.raises(TypeError, match="sample_weights"):
        KNeighborsRegressor().fit(X, Y, sample_weights=SAMPLE_WEIGHT)


def test_approximate_search_reports_its_recall():
    assert KNeighborsClassifier().fit(X, Y).recall_ == 1
    model = KNeighborsClassifier(algorithm="approximate", recall=0.9).fit(X, Y)
    assert 0.9 <= model.recall_ <= 1
    assert model.score(X, Y) > 0.5
    with pytest.raises(ValueError, match="'algorithm' parameter"):
        RadiusNeighborsClassifier(algorithm="approximate").fit(X, Y)
