"""Find an order in which rows that lie side by side are alike: dates, a number, or the file's own.

Rows that have a clock are tested as they will be met, the latest from the earlier. Any other order
may only be that of a sorted column, so stretches inside it are barred, and far more must be lost.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._audit import hints
from nearkin._audit.columns import AuditedColumn
from nearkin._audit.quick_models import QuickModels
from nearkin._model import Classes
from nearkin._tuning.samples import Sample
from nearkin._tuning.splitting.forward import periods
from nearkin._tuning.splitting.policy import SplitPolicy
from nearkin._types import FloatArray, IntArray

# A date that fewer of the rows have marks an event, such as a refund, and not the row's own time.
MIN_DATED_SHARE = 0.8
# With fewer dates than this, too few lie on either side of a forward split to choose it unasked.
MIN_DATES = 10
# The share of the rows, the latest, on which a forward split is compared with a random one.
PROBED_FUTURE = 0.3
# How many clocks are put to the test: misses against time.
MAX_PROBES = 2
# A key that is seen on this share of this many dates or more names a series, such as a shop's
# weekly sales. Its later rows are of the same shop. It is seen about once on each.
SERIES_SHARE, SERIES_DATES, MOST_SIGHTINGS = 0.5, 20, 1.1
# The file follows a column if this share of its steps go one way. The rest start a new series.
MIN_ONE_WAY = 0.9
# An order is cut into this many stretches, of which every third is barred. Shorter ones let more
# of a leak through, and longer ones make a sorted column harder to bridge.
N_STRETCHES = 21
# Nearest neighbours must lie within half a stretch this many times as often as by chance.
MIN_LIFT = 4.0
# A file is sorted by its classes if each comes in at most this many runs.
MOST_RUNS_PER_CLASS = 3


class Clock(NamedTuple):
    """A column that says when each row happened."""

    audited: AuditedColumn
    #: The key that is seen on most dates, if there is one.
    series: AuditedColumn | None


def find_clocks(columns: list[AuditedColumn]) -> list[Clock]:
    """Return the columns that may be the rows' time: dates first, and those the file follows."""
    clocks = []
    for audited in columns:
        if audited.kind not in ("date", "number") or hints.names_another_time(audited.name):
            continue
        is_a_date = audited.kind == "date" or hints.names_a_date(audited.name)
        is_a_period = hints.names_a_period(audited.name)
        is_followed = _is_followed(audited.values)
        if not (is_a_date or is_a_period or is_followed):
            continue
        if np.mean(~np.isnan(audited.values)) < MIN_DATED_SHARE or audited.n_distinct <= 2:
            continue
        series = find_series(audited, columns)
        # Two columns of numbers that form a grid are as likely the settings of an experiment.
        is_a_panel = series is not None and _is_panel(audited, series, is_a_period)
        if is_a_date or is_a_panel or (is_a_period and is_followed):
            clocks.append(((not is_a_date, not is_followed), Clock(audited, series)))
    return [clock for _, clock in sorted(clocks, key=lambda found: found[0])]


def find_series(times: AuditedColumn, columns: list[AuditedColumn]) -> AuditedColumn | None:
    """Return the key with the most values that is seen on most dates, if any is."""
    found = [
        audited for audited in columns if audited is not times and names_a_series(audited, times)
    ]
    return max(found, key=lambda key: key.n_distinct, default=None)


def names_a_series(key: AuditedColumn, times: AuditedColumn) -> bool:
    if key.kind not in ("category", "number") or (key.values[:SERIES_DATES] % 1 > 0).any():
        return False
    n_dates = times.n_distinct
    n_keys = key.n_distinct
    needed = SERIES_SHARE * n_dates * n_keys
    is_possible = n_dates >= SERIES_DATES and n_keys > 1 and len(key.values) >= needed
    return is_possible and _n_sightings(key, times) >= needed


def _n_sightings(key: AuditedColumn, times: AuditedColumn) -> int:
    return len(np.unique(key.groups() * len(times.values) + times.groups()))


def _is_panel(times: AuditedColumn, key: AuditedColumn, is_a_period: bool) -> bool:
    is_once_each = len(key.values) <= MOST_SIGHTINGS * _n_sightings(key, times)
    return is_once_each and (is_a_period or key.kind == "category")


def _is_followed(values: FloatArray) -> bool:
    """Whether the file is in the order of these values, as a whole or within each series."""
    steps = np.diff(values)
    n_up = np.count_nonzero(steps > 0)
    n_down = np.count_nonzero(steps < 0)
    return bool(max(n_up, n_down) >= max(1, MIN_ONE_WAY * (n_up + n_down)))


def by_time(policy: SplitPolicy, clock: Clock) -> SplitPolicy:
    """Return a policy that goes forward. Rows with no time come first, so none is tested on."""
    times = np.nan_to_num(clock.audited.values, nan=-np.inf)
    series = None if clock.series is None else clock.series.groups()
    return policy._replace(times=times, time_column=clock.audited.name or None, series=series)


def file_order(n_rows: int) -> AuditedColumn:
    """Return the rows' places as a column. It alone has no name."""
    return AuditedColumn("", "number", np.arange(n_rows, dtype=np.float64))


def with_clocks(
    policy: SplitPolicy, sample: Sample, clocks: list[Clock], quick: QuickModels
) -> SplitPolicy:
    """Go forward by the first clock for which that scores clearly worse."""
    for clock in [each for each in clocks if each.audited.n_distinct >= MIN_DATES][:MAX_PROBES]:
        forward = by_time(policy, clock)
        split = forward.holdout(sample.groups, None, PROBED_FUTURE, quick.seed)
        optimism = quick.optimism(sample, *split)
        if optimism:
            return forward._replace(
                leaks=(*policy.leaks, optimism.leak("time", [clock.audited.name]))
            )
    return policy


def with_other_orders(
    policy: SplitPolicy,
    sample: Sample,
    columns: list[AuditedColumn],
    pairs: Callable[[], IntArray],
    quick: QuickModels,
) -> SplitPolicy:
    """Test the first order in which neighbours lie side by side: the file's, or a number's."""
    inputs = {column.name for column in sample.columns}
    numbers = [audited for audited in columns if audited.kind == "number"]
    counters = [c for c in numbers if c.name not in inputs and c.n_distinct == len(sample)]
    named = [c for c in numbers if hints.names_a_period(c.name) and c.n_distinct >= N_STRETCHES]
    for order in (file_order(len(sample)), *counters, *named):
        places = order.values.argsort(kind="stable")
        following = [c for c in numbers if c.name in inputs and _is_sorted(c.values[places])]
        # A model can learn to go by a clock, however little that weighs at first. Any other column
        # that the order follows may only be what the rows were sorted by, so it is left out.
        clocks = [c for c in following if not order.name and _ticks(c.values)]
        left_out = {c.name for c in following} - {c.name for c in clocks}
        if not (clocks or _lie_together(order, pairs())) or left_out == inputs:
            continue
        if _is_sorted_by_target(order, sample) or np.isnan(order.values).any():
            continue
        is_barred = periods(order.values, N_STRETCHES) % 3 == 1
        train = np.flatnonzero(~np.isin(sample.groups, sample.groups[is_barred]))
        found = quick.optimism(sample.without(left_out), train, np.flatnonzero(is_barred))
        if found is None:
            continue
        leak = found.leak("order", [order.name] if order.name else [])
        if not found.is_large:
            return policy._replace(doubts=(*policy.doubts, leak._replace(is_heeded=False)))
        return by_time(policy, Clock(order, None))._replace(leaks=(*policy.leaks, leak))
    return policy


def _is_sorted(values: FloatArray) -> bool:
    steps = np.diff(values)
    is_one_way = not ((steps > 0).any() and (steps < 0).any())
    return is_one_way and int(np.count_nonzero(np.nan_to_num(steps))) >= N_STRETCHES


def _ticks(values: FloatArray) -> bool:
    """Whether each row is one whole step on from the last, as on a clock."""
    steps = np.diff(values)
    usual = np.median(steps)
    return bool(usual and usual % 1 == 0 and np.mean(steps == usual) >= MIN_ONE_WAY)


def _lie_together(order: AuditedColumn, pairs: IntArray) -> bool:
    own, nearest = order.groups()[pairs]
    is_beside = np.abs(own - nearest) <= len(order.values) / N_STRETCHES / 2
    return int(np.count_nonzero(is_beside)) > MIN_LIFT / N_STRETCHES * len(own)


def _is_sorted_by_target(order: AuditedColumn, sample: Sample) -> bool:
    targets = sample.targets.values[order.values.argsort(kind="stable"), 0]
    if not isinstance(sample.targets, Classes):
        return _is_followed(targets)
    n_runs = 1 + int(np.count_nonzero(np.diff(targets)))
    return n_runs <= MOST_RUNS_PER_CLASS * len(sample.targets.classes[0])
