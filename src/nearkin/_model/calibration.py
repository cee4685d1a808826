"""Learn from held-out predictions how far to trust new ones."""

import math
from typing import NamedTuple

import numpy as np

from nearkin._model.targets import Classes
from nearkin._types import Array, BoolArray, FloatArray

#: The powers tried on vote shares: below 1 softens them, and above 1 sharpens them.
POWERS = (0.7, 1.0, 1.4, 2.0, 3.0)
# A query is far when its nearest row is this many times further than for all but this share of
# held-out rows: false alarms against missed ones.
FAR_FACTOR, FAR_SHARE = 1.5, 0.005
# An interval's width follows the spread of the neighbours' targets plus this many mean errors:
# steady widths against adaptive ones.
STEADYING = 0.7


class HeldOut(NamedTuple):
    """The winner's votes on rows that its space was learned without."""

    #: (width, query)
    means: FloatArray
    #: (query, neighbour, output)
    neighbour_targets: Array
    nearest: FloatArray
    #: (query, output)
    truth: Array

    def far_distance(self) -> float:
        return FAR_FACTOR * float(np.quantile(self.nearest, 1 - FAR_SHARE, method="higher"))


class Smoothing(NamedTuple):
    """Turns vote shares into probabilities without changing their order."""

    power: float = 1.0
    #: The probability that is spread evenly over the classes.
    floor: float = 0.0

    def apply(self, shares: FloatArray) -> FloatArray:
        """Take and return (class, query)."""
        odds = np.maximum(shares, 0) ** self.power
        return odds / sum(odds) * (1 - self.floor) + self.floor / len(shares)


class SetCalibration(NamedTuple):
    """Probabilities, and conformal sets of the likeliest classes."""

    smoothing: Smoothing
    #: (output, row), sorted: the nonconformity score of each held-out row's own class.
    scores: FloatArray
    typical_distance: float

    @classmethod
    def fit(cls, held: HeldOut, targets: Classes) -> "SetCalibration":
        outputs = list(zip(targets.split(held.means), held.truth.T, strict=True))
        blank = cls(_best_smoothing(outputs), np.empty(0), float(held.nearest.mean()) or 1.0)
        scores = [
            blank._nonconformity(shares, held.nearest)[codes, np.arange(len(codes))]
            for shares, codes in outputs
        ]
        return blank._replace(scores=np.sort(scores))

    def sets(
        self, output: int, shares: FloatArray, nearest: FloatArray, coverage: float
    ) -> BoolArray:
        """Return (query, class) from the shares (class, query) of one output."""
        return (self._nonconformity(shares, nearest) <= _limits(self.scores, coverage)[output]).T

    def _nonconformity(self, shares: FloatArray, nearest: FloatArray) -> FloatArray:
        # A small k gives many equal probabilities. Distance breaks those ties, as otherwise a set
        # would take in all of them and cover more than was asked.
        return 1 - self.smoothing.apply(shares) + 1e-9 * nearest / (nearest + self.typical_distance)


class IntervalCalibration(NamedTuple):
    """Conformal intervals, wider where the neighbours disagree."""

    #: Each output's mean error.
    typical_errors: FloatArray
    #: (output, row), sorted: the nonconformity scores, held-out errors over their local scale.
    scores: FloatArray

    @classmethod
    def fit(cls, held: HeldOut, spreads: FloatArray) -> "IntervalCalibration":
        """`spreads` holds each output's standard deviation."""
        errors = np.abs(held.means.T - held.truth)
        blank = cls(errors.mean(axis=0) + 1e-12 * spreads, np.empty(0))
        return blank._replace(scores=np.sort((errors / blank._scales(held.neighbour_targets)).T))

    def intervals(self, means: FloatArray, neighbour_targets: Array, coverage: float) -> FloatArray:
        """Return (query, output, 2)."""
        reach = self._scales(neighbour_targets) * _limits(self.scores, coverage)
        return np.stack([means.T - reach, means.T + reach], axis=2)

    def _scales(self, neighbour_targets: Array) -> FloatArray:
        deviations = np.abs(neighbour_targets - neighbour_targets.mean(axis=1, keepdims=True))
        return deviations.mean(axis=1) + STEADYING * self.typical_errors


def _limits(scores: FloatArray, coverage: float) -> FloatArray:
    """Return each output's conformal quantile; infinite if the rows are too few to promise it."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage}.")
    n_outputs, n_rows = scores.shape
    rank = math.ceil((n_rows + 1) * coverage)
    return scores[:, rank - 1] if rank <= n_rows else np.full(n_outputs, np.inf)


def _best_smoothing(outputs: list[tuple[FloatArray, Array]]) -> Smoothing:
    """Minimise log loss. At least one row's worth is spread evenly, even if no row was wrong."""
    floors = np.geomspace(1 / (len(outputs[0][1]) + 2), 0.9, 16)
    likelihoods = np.zeros((len(POWERS), len(floors)))
    for likelihood, power in zip(likelihoods, POWERS, strict=True):
        for shares, codes in outputs:
            right = Smoothing(power).apply(shares)[codes, np.arange(len(codes))]
            right, counts = np.unique(right, return_counts=True)  # Few votes give few values.
            likelihood += counts @ np.log(right[:, None] * (1 - floors) + floors / len(shares))
    best_power, best_floor = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    return Smoothing(POWERS[best_power], float(floors[best_floor]))
