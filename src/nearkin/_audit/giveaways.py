"""Find the columns that all but give the target: alone, by being filled in, or added up."""

import numpy as np
from scipy.stats import rankdata

from nearkin._audit.columns import AuditedColumn, unexplained_share
from nearkin._audit.quick_models import QuickModels, guessing_loss, score_name
from nearkin._model import Classes
from nearkin._model.trust.leaks import Leak
from nearkin._tuning.samples import Sample
from nearkin._tuning.splitting.splits import first_fold
from nearkin._types import Array, IntArray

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
# A column marks a class if it is filled in for this many of its rows and this share of them, and
# for no others but strays. Empty is one of this many commonest values.
MIN_MARKED_ROWS, MIN_MARKED_SHARE, N_COMMONEST = 20, 0.5, 3
# The share of rows that may break either rule, as typing mistakes do.
MAX_STRAY_SHARE = 0.01
# A target is a total if this many columns at most leave this share of its variance, as rounding
# would. They are sought among at most this many columns.
MAX_PARTS, MAX_RESIDUAL, MAX_SUMMED_COLUMNS = 4, 1e-4, 200
# A part of a total may be blank in this share of the rows. It is sought in this many fits.
MAX_SPOILED_SHARE, N_FITS = 0.1, 3


def find_giveaways(sample: Sample, columns: list[AuditedColumn], quick: QuickModels) -> Leak | None:
    """Return the columns that give the target, if the rest of the table does not."""
    rows = _rows_to_look_at(sample, len(columns), quick.seed)
    if rows is None:
        return None
    sure, near = _suspects(sample, columns, rows)
    # Where half of several columns each give the target, the problem is an easy one.
    if len(near) >= max(2, len(sample.columns) - len(near)):
        return None
    if not sure and isinstance(sample.targets, Classes):
        sure = near = _marks_of_a_class(sample, columns, rows)
    elif not sure:
        sure = near = _parts_of_a_total(sample, columns, rows)
    if not sure or len(near) == len(sample.columns):
        return None
    split = first_fold(sample, quick.seed)
    without = quick.test(sample.without(sure), *split)
    if without.loss(sample) / guessing_loss(sample) < MIN_FACTOR * min(sure.values()) + MIN_MARGIN:
        return None
    if len(near) > len(sure):
        without = quick.test(sample.without(near), *split)
    with_them = quick.test(sample, *split)
    if with_them.loss(sample) > MAX_LOSS_RATIO * without.loss(sample):
        return None
    scores = with_them.score(sample), without.score(sample)
    return Leak("giveaway", sorted(near, key=near.__getitem__), score_name(sample.targets), *scores)


def _rows_to_look_at(sample: Sample, n_columns: int, seed: int) -> IntArray | None:
    """Return some rows in random order, or None if the table cannot be checked."""
    rows = np.random.default_rng(seed).permutation(len(sample))
    # A subject's rows agree on its answer and on its height, which is no sign that one gives the
    # other. So each group lends one row, if there are enough groups.
    firsts = np.sort(np.unique(sample.groups[rows], return_index=True)[1])
    rows = rows[firsts] if len(firsts) >= MIN_ROWS else rows
    if len(rows) < MIN_ROWS or len(firsts) < MIN_GROUPS or sample.targets.values.shape[1] > 1:
        return None
    return rows[: max(MIN_ROWS_SORTED, MAX_CELLS // max(1, n_columns))]


def _marks_of_a_class(
    sample: Sample, columns: list[AuditedColumn], rows: IntArray
) -> dict[str, float]:
    """Return the columns that are filled in for most rows of one class, and for no other row.

    Any of a column's commonest values may be what stands for empty: a blank, a zero or a word.
    """
    target = sample.targets.values[rows, 0]
    sizes = np.bincount(target)
    found = {}
    for audited in columns:
        _, codes, counts = np.unique(audited.values[rows], return_inverse=True, return_counts=True)
        for empty in np.argsort(-counts)[:N_COMMONEST]:
            filled = np.bincount(target[codes != empty], minlength=len(sizes))
            marked = filled.argmax()
            n_others = len(rows) - sizes[marked]
            is_most = filled[marked] >= max(MIN_MARKED_ROWS, MIN_MARKED_SHARE * sizes[marked])
            n_strays = filled.sum() - filled[marked]
            is_pure = n_strays <= MAX_STRAY_SHARE * min(filled[marked], n_others)
            if is_most and is_pure and n_others >= MIN_MARKED_ROWS:
                found[audited.name] = (
                    MAX_UNEXPLAINED_CLASSES  # It is judged as the weakest lone one.
                )
    return found


def _parts_of_a_total(
    sample: Sample, columns: list[AuditedColumn], rows: IntArray
) -> dict[str, float]:
    """Return the few columns of which the target is a weighted sum, or a product."""
    numbers = [audited for audited in columns if audited.kind == "number"]
    if not 2 <= len(numbers) <= min(MAX_SUMMED_COLUMNS, len(rows) // 4):
        return {}
    rows = rows[:MIN_ROWS_SORTED]
    table = np.column_stack(
        [*(audited.values[rows] for audited in numbers), sample.targets.values[rows]]
    )
    with np.errstate(all="ignore"):
        for values in (table, np.log(table)):
            parts = _exact_parts(values)
            if 2 <= len(parts) <= MAX_PARTS:
                return dict.fromkeys((numbers[at].name for at in parts), 0.0)
    return {}


def _exact_parts(table: Array) -> list[int]:
    """Return the columns that the last is a linear function of; none if it is not one."""
    usable = np.flatnonzero(np.isfinite(table[:, :-1]).mean(axis=0) >= 1 - MAX_SPOILED_SHARE)
    table = table[:, np.append(usable, -1)]
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < max(MIN_ROWS, 2 * len(usable)):
        return []
    # Each fit leaves out the rows that the last one missed most, since some may be mistyped.
    for _ in range(N_FITS):
        scaled = np.nan_to_num((table - table.mean(axis=0)) / table.std(axis=0), posinf=0, neginf=0)
        slopes = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1])[0]
        squares = (scaled[:, :-1] @ slopes - scaled[:, -1]) ** 2
        if squares.mean() <= MAX_RESIDUAL:
            return usable[slopes**2 > MAX_RESIDUAL].tolist()
        table = table[squares <= np.quantile(squares, 1 - MAX_STRAY_SHARE)]
    return []


def _suspects(
    sample: Sample, columns: list[AuditedColumn], rows: IntArray
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the columns that surely give the target alone, and those that surely or nearly do.

    Each comes with the share that it leaves unexplained.
    """
    classify = isinstance(sample.targets, Classes)
    target = sample.targets.values[rows, 0]
    limit = MAX_UNEXPLAINED_CLASSES if classify else MAX_UNEXPLAINED_NUMBERS
    # Changes of class come in pairs, with the noise of such counts. These many would by chance.
    n_changes = len(rows) - (np.bincount(target) ** 2).sum() / len(rows) if classify else np.inf
    target = target if classify else rankdata(target)
    shares = {
        audited.name: unexplained_share(
            target[audited.values[rows].argsort(kind="stable")], classify
        )
        for audited in columns
    }
    near = {name: share for name, share in shares.items() if share <= NEAR_FACTOR * limit}
    noise = {name: 2 * np.sqrt(2 * share / max(n_changes, 1)) for name, share in near.items()}
    return {name: share for name, share in near.items() if share + noise[name] <= limit}, near
