"""Split rows so that each is predicted from its past."""

import numpy as np

from nearkin._types import FloatArray, IntArray

# If a smaller share of the later rows is of new groups, some known groups are held out as well.
MIN_FRESH_SHARE = 0.25


def time_at(times: FloatArray, share: float) -> float:
    """Return a time before which about this share of the rows lie, and at least one if any can."""
    distinct, counts = np.unique(times, return_counts=True)
    if share >= 1 or len(distinct) == 1:
        return np.inf
    return float(distinct[1 + np.abs(counts.cumsum()[:-1] - share * len(times)).argmin()])


def forward_split(
    times: FloatArray, groups: IntArray, start: float, stop: float, seed: int
) -> tuple[IntArray, IntArray]:
    """Return the rows before `start`, and those from then until `stop` that are of other groups.

    Both are in time order, and either may be empty.
    """
    past = times < start
    later = (start <= times) & (times < stop)
    fresh = later & ~np.isin(groups, groups[past])
    if fresh.sum() < MIN_FRESH_SHARE * later.sum():
        held = np.isin(
            groups, np.random.default_rng(seed).permutation(np.unique(groups[later]))[::3]
        )
        past = past & ~held
        fresh = later & held
    order = times.argsort(kind="stable")
    return order[past[order]], order[fresh[order]]


def periods(times: FloatArray, n_periods: int) -> IntArray:
    """Number stretches of time with about as many rows each. Equal times stay together."""
    return np.sort(times).searchsorted(times) * n_periods // len(times)


def previous_rows(times: FloatArray, series: IntArray | None) -> IntArray:
    """Return the latest earlier row of each row's series; failing that, of any; or else itself."""
    rows = np.arange(len(times))
    ranks = np.unique(times, return_inverse=True)[1]
    previous = rows
    for groups in (0 * rows,) if series is None else (0 * rows, series):
        keys = groups * len(rows) + ranks
        order = keys.argsort(kind="stable")
        before = order[keys[order].searchsorted(keys) - 1]
        is_earlier = (groups[before] == groups) & (ranks[before] < ranks)
        previous = np.where(is_earlier, before, previous)
    return previous
