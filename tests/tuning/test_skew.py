"""Targets such as prices and counts: long-tailed, and never negative."""

import numpy as np
import pytest

import nearkin
from nearkin import KNeighborsRegressorCV
from nearkin._model.voting.skew import geometric_shares


@pytest.fixture(scope="module")
def prices():
    random = np.random.default_rng(0)
    X = random.uniform(-1.7, 1.7, size=(9000, 6))
    y = 1000 * np.exp(X @ [0.6, 0.5, 0.4, 0.3, 0.2, 0.1] + 0.03 * random.normal(size=9000))
    return KNeighborsRegressorCV().fit(X[:1500], y[:1500]), X, y


def test_geometric_shares_give_the_geometric_mean():
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.ones(6), 200) * 1.3 - 0.05
    targets = random.lognormal(size=(200, 6))
    targets[0], targets[1, 0] = 7.0, 0.0
    new = geometric_shares(shares, targets)
    np.testing.assert_allclose(new.sum(axis=1), 1)
    np.testing.assert_allclose(new[:2], shares[:2])
    expected = np.exp((shares[2:] * np.log(targets[2:])).sum(axis=1))
    np.testing.assert_allclose((new * targets).sum(axis=1)[2:], expected)


@pytest.mark.parametrize("weights", ["uniform", "local_linear"])
def test_predictions_on_a_log_scale_add_up_to_the_true_total(weights):
    random = np.random.default_rng(0)
    X = random.normal(size=(13_000, 3))
    y = np.exp(X @ [0.6, 0.4, 0] + 0.8 * random.normal(size=13_000))
    model = KNeighborsRegressorCV(30, weights=weights, log_target=True).fit(X[:3000], y[:3000])
    why = model.explain(X[3000:])
    assert why.predictions.sum() == pytest.approx(y[3000:].sum(), rel=0.07)
    np.testing.assert_allclose(why.shares.sum(axis=1), 1)
    np.testing.assert_allclose((why.shares * why.targets).sum(axis=1), why.predictions)


def test_a_product_of_effects_is_learned_on_a_log_scale(prices):
    model, X, y = prices
    plain = KNeighborsRegressorCV(log_target=False).fit(X[:1500], y[:1500])
    assert model.best_params_["log_target"]
    assert 1 - model.score(X[1500:], y[1500:]) < 0.8 * (1 - plain.score(X[1500:], y[1500:]))


def test_a_log_vote_is_explained_saved_and_repeated(prices, tmp_path):
    model, X, y = prices
    why = model.explain(X[-50:])
    np.testing.assert_allclose((why.shares * why.targets).sum(axis=1), why.predictions)
    nearkin.save(model, tmp_path / "m")
    again = KNeighborsRegressorCV(**model.best_params_).fit(X[:1500], y[:1500])
    for other in (nearkin.load(tmp_path / "m"), again):
        np.testing.assert_array_equal(other.predict(X[-50:]), why.predictions)


def test_a_log_scale_needs_positive_targets_only_when_asked_for(prices):
    model, X, y = prices
    with pytest.raises(ValueError, match="above zero"):
        KNeighborsRegressorCV(log_target=True).fit(X[:100], y[:100] - 1000)
    assert np.isfinite(model.refit(X[:100], y[:100] - 1000).predict(X[-50:])).all()


def test_intervals_hold_for_cheap_and_dear_alike(prices):
    model, X, y = prices
    low, high = model.predict_interval(X[1500:]).T
    covered = ((low <= y[1500:]) & (y[1500:] <= high))[model.predict(X[1500:]).argsort()]
    tenths = covered.reshape(10, -1).mean(axis=1)
    assert 0.85 < tenths.min() <= tenths.max() < 0.97


def test_counts_are_never_predicted_or_bounded_below_zero():
    random = np.random.default_rng(0)
    X = random.normal(size=(800, 3))
    model = KNeighborsRegressorCV(weights="local_linear").fit(X, random.poisson(np.exp(X[:, 0])))
    answer = model.consult(2 * random.normal(size=(1000, 3)))
    low, high = answer.interval.T
    assert ((low >= 0) & (low <= answer.predictions) & (answer.predictions <= high)).all()
    means = (answer.shares * answer.targets).sum(axis=1)
    np.testing.assert_allclose(means, answer.predictions, atol=1e-12)
