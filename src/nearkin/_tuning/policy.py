"""Decide which rows may be used to predict which: one policy for every split.

A random split flatters nearest neighbours when rows repeat, share a subject or are close in time.
`choose_policy` looks for those, and for columns that give the target away. The folds of a search
and the test rows of ``nearkin train`` then both follow the `SplitPolicy` that it returns.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from nearkin._model.leaks import Leak
from nearkin._tables import number_duplicates
from nearkin._tuning.clues import Clue
from nearkin._tuning.dataset import Dataset
from nearkin._tuning.forward import forward_split, time_at, time_columns, times_of
from nearkin._tuning.giveaways import find_giveaways
from nearkin._tuning.probe import Probe, score_name
from nearkin._tuning.repeats import joined_groups, look_natural, numbered
from nearkin._tuning.samples import Sample, pick
from nearkin._tuning.splits import first_fold, holdout
from nearkin._tuning.subjects import Suspect, suspected_subjects
from nearkin._types import FloatArray, IntArray

# How many suspected subject columns, and date columns, are put to the test: misses against time.
MAX_PROBES = 2
# The share of the rows, the latest, on which a forward split is compared with a random one.
PROBED_FUTURE = 0.3
# With fewer dates than this, too few lie on either side of a forward split to choose it unasked.
MIN_DATES = 10
# Copies can chain groups together. Once one chain holds this share of the rows, they are no longer
# an accident, and keeping them on one side would leave nothing to split.
MAX_CHAIN_SHARE = 0.5


class Links(NamedTuple):
    """How a table's rows hang together."""

    #: A number per row, which identical rows share.
    copies: IntArray
    #: Whether identical rows are separate observations, which may cross a split.
    natural: bool
    #: A number per row, shared by the rows that stay on one side.
    groups: IntArray


class SplitPolicy(NamedTuple):
    """What every split of some rows must respect."""

    #: As the estimators' parameter of that name.
    duplicates: str
    #: A number per row, from the user or from the `subject` column, which is not learned from.
    groups: IntArray | None = None
    subject: str | None = None
    #: Each row's time, if splits go forward; from `time_column`, or else the row's place.
    times: FloatArray | None = None
    time_column: str | None = None
    leaks: tuple[Leak, ...] = ()

    def take(self, rows: IntArray) -> "SplitPolicy":
        return self._replace(groups=pick(self.groups, rows), times=pick(self.times, rows))

    def links(self, data: Dataset) -> Links:
        """`data` must already lack the subject column."""
        copies, unlinked = number_duplicates(data.cells), np.arange(data.cells.shape[0])
        groups, natural = joined_groups(copies, self.groups), self.duplicates == "natural"
        if self.duplicates == "auto":
            largest = [
                np.bincount(each).max() for each in (groups, self.groups) if each is not None
            ]
            chained = largest[-1] <= MAX_CHAIN_SHARE * len(copies) < largest[0]
            natural = chained or look_natural(data.cells, copies, data.targets.values)
        return Links(copies, natural, joined_groups(unlinked, self.groups) if natural else groups)

    def holdout(
        self, groups: IntArray, strata: Any, share: float, seed: int
    ) -> tuple[IntArray, IntArray]:
        """Return training rows, and about this `share` of test rows, given the `Links.groups`."""
        if self.times is None:
            return holdout(groups, strata, share, seed)
        return forward_split(self.times, groups, time_at(self.times, 1 - share), np.inf, seed)


def given_policy(data: Dataset, duplicates: str, subject: str | None = None) -> SplitPolicy:
    """Return the policy that the user's groups, or a known subject column, call for."""
    n_rows = data.cells.shape[0]
    if data.groups is None:
        named = (
            clue.groups() for clue in (data.clues() if subject else ()) if clue.name == subject
        )
        return SplitPolicy(duplicates, next(named, None), subject)
    if np.shape(data.groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(data.groups)}, but X has {n_rows} rows.")
    return SplitPolicy(duplicates, numbered(data.groups), subject)


def choose_policy(data: Dataset, cv: Any, duplicates: str, probe: Probe) -> SplitPolicy:
    """Look for leaks as far as `cv` leaves the split to us; return a policy that avoids them."""
    policy, cv = given_policy(data, duplicates), "auto" if cv is None else cv
    if not isinstance(cv, str | Integral):
        return policy
    clues = data.clues()
    dates = time_columns(clues)
    if cv == "time":
        places = np.arange(data.cells.shape[0], dtype=np.float64)
        policy = _by_date(policy, dates[0]) if dates else policy._replace(times=places)
    if not clues:
        return policy

    links = policy.links(data)
    sample = data.sample(links.groups)
    is_open = cv not in ("time", "random")
    if is_open and policy.groups is None:
        # Where copies may cross a split, they would make every column look like a subject's.
        suspects = suspected_subjects(sample, clues, dates, probe.n_jobs)
        suspects = [each for each in suspects if each.named or not links.natural]
        policy = _with_subjects(policy, data, sample, suspects, probe)
        if policy.subject is not None:
            data = data.without_subject(policy.subject)
            sample = data.sample(policy.links(data).groups)
    if is_open:
        policy = _with_time(policy, sample, dates, probe)

    # A row's date may well give its target, but only among known dates.
    inputs = {column.name for column in sample.columns} - {clue.name for clue in dates}
    giveaway = find_giveaways(sample, [clue for clue in clues if clue.name in inputs], probe)
    return policy._replace(leaks=(giveaway, *policy.leaks)) if giveaway else policy


def _with_subjects(
    policy: SplitPolicy,
    data: Dataset,
    sample: Sample,
    suspects: list[Suspect],
    probe: Probe,
) -> SplitPolicy:
    """Group by the first suspect that leaks, or failing that by the first with a telling name."""
    suspects = [each for each in suspects if data.can_spare(each.clue.name)][:MAX_PROBES]
    for clue, groups, named in suspects:
        grouped, rest = policy._replace(groups=groups, subject=clue.name), data.without(clue.name)
        careful = rest.sample(grouped.links(rest).groups)
        # A column with no telling name may be a useful measurement, whose loss is no leak.
        careless = sample if named else careful.grouped(sample.groups)
        if scores := probe.flattery(careless, careful, *first_fold(careful, probe.seed)):
            leak = Leak("subjects", [clue.name], score_name(sample.targets), *scores)
            return grouped._replace(leaks=(leak,))
    for clue, groups, named in suspects:
        if named:
            return policy._replace(groups=groups, subject=clue.name)
    return policy


def _with_time(policy: SplitPolicy, sample: Sample, dates: list[Clue], probe: Probe) -> SplitPolicy:
    """Go forward by the first date column for which that scores clearly worse."""
    for clue in [clue for clue in dates if clue.n_distinct() >= MIN_DATES][:MAX_PROBES]:
        forward = _by_date(policy, clue)
        split = forward.holdout(sample.groups, None, PROBED_FUTURE, probe.seed)
        if scores := probe.flattery(sample, sample, *split):
            leak = Leak("time", [clue.name], score_name(sample.targets), *scores)
            return forward._replace(leaks=(*policy.leaks, leak))
    return policy


def _by_date(policy: SplitPolicy, clue: Clue) -> SplitPolicy:
    return policy._replace(times=times_of(clue), time_column=clue.name)
