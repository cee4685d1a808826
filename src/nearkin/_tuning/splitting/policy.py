"""Which rows may be used to predict which: one policy for every split.

A random split flatters nearest neighbours when rows repeat, share a subject or are close in time.
`_audit` looks for those. The folds of a search and the test rows of ``nearkin train`` then both
follow the `SplitPolicy` that it returns.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._model.trust.leaks import Leak
from nearkin._tables import number_duplicates
from nearkin._tuning.dataset import Dataset
from nearkin._tuning.samples import pick
from nearkin._tuning.splitting.forward import forward_split, time_at
from nearkin._tuning.splitting.repeats import joined_groups, look_natural, numbered
from nearkin._tuning.splitting.splits import holdout
from nearkin._types import FloatArray, IntArray

# Copies can chain groups together. Once one chain holds this share of the rows, they are no longer
# an accident, and keeping them on one side would leave nothing to split.
MAX_CHAIN_SHARE = 0.5


class RowRelations(NamedTuple):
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
    #: A number for the series, such as one shop's sales, that each row continues.
    series: IntArray | None = None
    #: Groups that the reported score respects, and tuning does not: the model uses their key.
    test_groups: IntArray | None = None
    #: What changed the split or gives the target away; and what would, if new rows are otherwise.
    leaks: tuple[Leak, ...] = ()
    doubts: tuple[Leak, ...] = ()

    def for_tuning_on(self, rows: IntArray) -> "SplitPolicy":
        """Return the policy for a search on some of the rows, when others will give the score."""
        groups = pick(self.groups, rows)
        times = pick(self.times, rows)
        return self._replace(groups=groups, times=times, series=None, test_groups=None)

    def for_testing(self) -> "SplitPolicy":
        """Return the policy of the split that gives the reported score."""
        return self if self.test_groups is None else self._replace(groups=self.test_groups)

    def links(self, data: Dataset) -> RowRelations:
        """`data` must already lack the subject column."""
        copies = number_duplicates(data.cells)
        unlinked = np.arange(data.cells.shape[0])
        groups = joined_groups(copies, self.groups)
        natural = self.duplicates == "natural"
        if self.duplicates == "auto":
            largest = [
                np.bincount(each).max() for each in (groups, self.groups) if each is not None
            ]
            chained = bool(largest[-1] <= MAX_CHAIN_SHARE * len(copies) < largest[0])
            natural = chained or look_natural(data.cells, copies, data.targets.values)
        return RowRelations(
            copies, natural, joined_groups(unlinked, self.groups) if natural else groups
        )

    def holdout(
        self, groups: IntArray, strata: Any, share: float, seed: int
    ) -> tuple[IntArray, IntArray]:
        """Return training rows, and about this `share` of test rows, given the `Links.groups`."""
        if self.times is None:
            return holdout(groups, strata, share, seed)
        return forward_split(self.times, groups, time_at(self.times, 1 - share), np.inf, seed)


def given_policy(data: Dataset, duplicates: str) -> SplitPolicy:
    """Return the policy that the user's groups call for."""
    n_rows = data.cells.shape[0]
    if data.groups is None:
        return SplitPolicy(duplicates)
    if np.shape(data.groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(data.groups)}, but X has {n_rows} rows.")
    return SplitPolicy(duplicates, numbered(data.groups))
