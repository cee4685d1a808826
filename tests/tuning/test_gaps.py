"""Probabilities and intervals hold for rows that lack what the model goes by, too."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def houses(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 3)), columns=["lat", "long", "colour"])
    X["size"] = random.uniform(80, 300, n_rows)
    X["kind"] = random.choice(["flat", "house", "villa"], n_rows)
    rate = 1.5 + 4 * np.exp(-4 * X.lat**2 - 4 * X.long**2) + 3 * (X.kind == "villa")
    return X, (X["size"] * rate * random.normal(1, 0.05, n_rows)).to_numpy()


def coverage(answer, y):
    low, high = answer.interval.T
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def valuer():
    return KNeighborsRegressorCV().fit(*houses(1500, 0))


@pytest.mark.parametrize(
    "gap", [{"lat": np.nan, "long": np.nan}, {"size": np.nan}, {"kind": None}, {"kind": "boat"}]
)
def test_intervals_hold_without_a_heavy_column_and_the_row_is_marked(valuer, gap):
    X, y = houses(1500, 1)
    answer = valuer.consult(X.assign(**gap))
    assert 0.85 < coverage(answer, y) < 0.96
    assert answer.far.all()


def test_a_light_column_changes_nothing_and_a_row_does_not_depend_on_its_batch(valuer, tmp_path):
    X, _ = houses(60, 1)
    assert not valuer.consult(X.assign(colour=np.nan)).far.any()
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.15)
    nearkin.save(valuer, tmp_path / "m")
    whole = valuer.predict_interval(X)
    for other in (nearkin.load(tmp_path / "m"), pickle.loads(pickle.dumps(valuer))):
        one_by_one = [other.predict_interval(X[at : at + 1])[0] for at in range(59, -1, -1)]
        assert_array_equal(one_by_one[::-1], whole)


def test_a_gap_that_training_often_had_holds_and_is_not_unusual():
    (X, y), (new, truth) = houses(2000, 0), houses(1500, 1)
    X.loc[::8, "size"] = np.nan
    answer = KNeighborsRegressorCV().fit(X, y).consult(new.assign(size=np.nan))
    assert coverage(answer, truth) > 0.85
    assert answer.far.mean() < 0.05


def test_a_few_blanks_of_one_kind_in_training_do_not_vouch_for_all():
    (X, y), (new, truth) = houses(4000, 0), houses(1500, 1)
    X.loc[X.lat > 0.9, ["lat", "long"]] = np.nan
    answer = KNeighborsRegressorCV().fit(X, y).consult(new.assign(lat=np.nan, long=np.nan))
    assert coverage(answer, truth) > 0.85
    assert answer.far.all()


def test_one_of_many_equal_columns_counts():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 20))
    y = X.sum(axis=1) + 0.1 * random.normal(size=4000)
    model = KNeighborsRegressorCV().fit(X[:3000], y[:3000])
    X[3000:, np.argmin(list(model.column_weights_.values()))] = np.nan
    assert coverage(model.consult(X[3000:]), y[3000:]) > 0.85


def test_many_light_columns_count_together():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 1)) + 0.5 * random.normal(size=(4000, 40))
    y = X.mean(axis=1)
    model = KNeighborsRegressorCV().fit(X[:2000], y[:2000])
    new = np.where(random.random((2000, 40)) < 0.5, np.nan, X[2000:])
    assert coverage(model.consult(new), y[2000:]) > 0.85


def test_a_text_with_no_known_term_gets_the_classes_shares():
    random = np.random.default_rng(0)
    queue = random.choice(3, 600, p=[0.6, 0.3, 0.1])
    openings = np.array(["please refund", "we never got", "cannot switch on"])[queue]
    things = random.choice([f"the item number {each} today" for each in range(200)], 600)
    X = pd.DataFrame({"body": pd.Series(openings) + " " + things})
    model = KNeighborsClassifierCV().fit(X, queue)
    unreadable = pd.DataFrame(
        {"body": ["", None, "zzzz qqqq", "sie haben gewonnen jetzt", "我的包裹在哪里"]}
    )
    answer = model.consult(unreadable)
    assert_allclose(answer.proba, [[0.6, 0.3, 0.1]] * 5, atol=0.1)
    assert answer.far.all()
    assert model.predict_set(unreadable, 0.95)[:, :2].all()
    assert model.predict_proba(X[:20]).max(axis=1).min() > 0.95


@pytest.mark.parametrize("class_weight", ["balanced", {1: 9}])
def test_class_weights_move_the_decision_and_not_the_probabilities(class_weight):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 2))
    y = (X.sum(axis=1) + random.normal(size=6000) > 2.2) * 1
    model = KNeighborsClassifierCV(class_weight=class_weight).fit(X[:2000], y[:2000])
    assert model.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
    assert model.predict(X[2000:]).mean() > 1.5 * y.mean()
