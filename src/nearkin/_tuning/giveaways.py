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
# Once there is a give-away, columns within this factor of that limit are named along with it.
NEAR_FACTOR = 1.5
# With fewer rows, any strong column looks perfect. With fewer groups, no split can check it.
MIN_ROWS, MIN_GROUPS = 50, 3
# The other columns together must leave this many times as much unexplained, and this share more.
# Otherwise the problem is just an easy one.
MIN_FACTOR, MIN_MARGIN = 3.0, 0.05
# And on held-out rows, the give-aways must cut the quick model's loss to this share at least.
MAX_LOSS_RATIO = 0.8


def find_giveaways(sample: Sample, clues: list[Clue], probe: Probe) -> Leak | None:
    """Return the columns that each give the target, if the rest of the table does not."""
    sure, near = _suspects(sample, clues, probe.seed)
    # Where the only column, or half of several, gives the target, the problem is an easy one.
    n_others = len(sample.columns) - len(near)
    if not sure or not n_others or len(near) >= max(2, n_others):
        return None
    split = first_fold(sample, probe.seed)
    without = probe.test(sample.without(sure), *split)
    chance = 1.0  # The loss of a number is relative to its variance.
    if isinstance(sample.targets, Classes):
        chance -= np.square(np.bincount(sample.targets.values[:, 0]) / len(sample)).sum()
    if without.loss(sample) / chance < MIN_FACTOR * min(sure.values()) + MIN_MARGIN:
        return None
    if len(near) > len(sure):
        without = probe.test(sample.without(near), *split)
    with_them = probe.test(sample, *split)
    if with_them.loss(sample) > MAX_LOSS_RATIO * without.loss(sample):
        return None
    scores = with_them.score(sample), without.score(sample)
    return Leak("giveaway", sorted(near, key=near.__getitem__), score_name(sample.targets), *scores)


def _suspects(
    sample: Sample, clues: list[Clue], seed: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the columns that surely give the target alone, and those that surely or nearly do.

    Each comes with the share that it leaves unexplained.
    """
    rows = np.random.default_rng(seed).permutation(len(sample))
    # A subject's rows agree on its answer and on its height, which is no sign that one gives the
    # other. So each group lends one row, if there are enough groups.
    firsts = np.sort(np.unique(sample.groups[rows], return_index=True)[1])
    rows = rows[firsts] if len(firsts) >= MIN_ROWS else rows
    rows = rows[: max(MIN_ROWS_SORTED, MAX_CELLS // max(1, len(clues)))]
    if len(rows) < MIN_ROWS or len(firsts) < MIN_GROUPS or sample.targets.values.shape[1] > 1:
        return {}, {}
    classify, target = isinstance(sample.targets, Classes), sample.targets.values[rows, 0]
    limit = MAX_UNEXPLAINED_CLASSES if classify else MAX_UNEXPLAINED_NUMBERS
    # Changes of class come in pairs, with the noise of such counts. These many would by chance.
    n_changes = len(rows) - (np.bincount(target) ** 2).sum() / len(rows) if classify else np.inf
    target = target if classify else rankdata(target)
    shares = {
        clue.name: unexplained_share(target[clue.values[rows].argsort(kind="stable")], classify)
        for clue in clues
    }
    near = {name: share for name, share in shares.items() if share <= NEAR_FACTOR * limit}
    noise = {name: 2 * np.sqrt(2 * share / max(n_changes, 1)) for name, share in near.items()}
    return {name: share for name, share in near.items() if share + noise[name] <= limit}, near
