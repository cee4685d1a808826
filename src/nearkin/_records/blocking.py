"""File records under keys that few others share, so that a search need not meet every row.

A key is one of a row's rarest words, or a pair of them: many people share a first name, a surname
or a town, but few share any two. Keys that many rows have are dropped, so that the work for one row
does not grow with the table.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._kernels.blocking import write_keys
from nearkin._records.fields import Field
from nearkin._records.terms import sparse_rows
from nearkin._types import Array, Matrix

#: A row's rarest words that are keys alone, and in pairs: recall against time and memory.
N_SINGLE = 16
N_PAIRED = 7
#: A word that at most this many rows have is telling alone, and takes up no place among the pairs.
RARE = 4
#: A key that more rows than this have is dropped: recall against time.
MAX_BLOCK = 100
#: Rows with fewer words than this, on average, are filed under runs of letters too. One slip
#: would otherwise spoil most of their keys.
FEW_WORDS = 5


def blocking_keys(fields: list[Field], n_left: int | None) -> sp.csr_array:
    """Return (row, key), in which a rarer key has a larger value.

    With `n_left`, the rows from there on are a second table, and a key must occur in both.
    """
    heaviest = max(each.weight for each in fields if each.kind == "text")
    words = _words(fields, heaviest)
    n_rows = words.shape[0]
    row_bits = n_rows.bit_length()
    most = np.minimum(np.diff(words.indptr), N_SINGLE).sum() + n_rows * N_PAIRED**2 // 2
    keys = np.empty(most, np.int64)
    room = np.empty(N_SINGLE + 1, np.int64)
    ranks = _ranks(words, heaviest, n_left)
    n_keys = write_keys(words.indptr, words.indices, ranks, N_PAIRED, RARE, row_bits, room, keys)
    keys = keys[:n_keys]
    keys.sort()
    rows = (keys & (1 << row_bits) - 1).astype(np.int32)
    keys >>= row_bits
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    sizes = np.diff(starts)
    is_useful = (sizes > 1) & (sizes <= MAX_BLOCK)
    if n_left is not None and len(rows):
        is_useful &= (rows[starts[:-1]] < n_left) & (rows[starts[1:] - 1] >= n_left)
    rows = rows[is_useful.repeat(sizes)]
    sizes = sizes[is_useful]
    values = np.sqrt(np.log(n_rows / sizes), dtype=np.float32).repeat(sizes)
    return sparse_rows(values, rows, np.append(0, sizes.cumsum()), n_rows).T.tocsr()


def _words(fields: list[Field], heaviest: float) -> sp.csr_array:
    """Return (row, word), with the weight of the fields that it is in. A number is one word."""
    n_rows = len(fields[0].present)
    width = 1 << max(20, min(30, n_rows.bit_length() + 4))
    texts = [each for each in fields if each.kind == "text"]
    words: Matrix = sum(_text_words(each, width, trigrams=False) for each in texts)
    if words.nnz < FEW_WORDS * n_rows:
        words = sum(_text_words(each, width, trigrams=True) for each in texts)
    for seed, each in enumerate(fields):
        if each.kind in ("category", "number", "date"):
            codes = np.asarray(
                pc.dictionary_encode(pa.array(each.cells()[each.present, 0])).indices
            )
            hashes = np.random.default_rng(seed).integers(width, size=codes.max() + 1)[codes]
            starts = np.append(0, each.present.cumsum())
            words += sparse_rows(np.full(len(codes), heaviest, np.float32), hashes, starts, width)
    return words


def _text_words(field: Field, width: int, *, trigrams: bool) -> sp.csr_array:
    terms = field.texts.terms(trigrams=trigrams, width=width)
    terms.data[:] = field.weight
    return terms[field.texts.codes]


def _ranks(words: sp.csr_array, heaviest: float, n_left: int | None) -> Array:
    """Rank each entry: rare words of heavy fields come first. Those that link nothing get 0."""
    counts = np.bincount(words.indices, minlength=words.shape[1]).astype(np.int32)
    counts[counts == 1] = 0
    if n_left is not None:
        left = np.bincount(words.indices[: words.indptr[n_left]], minlength=len(counts))
        counts[(left == 0) | (left == counts)] = 0
    lightness = np.square(heaviest / words.data).clip(1).round()
    return np.minimum(counts[words.indices] * lightness, 2**30).astype(np.int64)
