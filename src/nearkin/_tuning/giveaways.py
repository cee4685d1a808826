"""Find the columns whose values, or whose being missing, all but give the target."""

import numpy as np
from scipy.stats import rankdata

from nearkin._model import Classes
from nearkin._model.leaks import Leak
from nearkin._tuning.clues import Clue, unexplained_share
from nearkin._tuning.probe import Probe, score_name
from nearkin._tuning.samples import Sample
from nearkin._tuning.splits import first_fold

# A give-away leaves at most this share of the target unexplained, even if the rows were unlucky:
# for classes, and for the ranks of numbers. Higher would accuse columns that are merely strong,
# such as the length of a petal or the weight of a diamond.
MAX_UNEXPLAINED_CLASSES, MAX_UNEXPLAINED_NUMBERS = 0.15, 0.02
# Cells that are sorted, though never from fewer rows than this: steadiness against time.
MAX_CELLS, MIN_ROWS_SORTED = 500_000, 2000
# With fewer rows, any strong column looks perfect.
MIN_ROWS = 50
# The other columns together must leave this many times as much unexplained, and this share more.
# Otherwise the problem is just an easy one.
MIN_FACTOR, MIN_MARGIN = 3.0, 0.05


def find_giveaways(sample: Sample, clues: list[Clue], probe: Probe) -> Leak | None:
    """Return the columns that each give the target, if the rest of the table does not."""
    suspects = _suspects(sample, clues, probe.seed)
    # Where the only column, or half of several, gives the target, the problem is an easy one.
    n_others = len(sample.columns) - len(suspects)
    if not suspects or not n_others or len(suspects) >= max(2, n_others):
        return None
    split = first_fold(sample, probe.seed)
    without = probe.test(sample.without(suspects), *split)
    chance = 1.0  # The loss of a number is relative to its variance.
    if isinstance(sample.targets, Classes):
        chance -= np.square(np.bincount(sample.targets.values[:, 0]) / len(sample)).sum()
    if without.best(sample)[1].mean() / chance < MIN_FACTOR * min(suspects.values()) + MIN_MARGIN:
        return None
    scores = probe.test(sample, *split).score(sample), without.score(sample)
    return Leak(
        "giveaway", sorted(suspects, key=suspects.__getitem__), score_name(sample.targets), *scores
    )


def _suspects(sample: Sample, clues: list[Clue], seed: int) -> dict[str, float]:
    """Return the columns that give a target alone, with the share that each leaves unexplained."""
    shuffled = np.random.default_rng(seed).permutation(len(sample))
    # A subject's rows agree on its answer and on its height, which is no sign that one gives the
    # other. So each group lends one row.
    rows = shuffled[np.sort(np.unique(sample.groups[shuffled], return_index=True)[1])]
    rows = rows[: max(MIN_ROWS_SORTED, MAX_CELLS // max(1, len(clues)))]
    if len(rows) < MIN_ROWS or sample.targets.values.shape[1] > 1:
        return {}
    classify, target = isinstance(sample.targets, Classes), sample.targets.values[rows, 0]
    if classify:
        limit = MAX_UNEXPLAINED_CLASSES
        n_changes = len(rows) - np.square(np.bincount(target)).sum() / len(rows)
    else:
        limit, n_changes, target = MAX_UNEXPLAINED_NUMBERS, len(rows), rankdata(target)
    found = {}
    for clue in clues:
        share = unexplained_share(target[clue.values[rows].argsort(kind="stable")], classify)
        # Changes of class are counts that come in pairs, with the noise of such counts.
        noise = 2 * np.sqrt(2 * share / max(n_changes, 1)) if classify else 0.0
        if share + noise <= limit:
            found[clue.name] = share
    return found
