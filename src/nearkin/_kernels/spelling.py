"""Split texts into hashed terms, and compare rows of such terms in pairs."""

from nearkin._kernels.compile import inlined, kernel
from nearkin._types import Array

_SPACE = 32
#: An odd multiplier whose products spread every bit of a small number over the high bits.
MIX = 0x2545F4914F6CDD1D
#: Three code points of 21 bits each.
_THREE_LETTERS = 2**63 - 1


@inlined
def _hashed(value: int) -> int:
    value *= MIX
    return (value ^ value >> 32) * MIX >> 33 & 0x7FFFFFFF


@kernel
def hash_terms(
    text: Array, offsets: Array, words: bool, trigrams: bool, terms: Array, starts: Array
) -> None:
    """Write 31-bit hashes of each text's words, and of their runs of three letters.

    `text` is UTF-8 in which one space follows every word. A run may begin or end with a space.
    `terms` needs room for one and a half hashes a byte.
    """
    count = 0
    for row in range(len(offsets) - 1):
        window = _SPACE
        word = 0
        at = offsets[row]
        while at < offsets[row + 1]:
            letter = text[at] + 0
            at += 1
            while at < offsets[row + 1] and text[at] >> 6 == 2:  # the rest of a long character
                letter = (letter << 6 | text[at] & 63) & 0x1FFFFF
                at += 1
            window = (window << 21 | letter) & _THREE_LETTERS
            if trigrams and window >> 42:
                terms[count] = _hashed(window)
                count += 1
            if letter != _SPACE:
                word = (word ^ word >> 29) * MIX + letter
                continue
            if words and word:
                terms[count] = _hashed(word)
                count += 1
            window = _SPACE
            word = 0
        starts[row + 1] = count


@kernel
def paired_products(
    starts: Array, terms: Array, values: Array, left: Array, right: Array, dense: Array, out: Array
) -> None:
    """Write the inner product of each pair of rows of a CSR matrix.

    `dense` is a row of zeros, in which the left row is spread out for all its pairs in a run.
    """
    for pair in range(len(left)):
        row = left[pair]
        if pair == 0 or row != left[pair - 1]:
            for at in range(starts[row], starts[row + 1]):
                dense[terms[at]] = values[at]
        total = 0.0
        for at in range(starts[right[pair]], starts[right[pair] + 1]):
            total += dense[terms[at]] * values[at]
        out[pair] = total
        if pair + 1 == len(left) or row != left[pair + 1]:
            for at in range(starts[row], starts[row + 1]):
                dense[terms[at]] = 0
