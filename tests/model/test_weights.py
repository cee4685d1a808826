"""Each weight formula against its definition, and at its edges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin._model import ReferenceSet, Rows, Vote
from nearkin._model.references import Search
from nearkin._model.voting.weights import WEIGHTS, nearest_ballots, radius_ballots
from nearkin._search import Searcher
from nearkin._types import Neighbourhoods, Neighbours

DEFINITIONS = {
    "uniform": lambda d, edge: np.ones_like(d),
    "distance": lambda d, edge: 1 / d,
    "inverse_square": lambda d, edge: 1 / d**2,
    "triangular": lambda d, edge: 1 - d / edge,
    "gaussian": lambda d, edge: np.exp(-(d**2) / (2 * (edge / 2) ** 2)),
    "softmax": lambda d, edge: np.exp(-d / 0.5),
}


def shares(distances, k, weights, **options):
    distances = np.atleast_2d(np.asarray(distances, float))
    found = Neighbours(distances, np.indices(distances.shape)[1])
    return nearest_ballots(found, k, weights, **options).shares().reshape(-1, k).squeeze()


@pytest.mark.parametrize("name", WEIGHTS)
def test_formula_against_its_definition(name):
    distances = np.array([0.5, 1.0, 2.5])
    want = DEFINITIONS[name](distances, 4.0)
    assert_allclose(shares([*distances, 4, 9], 3, name, temperature=0.5), want / want.sum())
    found = Neighbourhoods(distances, np.arange(3), np.array([0, 0, 3, 3]))
    ballots = radius_ballots(found, 4.0, name, temperature=0.5)
    assert_allclose(ballots.shares(), want / want.sum())


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**1000])
def test_tiny_and_huge_distances_give_the_same_shares(name, scale):
    distances = np.array([1.0, 2, 3, 5])
    assert_allclose(
        shares(distances * scale, 3, name, temperature=scale), shares(distances, 3, name)
    )


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("distance", [0.0, 5000.0, np.inf])
def test_equal_distances_weigh_alike(name, distance):
    assert_allclose(shares([distance] * 3, 2, name), [0.5, 0.5])


@pytest.mark.parametrize("name", WEIGHTS)
def test_shares_do_not_depend_on_the_batch(name):
    distances = np.sort(np.random.default_rng(0).random((30, 21)).round(1), axis=1)
    assert_array_equal(shares(distances, 20, name), [shares(row, 20, name) for row in distances])


def test_exact_matches_take_the_whole_vote():
    for weights in ("distance", "inverse_square", lambda d: np.where(d == 0, np.inf, 1)):
        assert_array_equal(shares([0, 0, 1e-300], 3, weights), [0.5, 0.5, 0])


def test_an_exact_match_of_weight_zero_does_not_silence_the_rest():
    rows = Rows(n_slots=3, weights=np.array([0.0, 1, 1]))
    references = ReferenceSet(Searcher(np.array([[0.0], [1], [3]])), rows)
    ballots = references.ballots(
        Search(np.zeros((1, 1)), None, 1), Vote(1, "distance", radius=5.0), False
    )
    assert_allclose(ballots.shares(), [0.75, 0.25])


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.zeros_like, "zero weights"),
        (lambda d: d * np.nan, "NaN"),
        (lambda d: d[:, 0], "one weight per distance"),
        (lambda d: np.full_like(d, 1e308), "overflow"),
    ],
)
def test_unusable_weights_are_refused(weights, cause):
    with pytest.raises(ValueError, match=cause):
        shares([1, 2], 2, weights)
