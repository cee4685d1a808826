"""Learn the spaces in which distances are measured."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nearkin._model import Classes
from nearkin._model.boosted import BoostedTrees, TreeInputs
from nearkin._model.space import Space
from nearkin._sampling import evenly_spaced
from nearkin._search.threads import spans
from nearkin._tables import Features, fit_features
from nearkin._tables.encoding.features import in_blocks
from nearkin._tables.encoding.text import WORDING_WIDTH, TextModel, fit_text_model
from nearkin._tuning.learned.boosting import TRIAL_BAGS, fit_trees
from nearkin._tuning.learned.learning import Learner
from nearkin._tuning.learned.relevance import linear_trends, relevance
from nearkin._tuning.samples import Sample
from nearkin._tuning.splitting.splits import deal
from nearkin._types import Array, FloatArray, IntArray

#: "learned" weighs each feature and adds linear trends. "rotated" then mixes the features too.
FEATURE_WEIGHTS = ("none", "learned", "rotated")

# Rows and cells from which weights are learned: accuracy against time.
MAX_ROWS = 30_000
MAX_CELLS = 4 << 20
# Only the most relevant features feed the trends, and only the heaviest are mixed. Their cost
# grows with the square of these numbers.
MAX_TREND_FEATURES = 400
MAX_MIXED_FEATURES = 64
# The trends' starting spread, relative to that of all features together.
TREND_SHARE = 0.4
# Training rows get their trends in this many parts, each from a fit to the others: values like
# those of new rows, against time.
N_TREND_PARTS = 10
# Starting weights are relevance to this power: 0 trusts it not at all, and 0.5 fully.
RELEVANCE_POWER = 0.25
# The lightest features are dropped while their variance is under this share of the squared
# distance between neighbours: speed against detail. The total variance is no yardstick, as one
# decisive feature can hold nearly all of it.
NEGLIGIBLE = 0.01
# Before learning, a wide table loses the lightest features that hold this share of the variance,
# mostly rare categories: speed against detail. This many of the heaviest and of the most relevant
# always stay.
FAINT, N_SAFE = 0.05, 64
# A text's wording counts this much beside its scores: neighbours that read alike against accuracy.
# It counts less as other columns take over, and not at all once the text has under the second
# share of the spread.
WORDING_WEIGHT, MIN_TEXT_SHARE = 0.5, 0.25
# Rows from which those shares are measured: steadiness against time.
SHARE_ROWS = 1000


class Recipe(NamedTuple):
    """How to make a space."""

    scaling: str
    #: A name in `FEATURE_WEIGHTS`, or a factor for each column of the table.
    feature_weights: str | tuple[float, ...]
    metric: str
    p: float | None = None
    #: Whether it learns from the logarithm of the target.
    log_target: bool = False
    #: The spread of the boosted trees' scores, relative to that of the learned coordinates.
    boost: float = 0.0

    @classmethod
    def of(cls, params: dict[str, Any]) -> Self:
        """Return the recipe in an estimator's `best_params_`."""
        weights = params["feature_weights"]
        weights = weights if isinstance(weights, str) else tuple(weights)
        rest = params["metric"], params.get("p"), params.get("log_target", False)
        return cls(params["scaling"], weights, *rest, params.get("boost", 0.0))

    @property
    def metric_params(self) -> dict[str, Any] | None:
        return None if self.p is None else {"p": self.p}


class _Weighted(NamedTuple):
    """The state after learning weights, from which a rotation goes on."""

    features: Features
    learner: Learner
    mixing: sp.csr_array
    points: Array
    #: Fits trees to the same features, once.
    trees: Callable[[], BoostedTrees]


class SpaceMaker:
    """Learns spaces from one sample, sharing the work between recipes."""

    def __init__(
        self, sample: Sample, seed: int, n_jobs: int | None, n_bags: int = TRIAL_BAGS
    ) -> None:
        self._n_bags = n_bags
        self._sample = sample
        self._seed = seed
        self._n_jobs = n_jobs
        self._spaces: dict[Any, Space] = {}
        self._weighted: dict[str, _Weighted] = {}

    def space(self, recipe: Recipe) -> Space:
        """Return the space of `recipe`: the same object for recipes that differ only in metric."""
        if recipe.log_target:
            return self._on_log_scale.space(recipe._replace(log_target=False))
        if recipe.boost:
            space = self.space(recipe._replace(boost=0.0))
            return replace(space, trees=self._weighted[recipe.scaling].trees().scaled(recipe.boost))
        key = recipe.scaling, recipe.feature_weights
        if key not in self._spaces:
            self._spaces[key] = self._learn(*key)
        if not self._texts:
            return self._spaces[key]
        is_manhattan = recipe.metric == "manhattan"
        if (key, is_manhattan) not in self._spaces:
            worded = _with_wording(self._spaces[key], self._sample, is_manhattan)
            self._spaces[key, is_manhattan] = worded
        return self._spaces[key, is_manhattan]

    @cached_property
    def _texts(self) -> list[TextModel]:
        sample = self._sample
        columns = {at: column.terms for at, column in enumerate(sample.columns) if column.terms}
        if not columns:
            return []
        targets = sample.targets.values if isinstance(sample.targets, Classes) else sample.signal()
        return [fit_text_model(sample.cells, at, terms, targets) for at, terms in columns.items()]

    @cached_property
    def _on_log_scale(self) -> "SpaceMaker":
        return SpaceMaker(self._sample.on_log_scale(), self._seed, self._n_jobs, self._n_bags)

    def _learn(self, scaling: str, weights: str | tuple[float, ...]) -> Space:
        sample = self._sample
        if weights in ("learned", "rotated"):
            if sp.issparse(sample.cells):
                raise ValueError(f"feature_weights={weights!r} needs dense X.")
            if scaling not in self._weighted:
                self._weighted[scaling] = self._learn_weights(scaling)
            weighted = self._weighted[scaling]
            mixing = weighted.mixing if weights == "learned" else _rotated(weighted)
            return Space(weighted.features, mixing)
        signal = sample.signal() if scaling == "supervised" else None
        features = fit_features(sample.cells, sample.columns, scaling, signal, self._texts)
        if weights == "none":
            return Space(features, None)
        factors = np.array([weights[column.place] for column in sample.columns], np.float64)
        return Space(features, sp.diags_array(factors[features.sources], format="csr"))

    def _learn_weights(self, scaling: str) -> _Weighted:
        sample = self._sample
        limit = min(MAX_ROWS, max(2000, MAX_CELLS // len(sample.columns)))
        if len(sample) > limit:
            sample = sample.take(np.random.default_rng(self._seed).permutation(len(sample))[:limit])
        signal = sample.signal()
        features = fit_features(sample.cells, sample.columns, scaling, signal, self._texts)
        values = features.apply(sample.cells)
        is_shared = values is sample.cells or bool(features.texts)
        values = values[:, : _unworded_width(features)].astype(np.float64, copy=is_shared)
        centre = values.mean(axis=0)
        values -= centre
        unit = float(np.abs(values).mean()) or 1.0
        values /= unit
        mixing, points = _starting_point(
            values, signal, deal(sample.groups, None, N_TREND_PARTS, self._seed)
        )
        del values
        to_points = mixing / unit
        inputs = TreeInputs(to_points, to_points @ centre)
        to_points.resize(to_points.shape[0], features.width)  # It reads no text's wording.
        given = sample, features, inputs, points, self._n_bags, self._seed, self._n_jobs
        trees = cache(partial(fit_trees, *given))

        learner = Learner(sample, self._seed, self._n_jobs)
        factors, neighbour_square = learner.weights(
            points, power=1 if scaling == "supervised" else 2
        )
        variances = points.var(axis=0) * factors**2
        kept = _heaviest(variances, NEGLIGIBLE * neighbour_square, 1)
        factors /= np.sqrt(variances.sum()) or 1.0
        mixing = sp.csr_array(mixing[kept].multiply(factors[kept, None] / np.float64(unit)))
        weighted = np.ascontiguousarray((points * factors)[:, kept])
        return _Weighted(features, learner, mixing, weighted, trees)


def _unworded_width(features: Features) -> int:
    return features.width - WORDING_WIDTH * len(features.texts)


def _with_wording(space: Space, sample: Sample, is_manhattan: bool) -> Space:
    """Add each text's wording to a space, in step with the weight that its scores have there.

    No single coordinate of the wording says anything, so their weights cannot be learned.
    """
    features = space.features
    width = _unworded_width(space.features)
    mixing = sp.eye_array(width, format="csr") if space.mixing is None else space.mixing[:, :width]
    values = features.apply(sample.cells[evenly_spaced(len(sample), SHARE_ROWS)])[:, :width]
    variances = values.var(axis=0) * mixing.power(2).sum(axis=0)
    by_column = np.bincount(features.sources[:width], variances)
    spreads = np.sqrt(by_column[[text.tf_idf.column for text in features.texts]])
    shares = spreads / (np.sqrt(by_column.sum()) or 1.0)
    factors = WORDING_WEIGHT * spreads * shares**2 * (shares >= MIN_TEXT_SHARE)
    if not by_column.any():  # Too few rows to learn scores from.
        factors += 1
    if isinstance(sample.targets, Classes) and sample.targets.width == 2:
        factors *= 2  # Only the side that a score lies on matters, so it can bear more blur.
    if is_manhattan:  # Summed over many coordinates, differences come to far more than squared.
        factors /= np.sqrt(WORDING_WIDTH)
    factors = np.repeat(factors, WORDING_WIDTH)
    wording = sp.diags_array(factors, format="csr")[np.flatnonzero(factors)]
    return Space(features, sp.csr_array(sp.block_diag([mixing, wording])))


def _starting_point(
    values: FloatArray, signal: FloatArray, parts: IntArray
) -> tuple[sp.csr_array, Array]:
    """Weigh features by relevance and add trends. Return that mixing, and points to learn from."""
    runs = spans(values.shape[1], max(1, MAX_CELLS // len(values)))
    scores = np.concatenate([relevance(values[:, run], signal) for run in runs])
    factors = (scores / (scores.max() or 1.0) + 0.003) ** RELEVANCE_POWER
    variances = values.var(axis=0) * factors**2
    best = np.argsort(-scores, kind="stable")[:MAX_TREND_FEATURES]
    kept = np.union1d(_heaviest(variances, FAINT * variances.sum(), N_SAFE), best[:N_SAFE])
    spread = values.std() or 1.0
    trends = linear_trends(values[:, best] / spread, signal, parts)
    size = TREND_SHARE * np.sqrt(variances.sum())
    directions = np.zeros((trends.directions.shape[1], values.shape[1]))
    directions[:, best] = trends.directions.T * size / spread
    weighing = sp.diags_array(factors, format="csr")[kept]
    # A trend's fitted values know each row's own target, and would earn too much weight.
    weighed = in_blocks(lambda rows: (rows[:, kept] * factors[kept]).astype(np.float32), values)
    points = np.hstack([weighed, trends.held_out * size], dtype=np.float32)
    return sp.vstack([weighing, sp.csr_array(directions)], "csr"), np.ascontiguousarray(points)


def _heaviest(variances: FloatArray, spare: float, at_least: int) -> IntArray:
    """Return the features, heaviest first, less the lightest whose variances sum to `spare`."""
    order = np.argsort(-variances, kind="stable")
    lighter = variances[order][::-1].cumsum()[::-1]
    return order[: max(at_least, int((lighter > spare).sum()))]


def _rotated(weighted: _Weighted) -> sp.csr_array:
    heavy = np.ascontiguousarray(weighted.points[:, :MAX_MIXED_FEATURES])
    rotation = weighted.learner.rotation(heavy).astype(np.float64)
    rotation *= (
        np.sqrt(heavy.var(axis=0).sum() / ((heavy @ rotation).var(axis=0).sum() or 1.0)) or 1.0
    )
    top = weighted.mixing[: len(rotation)]
    rest = weighted.mixing[len(rotation) :]
    return sp.vstack([sp.csr_array(rotation.T @ top), rest], "csr")
