"""Between a row's place in a segment and its *rank*, which counts only the rows not removed.

The table is that of ``RowFilter.tombstones``. A -1 stands for no row, and stays.
"""

from nearkin._kernels.collectors.row_filter import REMOVED_BEFORE, REMOVED_BITS
from nearkin._kernels.compile import kernel
from nearkin._kernels.ir.intrinsics import bit_count, lowest_bit
from nearkin._types import IntArray


@kernel
def to_ranks(table: IntArray, rows: IntArray) -> None:
    """Replace each live row by its rank."""
    for at in range(len(rows)):
        row = rows[at]
        if row >= 0:
            earlier = table[REMOVED_BITS, row >> 6] & ~(-1 << (row & 63))
            rows[at] = row - table[REMOVED_BEFORE, row >> 6] - bit_count(earlier)


@kernel
def to_rows(table: IntArray, ranks: IntArray) -> None:
    """Replace each rank by its row."""
    for at in range(len(ranks)):
        rank = ranks[at]
        if rank < 0:
            continue
        # Find the last block that has no more live rows before it than the rank.
        block, stop = min(rank >> 6, table.shape[1] - 1), table.shape[1]
        while stop - block > 1:
            middle = (block + stop) >> 1
            if (middle << 6) - table[REMOVED_BEFORE, middle] <= rank:
                block = middle
            else:
                stop = middle
        live = ~table[REMOVED_BITS, block]
        for _ in range(rank - (block << 6) + table[REMOVED_BEFORE, block]):
            live &= live - 1
        ranks[at] = (block << 6) + lowest_bit(live)
