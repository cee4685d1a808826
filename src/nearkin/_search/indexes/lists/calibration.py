"""Find the least effort at which a search of the lists reaches a recall.

Some rows act as queries, in two trials. In the first, each leaves out only itself. That flatters
the search if rows have copies or near-copies, which lie in the same list. So in the second each
leaves out its whole list, and is like a query on a topic that the rows lack. Both must pass.

The three parts of an effort fail on different queries: a fixed number of lists on those far from
the rows, the margin under a filter, and the ratio in dense places. So each is set to come near the
recall *alone*, and a query unlike the average is still served by one of them.
"""

import bisect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin._kernels.lists import Reach, find_reach
from nearkin._sampling import random_rows
from nearkin._search.filters import Filter
from nearkin._search.indexes.lists.index import Effort, ListIndex
from nearkin._search.job import Job
from nearkin._search.store.arrays import from_kernels
from nearkin._types import Array

#: More queries measure recall better, and take longer. A large k needs fewer, as it varies less.
_MOST_QUERIES, _FEWEST_QUERIES, _ENOUGH_NEIGHBOURS = 2000, 250, 10_000
#: Each part of an effort may alone miss this multiple of what the recall lets all three miss: the
#: first at which they pass together. A larger one is quicker, and less safe for unusual queries.
_MISSED_ALONE = np.linspace(2.4, 0, 25).tolist()
#: The margins and ratios to choose from. They are above 0, since a distance may be infinite.
_NONE = 1e-6
_MARGINS, _RATIOS = np.geomspace(_NONE, 2, 1024).tolist(), np.linspace(_NONE, 4, 4096).tolist()


class _Trial:
    """Rows as queries, with the scores of the lists that hold their true neighbours."""

    def __init__(
        self, index: ListIndex, rows: Array, k: int, leave_out_list: bool, n_jobs: int | None
    ) -> None:
        homes, queries = index.clusters.homes, from_kernels(index.rows.values)[rows]
        where = Filter().without_own(rows, len(homes))
        if leave_out_list:
            where = Filter(groups=homes, query_groups=homes[rows])
        every_list = Effort(len(index.sizes), _NONE, _NONE)
        job = Job(queries, k, where.for_kernels(len(rows)), n_jobs)
        truth = index.nearest_in_lists(job, every_list, most_strays=len(rows))
        _, codes, self._bound = index.prepare(queries)
        self.scores, self._cutoffs = index.visits(codes, 0)[:2]
        if leave_out_list:
            self.scores[np.arange(len(rows)), homes[rows]] = self.scores.max(axis=1)
        self._kth, self._sorted = truth.distances[:, -1].copy(), np.sort(self.scores)
        self._needed = np.take_along_axis(self.scores, homes[truth.rows], axis=1)
        self._cutoffs[0] = self._sorted[:, 0]

    def cutoffs(self, n_lists: int = 1, margin: float = _NONE, ratio: float = _NONE) -> Array:
        """Return, as a column, the highest score of a list that each query visits."""
        find_reach(self._bound, self._kth, Reach(margin, ratio, 0), self._cutoffs)
        return np.maximum(self._sorted[:, n_lists - 1], self._cutoffs[2])[:, None]

    def recalls(self, **effort: Any) -> Array:
        return (self._needed <= self.cutoffs(**effort)).mean(axis=1)


def least_effort(index: ListIndex, k: int, recall: float, n_jobs: int | None) -> Effort:
    """Return the effort at which both trials reach the recall, by a standard error."""
    count = min(max(_ENOUGH_NEIGHBOURS // k, _FEWEST_QUERIES), _MOST_QUERIES)
    rows = index.members[random_rows(len(index.members), count, seed=1)]
    trials = [_Trial(index, rows, k, leave_out, n_jobs) for leave_out in (False, True)]

    def least(name: str, options: Sequence[Any], level: float, tried: list[_Trial]) -> Any:
        def worst(option: Any) -> float:
            return min(float(trial.recalls(**{name: option}).mean()) for trial in tried)

        return options[bisect.bisect_left(options, level, hi=len(options) - 1, key=worst)]

    for multiple in _MISSED_ALONE:
        alone = max(1 - multiple * (1 - recall), recall / 2)
        effort = {
            "n_lists": least("n_lists", range(1, len(index.sizes) + 1), alone, trials),
            "margin": least("margin", _MARGINS, alone, trials),
            "ratio": least("ratio", _RATIOS, alone, trials[1:]),  # none suits a copy, at r = 0
        }
        each = [trial.recalls(**effort) for trial in trials]
        if all(found.mean() - found.std() / math.sqrt(count) >= recall for found in each):
            break
    visited = (trials[0].scores <= trials[0].cutoffs(**effort)).mean(axis=0) @ index.sizes
    measured = min(float(found.mean()) for found in each)
    return Effort(**effort, recall=measured, share=float(visited / len(index.members)))
