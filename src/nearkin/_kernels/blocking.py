"""Make the keys under which records that may be the same thing are filed."""

from nearkin._kernels.compile import kernel
from nearkin._kernels.spelling import MIX
from nearkin._types import Array


@kernel
def write_keys(
    starts: Array,
    words: Array,
    ranks: Array,
    n_paired: int,
    rare: int,
    row_bits: int,
    best: Array,
    out: Array,
) -> int:
    """Write a key for each of a row's first words, and for each pair of `n_paired` of them.

    A row's words are a run of `words`, taken in the order of their `ranks`. A word of rank 0 is
    skipped, and as many are used as `best` has room for, less one. Those of rank `rare` or less
    are not paired. A key is a hash above the row's
    number. Return how many were written.
    """
    count = 0
    for row in range(len(starts) - 1):
        n_best = 0
        for entry in range(starts[row], starts[row + 1]):
            if ranks[entry] == 0:
                continue
            value = ranks[entry] << 32 | words[entry]
            at = n_best
            while at > 0 and best[at - 1] > value:
                best[at] = best[at - 1]
                at -= 1
            best[at] = value
            n_best = min(n_best + 1, len(best) - 1)
        n_rare = 0
        while n_rare < n_best and best[n_rare] >> 32 <= rare:
            n_rare += 1
        for first in range(n_best):
            last = first if first < n_rare else max(first, min(n_best, n_rare + n_paired) - 1)
            a = best[first] & 0xFFFFFFFF
            for second in range(first, last + 1):
                b = best[second] & 0xFFFFFFFF
                key = (min(a, b) << 32 | max(a, b)) * MIX
                out[count] = (key ^ key >> 32) * MIX >> row_bits << row_bits | row
                count += 1
    return count
