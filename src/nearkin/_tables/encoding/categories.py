"""Give each category a place in space."""

from typing import NamedTuple

import numpy as np

from nearkin._types import FloatArray, IntArray

# The commonest categories get a feature each: detail against width. Fewer are needed when the
# target places the categories as well.
MAX_ONE_HOT, MAX_ONE_HOT_GUIDED = 64, 16
# The others get random directions in this many features: even distances against width.
RARE_WIDTH, RARE_WIDTH_GUIDED = 32, 4
# With a target, they do only if they hold this share of the rows. For a few rows the directions
# add more noise than detail, and mean targets are left to tell them apart.
MIN_RARE_SHARE = 0.2
# A category's mean target is shrunk as if it had this many more average rows.
PRIOR_ROWS = 10
# A category needs this many rows to be placed by its targets; a rarer one would only recall them.
MIN_ROWS = 4
MAX_TARGET_FEATURES = 3


class Lookup(NamedTuple):
    """The features of each category of a column. The last rows are for missing, then unseen."""

    column: int
    table: FloatArray


def look_up(lookups: list[Lookup], cells: FloatArray) -> list[FloatArray]:
    """Return the features of each lookup's column."""
    columns, sizes = np.array([(column, len(table)) for column, table in lookups]).T
    rows = _table_rows(cells[:, columns], sizes).T
    return [table.take(its_rows, 0) for (_, table), its_rows in zip(lookups, rows, strict=True)]


def fit_lookup(
    cells: FloatArray, column: int, n_categories: int, targets: FloatArray | None
) -> Lookup:
    """Return one-hot features and, given centred `targets`, the categories' mean targets."""
    rows = _table_rows(cells[:, column], n_categories + 2)
    counts = np.bincount(rows, minlength=n_categories + 2)
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if len(common) <= 2:  # One feature does, and other values lie halfway.
        table = np.zeros((len(counts), 1))
        table[common, 0] = np.array([1, -1])[: len(common)] / np.sqrt(2)
        return Lookup(column, table)
    if targets is None:
        return Lookup(column, _directions(len(counts), common, MAX_ONE_HOT, RARE_WIDTH))
    n_common = max(1, min(MAX_ONE_HOT_GUIDED, int((counts >= MIN_ROWS).sum())))
    if counts[common[n_common:]].sum() < MIN_RARE_SHARE * len(rows):
        common = common[:n_common]
    directions = _directions(len(counts), common, n_common, RARE_WIDTH_GUIDED)
    parts = directions, _mean_targets(rows, counts, targets)
    return Lookup(column, np.hstack(parts))


def _table_rows(codes: FloatArray, n_rows: int | IntArray) -> IntArray:
    return np.where(np.isnan(codes), n_rows - 2, codes).astype(np.intp)


def _directions(n_rows: int, used: IntArray, n_common: int, rare_width: int) -> FloatArray:
    """Return a vector of length 1 for each `used` row: an axis for the first, then at random."""
    if len(used) <= n_common + rare_width:
        return (np.arange(n_rows)[:, None] == used).astype(np.float64)
    table = np.zeros((n_rows, n_common + rare_width))
    table[used[:n_common], :n_common] = np.eye(n_common)
    rare = np.random.default_rng(0).normal(size=(len(used) - n_common, rare_width))
    table[used[n_common:], n_common:] = rare / np.linalg.norm(rare, axis=1, keepdims=True)
    return table


def _mean_targets(rows: IntArray, counts: IntArray, targets: FloatArray) -> FloatArray:
    """Return the main directions in which mean targets differ; none if chance explains them."""
    sums = np.array([np.bincount(rows, each, len(counts)) for each in targets.T]).T
    sums[counts < MIN_ROWS] = 0
    n_placed = np.count_nonzero(counts >= MIN_ROWS)
    # By chance, each category explains one row's worth of the targets' unit variance.
    explained = (sums**2 / np.maximum(counts, 1)[:, None]).sum()
    if explained <= n_placed + 2 * np.sqrt(2 * n_placed):
        return np.empty((len(counts), 0))
    means = sums / (counts + PRIOR_ROWS)[:, None]
    weighted = means * np.sqrt(counts / len(rows))[:, None]
    if targets.shape[1] == 1:
        return means / (np.sqrt(2) * np.linalg.norm(weighted))
    _, spreads, directions = np.linalg.svd(weighted, full_matrices=False)
    kept = directions[spreads > 0.1 * spreads[0]][:MAX_TARGET_FEATURES]
    return means @ kept.T / (np.sqrt(2) * spreads[0])
