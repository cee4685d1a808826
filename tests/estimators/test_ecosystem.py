"""Our estimators inside other people's."""

import os
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin

X, y = make_classification(150, 5, weights=[0.75], random_state=0)

WRAPPERS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "calibration": CalibratedClassifierCV,
    "bagging": lambda model: BaggingClassifier(model, 3, random_state=0),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_meta_estimators_give_what_they_give_with_scikit_learn(wrap):
    ours, theirs = (wrap(home.KNeighborsClassifier()).fit(X, y) for home in (nearkin, neighbors))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_parallel_grid_search_on_a_cold_kernel_cache(tmp_path):
    script = """
import nearkin
from sklearn import datasets, model_selection, neighbors
X, y = datasets.make_classification(150, 5, random_state=0)
ours, theirs = (
    model_selection.GridSearchCV(
        home.KNeighborsClassifier(), {"n_neighbors": [1, 5]}, n_jobs=n_jobs, error_score="raise"
    ).fit(X, y).cv_results_["mean_test_score"].tolist()
    for home, n_jobs in ((nearkin, 2), (neighbors, 1))
)
assert ours == theirs, (ours, theirs)
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_sample_weight_reaches_us_through_a_pipeline():
    weights = 1 + 9.0 * y
    want = nearkin.KNeighborsClassifier().fit(X, y, sample_weight=weights).predict_proba(X)
    named = make_pipeline(nearkin.KNeighborsClassifier())
    named.fit(X, y, kneighborsclassifier__sample_weight=weights)
    assert_array_equal(named.predict_proba(X), want)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(nearkin.KNeighborsClassifier().set_fit_request(sample_weight=True))
        assert_array_equal(routed.fit(X, y, sample_weight=weights).predict_proba(X), want)


@pytest.mark.parametrize("library", [pd, pl])
def test_imputer_sets_its_output(library):
    frame = library.DataFrame({"age": [1.0, 2.0, 9.0], "pay": [10.0, None, 90.0]})
    imputer = nearkin.KNNImputer(n_neighbors=1, add_indicator=True)
    filled = imputer.set_output(transform=library.__name__).fit_transform(frame)
    assert isinstance(filled, library.DataFrame)
    assert list(filled.columns) == ["age", "pay", "missingindicator_pay"]
    assert list(filled["pay"]) == [10, 10, 90]


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "RadiusNeighborsRegressor"])
def test_pickle_and_joblib(name, tmp_path):
    model = getattr(nearkin, name)().fit(X[:100], y[:100], sample_weight=np.arange(100) % 3)
    model.partial_fit(X[100:], y[100:])
    queries = X[1::3]
    want = model.predict(queries)
    joblib.dump(model, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")):
        assert_array_equal(copy.predict(queries), want)
        assert copy.partial_fit(X[:2], y[:2]).n_samples_fit_ == 152


def test_dbscan_on_our_graph():
    graph = nearkin.RadiusNeighborsTransformer(radius=0.9).fit_transform(X)
    found = DBSCAN(0.9, metric="precomputed").fit_predict(graph)
    assert_array_equal(found, DBSCAN(0.9).fit_predict(X))
    assert len(set(found)) > 1


def test_isomap_on_our_graph():
    chain = make_pipeline(
        nearkin.KNeighborsTransformer(n_neighbors=10), Isomap(n_neighbors=10, metric="precomputed")
    )
    assert_allclose(chain.fit_transform(X), Isomap(n_neighbors=10).fit_transform(X), atol=1e-7)


def test_tsne_on_our_graph():
    tsne = TSNE(metric="precomputed", init="random", perplexity=10, max_iter=300, random_state=0)
    embedded = make_pipeline(nearkin.KNeighborsTransformer(n_neighbors=32), tsne).fit_transform(X)
    assert trustworthiness(X, embedded) > 0.85


@pytest.mark.parametrize(
    "sampler",
    [
        lambda imblearn, search: imblearn.over_sampling.SMOTE(k_neighbors=search, random_state=0),
        lambda imblearn, search: imblearn.under_sampling.EditedNearestNeighbours(
            n_neighbors=search
        ),
    ],
    ids=["SMOTE", "ENN"],
)
def test_imbalanced_learn_takes_our_estimator(sampler):
    imblearn = pytest.importorskip("imblearn")
    ours, theirs = (
        sampler(imblearn, home.NearestNeighbors(n_neighbors=4)).fit_resample(X, y)[0]
        for home in (nearkin, neighbors)
    )
    assert len(ours) != len(X)
    assert_array_equal(ours, theirs)


def test_fitted_estimators_stand_for_their_rows_in_both_directions():
    ours, theirs = nearkin.NearestNeighbors().fit(X), neighbors.NearestNeighbors().fit(X)
    want = theirs.kneighbors()[1]
    assert_array_equal(neighbors.NearestNeighbors().fit(ours).kneighbors()[1], want)
    assert_array_equal(nearkin.NearestNeighbors().fit(theirs).kneighbors()[1], want)
    assert_array_equal(neighbors.kneighbors_graph(ours, 5).indices, want.ravel())
