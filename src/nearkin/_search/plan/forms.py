"""Rows are searched in the form that suits their values, whichever form they came in.

Every form gives the same distances, bit for bit.
"""

import math

import numpy as np
import scipy.sparse as sp

from nearkin._search.encoding.normalizer import spread_sample
from nearkin._search.indexes.inverted import supports_sparse
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.store import arrays
from nearkin._types import Array, Matrix

#: Sparse rows are searched in full if that takes at most this many times their values' bytes.
_FULL_GROWTH = 4
#: An inverted index beats a scan of dense rows this wide, if at most this share is not zero.
_SPARSE_COLUMNS, _SPARSE_SHARE = 256, 1 / 32
#: Fewer numbers than this are scanned in less time than making queries sparse takes.
_SPARSE_VALUES = 2**20
#: Queries may be this many times as full as that, and still follow the rows into sparse form.
_FULLER_QUERIES = 4
#: Rows from which the share is estimated: certainty against time.
_SAMPLED_ROWS = 128


def _share_set(values: Array) -> float:
    sample = values[spread_sample(range(len(values)), _SAMPLED_ROWS)]
    return np.count_nonzero(sample != 0) / sample.size


def quicker_form(geometry: Geometry, values: Matrix) -> tuple[Geometry, Matrix] | None:
    """Return the rows in full, as bits, or sparse, if they are searched sooner that way."""
    if sp.issparse(values):
        dtype = np.dtype(bool) if geometry.is_of_sets else values.dtype
        is_full = math.prod(values.shape) * dtype.itemsize <= _FULL_GROWTH * values.data.nbytes
        return (geometry, values.astype(dtype, copy=False).toarray()) if is_full else None
    if as_bits := geometry.for_bits():
        return (as_bits, values) if arrays.is_binary(values) else None
    is_wide = values.shape[1] >= _SPARSE_COLUMNS and values.size >= _SPARSE_VALUES
    may_invert = is_wide and supports_sparse(geometry) and not geometry.is_of_sets
    if may_invert and _share_set(values) <= _SPARSE_SHARE:
        return geometry, arrays.to_sparse(values)
    return None


def queries_for(geometry: Geometry, values: Matrix, queries: Matrix) -> Matrix | None:
    """Return the queries to put to the quicker form of these rows; None if it does not suit."""
    if sp.issparse(values):
        return queries
    if geometry.for_bits():
        return queries if arrays.is_binary(queries) else None
    if sp.issparse(queries):
        return queries
    is_sparse = _share_set(queries) <= _FULLER_QUERIES * _SPARSE_SHARE
    return arrays.to_sparse(queries) if is_sparse else None
