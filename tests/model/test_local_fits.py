import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from nearkin._model.voting.local_fits import LOCAL_FITS, MAX_REACH, fitted_shares
from nearkin._search import Searcher


def fit(name, rows, queries, k, ridge):
    found = Searcher(rows).nearest(queries, k + 1)
    return found, fitted_shares(name, found, k, [ridge], (rows, queries))[0]


@pytest.mark.parametrize("width", [3, 25])
def test_local_linear_equals_weighted_ridge_regression(width):
    random = np.random.default_rng(0)
    rows, y, queries = random.normal(size=(200, width)), random.normal(size=200), np.eye(3, width)
    found, shares = fit("local_linear", rows, queries, 15, 0.5)

    for query, distances, near, share in zip(queries, *found, shares, strict=True):
        weights, near = 1 - distances[:15] / distances[15], near[:15]
        weights /= weights.sum()
        variance = weights @ ((rows[near] - weights @ rows[near]) ** 2).sum(axis=1)
        ridge = Ridge(0.5 * variance / 15).fit(rows[near], y[near], weights)
        assert share @ y[near] == pytest.approx(ridge.predict([query])[0])


def test_kriging_solves_the_textbook_system():
    rows, query = np.random.default_rng(0).normal(size=(50, 4)), np.zeros((1, 4))
    found, shares = fit("kriging", rows, query, 8, 0.1)

    near, width = rows[found.rows[0, :8]], (found.distances[0, :8] ** 2).mean()
    system = np.ones((9, 9)) - np.diag(np.arange(9) == 8)
    system[:8, :8] = np.exp(-cdist(near, near, "sqeuclidean") / (2 * width)) + 0.1 * np.eye(8)
    right = np.append(np.exp(-(found.distances[0, :8] ** 2) / (2 * width)), 1)
    np.testing.assert_allclose(shares[0], np.linalg.solve(system, right)[:8])


def test_a_trend_is_not_followed_far():
    rows = np.linspace(0, 1, 100)[:, None]
    found, shares = fit("local_linear", rows, np.array([[1e6]]), 20, 0.01)
    near = rows[found.rows[0, :20], 0]
    assert 1 < shares[0] @ near < 1 + MAX_REACH * near.std()


@pytest.mark.parametrize("name", LOCAL_FITS)
@pytest.mark.parametrize("query", [0.1, 7.0])
def test_neighbours_that_coincide_share_alike(name, query):
    _, shares = fit(name, np.full((30, 2), 0.1), np.full((1, 2), query), 10, 0.03)
    np.testing.assert_allclose(shares, 0.1)
