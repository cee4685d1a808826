"""Estimate a column's blank cells from the nearest records that have it."""

from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls

from nearkin._records.distance import Distance
from nearkin._records.index import nearest_others
from nearkin._records.kinds import may_be_labels
from nearkin._records.regression import completed
from nearkin._sampling import random_rows
from nearkin._types import Array, FloatArray, IntArray, Neighbours

#: Random pairs of rows that show which fields go with which: steadiness against time.
N_PAIRS = 10_000
#: Fields that one column is estimated from: detail against time.
MAX_FIELDS = 24
#: Known cells that each way of filling is tried on, and the numbers of donors that are tried.
N_TRIALS = 1000
DONOR_COUNTS = (1, 2, 3, 5, 8, 12, 20, 32, 50)
#: Donors are sought among at most this many rows, so that time grows only as the table does.
MAX_DONORS = 200_000


class Target(NamedTuple):
    """A column to fill."""

    #: Numbers, or a code for each category, with NaN for a blank.
    cells: FloatArray
    is_category: bool
    #: Its field's place among the parts of the distance.
    part: int


class Filler:
    """Fills the columns of one table. For each, the fields that go with it weigh more."""

    def __init__(self, distance: Distance) -> None:
        self._distance = distance
        pairs = np.random.default_rng(0).integers(distance.n_rows, size=(2, N_PAIRS))
        self._pairs = pairs[:, pairs[0] != pairs[1]]
        # Roots of terms, since their squares would be ruled by a few wild values.
        steps = [np.sqrt(part.squares(*self._pairs)) for part in distance.parts]
        self._steps = np.array([_centred(each) for each in steps])

    def sources(self, name: str) -> IntArray | None:
        """Return, for each row, one whose cell in this column it should have if it is blank.

        That is the known value nearest to the estimate. None is for a column that is not filled.
        """
        target = self._target(name)
        if target is None:
            return None
        is_blank = np.isnan(target.cells)
        values, firsts = np.unique(target.cells[~is_blank], return_index=True)
        nearest = np.searchsorted(values[1:] / 2 + values[:-1] / 2, self._estimate(target))
        sources = np.arange(len(is_blank))
        sources[is_blank] = np.flatnonzero(~is_blank)[firsts[nearest]]
        return sources

    def _target(self, name: str) -> Target | None:
        for part, field in enumerate(self._distance.fields):
            if name not in field.columns[0] or field.kind in ("date", "vector"):
                continue
            if field.kind != "text" or may_be_labels(field.values):
                return Target(
                    field.cells()[:, field.columns[0].index(name)], field.is_spelled, part
                )
        return None

    def _estimate(self, target: Target) -> FloatArray:
        """Return an estimate for each blank cell, made in the way that best predicts known ones."""
        is_blank = np.isnan(target.cells)
        donors = np.flatnonzero(~is_blank)
        donors = donors[random_rows(len(donors), MAX_DONORS)]
        known = target.cells[donors]
        usual = np.bincount(known.astype(np.intp)).argmax() if target.is_category else known.mean()
        estimates = np.full(len(target.cells), usual, float)
        trials = donors[random_rows(len(donors), N_TRIALS)]
        least_error = _error(target, trials, estimates[trials])
        best = None
        counts = [k for k in DONOR_COUNTS if k < len(donors)]
        distances = self._distances(target) if counts else []
        for distance in distances:
            distance, trend = completed(distance, None if target.is_category else target.cells)
            trends = [trend * 0, trend] if trend.any() else [trend]
            ((_, found),) = nearest_others(distance, trials, donors, counts[-1])
            for k, trend in product(counts, trends):
                nearest = Neighbours(found.distances[:, :k], found.rows[:, :k])
                error = _error(target, trials, _vote(target, trend, trials, nearest))
                if error < least_error:
                    least_error = error
                    best = (distance, k, trend)
        if best:
            distance, k, trend = best
            askers = np.flatnonzero(is_blank & distance.has_cells())
            for block, found in nearest_others(distance, askers, donors, k):
                estimates[block] = _vote(target, trend, block, found)
        return estimates[is_blank]

    def _distances(self, target: Target) -> list[Distance]:
        """Return distances that lack the target: one plain, and two weighted by relevance."""
        parts = self._distance.parts
        weights = np.array([part.weight for part in parts], float)
        weights[target.part] = 0
        change = np.subtract(*target.cells[self._pairs])
        change = _centred(np.sign(abs(change)) if target.is_category else abs(change))
        steps = self._steps[:, change != 0]
        change = change[change != 0]
        sizes = np.linalg.norm(steps, axis=1).clip(1e-12)
        alone = np.where(weights > 0, steps @ change / sizes, 0).clip(0)
        alone[np.argsort(-alone)[MAX_FIELDS:]] = 0
        together = np.zeros(len(parts))
        if alone.any():
            together[alone > 0] = nnls(steps[alone > 0].T, change)[0]
        factors = [alone, together] + [np.ones(len(parts))] * (len(parts) <= 2 * MAX_FIELDS)
        choices = [weights * each for each in factors]
        return [self._distance.reweighted(each / each.max()) for each in choices if each.any()]


def _centred(values: FloatArray) -> FloatArray:
    """Return values less their mean, with 0 for NaN."""
    known = ~np.isnan(values)
    return np.where(known, values - values[known].sum() / max(1, known.sum()), 0)


def _vote(target: Target, trend: FloatArray, rows: IntArray, donors: Neighbours) -> FloatArray:
    """Return the donors' mean or commonest value, in which the nearer count more.

    Each donor's number is first moved by the difference in `trend` between it and the row.
    """
    weights = 1 / (donors.distances + 1e-6)
    values = target.cells[donors.rows]
    if not target.is_category:
        return trend[rows] + np.average(values - trend[donors.rows], axis=1, weights=weights)
    starts = np.arange(len(values) + 1) * values.shape[1]
    votes = sp.csr_array((weights.ravel(), values.ravel().astype(np.intp), starts))
    votes.sum_duplicates()
    return votes.argmax(axis=1).astype(float)


def _error(target: Target, rows: IntArray, estimates: Array) -> float:
    errors = estimates - target.cells[rows]
    return float(np.mean(errors != 0 if target.is_category else errors**2))
