"""Join and hash cells of any form: a dense matrix, a sparse one, or `TextCells`."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from nearkin._model.table.growing import appended
from nearkin._search.threads import spans
from nearkin._types import Array, Matrix

#: Cells hashed at a time: few enough to stay in the cache.
_BLOCK_CELLS = 1 << 16
#: An odd number with well-mixed bits.
_FOR_COLUMNS = np.uint64(0x9E3779B97F4A7C15)


def extended(cells: Matrix, more: Matrix) -> Matrix:
    """Return `cells` and then `more`, in the form of the first."""
    if sp.issparse(cells):
        more = sp.csr_array(more)
        index = cells.indptr.dtype if cells.nnz + more.nnz < 2**31 else np.dtype(np.int64)
        data = appended(cells.data, more.data)
        indices = appended(cells.indices, more.indices.astype(index))
        starts = appended(cells.indptr, more.indptr[1:].astype(index) + cells.nnz)
        return sp.csr_array((data, indices, starts), (len(starts) - 1, cells.shape[1]))
    if isinstance(cells, np.ndarray):
        return appended(cells, more.toarray() if sp.issparse(more) else more)
    texts = {at: appended(strings, more.texts[at]) for at, strings in cells.texts.items()}
    return replace(cells, numbers=appended(cells.numbers, more.numbers), texts=texts, split={})


def hashes(cells: Matrix) -> Array:
    """Return a uint64 for each row, which equal rows share whatever their form and type."""
    if sp.issparse(cells):
        sums = np.zeros(cells.nnz + 1, np.uint64)
        _mixed(cells.data, _factors(cells.indices)).cumsum(out=sums[1:])
        return np.diff(sums[cells.indptr])
    values = np.asarray(cells)
    factors = _factors(np.arange(values.shape[1]))
    blocks = spans(len(values), 1 + _BLOCK_CELLS // len(factors))
    return np.concatenate([_mixed(values[block], factors).sum(axis=1) for block in blocks])


def _factors(columns: Array) -> Array:
    """Return an odd number for each column."""
    bits = (columns.astype(np.uint64) + 1) * _FOR_COLUMNS
    return (bits ^ bits >> 31) * _FOR_COLUMNS | 1


def _mixed(values: Array, factors: Array) -> Array:
    """Return a hash of each value and the factor of its column. That of zero is zero."""
    numbers = np.add(values, 0.0, dtype=np.float64)  # Zero and NaN each have several bit patterns.
    numbers[numbers != numbers] = np.nan
    bits = numbers.view(np.uint64)
    bits ^= bits >> 32
    bits *= factors
    bits ^= bits >> 29
    return bits
