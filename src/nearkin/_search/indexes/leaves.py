"""Share out among threads the splits that order rows into a tree's leaves."""

import numpy as np

from nearkin._kernels.quantizers.points import STRIP, Axes
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.splits import MOST_BUCKETS, MOST_SAMPLED, Workspace, split
from nearkin._kernels.tree import LEAF_SIZE
from nearkin._search.memory import allocate
from nearkin._search.store.duplicates import as_slots
from nearkin._search.threads import map_threads
from nearkin._types import Array

#: The most rows that one task splits all the way down, blind to Ctrl-C.
_LONGEST_TASK = 2**18


def _workspace(n_rows: int, n_columns: int) -> Workspace:
    return Workspace(
        np.empty(MOST_SAMPLED, np.int32),
        np.empty((MOST_SAMPLED // STRIP, n_columns, STRIP), np.float32),
        allocate((3, n_columns), "f4"),
        np.empty(MOST_BUCKETS, np.int64),
        *allocate((2, n_rows + STRIP), np.int64, brief=True),
    )


def leaf_order(rows: DenseRows, which: Array | range, axes: Axes, n_threads: int) -> Array:
    """Return ``which`` reordered, so that each run of LEAF_SIZE rows lies close together."""
    order = as_slots(which, STRIP)  # a strip may read past the end
    sizes = np.zeros(-(-len(which) // LEAF_SIZE), np.int64)
    sizes[0] = max(LEAF_SIZE, 1 << (len(which) - 1).bit_length())
    shared_out = min(_LONGEST_TASK, sizes[0] if n_threads == 1 else len(which) // n_threads)

    def advance(leaf: int) -> None:
        size = sizes[leaf]
        run = order[leaf * LEAF_SIZE :][:size]
        smallest = LEAF_SIZE if size <= shared_out else size // 2
        split(rows, run, axes, sizes[leaf:], smallest, _workspace(len(run), len(axes.columns)))

    while uncut := np.flatnonzero(sizes > max(shared_out, LEAF_SIZE)).tolist():
        map_threads(advance, uncut, n_threads)
    map_threads(advance, np.flatnonzero(sizes > LEAF_SIZE).tolist(), n_threads)
    return order
