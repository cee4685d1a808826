"""Bring whatever users pass as X to one of two forms: a numeric matrix, or Arrow columns."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn.utils import check_array

from nearkin._types import FloatArray, Matrix

MICROSECONDS = 1e6
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": MICROSECONDS, "ns": 1e9}
ARROW_REFUSALS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


class Source(NamedTuple):
    """The user's X, whose columns are converted only when asked for."""

    names: list[str]
    #: Whether the names are the user's own, and so worth matching.
    named: bool
    column: Callable[[int], pa.Array]
    #: All of X, if it is an array of numbers or a sparse matrix.
    matrix: Matrix | None = None


def open_source(X: Any) -> Source:
    """Wrap a data frame, array, nested list or sparse matrix."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _open_frame(frame)
    if isinstance(X, list | tuple) and np.asarray(X[:1]).dtype.kind in "UO":
        X = np.array(X, object)  # NumPy would spell the numbers of a mixed row as text.
    rows = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    names = [f"x{place}" for place in range(rows.shape[1])]
    matrix = rows if rows.dtype.kind in "fiub" else None
    if sp.issparse(rows):
        matrix = sp.csr_array(rows, dtype=np.result_type(rows.dtype, np.float32), copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return Source(names, False, lambda place: _to_arrow(rows[:, place]), matrix)


def _open_frame(frame: Any) -> Source:
    if 0 in frame.shape:
        raise ValueError(f"X has shape {frame.shape}: it needs at least one row and one column.")
    labels = frame.columns
    names = list(map(str, labels))
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f'{count} columns are named "{name}": give each its own name.')

    def column(place: int) -> pa.Array:
        series = frame.get_column(labels[place])
        try:
            return _plain(series.to_arrow())
        except ARROW_REFUSALS:
            return _to_arrow(np.asarray(series.to_native()))

    return Source(names, all(isinstance(label, str) for label in labels), column)


def _to_arrow(values: Any) -> pa.Array:
    try:
        return _plain(pa.array(values, from_pandas=True))
    except ARROW_REFUSALS:  # A mix of types, which only text can hold.
        missing = [value is None or str(value) in ("nan", "<NA>", "NaT") for value in values]
        return pa.array(list(map(str, values)), mask=np.array(missing))


def _plain(values: Any) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = _plain(values.dictionary).take(values.indices)
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def stored_kind(values: pa.Array) -> str | None:
    """Return "number", "date" or "text" from the column's type; None if it is none of them."""
    types, dtype = pa.types, values.type
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "date"
    if types.is_primitive(dtype) or types.is_decimal(dtype):
        return None if types.is_interval(dtype) else "number"
    texts = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return "text" if dtype in texts else None


def as_text(values: pa.Array) -> pa.Array:
    """Return the values as text without padding; blanks are missing."""
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    text = pc.utf8_trim_whitespace(values.cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def as_numbers(values: pa.Array, kind: str) -> FloatArray:
    """Return numbers, with NaN for missing. Dates become seconds since 1970, in UTC."""
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    stored = stored_kind(values)
    if stored == "text":
        values = as_text(values).cast(pa.timestamp("us") if kind == "date" else pa.float64())
    elif stored != kind:
        raise pa.ArrowInvalid(f"its type is {values.type}")
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    per_second = _PER_SECOND.get(getattr(values.type, "unit", "s"), 1.0)
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.int64() if values.type.bit_width == 64 else pa.int32())
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / per_second
