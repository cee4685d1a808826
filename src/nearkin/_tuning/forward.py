"""Split rows so that each is predicted from its past."""

import numpy as np

from nearkin._tuning.clues import Clue
from nearkin._types import FloatArray, IntArray

# A date that fewer of the rows have marks an event, such as a refund, and not the row's own time.
MIN_DATED_SHARE = 0.8
# If a smaller share of the later rows is of new groups, some known groups are held out as well.
MIN_FRESH_SHARE = 0.25

_DATE_WORDS = {"date", "datetime", "timestamp"}
_NOT_THE_ROWS_TIME = {"birth", "birthday", "birthdate", "born", "dob", "built", "founded"}


def time_columns(clues: list[Clue]) -> list[Clue]:
    """Return the columns that may say when each row happened; first any that the rows follow."""
    dates = [
        clue
        for clue in clues
        if (clue.kind == "date" or _is_a_date_as_a_number(clue))
        and _NOT_THE_ROWS_TIME.isdisjoint(clue.words)
        and np.mean(~np.isnan(clue.values)) >= MIN_DATED_SHARE
        and clue.n_distinct() > 2
    ]
    return sorted(dates, key=lambda clue: not _is_in_order(clue.values))


def _is_a_date_as_a_number(clue: Clue) -> bool:
    """Whether it is named as 20240131 or seconds since 1970 would be, unlike sales_to_date."""
    words = clue.words
    return clue.kind == "number" and "to" not in words and not _DATE_WORDS.isdisjoint(words[-1:])


def _is_in_order(times: FloatArray) -> bool:
    steps = np.diff(times)
    return not ((steps > 0).any() and (steps < 0).any())


def times_of(clue: Clue) -> FloatArray:
    """Return each row's time. Rows without one come first, so that none is tested on."""
    return np.nan_to_num(clue.values, nan=-np.inf)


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
    past, later = times < start, (start <= times) & (times < stop)
    fresh = later & ~np.isin(groups, groups[past])
    if fresh.sum() < MIN_FRESH_SHARE * later.sum():
        held = np.isin(
            groups, np.random.default_rng(seed).permutation(np.unique(groups[later]))[::3]
        )
        past, fresh = past & ~held, later & held
    order = times.argsort(kind="stable")
    return order[past[order]], order[fresh[order]]


def periods(times: FloatArray, n_periods: int) -> IntArray:
    """Number stretches of time with about as many rows each. Equal times stay together."""
    return np.sort(times).searchsorted(times) * n_periods // len(times)
