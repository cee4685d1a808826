import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin._tuning.selection import search


def houses(n, seed=0):
    random = np.random.default_rng(seed)
    town = random.integers(0, 40, n)
    X = pd.DataFrame(
        {
            "id": np.arange(n),
            "area": random.lognormal(4, 0.4, n),
            "town": [f"t{each}" for each in town],
            "noise": random.normal(0, 1000, n),
            "sold": pd.to_datetime(random.integers(0, 900, n), unit="D"),
            "rooms": np.where(random.random(n) < 0.2, np.nan, random.integers(1, 6, n)),
        }
    )
    return X, X["area"].to_numpy() + 10 * (town % 7) + random.normal(0, 2, n)


@pytest.fixture(scope="module")
def regressor():
    return KNeighborsRegressorCV().fit(*houses(600))


@pytest.fixture(scope="module")
def classifier():
    X, y = houses(600)
    return KNeighborsClassifierCV().fit(X, np.where(y > 90, "dear", "cheap"))


@parametrize_with_checks([KNeighborsClassifierCV(), KNeighborsRegressorCV()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_raw_table_is_learned(regressor):
    assert regressor.score(*houses(300, seed=1)) > 0.9
    assert list(regressor.set_aside_) == ["id"]
    assert sum(regressor.column_weights_.values()) == pytest.approx(1)
    assert set(list(regressor.explain(houses(1)[0]).columns)[:2]) == {"area", "town"}


def test_explanations_add_up_in_original_units(regressor):
    X, queries = houses(600)[0], houses(5, seed=1)[0].assign(town="elsewhere")
    queries.loc[4, "area"] = 1e5
    why = regressor.explain(queries)
    np.testing.assert_allclose((why.shares * why.targets).sum(axis=1), regressor.predict(queries))
    for name in ("area", "town", "sold", "rooms"):
        np.testing.assert_array_equal(why.neighbours[name], X[name].to_numpy()[why.indices])
    assert why.far.all()  # The town weighs much, and training never had this one.
    assert regressor.explain(queries.assign(town=X.town[0])).far.tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_saving_and_batching_change_nothing(name, request, tmp_path):
    model, queries = request.getfixturevalue(name), houses(20, seed=1)[0]
    nearkin.save(model, tmp_path / "m.nearkin")
    loaded = nearkin.load(tmp_path / "m.nearkin")
    assert loaded.best_params_ == model.best_params_
    np.testing.assert_equal(vars(loaded.consult(queries)), vars(model.consult(queries)))
    singly = [model.predict(queries[at : at + 1])[0] for at in range(20)]
    np.testing.assert_array_equal(singly, model.predict(queries))


def test_the_same_seed_and_the_best_params_rebuild_the_model(regressor):
    X, y = houses(600)
    for again in (KNeighborsRegressorCV(), KNeighborsRegressorCV(**regressor.best_params_)):
        np.testing.assert_array_equal(again.fit(X, y).predict(X[:50]), regressor.predict(X[:50]))


def test_refit_keeps_the_choice_and_leaves_the_original(regressor):
    larger = regressor.refit(*houses(900))
    assert (larger.n_samples_fit_, regressor.n_samples_fit_) == (900, 600)
    assert larger.best_params_ == regressor.best_params_
    assert larger.score(*houses(300, seed=1)) > 0.9


def test_refit_takes_new_text_labels(classifier):
    X, y = houses(200)
    labels = np.array(["cheap", "dear", "palace"], object)[np.digitize(y, [90, 120])]
    model = classifier.refit(X, labels)
    assert model.predict_proba(X).shape == (200, 3)
    assert (model.predict(X) == labels).mean() > 0.6
    assert (model.targets_ == labels).all()


def test_a_wide_table_keeps_a_rare_flag_that_decides_a_rare_class():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 120))
    X[:, 1] = np.arange(1000) % 50 == 0
    y = np.where(X[:, 1], 2, X[:, 0] > 0)
    model = KNeighborsClassifierCV(scaling="standard", feature_weights="learned").fit(X, y)
    assert sorted(model.column_weights_, key=model.column_weights_.get)[-2:] == ["x1", "x0"]


def test_a_wide_vote_wins_when_no_row_tells_candidates_apart():
    y = np.arange(100) % 2
    X = np.random.default_rng(0).normal(size=(100, 2)) + 20 * y[:, None]
    assert KNeighborsClassifierCV().fit(X, y).best_params_["n_neighbors"] > 10


def test_one_neighbour_wins_when_classes_come_in_pairs():
    y = np.arange(40) // 2
    X = np.random.default_rng(0).normal(size=(40, 1)) + 50 * y[:, None]
    assert KNeighborsClassifierCV(weights="uniform").fit(X, y).best_params_["n_neighbors"] == 1


def test_none_leaves_out_each_row_and_its_copies():
    X = np.random.default_rng(0).normal(size=(50, 2)).repeat(2, axis=0)
    distances, rows = KNeighborsRegressorCV().fit(X, X[:, 0]).kneighbors(None, 3)
    assert distances.min() > 0
    assert (rows % 2 == 0).all()


def test_signal_is_found_among_noise_columns():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 30))
    y = X[:, 0] * X[:, 1] > 0  # Neither column says anything alone.
    assert KNeighborsClassifierCV().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.8


def test_a_trend_is_followed_a_little_way():
    X = np.linspace(0, 10, 200)[:, None]
    near, wild = KNeighborsRegressorCV().fit(X, 3 * X[:, 0]).predict([[10.5], [1e6]])
    assert near == pytest.approx(31.5, abs=0.2)
    assert 30 < wild < 45


def test_balanced_class_weights_find_the_rare_class():
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.05
    X = random.normal(size=(2000, 3)) + 0.7 * y[:, None]
    models = (KNeighborsClassifierCV(class_weight=each) for each in (None, "balanced"))
    plain, balanced = (
        recall_score(y[800:], m.fit(X[:800], y[:800]).predict(X[800:])) for m in models
    )
    assert balanced > plain + 0.2


@pytest.mark.parametrize("cv", ["auto", 3])
def test_rows_of_no_weight_take_no_part(cv):
    X = np.random.default_rng(0).normal(size=(120, 2))
    good = np.arange(120) % 2 == 0
    model = KNeighborsRegressorCV(cv=cv).fit(X, np.where(good, X[:, 0], 1e6), sample_weight=good)
    assert model.best_score_ > 0.8
    assert good[model.kneighbors(X)[1]].all()


@pytest.mark.filterwarnings("error")
def test_a_scorer_that_needs_every_class_copes_with_a_rare_one():
    X = np.random.default_rng(0).normal(size=(90, 2))
    y = np.where(np.arange(90) < 3, 2, X[:, 0] > 0)
    model = KNeighborsClassifierCV([3, 9], feature_weights=None, scoring="neg_log_loss").fit(X, y)
    assert -np.log(3) < model.best_score_ < 0


def test_several_outputs():
    X = np.random.default_rng(0).normal(size=(300, 4))
    labels = KNeighborsClassifierCV().fit(X, X[:, :3] > 0)
    assert (labels.predict(None) == (X[:, :3] > 0)).mean() > 0.9
    assert [each.shape for each in labels.predict_set(X[:5])] == [(5, 2)] * 3
    numbers = KNeighborsRegressorCV().fit(X, X[:, :2] * [1, 1e6])
    assert numbers.best_score_ > 0.95
    assert numbers.predict_interval(X[:5]).shape == (5, 2, 2)


def test_sparse_rows_stay_sparse():
    X, y = load_digits(return_X_y=True)
    model = KNeighborsClassifierCV().fit(sp.coo_matrix(X[:400]), y[:400])
    assert sp.issparse(model.embed(X[:2]))
    assert model.best_score_ > 0.95
    np.testing.assert_array_equal(
        model.predict(sp.csc_array(X[400:450])), model.predict(X[400:450])
    )


def test_large_tables_drop_losing_recipes_early(monkeypatch):
    monkeypatch.setattr(search, "SCREEN_CELLS", 0)
    monkeypatch.setattr(search, "SCREEN_ROWS", 600)
    X, y = make_classification(1500, 10, random_state=0)
    split = [(np.arange(1200), np.arange(1200, 1500))]
    steps = []
    model = KNeighborsClassifierCV(cv=split).fit(X, y, progress=lambda *step: steps.append(step))
    assert steps == [(1, 3), (2, 3), (3, 3)]
    assert model.best_score_ > 0.85


def test_fixed_settings_are_obeyed():
    X, y = houses(100)
    weights = {"noise": 0, "sold": 0}
    model = KNeighborsRegressorCV(4, p=3, scaling="rank", feature_weights=weights).fit(X, y)
    chosen = model.best_params_
    assert (chosen["n_neighbors"], chosen["metric"], chosen["p"]) == (4, "minkowski", 3)
    assert model.column_weights_["noise"] == 0
    points, (distances, rows) = model.embed(X), model.kneighbors(X)
    np.testing.assert_allclose(distances, np.linalg.norm(points[rows] - points[:, None], 3, axis=2))


def test_editing_the_input_later_changes_nothing():
    X, y = make_classification(60, 4, random_state=0)
    queries, model = X.copy(), KNeighborsClassifierCV(scaling=None, feature_weights=None).fit(X, y)
    before = model.explain(queries)
    X[:], y[:] = 0, 0
    np.testing.assert_equal(vars(model.explain(queries)), vars(before))


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 500},
        {"metric": "precomputed"},
        {"weights": ["uniform", "heavy"]},
        {"scaling": "log"},
        {"feature_weights": [1, 2]},
        {"feature_weights": {"missing": 2}},
        {"ridge": 0},
        {"cv": "many"},
        {"scoring": ["r2", "max_error"]},
        {"duplicates": True},
    ],
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        KNeighborsRegressorCV(**params).fit(*houses(40))


def test_one_decisive_column_does_not_push_out_the_others():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(0, 2, 900), random.normal(size=(900, 2))])
    detail = np.sin(2 * X[:, 1])
    y = 1000 * X[:, 0] + detail
    fixed = {"scaling": "supervised", "feature_weights": "learned", "metric": "manhattan"}
    model = KNeighborsRegressorCV(5, weights="uniform", **fixed).fit(X[:600], y[:600])
    assert np.std(model.predict(X[600:]) - y[600:]) < detail.std() / 2
