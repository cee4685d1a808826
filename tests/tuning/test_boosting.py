"""Boosted trees as coordinates of a learned space."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import nearkin
from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin._kernels.boosting import DEPTH, SPLIT_PRIOR, Scratch, grow_tree
from nearkin._search import threads
from nearkin._tuning.learned.boosting import _coded

BOOSTED = {"scaling": "standard", "feature_weights": "learned", "metric": "euclidean", "boost": 1.5}


def rules(n_rows, seed=0):
    """Two sharp rules on three columns of ten, and one label in twenty flipped."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 10))
    y = np.where(X[:, 0] > 0.6, X[:, 1] > 0.3, X[:, 2] > 0.8)
    return X, y ^ (random.random(n_rows) < 0.05)


@pytest.fixture(scope="module")
def model():
    return KNeighborsClassifierCV().fit(*rules(1000))


def explained(leaves, pairs):
    errors, weights = (np.bincount(leaves, column) for column in pairs.T)
    return (errors**2 / (weights + SPLIT_PRIOR)).sum()


def test_each_level_makes_the_best_split_of_a_plain_search():
    random = np.random.default_rng(0)
    inputs = random.integers(0, 20, (5, 400)).astype(np.float32)
    weights = random.random(400) * (random.random(400) < 0.8)
    pairs = np.column_stack([random.normal(size=400) * weights, weights]).astype(np.float32)
    codes, limits = _coded(inputs)
    splits, scratch = np.zeros((DEPTH, 2), np.int32), Scratch.of(400)
    grow_tree(codes, pairs, np.tile(np.arange(5), (DEPTH, 1)), scratch, splits, np.zeros(5))

    leaves = np.zeros(400, int)
    for which, code in splits:
        options = (2 * leaves + (values > limit) for values in inputs for limit in range(20))
        best = max(explained(option, pairs) for option in options)
        leaves = 2 * leaves + (inputs[which] > limits[which, code])
        assert explained(leaves, pairs) == pytest.approx(best, rel=1e-5)
    np.testing.assert_array_equal(scratch.leaves, leaves)
    assert not scratch.histogram.any()


@pytest.mark.parametrize("step", [0, 77, 263, 510])
def test_a_step_between_coarse_codes_is_met_exactly(step):
    inputs = np.arange(512, dtype=np.float32).repeat(2)[None]
    above = inputs[0] > step
    pairs = np.column_stack([above - above.mean(), np.ones(1024)]).astype(np.float32)
    codes, limits = _coded(inputs)
    splits = np.zeros((DEPTH, 2), np.int32)
    grow_tree(codes, pairs, np.zeros((DEPTH, 1), int), Scratch.of(1024), splits, np.zeros(1))
    assert limits[0, splits[0, 1]] == step + 0.5


@pytest.mark.parametrize("n_rows", [1, 16, 37])
def test_scores_are_the_sums_of_the_leaves(model, n_rows):
    trees = model._model.space.trees
    features = model._model.space.features.apply(rules(n_rows, seed=1)[0]).T
    above = trees.inputs.apply(features)[trees.split_inputs] > trees.thresholds[:, :, None]
    leaves = np.einsum("tlr,l->tr", above, 2 ** np.arange(DEPTH)[::-1])
    expected = np.take_along_axis(trees.values[0], leaves, axis=1).sum(axis=0, dtype=float)
    np.testing.assert_allclose(trees.scores(features)[0], expected, atol=1e-12)


def test_sharp_rules_are_learned_and_credited_to_their_columns(model):
    new = rules(4000, seed=1)
    assert model.score(*new) > 0.935
    assert model.score(*new) > KNeighborsClassifierCV(boost=0).fit(*rules(1000)).score(*new) + 0.01
    assert set(list(model.explain(new[0][:1]).columns)[:3]) == {"x0", "x1", "x2"}


def test_a_boosted_model_is_a_vote_that_is_saved_and_rebuilt(model, tmp_path):
    (X, y), queries = rules(1000), rules(50, seed=1)[0]
    assert model.best_params_["boost"] > 0
    why = model.explain(queries)
    np.testing.assert_array_equal((why.shares * why.targets).sum(axis=1) > 0.5, why.predictions)
    offsets = model.embed(X)[why.indices] - model.embed(queries)[:, None]
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=2), why.distances)
    nearkin.save(model, tmp_path / "m.nearkin")
    rebuilt = KNeighborsClassifierCV(**model.best_params_).fit(X, y)
    for again in (nearkin.load(tmp_path / "m.nearkin"), rebuilt):
        np.testing.assert_array_equal(again.embed(queries), model.embed(queries))
        np.testing.assert_array_equal(again.embed(X[:1]), model.embed(None)[:1])


def test_a_training_row_is_placed_by_trees_that_never_saw_it(model):
    X, y = rules(1000)
    flipped = y != np.where(X[:, 0] > 0.6, X[:, 1] > 0.3, X[:, 2] > 0.8)
    assert (model.predict(None) == y)[flipped].mean() < 0.1
    scores, nudged = (model.embed(rows)[flipped, -1] for rows in (X, X + 1e-5))
    towards_own_label = np.where(y[flipped], -1, 1) * (nudged - scores)  # False is the commoner.
    assert towards_own_label.mean() > 0.3  # So the trees that did see it would give it away.


def test_identical_rows_do_not_give_their_targets_away():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (900, 4))
    y = X[:, 0] + random.normal(size=900)
    model = KNeighborsRegressorCV(**BOOSTED).fit(X, y)
    assert np.corrcoef(model.embed(X)[:, -1], X[:, 0])[0, 1] > 0.95


def test_noise_mostly_grows_no_trees():
    tables = (np.random.default_rng(seed).normal(size=(200, 6)) for seed in range(6))
    models = [KNeighborsRegressorCV(9, **BOOSTED).fit(t[:, 1:], t[:, 0]) for t in tables]
    assert sum(model.embed(None)[:, -1].any() for model in models) <= 2


def test_rows_of_tiny_weight_hardly_shape_the_trees():
    random = np.random.default_rng(0)
    X, heavy = random.random((600, 2)), np.arange(600) % 2 == 0
    y = np.abs(np.where(heavy, X[:, 0], X[:, 1]) - 0.5)
    model = KNeighborsRegressorCV(**BOOSTED).fit(X, y, sample_weight=np.where(heavy, 1, 1e-3))
    assert abs(np.corrcoef(model.embed(X)[:, -1], np.abs(X[:, 0] - 0.5))[0, 1]) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "y", [np.zeros(40), np.arange(40) % 13, np.eye(40, 14) + np.eye(40, 14, -9)]
)
@pytest.mark.parametrize("kind", [KNeighborsClassifierCV, KNeighborsRegressorCV])
def test_constant_and_many_targets_and_wild_queries(kind, y):
    X = np.column_stack([np.random.default_rng(0).normal(size=40), np.ones(40)])
    model = kind(3, **BOOSTED).fit(X, y)
    assert np.isfinite(model.predict([[0.0, 1.0], [1e100, -1e100]])).all()


def test_given_feature_weights_get_trees_only_when_asked():
    X, y = rules(100)
    tried = KNeighborsClassifierCV(feature_weights="learned").fit(X, y).cv_results_
    assert "param_boost" not in tried
    assert set(KNeighborsClassifierCV(boost=2).fit(X, y).cv_results_["param_boost"]) == {2}
    for rows, params in (X, {"feature_weights": "none"}), (sp.csr_array(X), {}), (X, {"boost": -1}):
        with pytest.raises(ValueError, match="boost"):
            KNeighborsClassifierCV(**{"boost": 1} | params).fit(rows, y)


def test_trees_that_point_outside_their_inputs_are_refused(model):
    trees = model._model.space.trees
    for damage in (
        {"split_inputs": trees.split_inputs + 1000},
        {"split_inputs": trees.split_inputs - 1000},
        {"thresholds": trees.thresholds[1:]},
        {"values": trees.values[:, :, :8]},
    ):
        with pytest.raises(ValueError, match="do not fit"):
            replace(trees, **damage)


def test_threads_grow_the_same_trees(monkeypatch):
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    X = np.random.default_rng(0).normal(size=(600, 5))
    fixed = {"weights": "uniform", "feature_weights": "learned", "boost": 1.0, "cv": 2}
    models = (KNeighborsRegressorCV(5, **fixed, n_jobs=n) for n in (1, 3))
    alone, together = (model.fit(X, X[:, 0] * X[:, 1]).embed(X + 0.1) for model in models)
    assert alone[:, -1].std() > 0
    np.testing.assert_array_equal(alone, together)
