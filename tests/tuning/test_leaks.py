"""Reported scores, probabilities, sets and intervals must hold on new rows."""

import numpy as np
import pandas as pd
import pytest
from shared_data import shared
from sklearn.datasets import make_classification, make_friedman1

from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin._tables import number_duplicates
from nearkin._tuning.splitting import splits
from nearkin._tuning.splitting.repeats import joined_groups, numbered


def holdout(X, y, groups=None, random_state=0):
    return splits.holdout(
        joined_groups(number_duplicates(X), groups), numbered(y), 0.2, random_state
    )


def copies(random):
    rows = random.permutation(np.arange(300).repeat(3))
    return random.normal(size=(300, 5))[rows], random.permutation(np.arange(300) % 2)[rows]


def noise_columns(random):
    return random.normal(size=(300, 200)), random.permutation(np.arange(300) % 2)


def many_categories(random):
    X = pd.DataFrame(random.integers(0, 50, (300, 6))).map("c{}".format)
    return X, random.permutation(np.arange(300) % 2)


@pytest.mark.parametrize("make", [copies, noise_columns, many_categories])
@pytest.mark.parametrize("cv", ["auto", 3])
def test_shuffled_labels_score_at_chance(make, cv):
    data = (make(np.random.default_rng(seed)) for seed in range(3))
    scores = [KNeighborsClassifierCV(cv=cv).fit(X, y).best_score_ for X, y in data]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)  # Three standard errors.


def test_noise_explains_no_variance():
    X, y = noise_columns(np.random.default_rng(0))
    assert KNeighborsRegressorCV().fit(X, y).best_score_ < 0.02


@pytest.mark.parametrize("size", [4, 50])
def test_groups_cannot_vouch_for_themselves(size):
    random = np.random.default_rng(0)
    groups = np.arange(800) // size
    X = random.normal(size=(200, 5))[groups] + random.normal(0, 0.01, (800, 5))
    y = random.normal(size=200)[groups]
    assert KNeighborsRegressorCV().fit(X, y).best_score_ > 0.9
    assert KNeighborsRegressorCV().fit(X, y, groups=groups).best_score_ < 0.2


def test_time_order_asks_only_about_the_future():
    X = np.arange(400.0)[:, None]
    walk = np.random.default_rng(0).normal(size=400).cumsum()
    assert KNeighborsRegressorCV().fit(X, walk).best_score_ > 0.9
    assert KNeighborsRegressorCV(cv="time").fit(X, walk).best_score_ < 0.2


def test_diabetes_with_and_without_the_switch():
    X = pd.read_csv(shared("data/diabetes_2000.csv"))
    y = X.pop("Outcome")
    model = KNeighborsClassifierCV().fit(X, y)
    assert model.duplicate_rows_ == 1256
    assert model.best_params_["n_neighbors"] >= 5
    assert 0.72 < model.best_score_ < 0.8
    assert KNeighborsClassifierCV(duplicates="natural").fit(X, y).best_score_ > 0.95


def test_repeats_of_a_small_grid_are_natural():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (600, 4))
    parity = X.sum(axis=1) % 2  # Every other row of the grid points the wrong way.
    model = KNeighborsClassifierCV().fit(X, parity ^ (random.random(600) < 0.1))
    assert (model.predict(X) == parity).all()


def test_holdout_keeps_twins_and_groups_together_and_classes_in_proportion():
    X, y = copies(np.random.default_rng(0))
    groups = np.where(np.arange(900) < 40, -1, np.arange(900))
    train, test = holdout(X, y, groups=groups)
    assert sorted([*train, *test]) == list(range(900))
    assert not set(X[train, 0]) & set(X[test, 0])
    assert not set(groups[train]) & set(groups[test])
    _, test = holdout(X, y)
    assert np.bincount(y[test]).tolist() == [90, 90]


@pytest.mark.parametrize("seed", range(5))
def test_a_huge_group_does_not_push_a_rare_class_into_the_holdout(seed):
    X = np.append(np.zeros(5000), np.arange(1.0, 101))[:, None]
    y = X[:, 0] > 50
    _, test = holdout(X, y, random_state=seed)
    assert np.bincount(y[test]).tolist() == [10, 10]


@pytest.mark.parametrize("seed", range(20))
def test_holdout_leaves_every_class_in_training(seed):
    random = np.random.default_rng(seed)
    X = np.arange(200.0).repeat(random.integers(20, 60, 200))[:, None]
    y = np.minimum(X[:, 0], 10)  # Ten classes are each one row, copied 20 times or more.
    y[np.flatnonzero(X[:, 0] == 50)[:15]] = 11  # And one is hidden among another's copies.
    train, test = holdout(X, y, random_state=seed)
    assert set(y[train]) == set(y)
    assert len(test) / len(y) == pytest.approx(0.2, abs=0.03)


def test_empty_sets_go_to_the_least_certain_rows_and_fill_at_higher_coverage():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    y = (X[:, 0] > X[:, 1]).astype(int)
    model = KNeighborsClassifierCV().fit(X[:1000], y[:1000])
    empty = ~model.predict_set(X[1000:], 0.9).any(axis=1)
    certainty = model.predict_proba(X[1000:]).max(axis=1)
    assert certainty[empty].max() <= certainty[~empty].min() + 1e-9
    assert model.predict_set(X[1000:], 0.998).any(axis=1).all()


@pytest.mark.parametrize("k", ["auto", 1])
def test_sets_cover_and_probabilities_are_never_flat(k):
    X, y = make_classification(4000, 8, n_informative=4, n_classes=4, flip_y=0.1, random_state=0)
    model = KNeighborsClassifierCV(k).fit(X[:1000], y[:1000])
    covered = model.predict_set(X[1000:])[np.arange(3000), y[1000:]]
    assert covered.mean() == pytest.approx(0.9, abs=0.03)
    proba = model.predict_proba(X[1000:])
    assert 0 < proba.min() < proba.max() < 1
    np.testing.assert_array_equal(proba.argmax(axis=1), model.predict(X[1000:]))
    assert proba.max(axis=1).mean() == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.05)
    assert model.best_score_ == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.05)


def test_intervals_cover():
    excess = []  # Coverage is a promise about the mean over training sets, and varies between them.
    for seed in range(5):
        X, y = make_friedman1(4000, noise=1, random_state=seed)
        model = KNeighborsRegressorCV().fit(X[:1000], y[:1000])
        bounds = {coverage: model.predict_interval(X[1000:], coverage).T for coverage in (0.5, 0.9)}
        excess.append(
            [((a <= y[1000:]) & (y[1000:] <= b)).mean() - c for c, (a, b) in bounds.items()]
        )
    assert np.min(excess) > -0.04
    assert np.mean(excess, axis=0).max() < 0.04
    assert np.isinf(model.predict_interval(X[:1], 0.99999)[:, 1]).all()
    assert model.consult(X[1000:]).far.mean() < 0.005
