"""IDs in Python, and what a fitted estimator shares with its caller."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute
from sklearn.model_selection import GridSearchCV

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    KNNImputer,
    NearestNeighbors,
    RadiusNeighborsRegressor,
)

X = np.array([[0.0], [1], [5]])
FIXED = {"metric": "euclidean", "scaling": "none", "feature_weights": "none", "weights": "uniform"}


@pytest.mark.parametrize("container", [list, pd.Series, lambda ids: np.array(ids, object)])
@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "é", "7 "],
        [2**62, 2**62 + 1, 2**62 + 2, -5],
        [2**63 + 1, 2**63 + 2, 3, 2**63 + 3],
        [2**70, 2**70 + 1, -1, 2**70 + 2**64],
        [0.5, 1.0, 1.5, 2.0],
    ],
)
def test_ids_name_rows_exactly_through_changes_and_saving(ids, container, tmp_path):
    model = NearestNeighbors(n_neighbors=1).fit(X, ids=container(ids[:3]))
    model.partial_fit([[9], [20]], ids=container([ids[0], ids[3]]))
    nearkin.save(model.remove(ids=ids[1]), tmp_path / "m")
    for each in (model, nearkin.load(tmp_path / "m")):
        assert each.ids_.tolist() == [ids[2], ids[0], ids[3]]
        assert each.ids_[each.kneighbors([[10]])[1]].item() == ids[0]


def test_ids_of_other_types_can_join():
    model = NearestNeighbors().fit(X, ids=np.array([-1, 2, 3], np.int8))
    model.partial_fit(X[:2], ids=np.array([2**64 - 1, 2], np.uint64))
    assert model.remove(ids=pl.Series([3.0])).ids_.tolist() == [-1, 2**64 - 1, 2]


def test_every_row_can_be_replaced_and_its_class_goes_with_it():
    model = KNeighborsClassifier(1).fit(X, list("abc"), ids=[1, 2, 3])
    assert model.partial_fit(X, list("xxy"), ids=[3, 2, 1]).classes_.tolist() == ["x", "y"]
    assert model.ids_.tolist() == [3, 2, 1]


def test_many_small_changes_keep_every_id_in_reach():
    model = NearestNeighbors().fit(np.zeros((1, 1)), ids=["0"])
    for start in range(0, 3_000, 100):  # Each batch replaces half of the one before.
        ids = np.arange(start, start + 200)
        model.partial_fit(ids[:, None], ids=ids.astype(str))
    assert model.remove(ids={"3099", "0"}).ids_.tolist() == list(map(str, range(1, 3_099)))


@pytest.mark.parametrize(
    "model",
    [KNeighborsRegressor(2), RadiusNeighborsRegressor(2.0), KNeighborsRegressorCV(2, **FIXED)],
)
def test_an_explanation_shows_ids(model):
    ids = [900000000000000001, 900000000000000002, 3, 4, 5, 6]
    rows = np.r_[X, X + 20]
    why = model.fit(rows, rows[:, 0], ids=ids).explain([[0.9]])
    assert why.ids[0].tolist() == [ids[1], ids[0]]
    assert "900000000000000002" in repr(why)
    assert not hasattr(model.fit(rows, rows[:, 0]), "ids_")


def test_fitting_and_answering_in_one_call_takes_ids():
    graph, outliers = nearkin.KNeighborsTransformer(n_neighbors=1), nearkin.LocalOutlierFactor(1)
    assert graph.fit_transform(X, ids=[4, 5, 6]).shape == (3, 3)
    assert outliers.fit_predict(X, ids=[4, 5, 6]).tolist() == [1, 1, -1]
    assert graph.ids_.tolist() == outliers.ids_.tolist() == [4, 5, 6]


def test_a_search_over_settings_hands_ids_on():
    rows = np.arange(20.0)[:, None]
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 2]})
    assert search.fit(rows, rows[:, 0], ids=np.arange(20) + 5).best_estimator_.ids_[0] == 5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: model.fit(X, ids=[1, 2, 1]), "row 2 repeats 1"),
        (lambda model: model.fit(X, ids=[1, 2]), "3 rows, but 2 ids"),
        (lambda model: model.fit(X, ids=["a", None, "b"]), "missing value, first at place 1"),
        (lambda model: model.fit(X, ids=pd.Series([1, 2, None], dtype="Int64")), "missing value"),
        (lambda model: model.fit(X, ids=["a", 1, "b"]), "all text or all numbers"),
        (lambda model: model.fit(X, ids=np.array([1e18, 2, 3])), "too few digits"),
        (lambda model: model.fit(X, ids=[True, False, True]), "numbers or strings"),
        (lambda model: model.fit(X, ids={1, 2, 3}), "no order"),
        (lambda model: model.partial_fit(X), "pass ids for the new rows"),
        (lambda model: model.partial_fit(X, ids=list("789")), "both be text, or both numbers"),
        (lambda model: model.remove(ids=[7, 10, 11]), "No row has the ID 10, nor 1 more"),
        (lambda model: model.remove(ids="7"), "both be text, or both numbers"),
        (lambda model: model.remove(ids=[7, 8, 9]), "every training row"),
        (lambda model: model.remove(0, ids=7), "either"),
        (lambda model: NearestNeighbors().fit(X).remove(ids=7), "have no IDs"),
        (lambda model: NearestNeighbors().fit(X).partial_fit(X, ids=[1, 2, 3]), "have no IDs"),
    ],
)
def test_bad_ids_name_their_cause_and_change_nothing(change, cause):
    model = NearestNeighbors().fit(X, ids=[7, 8, 9])
    with pytest.raises(ValueError, match=cause):
        change(model)
    assert model.remove(ids=[]).ids_.tolist() == [7, 8, 9]


def test_a_vote_that_does_not_suit_the_fitted_metric_is_refused():
    model = KNeighborsRegressor(2, metric="inner_product").fit(X, [1, 5, 9])
    with pytest.raises(ValueError, match="can be negative"):
        model.set_params(weights="distance")
    model.set_params(weights="distance", metric="euclidean")  # That suits the next fit.
    with pytest.raises(ValueError, match="can be negative"):
        model.predict(X)
    assert model.fit(X, [1, 5, 9]).predict(X).tolist() == [1, 5, 9]
    with pytest.raises(ValueError, match="'n_neighbors' parameter"):
        KNeighborsRegressorCV(1, **FIXED).fit(X, [1, 5, 9]).set_params(n_neighbors=0)


def test_a_tuned_model_shares_nothing_that_can_be_edited():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 3)))
    y, ids, class_weight = (frame[0] > 0).to_numpy() * 1, np.arange(99), {1: 3}
    model = KNeighborsClassifierCV(3, class_weight=class_weight, **FIXED)
    model.fit(frame.to_numpy(), y, ids=ids)
    before = model.embed(None).copy(), model.predict_proba(None)
    frame.iloc[:50, 0] = 9.0
    y[:], ids[:], class_weight[1], model.targets_[:] = 0, 0, 0, 0
    for lent in (model.ids_, model.training_rows(), model.embed(None)):
        assert not lent.flags.writeable
    model.partial_fit([[99, 99, 99]], [0], ids=[99]).remove(ids=99)
    assert_array_equal(model.embed(None), before[0])
    assert_array_equal(model.predict_proba(None), before[1])
    assert_array_equal(model.ids_, np.arange(99))


@pytest.mark.parametrize("model", [KNeighborsRegressor(2), KNeighborsRegressorCV(2, **FIXED)])
def test_a_matrix_of_exclusions_is_left_as_it_was(model):
    rows = np.r_[X, X, X + 9]
    parts = np.ones(4), np.array([4, 1, 3, 0]), np.array([0, 3, 4])
    exclude = sp.csr_array(tuple(part.copy() for part in parts), (2, 9))
    model.fit(rows, np.arange(9.0)).predict(X[:2], exclude=exclude)
    np.testing.assert_equal((exclude.data, exclude.indices, exclude.indptr), parts)


def test_column_weights_can_be_given_by_a_numbered_column():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)))
    model = KNeighborsRegressorCV(3, **FIXED | {"feature_weights": {1: 0.0}})
    assert model.fit(frame, frame[0] * frame[1]).column_weights_["1"] == 0


def test_an_imputer_that_fills_in_place_gives_no_filled_value_and_keeps_its_own_rows(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((200, 3)) < 0.2, np.nan, rng.normal(size=(200, 3)))
    new = np.c_[rng.normal(size=(50, 2)), np.full(50, np.nan)]
    ours, theirs = KNNImputer(copy=False), impute.KNNImputer(copy=False)
    theirs.fit_transform(rows.copy())
    ours.fit_transform(rows)
    rows[:] = 0
    nearkin.save(ours, tmp_path / "m")
    for each in (ours, nearkin.load(tmp_path / "m")):
        assert_allclose(each.transform(new.copy()), theirs.transform(new.copy()))
