"""Put columns of numbers on one scale."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._types import Array, FloatArray

#: "blend" averages "standard" and "rank". "supervised" also stretches a column where the target
#: changes quickly, so that rows on either side of a threshold lie far apart.
SCALINGS = ("none", "standard", "minmax", "rank", "blend", "supervised")

# A curve has about sqrt(rows) / 2 pieces, within these limits: detail against noise and time.
MIN_PIECES, MAX_PIECES = 8, 64
# A column's least or greatest value is a knot only if this many rows have it. Otherwise it tells of
# one row, and the model would keep it after that row is removed.
MIN_END_ROWS = 4
# Rows that shape the curves: steadiness against time.
CURVE_ROWS = 20_000
# A step in the target's curve costs as much as this many rows' errors: smoothness against detail.
STIFFNESS = 30.0
# A column gets knots on both sides of its best cut if that explains this share of the variance.
MIN_THRESHOLD_SHARE = 0.25


class Curve(NamedTuple):
    """A rising function of one column, straight between its knots and flat outside them."""

    column: int
    knots: FloatArray
    heights: FloatArray


@dataclass(frozen=True)
class Scaler:
    """Maps each column to ``(x - shift) * slope``, plus its curve if it has one."""

    shift: FloatArray
    slope: FloatArray
    curves: list[Curve]

    def apply(self, numbers: FloatArray) -> FloatArray:
        scaled = (numbers - self.shift) * self.slope
        for column, knots, heights in self.curves:
            scaled[:, column] += np.interp(numbers[:, column], knots, heights)
        return scaled


def check_scaling(scaling: str) -> None:
    """Refuse a name that is not one of `SCALINGS`."""
    if scaling not in SCALINGS:
        raise ValueError(f"scaling must be one of {', '.join(SCALINGS)}; got {scaling!r}.")


def fit_scaler(numbers: FloatArray, scaling: str, targets: FloatArray | None) -> Scaler:
    """Learn a scaling from complete columns. Only "supervised" reads the centred `targets`.

    When `targets` are given the features will be weighted, and a column of two values gets the
    step of any other category: standardised, a rare flag would swamp the rest.
    """
    if scaling == "none":
        return Scaler(np.zeros(numbers.shape[1]), np.ones(numbers.shape[1]), [])
    low = numbers.min(axis=0)
    high = numbers.max(axis=0)
    span = np.where(high > low, high - low, 1.0)
    if scaling == "minmax":
        return Scaler(low, 1 / span, [])
    unit = (numbers - low) / span  # Squares of these neither overflow nor underflow.
    shift = low + unit.mean(axis=0) * span
    slope = 1 / (span * np.where(high > low, unit.std(axis=0), 1.0))
    two_valued = ((unit == 0) | (unit == 1)).all(axis=0)
    if targets is not None or scaling != "standard":
        slope = np.where(two_valued, np.sqrt(2) / span, slope)
    if scaling == "standard":
        return Scaler(shift, slope, [])

    sample = slice(None, None, -(-len(numbers) // CURVE_ROWS))
    signal = targets[sample] if scaling == "supervised" and targets is not None else None
    curves = []
    for column in np.flatnonzero(~two_valued).tolist():
        values = np.ascontiguousarray(numbers[sample, column])
        straight = (values - shift[column]) * slope[column] * (scaling != "rank")
        knots, heights, factor = _fit_curve(values, straight, signal)
        if len(knots) > 1:
            curves.append(Curve(column, knots, heights))
            slope[column] *= factor * (scaling != "rank")
    return Scaler(shift, slope, curves)


def _fit_curve(
    values: FloatArray, straight: FloatArray, targets: FloatArray | None
) -> tuple[FloatArray, FloatArray, float]:
    """Return knots, heights, and the factor for `straight` that gives their sum unit variance."""
    ordered = np.sort(values)
    n_pieces = int(min(max(len(values) ** 0.5 / 2, MIN_PIECES), MAX_PIECES))
    knots = _quantiles(ordered, n_pieces)
    if len(knots) == 1:
        return knots, knots, 1.0
    cut = knots[:0] if targets is None else _threshold(values, targets)
    knots = np.union1d(knots, cut) if len(cut) else knots
    piece = np.minimum(knots.searchsorted(values, "right"), len(knots) - 1) - 1
    along = (values - knots[piece]) / (knots[1:] - knots[:-1])[piece]

    def spread(heights: FloatArray, plus: FloatArray | float = 0.0) -> float:
        curve = heights[piece] + along * (heights[1:] - heights[:-1])[piece] + plus
        curve -= curve.sum() / len(curve)  # On a small table, `std` takes twice as long.
        return float(curve @ curve / len(curve)) ** 0.5

    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) - len(values)
    heights = ranks / spread(ranks)
    factor = 1.0
    if targets is not None:
        climb = _climb(piece, along, (knots[:-1, None] == cut[:1]).any(axis=1), targets)
        # The column keeps some of its own shape, and all of it where the target is flat.
        factor = 0.25 * spread(climb) + 0.025
        heights = climb - climb[piece].mean() + factor * heights
    total = spread(heights, factor * straight)
    return knots, heights / total, factor / total


def _quantiles(ordered: FloatArray, n_pieces: int) -> FloatArray:
    """Return the distinct ends of pieces that hold equally many values."""
    knots = ordered[np.arange(n_pieces + 1) * (len(ordered) - 1) // n_pieces]
    unit = (knots[-2] - knots[1]) or 1.0
    for end, inner, inward in ((0, 1, ordered), (-1, -2, ordered[::-1])):
        gap = knots[end] - knots[inner]
        if gap and (inward[:MIN_END_ROWS] != knots[end]).any():
            # The end moves out to the next power of two, in units of the other knots' range.
            knots[end] = knots[inner] + np.copysign(np.ldexp(unit, np.frexp(gap / unit)[1]), gap)
    return np.unique(knots)


def _threshold(values: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the two values between which a cut explains most; none if that is little."""
    order = values.argsort()
    ordered = values[order]
    below = np.arange(1, len(values))
    sums = targets[order[:-1]].cumsum(axis=0)
    explained = np.einsum("ij,ij->i", sums, sums) / (below * below[::-1])
    explained[ordered[1:] == ordered[:-1]] = 0
    best = explained.argmax()
    sets_few_apart = min(best + 1, len(values) - best - 1) < MIN_END_ROWS
    is_wanted = explained[best] > MIN_THRESHOLD_SHARE and not sets_few_apart
    return ordered[best : best + 2 * is_wanted]


def _climb(piece: Array, along: FloatArray, is_cut: Array, targets: FloatArray) -> FloatArray:
    """Return how far the smoothed mean target has travelled by each knot, less what noise adds.

    The target may jump almost freely across the piece that `is_cut`.
    """
    n_knots = len(is_cut) + 1
    tents = np.zeros((len(piece), n_knots))
    rows = np.arange(len(piece))
    tents[rows, piece], tents[rows, piece + 1] = 1 - along, along
    steps = np.eye(n_knots - 1, n_knots, 1) - np.eye(n_knots - 1, n_knots)
    overlap = tents.T @ tents
    to_steps = np.linalg.solve(
        overlap + steps.T * np.where(is_cut, 1.0, STIFFNESS) @ steps, steps.T
    ).T
    rises = ((to_steps @ (tents.T @ targets)) ** 2).sum(axis=1)
    noise = ((to_steps @ overlap) * to_steps).sum(axis=1)
    return np.append(0.0, np.sqrt(np.maximum(rises - 2 * noise, 0)).cumsum())


def sparse_slopes(rows: sp.csr_array, scaling: str) -> FloatArray:
    """Return a factor for each column. Shifts would fill the matrix, and change no difference."""
    if scaling == "standard":
        spread = np.sqrt(np.maximum(rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2, 0))
    elif scaling == "minmax":
        spread = (rows.max(axis=0) - rows.min(axis=0)).toarray()
    else:
        raise ValueError(f'Sparse X takes scaling "none", "standard" or "minmax", not {scaling!r}.')
    return 1 / np.where(spread > 0, spread, 1.0).ravel()
