"""scikit-learn's own checks and tests, and its answers on data without ties."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from shared_data import shared
from sklearn import impute, neighbors
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import nearkin

NAMESAKES = {
    name: getattr(home, name)
    for name in nearkin.__all__
    for home in (neighbors, impute)
    if hasattr(home, name)
}
# The class_weight check asks about points that have no row within the default radius.
SETTINGS = {"RadiusNeighborsClassifier": {"outlier_label": "most_frequent"}}
ESTIMATORS = [
    getattr(nearkin, name)(**SETTINGS.get(name, {})) for name in NAMESAKES if name[0].isupper()
]
SUITES = [
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.neighbors.tests.test_lof",
    "sklearn.neighbors.tests.test_graph",
    "sklearn.neighbors.tests.test_neighbors_pipeline",
    "sklearn.impute.tests.test_knn",
]
RNG = np.random.default_rng(0)
X, QUERIES, LABELS = RNG.random((120, 4)), RNG.random((30, 4)), RNG.integers(0, 3, (120, 2))


def both(name, **params):
    return getattr(nearkin, name)(**params), NAMESAKES[name](**params)


def run_python(arguments, cwd, **variables):
    search_path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    env = os.environ | variables | {"PYTHONPATH": search_path}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_scikit_learns_own_suites(tmp_path):
    arguments = ["-m", "pytest", "-q", "-p", "sklearn_swap", "--pyargs", *SUITES]
    report = run_python(arguments, tmp_path, SKLEARN_RUN_FLOAT32_TESTS="1")
    assert "Tested nearkin." in report
    assert int(re.search(r"(\d+) passed", report)[1]) > 1000


def test_published_tutorial_numbers(tmp_path):
    script = shared("checks/tutorial_numbers.py")
    assert "43 of 43" in run_python([script], tmp_path, KNN_PACKAGE="nearkin")


@pytest.mark.parametrize("name", NAMESAKES)
def test_signature_only_adds_keywords(name):
    def described(function):
        return [
            (p.name, p.kind, repr(p.default))
            for p in inspect.signature(function).parameters.values()
        ]

    ours, theirs = described(getattr(nearkin, name)), described(NAMESAKES[name])
    assert ours[: len(theirs)] == theirs
    assert all(kind == inspect.Parameter.KEYWORD_ONLY for _, kind, _ in ours[len(theirs) :])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("y", [LABELS[:, 0], LABELS], ids=["one output", "two outputs"])
@pytest.mark.parametrize("queries", [QUERIES, None], ids=["queries", "leave one out"])
@pytest.mark.parametrize("poll", ["KNeighbors", "RadiusNeighbors"])
def test_same_predictions(poll, queries, y, weights):
    ours, theirs = (model.fit(X, y) for model in both(f"{poll}Classifier", weights=weights))
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    ours, theirs = (model.fit(X, y * 1.5) for model in both(f"{poll}Regressor", weights=weights))
    assert_allclose(ours.predict(queries), theirs.predict(queries))


def test_same_outlier_scores():
    ours, theirs = (m.fit(X) for m in both("LocalOutlierFactor", novelty=True, contamination=0.1))
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(QUERIES), theirs.decision_function(QUERIES))


@pytest.mark.parametrize("marker", [np.nan, -1])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("keep", [False, True])
def test_same_imputation(marker, weights, keep):
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.3, marker, X)
    gappy[:, 2], gappy[5] = marker, marker
    options = {"weights": weights, "keep_empty_features": keep, "add_indicator": True}
    ours, theirs = both("KNNImputer", missing_values=marker, **options)
    assert_allclose(ours.fit_transform(gappy), theirs.fit_transform(gappy), atol=1e-6)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize(("name", "kind"), [("spmatrix", sp.csr_matrix), ("sparray", sp.csr_array)])
def test_graphs_follow_the_sparse_interface(name, kind):
    with sklearn.config_context(sparse_interface=name):
        assert type(nearkin.kneighbors_graph(X, 2)) is kind
        assert type(nearkin.RadiusNeighborsTransformer().fit_transform(X)) is kind
