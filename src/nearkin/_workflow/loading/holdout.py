"""Choose the test rows of ``nearkin train``, by the policy that its tuning follows too."""

from typing import NamedTuple

import numpy as np

from nearkin._tuning import Dataset
from nearkin._tuning.splitting.forward import periods
from nearkin._tuning.splitting.policy import RowRelations, SplitPolicy
from nearkin._tuning.splitting.splits import strata_of
from nearkin._types import IntArray
from nearkin._workflow.output.wording import count
from nearkin._workflow.scoring.confidence import Clusters

#: With fewer different rows there are too few to hold some out and still choose k.
FEWEST_ROWS = 5
#: Later rows are cut into this many stretches, whose scores show how much one spell differs from
#: the next. More measure that more steadily, but miss the longer spells.
N_PERIODS = 6


class Holdout(NamedTuple):
    """The rows on each side."""

    train: IntArray
    test: IntArray
    clusters: Clusters
    #: How they were chosen, in a sentence.
    sentence: str


def choose_test_rows(
    data: Dataset, policy: SplitPolicy, links: RowRelations, share: float, seed: int
) -> Holdout:
    """Keep about this ``share`` of the rows for a test."""
    n_rows = len(links.copies)
    n_distinct = int(links.copies.max()) + 1
    if n_distinct == 1 or (n_rows if links.natural else n_distinct) < FEWEST_ROWS:
        raise ValueError(
            f"training needs at least {FEWEST_ROWS} different rows but there are {n_distinct}"
        )
    train, test = policy.holdout(links.groups, strata_of(data.targets), share, seed)
    if not len(train) or not len(test):
        raise ValueError("the last rows all repeat an earlier row or group; pass --cv random")
    how = "at random"
    stretches = None
    if policy.times is not None:
        by_date = f'with the latest "{policy.time_column}"'
        how = by_date if policy.time_column else "from the end of the file"
        stretches = periods(policy.times[test], N_PERIODS)
        stretches = stretches if len(np.unique(stretches)) > 2 else None
    together = ["identical rows"] if n_distinct < n_rows and not links.natural else []
    if policy.test_groups is not None:
        together += [f"each {leak.named}" for leak in policy.leaks if leak.cause == "key"]
    elif policy.groups is not None:
        together.append(f'each "{policy.subject}"' if policy.subject else "each group")
    if together:
        how += f", keeping {' and '.join(together)} on one side"
    skipped = n_rows - len(train) - len(test)
    if skipped:
        how += f" by passing over {skipped:,}"
    sentence = f"Held out {count(len(test), 'row')} of {n_rows:,} {how}."
    return Holdout(
        train, test, Clusters(links.groups[test], stretches, before_refit=True), sentence
    )
