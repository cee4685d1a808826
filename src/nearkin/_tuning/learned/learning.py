"""Learn a distance under which each row's neighbours predict it.

As in neighbourhood components analysis, a row is predicted by a softmax over the other rows, and
gradient descent lowers the loss. Two changes make it quick and steady. Only a row's nearest few
take part, found again after each round of steps. And distances are divided by their mean over
those few, so that dense and sparse regions count alike and the overall scale drops out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin._model import Classes
from nearkin._search import Filter, Searcher
from nearkin._tuning.samples import Sample, count_outsiders, groups_are_small
from nearkin._tuning.targets import main_directions
from nearkin._types import Array

# Each of these trades time against accuracy: neighbours per row, rows asked per round, differences
# held per round, and steps per round.
N_NEIGHBOURS = 30
MAX_ASKED = 6000
MAX_CELLS = 3 << 20
N_STEPS = 8
# Past this many features a round takes a matching share of the rows, though at least this many.
FULL_WIDTH, MIN_KEPT = 50, 250
# The first step's length, in log weight per feature and in relative change of the rotation.
# Weights are keyed by Minkowski power: Manhattan's are bolder, and end nearer to a selection.
WEIGHT_STEP = {1: 0.8, 2: 0.35}
ROTATION_STEP = 0.04
# The pull towards the starting point, in rows' worth of evidence: overfitting against freedom.
WEIGHT_PRIOR = {1: 3.0, 2: 10.0}
ROTATION_PRIOR = 7.5
# Added to the right class's share before its logarithm, so that hopeless rows do not dominate.
LOG_EPSILON = 0.1


@dataclass
class _Batch:
    """Some rows and their neighbours. Arrays of pairs are (neighbour, row), which sums quickest."""

    #: (pair, feature)
    differences: Array
    #: Whether a pair shares a class; or (output, neighbour, row), their difference in target.
    outcomes: Array
    #: Each row's weight, such that a sum over the rows is a mean over all those asked.
    weights: Array
    #: The number of rows that all rounds together look at.
    evidence: int

    def slopes(self, distances: Array, sharpness: float) -> tuple[Array, float]:
        """Return the loss's slope along each pair's distance, and along log sharpness."""
        distances = distances.reshape(-1, len(self.weights))
        scale = 1 / distances.mean(axis=0)
        relative = distances * scale
        shares = np.exp((relative.min(axis=0) - relative) * sharpness)
        shares /= shares.sum(axis=0)
        means = (shares * self.outcomes).sum(axis=-2, keepdims=True)
        if self.outcomes.ndim == 2:
            gains = (self.outcomes - means) / (means + LOG_EPSILON)
        else:  # The logarithm of the mean squared error, with outliers capped.
            rmse = np.sqrt((means**2).sum(axis=0).mean()) + 1e-12
            gains = ((means - self.outcomes) * (means / rmse).clip(-3, 3)).sum(axis=0) / rmse
        slopes = gains * shares * (sharpness * self.weights)
        along_scale = (slopes * relative).sum(axis=0)
        return ((slopes - along_scale / len(slopes)) * scale).ravel(), float(along_scale.sum())

    def weight_gradient(
        self, terms: Array, logs: Array, power: int, sharpness: float
    ) -> tuple[Array, float]:
        """Return the slopes along each log weight, and along log sharpness.

        `terms` holds the absolute differences to the `power` 1 or 2.
        """
        factors = np.exp(logs)
        distances = terms @ factors + 1e-9
        distances = distances if power == 1 else np.sqrt(distances)
        slopes, along_sharpness = self.slopes(distances, sharpness)
        slopes = slopes if power == 1 else slopes / (2 * distances)
        return slopes @ terms * factors, along_sharpness

    def rotation_gradient(self, matrix: Array, sharpness: float) -> tuple[Array, float]:
        """Return the slopes along E in ``matrix @ (I + E)``, and along log sharpness."""
        mixed = self.differences @ matrix
        distances = np.sqrt(np.einsum("ij,ij->i", mixed, mixed) + 1e-9)
        slopes, along_sharpness = self.slopes(distances, sharpness)
        return mixed.T @ (mixed * (slopes / distances)[:, None]), along_sharpness


class Learner:
    """Learns from `sample`, whose float32 `features` are already on a fair scale."""

    def __init__(self, sample: Sample, seed: int, n_jobs: int | None) -> None:
        self._sample = sample
        self._n_jobs = n_jobs
        self._random = np.random.default_rng(seed)
        self._n_rounds = 2 if len(sample) < 2000 else 3 if len(sample) < 8000 else 5
        targets = sample.targets
        one_label = isinstance(targets, Classes) and len(targets.classes) == 1
        self._targets = targets.values[:, 0] if one_label else main_directions(sample.signal())

    def weights(self, features: Array, power: int) -> tuple[Array, float]:
        """Learn for the Minkowski distance of `power` 1 or 2.

        Return a factor for each feature, and the median squared distance between neighbours.
        """
        squares = np.zeros((1, features.shape[1]), np.float32)
        logs = np.zeros(features.shape[1], np.float32)
        sharpness = 8.0
        momentum = np.zeros_like(logs)
        energy = np.zeros_like(logs)
        for schedule in self._schedules():
            batch = self._batch(features, features * np.exp(logs / power), power)
            if batch is None:
                break
            squares = np.square(batch.differences[::7])
            terms = (np.abs if power == 1 else np.square)(batch.differences, out=batch.differences)
            for pace, warm_up in schedule:
                gradient, along_sharpness = batch.weight_gradient(terms, logs, power, sharpness)
                gradient += (logs - logs.mean()) * (WEIGHT_PRIOR[power] / batch.evidence)
                momentum += 0.4 * (gradient - momentum)
                energy += 0.1 * (gradient**2 - energy)
                norms = np.sqrt(energy) + 0.3 * np.sqrt(energy.mean())
                logs -= momentum / (norms / warm_up + 1e-12) * (WEIGHT_STEP[power] * pace)
                sharpness *= 0.9 if along_sharpness > 0 else 1.1
        factors = np.exp(logs / power)
        return factors, float(np.median(squares @ factors**2))

    def rotation(self, features: Array) -> Array:
        """Return a square matrix that mixes the features, for the Euclidean distance."""
        width = features.shape[1]
        identity = np.eye(width, dtype=np.float32)
        matrix = identity.copy()
        momentum = 0 * identity
        energy = 0.0
        sharpness = 8.0
        for schedule in self._schedules():
            batch = self._batch(features, features @ matrix, 2)
            if batch is None:
                break
            for pace, warm_up in schedule:
                gradient, along_sharpness = batch.rotation_gradient(matrix, sharpness)
                stretch = matrix.T @ matrix
                stretch *= width / stretch.trace()
                gradient += (stretch - identity) * (ROTATION_PRIOR / batch.evidence)
                momentum += 0.4 * (gradient - momentum)
                energy += 0.1 * (float((gradient**2).sum()) - energy)
                step = ROTATION_STEP * pace * width**0.5 / (energy**0.5 / warm_up + 1e-12)
                matrix -= matrix @ momentum * step
                sharpness *= 0.9 if along_sharpness > 0 else 1.1
        return matrix

    def _schedules(self) -> Iterator[list[tuple[float, float]]]:
        """Yield each round's steps: a slowing pace, and Adam's correction for a cold start."""
        total = self._n_rounds * N_STEPS
        steps = [(1 - 0.7 * t / total, (1 - 0.9**t) ** 0.5) for t in range(1, total + 1)]
        return (steps[start : start + N_STEPS] for start in range(0, total, N_STEPS))

    def _batch(self, features: Array, space: Array, power: int) -> _Batch | None:
        """Find the neighbours of some rows in `space`; None if they have nothing to teach."""
        n_rows, width = features.shape
        room = min(MAX_ASKED // 3, max(1, MAX_CELLS // (N_NEIGHBOURS * width)))
        room = min(room, max(MIN_KEPT, n_rows * FULL_WIDTH // width))
        by_class = self._targets.ndim == 1  # Then only rows with mixed neighbours teach anything.
        asked, neighbours = self._neighbours(
            space, power, min(MAX_ASKED, 4 * room) if by_class else room
        )
        if by_class:
            outcomes = self._targets[neighbours] == self._targets[asked]
            useful = np.flatnonzero(outcomes.any(axis=0) & ~outcomes.all(axis=0))
        else:
            outcomes = self._targets[:, neighbours] - self._targets[:, None, asked]
            useful = np.arange(len(asked))
        if not len(useful) or len(neighbours) < 2:
            return None
        kept = useful[:room]
        n_seen = len(asked) * len(kept) / len(useful)
        given = self._sample.vote_weights
        weights = np.ones(len(kept)) if given is None else given[asked[kept]] / given.mean()
        differences = features.take(neighbours[:, kept], axis=0)
        differences -= features[asked[kept]]
        return _Batch(
            differences.reshape(-1, width),
            np.ascontiguousarray(outcomes[..., kept], np.float32),
            (weights / n_seen).astype(np.float32),
            int(min(n_rows, n_seen * self._n_rounds)),
        )

    def _neighbours(self, space: Array, power: int, limit: int) -> tuple[Array, Array]:
        """Return some rows, and the nearest rows of other groups as (neighbour, row)."""
        groups = self._sample.groups
        asked = self._random.permutation(len(groups))
        pool = np.arange(len(groups))
        n_neighbours = count_outsiders(groups)
        if not groups_are_small(groups):
            held = np.isin(groups, self._random.permutation(np.unique(groups))[::3])
            asked = asked[held[asked]]
            pool = pool[~held]
            n_neighbours = len(pool)
        asked = asked[:limit]
        if n_neighbours == 0:
            return asked, np.empty((0, len(asked)), np.intp)
        rows = space[pool].astype(float)  # as in the trials, so that one compiled kernel serves
        searcher = Searcher(rows, "manhattan" if power == 1 else "euclidean", copy=False)
        k = min(n_neighbours, N_NEIGHBOURS)
        others = Filter(groups=groups[pool], query_groups=groups[asked])
        found = searcher.nearest(space[asked], k, self._n_jobs, where=others)
        return asked, pool[found.rows.T]
