"""Run the checks in turn, and return the one policy that every split of the rows then follows."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from nearkin._audit import hints, orders
from nearkin._audit.columns import AuditedColumn, audited_columns
from nearkin._audit.giveaways import find_giveaways
from nearkin._audit.keys import suspected_keys, with_keys
from nearkin._audit.neighbours import nearest_pairs
from nearkin._audit.quick_models import QuickModels
from nearkin._model.trust.leaks import Leak
from nearkin._search.threads import one_blas_thread
from nearkin._tuning.dataset import Dataset
from nearkin._tuning.samples import Sample, groups_are_small
from nearkin._tuning.splitting.policy import SplitPolicy, given_policy
from nearkin._types import IntArray


@one_blas_thread()
def audit(
    data: Dataset,
    cv: Any,
    duplicates: str,
    seed: int,
    n_jobs: int | None,
    *,
    withheld: Sequence[AuditedColumn] = (),
    time_column: str | None = None,
) -> SplitPolicy:
    """Look for leaks as far as `cv` leaves the split to us; return a policy that avoids them.

    `withheld` holds columns that were kept from the model. They still show how rows are related.
    """
    policy = given_policy(data, duplicates)
    cv = "auto" if cv is None else cv
    if not isinstance(cv, str | Integral):
        return policy
    columns = [*withheld, *audited_columns(data)]
    clocks = orders.find_clocks(columns)
    if time_column is not None:
        clocks = [_given_clock(time_column, columns)]
    if time_column is not None or cv == "time":
        in_file_order = orders.Clock(orders.file_order(data.cells.shape[0]), None)
        policy = orders.by_time(policy, clocks[0] if clocks else in_file_order)
    if not columns:
        return policy

    quick = QuickModels(seed, n_jobs)
    links = policy.links(data)
    sample = data.sample(links.groups)
    pairs = cache(lambda: nearest_pairs(sample, n_jobs))
    is_open = policy.times is None and cv != "random"
    keys = [
        audited for audited in columns if not (clocks and _recurs_by_nature(audited, clocks[0]))
    ]
    # Where copies may cross a split, they would make every column look like a subject's.
    keys = [audited for audited in keys if not links.natural or hints.names_a_person(audited.name)]
    if is_open and policy.groups is None:
        policy = with_keys(policy, data, sample, suspected_keys(sample, keys, pairs), quick)
        if policy.subject is not None:
            data = data.without_subject(policy.subject)
            sample = data.sample(policy.links(data).groups)
            pairs.cache_clear()
    if cv != "random" and (policy.groups is not None or policy.times is not None):
        policy = policy._replace(doubts=_keys_left_open(policy, data, sample, keys, quick))
    if is_open:
        policy = orders.with_clocks(policy, sample, clocks, quick)
    # A file that is sorted by a key in doubt would only raise the same doubt again.
    if is_open and policy.times is None and policy.test_groups is None and not policy.doubts:
        policy = orders.with_other_orders(policy, sample, columns, pairs, quick)

    # A row's time may well give its target, but only among known times.
    times = {policy.time_column, *(clock.audited.name for clock in clocks)}
    inputs = {column.name for column in sample.columns} - times
    giveaway = find_giveaways(
        sample, [audited for audited in columns if audited.name in inputs], quick
    )
    return policy._replace(leaks=(giveaway, *policy.leaks)) if giveaway else policy


def _keys_left_open(
    policy: SplitPolicy,
    data: Dataset,
    sample: Sample,
    keys: list[AuditedColumn],
    quick: QuickModels,
) -> tuple[Leak, ...]:
    """Return as doubts the leaks of keys that cross a split which has been settled otherwise."""
    groups = policy.groups
    open_policy = SplitPolicy(policy.duplicates)
    if groups is not None:
        keys = [key for key in keys if key.name != policy.subject and _crosses(key, groups)]
    if not groups_are_small(sample.groups):  # They would leave a random split too few rows.
        sample = data.sample(open_policy.links(data).groups)
    suspects = suspected_keys(sample, keys, cache(lambda: nearest_pairs(sample, quick.n_jobs)))
    found = with_keys(open_policy, data, sample, suspects, quick)
    return tuple(leak._replace(cause="key", is_heeded=False) for leak in found.leaks)


def _crosses(key: AuditedColumn, groups: IntArray) -> bool:
    """Whether any of a key's values is in several groups."""
    own = key.groups()
    of_value = np.zeros(own.max() + 1, np.intp)
    of_value[own] = groups
    return bool((of_value[own] != groups).any())


def _given_clock(name: str, columns: list[AuditedColumn]) -> orders.Clock:
    audited = next((audited for audited in columns if audited.name == name), None)
    if audited is None or audited.kind not in ("date", "number") or audited.n_distinct < 2:
        raise ValueError(
            f'"{name}" cannot be the time, which is a column of dates or numbers that vary, and '
            "not the target"
        )
    n_blank = int(np.isnan(audited.values).sum())
    if n_blank > len(audited.values) / 2:
        raise ValueError(f'"{name}" cannot be the time: it is blank in {n_blank:,} of the rows')
    return orders.Clock(audited, orders.find_series(audited, columns))


def _recurs_by_nature(key: AuditedColumn, clock: orders.Clock) -> bool:
    """Whether a column is the clock itself, or names a series that later rows will continue."""
    if key is clock.audited:
        return True
    is_possible = clock.series is not None and not hints.names_a_person(key.name)
    return is_possible and orders.names_a_series(key, clock.audited)


def policy_for_subject(data: Dataset, duplicates: str, subject: str | None) -> SplitPolicy:
    """Return the policy that the user's groups, or else a known subject column, call for."""
    policy = given_policy(data, duplicates)._replace(subject=subject)
    if policy.groups is not None or subject is None:
        return policy
    named = (audited.groups() for audited in audited_columns(data) if audited.name == subject)
    return policy._replace(groups=next(named, None))
