"""Find identical rows."""

from nearkin._kernels.compile import kernel
from nearkin._types import Array


@kernel
def hash_rows(words: Array, multipliers: Array, out: Array) -> None:
    for row in range(len(words)):
        total = 0
        for column in range(words.shape[1]):
            total += words[row, column] * multipliers[column]
        out[row] = total


@kernel
def find_firsts(words: Array, hashes: Array, table: Array, firsts: Array) -> None:
    """Write each row's first identical row. ``table`` starts as -1, a power of two long."""
    mask = len(table) - 1
    for row in range(len(words)):
        at = ((hashes[row] ^ hashes[row] >> 29) * 0x2545F4914F6CDD1D >> 32) & mask
        while True:
            other = table[at]
            if other < 0:
                table[at] = other = row
                break
            if hashes[other] == hashes[row]:
                differences = 0
                for column in range(words.shape[1]):
                    differences |= words[row, column] ^ words[other, column]
                if not differences:
                    break
            at = (at + 1) & mask
        firsts[row] = other


@kernel
def link_twins(firsts: Array, twins: Array) -> None:
    """Chain identical rows in row order. ``twins`` starts as -1."""
    for row in range(len(firsts) - 1, -1, -1):
        first = firsts[row]
        if first != row:
            twins[row], twins[first] = twins[first], row
