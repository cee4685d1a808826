"""With everything but k fixed, the search is GridSearchCV's."""

import numpy as np
import pytest
from sklearn import model_selection as selection
from sklearn import neighbors
from sklearn.datasets import make_classification, make_regression
from sklearn.metrics import accuracy_score, fbeta_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV

KS = [1, 2, 4, 9]
FIXED = {"metric": "euclidean", "weights": "uniform", "scaling": "none", "feature_weights": "none"}


def compare(ours, peer, X, y, groups=None, **options):
    ours = ours(KS, **FIXED, **options).fit(X, y, groups)
    peer = selection.GridSearchCV(peer(), {"n_neighbors": KS}, **options).fit(X, y, groups=groups)
    for key in ("mean_test_score", "std_test_score", "rank_test_score", "param_n_neighbors"):
        np.testing.assert_allclose(ours.cv_results_[key], peer.cv_results_[key], atol=1e-9)
    assert ours.best_score_ == pytest.approx(peer.best_score_, abs=1e-9)
    assert ours.best_index_ == peer.best_index_
    np.testing.assert_allclose(ours.predict(X + 0.1), peer.predict(X + 0.1))


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 4},
        {"cv": selection.TimeSeriesSplit(3)},
        {"cv": selection.ShuffleSplit(2, random_state=0), "scoring": "roc_auc"},
        {"cv": 3, "scoring": "neg_log_loss"},
        {"cv": 3, "scoring": make_scorer(fbeta_score, beta=2)},
    ],
)
@pytest.mark.filterwarnings("error")
def test_classifier(options):
    X, y = make_classification(61, 5, random_state=0)
    compare(KNeighborsClassifierCV, neighbors.KNeighborsClassifier, X, y, **options)


@pytest.mark.parametrize("cv", ["loo", selection.LeaveOneOut()])
def test_leave_one_out(cv):
    X, y = make_classification(61, 5, random_state=0)
    scores = KNeighborsClassifierCV(KS, **FIXED, cv=cv).fit(X, y).cv_results_["mean_test_score"]
    expected = [neighbors.KNeighborsClassifier(k).fit(X, y).score(None, y) for k in KS]
    np.testing.assert_allclose(scores, expected)


@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize(
    "scoring",
    [None, "neg_root_mean_squared_error", "neg_mean_absolute_error", "neg_median_absolute_error"],
)
def test_regressor_with_groups(scoring, n_targets):
    X, y = make_regression(90, 4, n_targets=n_targets, noise=20, random_state=0)
    options = {"cv": selection.GroupKFold(3), "scoring": scoring}
    compare(
        KNeighborsRegressorCV, neighbors.KNeighborsRegressor, X, y, np.arange(90) % 7, **options
    )


def test_several_labels():
    X, y = make_classification(90, 5, random_state=0)
    y = np.column_stack([y, X[:, 0] > 0])
    compare(KNeighborsClassifierCV, neighbors.KNeighborsClassifier, X, y, cv=3)


def test_scaling_is_learned_inside_each_fold():
    X, y = make_regression(90, 4, random_state=0)
    X = np.exp(2 * X)
    fixed = FIXED | {"scaling": "standard", "weights": "distance", "metric": "manhattan"}
    ours = KNeighborsRegressorCV(5, **fixed, cv=3).fit(X, y)
    peer = make_pipeline(StandardScaler(), neighbors.KNeighborsRegressor(weights="distance", p=1))
    scores = [ours.cv_results_[f"split{n}_test_score"][0] for n in range(3)]
    np.testing.assert_allclose(scores, selection.cross_val_score(peer, X, y, cv=3))


@pytest.mark.parametrize("weights", ["uniform", "inverse_square", "triangular", "kriging"])
def test_shortlists_of_many_classes_score_as_all_classes_do(weights):
    random = np.random.default_rng(0)
    y = np.arange(600) % 60
    X = random.normal(size=(60, 3))[y] + 0.4 * random.normal(size=(600, 3))
    fixed = {"metric": "euclidean", "scaling": "none", "feature_weights": "none"}
    shortlisted, whole = (
        KNeighborsClassifierCV([2, 5, 12], weights=weights, scoring=scoring, **fixed).fit(X, y)
        for scoring in ("accuracy", make_scorer(accuracy_score))
    )
    scores = (model.cv_results_["mean_test_score"] for model in (shortlisted, whole))
    np.testing.assert_allclose(*scores)
