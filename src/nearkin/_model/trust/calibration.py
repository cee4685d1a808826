"""Learn from held-out predictions how far to trust new ones."""

import math
from typing import NamedTuple

import numpy as np

from nearkin._model.table.targets import Classes
from nearkin._sampling import evenly_spaced
from nearkin._types import Array, BoolArray, FloatArray

#: The powers tried on vote shares: below 1 softens them, and above 1 sharpens them.
POWERS = (0.7, 1.0, 1.4, 2.0, 3.0)
# A query is far when its nearest row is this many times further than for all but this share of
# held-out rows: false alarms against missed ones.
FAR_FACTOR, FAR_SHARE = 1.5, 0.005
# An interval's width follows the spread of the neighbours' targets plus this many mean errors:
# steady widths against adaptive ones.
STEADYING = 0.7
# Intervals are calibrated in this many bands of the prediction, if each gets this many rows:
# following the errors' growth against noise.
MAX_BANDS, MIN_BAND_ROWS = 12, 100
# The usual calibration fails some rows if its 90% intervals hold under this share of them, or if
# flatter probabilities would make their classes this much likelier, as a logarithm.
LEAST_HELD, LEAST_GAIN = 0.88, 4.0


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


class Flattening(NamedTuple):
    """A smoothing, after which some of the probability goes by the classes' shares alone."""

    smoothing: Smoothing
    share: float
    #: Each class's share of the training rows. None spreads it evenly.
    prior: FloatArray | None

    def apply(self, shares: FloatArray) -> FloatArray:
        prior = 1 / len(shares) if self.prior is None else self.prior[:, None]
        return (1 - self.share) * self.smoothing.apply(shares) + self.share * prior


class SetCalibration(NamedTuple):
    """Probabilities, and conformal sets of the likeliest classes."""

    smoothing: Smoothing | Flattening
    #: (output, row), sorted: the nonconformity score of each held-out row's own class.
    scores: FloatArray
    typical_distance: float
    #: Whether it takes the shares that the vote would have had without class weights.
    undoes_class_weight: bool = False

    @classmethod
    def fit(cls, held: HeldOut, targets: Classes) -> "SetCalibration":
        outputs = list(zip(targets.split(held.means), held.truth.T, strict=True))
        blank = cls(_best_smoothing(outputs), np.empty(0), float(held.nearest.mean()) or 1.0)
        return blank._scored(outputs, held.nearest)

    def flattened(
        self, held: HeldOut, targets: Classes, prior: FloatArray | None
    ) -> "SetCalibration | None":
        """Return a calibration for rows that tell less than usual; None if this one suits them."""
        assert isinstance(self.smoothing, Smoothing)
        outputs = list(zip(targets.split(held.means), held.truth.T, strict=True))

        def likelihood(flattening: Flattening) -> float:
            rows = np.arange(len(held.truth))
            return sum(np.log(flattening.apply(s)[codes, rows]).sum() for s, codes in outputs)

        choices = [Flattening(self.smoothing, share, prior) for share in np.linspace(0, 0.99, 21)]
        gains = np.array(list(map(likelihood, choices)))
        if not gains.max() - gains[0] >= LEAST_GAIN:
            return None
        return self._replace(smoothing=choices[gains.argmax()])._scored(outputs, held.nearest)

    def _scored(
        self, outputs: list[tuple[FloatArray, Array]], nearest: FloatArray
    ) -> "SetCalibration":
        scores = [
            self._nonconformity(shares, nearest)[codes, np.arange(len(codes))]
            for shares, codes in outputs
        ]
        return self._replace(scores=np.sort(scores))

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
    """Conformal intervals, wider where the neighbours disagree and where errors tend to be large.

    Errors in a price grow with the price. So the held-out rows are sorted by their prediction into
    bands of equal size, and what each band shows is interpolated between the bands' middles.
    """

    #: (output, band): the median prediction, and the mean error.
    levels: FloatArray
    typical_errors: FloatArray
    #: (output, band, row), sorted: nonconformity scores, held-out errors over their local scale.
    scores: FloatArray
    #: Whether each output was never below zero, so that its intervals stop there.
    nonnegative: BoolArray

    @classmethod
    def fit(
        cls, held: HeldOut, spreads: FloatArray, nonnegative: BoolArray
    ) -> "IntervalCalibration":
        """`spreads` holds each output's standard deviation."""
        n_outputs, n_rows = held.means.shape
        n_bands = min(max(n_rows // MIN_BAND_ROWS, 1), MAX_BANDS)
        order = held.means.argsort(kind="stable")[
            :, evenly_spaced(n_rows, n_rows - n_rows % n_bands)
        ]

        def in_bands(values: FloatArray) -> FloatArray:
            return np.take_along_axis(values, order, 1).reshape(n_outputs, n_bands, -1)

        errors = np.abs(held.means - held.truth.T)
        typical = in_bands(errors).mean(axis=2) + 1e-12 * spreads[:, None]
        blank = cls(np.median(in_bands(held.means), axis=2), typical, np.empty(0), nonnegative)
        scales = blank._scales(held.means, held.neighbour_targets)
        return blank._replace(scores=np.sort(in_bands(errors / scales)))

    def widened(self, held: HeldOut) -> "IntervalCalibration | None":
        """Return a calibration for rows that tell less than usual; None if this one suits them."""
        low, high = np.moveaxis(self.intervals(held.means, held.neighbour_targets, 0.9), 2, 0)
        if ((low <= held.truth) & (held.truth <= high)).mean(axis=0).min() >= LEAST_HELD:
            return None
        return IntervalCalibration.fit(held, self.typical_errors.max(axis=1), self.nonnegative)

    def intervals(self, means: FloatArray, neighbour_targets: Array, coverage: float) -> FloatArray:
        """Return (query, output, 2)."""
        overall = _limits(np.sort(self.scores.reshape(len(means), -1)), coverage)[:, None]
        # A band has too few rows to justify a narrower interval, but it may ask for a wider one.
        by_band = np.nan_to_num(_limits(self.scores, coverage), posinf=0.0)
        limits = np.maximum(self._at_level(means, by_band), overall)
        reach = self._scales(means, neighbour_targets) * limits
        lowest = np.where(self.nonnegative[:, None] & (means >= 0), 0.0, -np.inf)
        return np.stack([np.maximum(means - reach, lowest).T, (means + reach).T], axis=2)

    def _scales(self, means: FloatArray, neighbour_targets: Array) -> FloatArray:
        """Return (output, query)."""
        deviations = np.abs(neighbour_targets - neighbour_targets.mean(axis=1, keepdims=True))
        return deviations.mean(axis=1).T + STEADYING * self._at_level(means, self.typical_errors)

    def _at_level(self, means: FloatArray, by_band: FloatArray) -> FloatArray:
        return np.array(list(map(np.interp, means, self.levels, by_band)))


def _limits(scores: FloatArray, coverage: float) -> FloatArray:
    """Return the conformal quantile of sorted scores; infinite if they are too few for it."""
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage}.")
    n_rows = scores.shape[-1]
    rank = math.ceil((n_rows + 1) * coverage)
    return scores[..., rank - 1] if rank <= n_rows else np.full(scores.shape[:-1], np.inf)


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
