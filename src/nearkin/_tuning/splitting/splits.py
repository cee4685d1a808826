"""Split rows so that nothing learned from one side has seen the other."""

from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from nearkin._model import Classes, Targets
from nearkin._sampling import evenly_spaced
from nearkin._tuning.samples import Sample, groups_are_small
from nearkin._tuning.splitting.forward import forward_split, time_at
from nearkin._tuning.splitting.repeats import numbered
from nearkin._types import Array, BoolArray, FloatArray, IntArray

# The default deals the rows into this many folds, and stops once it has asked about enough of
# them, each fold asking about a limited number: a steady choice against time.
N_FOLDS = 3
ENOUGH_QUERIES = 2000
MAX_QUERIES = 8000
MAX_QUERY_CELLS = 3_000_000
# With many outputs, each query says more and costs more. So a fold asks for this many answers at
# most, though about no fewer rows than this.
MAX_ANSWERS, FEWEST_QUERIES = 100_000, 400
N_TIME_FOLDS = 5


class Fold(NamedTuple):
    """Rows to learn from, and rows to ask about."""

    train: IntArray
    test: IntArray
    #: Whether a test row's neighbours are all rows outside its own group, as in leave-one-out,
    #: so that k is chosen for the full number of rows. Otherwise they are the training rows.
    shared: bool = False


def holdout(
    groups: IntArray, strata: Array | None, test_size: float, seed: int
) -> tuple[IntArray, IntArray]:
    """Return sorted training and test rows, with each of the `groups`, from 0, on one side.

    Every one of the `strata` keeps training rows, unless that would leave no test rows.
    """
    if groups.max() == 0:
        raise ValueError("No test rows can be held out: all rows are identical or in one group.")
    order, ends = _line_up(groups, strata, seed)
    sizes = np.bincount(groups)
    chosen = np.zeros(len(sizes), bool)
    owed = 0.0
    usual = float(np.median(sizes))
    for stratum in np.split(order, ends):
        owed = min(max(owed, -usual / 2), usual / 2)  # No class pays for another's huge group.
        fits = sizes[stratum] <= max(test_size * sizes[stratum].sum(), 2 * usual)
        for group, size in zip(stratum[fits], sizes[stratum[fits]].tolist(), strict=True):
            owed += test_size * size
            if owed >= size / 2:
                chosen[group], owed = True, owed - size
    if strata is not None:
        _leave_each_class_in_training(chosen, groups, strata)
    if chosen.all() or not chosen.any():
        chosen[order[sizes[order].argmin()]] ^= True
    return np.flatnonzero(~chosen[groups]), np.flatnonzero(chosen[groups])


def _leave_each_class_in_training(chosen: BoolArray, groups: IntArray, strata: IntArray) -> None:
    """Give back one group of each class whose rows were all chosen."""
    for lost in np.setdiff1d(strata, strata[~chosen[groups]]):
        own = groups[strata == lost]
        if chosen[own].all():
            chosen[np.bincount(own).argmax()] = False


def deal(groups: IntArray, strata: Array | None, n_parts: int, seed: int) -> IntArray:
    """Return a part for each row. Groups stay whole, and strata are shared out evenly."""
    groups = numbered(groups)
    order, _ = _line_up(groups, strata, seed)
    parts = np.empty(len(order), np.intp)
    parts[order] = np.arange(len(order)) % n_parts
    return parts[groups]


def _line_up(groups: IntArray, strata: Array | None, seed: int | None) -> tuple[IntArray, IntArray]:
    """Return the groups, shuffled within strata, and the places where the stratum changes."""
    order = np.random.default_rng(seed).permutation(groups.max() + 1)
    of_group = np.zeros(len(order), np.intp)
    if strata is not None:
        of_group[groups] = strata
    order = order[of_group[order].argsort(kind="stable")]
    return order, np.flatnonzero(np.diff(of_group[order])) + 1


def strata_of(targets: Targets) -> Array | None:
    """Return the classes that splits keep in proportion, if any."""
    return targets.values[:, 0] if isinstance(targets, Classes) else None


def first_fold(sample: Sample, seed: int) -> tuple[IntArray, IntArray]:
    """Return the training and test rows of one fold of whole groups."""
    held = deal(sample.groups, strata_of(sample.targets), N_FOLDS, seed) == 0
    return np.flatnonzero(~held), np.flatnonzero(held)


def own_folds(sample: Sample, seed: int, *, every_row: bool) -> list[Fold]:
    """Return leave-one-out folds: each learns its spaces without the rows that it asks about."""
    parts = deal(sample.groups, strata_of(sample.targets), N_FOLDS, seed)
    shared = groups_are_small(sample.groups)
    limit = min(MAX_QUERIES, max(ENOUGH_QUERIES, MAX_QUERY_CELLS // len(sample.columns)))
    limit = min(limit, _affordable_queries(sample.targets))
    enough = min(limit, ENOUGH_QUERIES)
    folds: list[Fold] = []
    for part in range(parts.max() + 1):
        held = np.flatnonzero(parts == part)
        test = held
        if len(held) > limit and not every_row:
            test = np.sort(np.random.default_rng(seed).permutation(held)[:limit])
        train = np.flatnonzero(~np.isin(sample.groups, sample.groups[test], kind="table"))
        folds.append(Fold(train, test, shared))
        if shared and not every_row and sum(len(fold.test) for fold in folds) >= enough:
            break
    return folds


def _affordable_queries(targets: Targets) -> int:
    return max(FEWEST_QUERIES, MAX_ANSWERS // targets.values.shape[1])


def given_folds(cv: Any, sample: Sample, groups: Any, seed: int) -> list[Fold]:
    """Return the folds of a splitter as it gives them; a number also honours groups."""
    n_rows = len(sample)
    n_groups = len(np.unique(sample.groups))
    if isinstance(cv, Integral) and n_groups < n_rows:
        if not 2 <= int(cv) <= n_groups:
            raise ValueError(
                f"cv={cv} must lie between 2 and the {n_groups} distinct rows or groups."
            )
        parts = deal(sample.groups, strata_of(sample.targets), int(cv), seed)
        return [
            Fold(np.flatnonzero(parts != n), np.flatnonzero(parts == n)) for n in range(int(cv))
        ]
    y = sample.targets.as_y(sample.targets.values)
    splitter = check_cv(cv, y, classifier=isinstance(sample.targets, Classes))
    rows = np.arange(n_rows)
    return [Fold(rows[a], rows[b]) for a, b in splitter.split(sample.cells, y, groups)]


def forward_folds(times: FloatArray, groups: IntArray, cv: Any, seed: int) -> list[Fold]:
    """Ask about each stretch of time, but the first, from the rows before it."""
    n_stretches = 1 + (int(cv) if isinstance(cv, Integral) else N_TIME_FOLDS)
    edges = sorted({time_at(times, (n + 1) / n_stretches) for n in range(n_stretches)})
    splits = (forward_split(times, groups, *stretch, seed) for stretch in pairwise(edges))
    folds = [
        Fold(train, test[evenly_spaced(len(test), MAX_QUERIES)])
        for train, test in splits
        if len(train) and len(test)
    ]
    if not folds:
        raise ValueError('cv="time" found no later row outside the groups of the earlier rows.')
    return folds
