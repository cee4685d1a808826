"""Texts as sparse vectors of their words and runs of letters, in which rare terms count more."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._kernels.spelling import hash_terms, paired_products
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._tables.encoding.text import N_HASHES
from nearkin._tables.spelling.spellings import Values
from nearkin._types import Array, IntArray

#: Pairs that one thread compares at a time, and the nanoseconds that each takes.
_PAIRS_AT_ONCE = 1 << 16
_PAIR_COST = 100


@dataclass(frozen=True)
class Texts:
    """A column of strings, with each distinct one held once."""

    #: Lower-case words without accents or punctuation, each followed by one space.
    distinct: Values
    #: Each row's place in `distinct`. A blank has the last place, which holds no word.
    codes: IntArray

    @classmethod
    def of(cls, strings: Values, *, are_tags: bool = False) -> Self:
        written = pc.dictionary_encode(strings.cast(pa.large_string()))
        tidy = pc.dictionary_encode(_tidied(written.dictionary, are_tags))
        codes = tidy.indices.take(written.indices).fill_null(len(tidy.dictionary))
        distinct = pa.concat_arrays([tidy.dictionary, pa.array([""], pa.large_string())])
        return cls(distinct, np.asarray(codes, np.intp))

    @property
    def blank(self) -> int:
        return len(self.distinct) - 1

    def counts(self, n_rows: int | None = None) -> IntArray:
        """Return how many of the first rows have each distinct text."""
        return np.bincount(self.codes[:n_rows], minlength=len(self.distinct))

    def terms(
        self, *, words: bool = True, trigrams: bool = True, width: int = N_HASHES
    ) -> sp.csr_array:
        """Return how often each distinct text has each term. `width` is a power of two."""
        _, offsets, text = self.distinct.buffers()
        offsets = np.frombuffer(offsets, np.int64)[: len(self.distinct) + 1]
        letters = np.frombuffer(text or b"", np.uint8)
        hashes = np.empty(2 * len(letters), np.int32)
        starts = np.zeros(len(offsets), np.int64)
        hash_terms(letters, offsets, words, trigrams, hashes, starts)
        hashes = hashes[: starts[-1]] & np.int32(width - 1)
        counts = sparse_rows(np.ones(len(hashes), np.float32), hashes, starts, width)
        counts.sum_duplicates()
        return counts


def _tidied(strings: Values, are_tags: bool) -> Values:
    """Return strings as `Texts` holds them, with null for those that are only punctuation."""
    strings = pc.utf8_lower(strings)
    if not pc.all(pc.string_is_ascii(strings)).as_py():
        strings = pc.utf8_normalize(strings, "NFKD")
        strings = pc.replace_substring_regex(strings, r"[\x{300}-\x{36f}’]", "")  # noqa: RUF001
        if not are_tags:  # In scripts that have no spaces, each sign serves as a word.
            strings = pc.replace_substring_regex(strings, r"([\x{3040}-\x{9fff}])", r" \1 ")
    # A code is the same however it is punctuated, so these marks do not part words.
    strings = _replaced(strings, r"[^\pL\pN\pM|]" if are_tags else r"[-./']", "")
    strings = _replaced(
        strings, r"[^\pL\pN\pM\p{So} ][^\pL\pN\pM\p{So}]*| [^\pL\pN\pM\p{So}]+", " "
    )
    strings = pc.ascii_trim_whitespace(strings)
    strings = pc.if_else(pc.equal(strings, ""), None, strings)
    space, nothing = pa.array([" ", ""], pa.large_string())
    return pc.binary_join_element_wise(strings, nothing, space)


def _replaced(strings: Values, pattern: str, replacement: str) -> Values:
    """Replace a pattern. Looking for it first is quicker, as most columns never have it."""
    found = pc.match_substring_regex(strings, pattern)
    changed = pc.replace_substring_regex(strings.filter(found), pattern, replacement)
    return pc.replace_with_mask(strings, found, changed)


def sparse_rows(values: Array, columns: Array, starts: Array, width: int) -> sp.csr_array:
    """Return a CSR array, with 32-bit indices if they suffice."""
    index = sp.get_index_dtype(maxval=max(len(values), width))
    parts = (values, columns.astype(index, copy=False), starts.astype(index, copy=False))
    return sp.csr_array(parts, (len(starts) - 1, width))


def tf_idf(texts: Texts, n_fitted: int, *, trigrams: bool) -> sp.csr_array:
    """Return a vector of length 1 for each distinct text. Rarity is that in the first rows."""
    vectors = texts.terms(trigrams=trigrams)
    counts = np.repeat(texts.counts(n_fitted), np.diff(vectors.indptr))
    n_texts = np.bincount(vectors.indices, counts)[vectors.indices].astype(np.float32)
    vectors.data = (1 + np.log(vectors.data)) * (1 + np.log((1 + n_fitted) / (1 + n_texts)))
    return with_lengths(vectors, np.ones(vectors.shape[0]))


def with_lengths(vectors: sp.csr_array, lengths: Array) -> sp.csr_array:
    """Stretch each row to its length, in place. Empty rows stay empty."""
    sizes = np.diff(vectors.indptr)
    filled = sizes > 0
    squares = np.add.reduceat(np.square(vectors.data), vectors.indptr[:-1][filled])
    factors = lengths[filled] / np.sqrt(squares)
    vectors.data *= np.repeat(factors.astype(vectors.dtype), sizes[filled])
    return vectors


def products(vectors: sp.csr_array, left: IntArray, right: IntArray) -> Array:
    """Return the inner product of each pair of rows."""
    out = np.empty(len(left))

    def compare(part: slice) -> None:
        rows = (left[part].astype(np.intp), right[part].astype(np.intp))
        dense = np.zeros(vectors.shape[1], vectors.dtype)
        paired_products(vectors.indptr, vectors.indices, vectors.data, *rows, dense, out[part])

    map_threads(compare, spans(len(out), _PAIRS_AT_ONCE), threads_for(len(out) * _PAIR_COST, None))
    return out
