"""Check arrays, and hold training rows where the caller cannot change them."""

import mmap
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._search.memory import allocate
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, Matrix

#: Slots and rows are int32.
MOST_ROWS = 2**31 - 64
#: Bytes copied and checked at a time: small enough to be checked from the cache.
_BLOCK_BYTES = 2**20
#: Up to this size, aligning an array and cutting it into blocks would take longer than copying it.
_SMALL_BYTES = 2**15
#: A memory map of more bytes than this is searched in place, even if writable, and keeps no index.
_LARGE_MAP = 2**27
#: Types that kernels read as they are. uint16 is absent because it stands for float16 there.
_NATIVE = frozenset(map(np.dtype, ("f8", "f4", "f2", "u1", "i1", "i2", "i4", "u4", "?")))


class ValueRange(NamedTuple):
    """The values that a metric accepts."""

    #: Squares and their sums must stay finite in float64.
    largest: float = 1e150
    nan: bool = False


def check_values(values: Array, value_range: ValueRange) -> None:
    if values.size == 0 or (values.dtype.kind != "f" and value_range.largest > 2**64):
        return
    if values.dtype == np.float16:  # NumPy reduces float16 one element at a time
        values = values.astype(np.float32)
    high, low = (np.fmax, np.fmin) if value_range.nan else (np.maximum, np.minimum)
    top = float(high.reduce(values, None))
    bottom = float(low.reduce(values, None))
    if top != top and not value_range.nan:
        raise ValueError(
            "Input X contains NaN. Fill missing values first (KNNImputer can), use "
            'metric="nan_euclidean", or use a self-tuning estimator, which accepts them.'
        )
    if max(top, -bottom) == np.inf:
        raise ValueError("Input X contains infinity or a value too large for its type.")
    if max(top, -bottom) > value_range.largest:
        raise ValueError(
            f"Input X contains a value of size {max(top, -bottom):.3g}; past "
            f"{value_range.largest:.0e} this metric overflows or loses its digits. "
            "Rescale the data."
        )


def _root(array: Array) -> Array:
    """Return the array that this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_mapped(rows: Matrix) -> bool:
    """Only NumPy's own maps count. Others, such as shared memory, can be closed under an array."""
    root = _root(rows) if isinstance(rows, np.ndarray) else None
    return isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap)


def is_large_map(rows: Matrix) -> bool:
    return is_mapped(rows) and rows.nbytes > _LARGE_MAP


def is_frozen(array: Array) -> bool:
    """A read-only view of writable memory, as pandas gives, can still change."""
    root = _root(array)
    is_held = root.base is None or isinstance(root.base, bytes) or is_mapped(root)
    return is_held and not (array.flags.writeable or root.flags.writeable)


def stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
    return dtype if dtype in _NATIVE else np.dtype(np.int32 if dtype == np.uint16 else np.float64)


def _own_dense(rows: Array, value_range: ValueRange, copy: bool, n_jobs: int | None) -> Array:
    dtype = stored_type(rows.dtype)
    usable = dtype == rows.dtype and rows.flags.c_contiguous and rows.flags.aligned
    in_place = usable and (not copy or is_frozen(rows) or is_large_map(rows))
    if rows.nbytes <= _SMALL_BYTES:
        owned = rows if in_place else rows.astype(dtype, order="C")
        check_values(owned, value_range)
        return owned
    owned = rows if in_place else allocate(rows.shape, dtype)

    def take(block: slice) -> None:
        if not in_place:
            owned[block] = rows[block]
        check_values(owned[block], value_range)

    blocks = spans(len(rows), max(1, _BLOCK_BYTES // (owned.itemsize * rows.shape[1])))
    map_threads(take, blocks, threads_for(owned.nbytes / 4, n_jobs))
    return owned


def canonical(matrix: Matrix, value_range: ValueRange) -> Matrix:
    """Return a CSR copy with sorted columns and each stored once."""
    kind = sp.csr_matrix if isinstance(matrix, sp.spmatrix) else sp.csr_array
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    rows = kind(matrix, dtype=dtype, copy=True)
    rows.check_format(full_check=True)
    rows.sum_duplicates()
    check_values(rows.data, value_range)
    return rows


def to_sparse(values: Array) -> Matrix:
    """Return checked dense rows as canonical CSR, several times sooner than SciPy does."""
    n_rows, n_columns = values.shape
    runs = spans(n_rows, 1 + _BLOCK_BYTES // n_columns)
    places = np.concatenate([np.flatnonzero(values[s] != 0) + s.start * n_columns for s in runs])
    data = values.ravel()[places].astype(np.promote_types(values.dtype, np.float32), copy=False)
    starts = places.searchsorted(np.arange(n_rows + 1) * n_columns)
    return sp.csr_array((data, places % n_columns, starts), values.shape)


def own(rows: Matrix, value_range: ValueRange, copy: bool, n_jobs: int | None = None) -> Matrix:
    """Return checked rows that editing the caller's array does not change."""
    if rows.ndim != 2 or 0 in rows.shape or rows.shape[0] > MOST_ROWS:
        raise ValueError(f"Expected a table of 1 to {MOST_ROWS} rows, got shape {rows.shape}.")
    if type(rows) is np.ndarray:
        return _own_dense(rows, value_range, copy, n_jobs)
    if sp.issparse(rows):
        return canonical(rows, value_range)
    return _own_dense(np.asarray(rows), value_range, copy, n_jobs)


def stored_like(stored: Matrix, rows: Matrix) -> Matrix:
    """Return checked rows in the form of those stored, and in a type that holds both."""
    dtype = stored_type(np.promote_types(stored.dtype, rows.dtype))
    if sp.issparse(stored):
        return type(stored)(rows.astype(dtype))
    return np.array(rows.toarray() if sp.issparse(rows) else rows, dtype, order="C")


def concatenate(pieces: list[Matrix]) -> Matrix:
    """Join stored rows. A single piece is not copied."""
    if len(pieces) == 1:
        return pieces[0]
    if sp.issparse(pieces[0]):
        return sp.vstack(pieces, format="csr")
    shape = sum(map(len, pieces)), pieces[0].shape[1]
    return np.concatenate(pieces, out=allocate(shape, np.result_type(*pieces)))


def take(stored: Matrix, rows: Array) -> Matrix:
    if sp.issparse(stored):
        return stored[rows]
    out = allocate((len(rows), stored.shape[1]), stored.dtype)
    return np.asarray(stored).take(rows, axis=0, out=out, mode="clip")


def is_binary(values: Matrix) -> bool:
    """Say whether dense rows hold only zeros and ones."""
    if sp.issparse(values) or values.dtype == bool:
        return not sp.issparse(values)
    blocks = (values[run] for run in spans(len(values), 1 + _BLOCK_BYTES // values[0].nbytes // 8))
    return all(((block == 0) | (block == 1)).all() for block in blocks)


def from_kernels(values: Array) -> Array:
    return values.view(np.float16) if values.dtype == np.uint16 else values


def for_kernels(values: Array) -> Array:
    """Return a read-only view, so that one compiled kernel serves writable arrays too."""
    stand_in = {"e": np.uint16, "?": np.uint8}.get(values.dtype.char, values.dtype)
    view = values.view(stand_in)
    view.flags.writeable = False
    return view
