"""Bring whatever users pass as X to one of two forms: a numeric matrix, or columns."""

import sys
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._tables.arrow import ARROW_REFUSALS, as_vectors, element_names, simplified
from nearkin._tables.columns import Column, unnamed
from nearkin._tables.spelling.spellings import Values
from nearkin._types import Matrix

#: Up to this many rows of a frame are read as Python objects, which spares each column several
#: calls into Arrow: the cost of a call against the cost of a cell.
FEW_ROWS = 16


class Input(NamedTuple):
    """The user's X, whose columns are converted only when asked for."""

    names: list[str]
    #: Whether the names are strings of the user's own.
    named: bool
    n_rows: int
    column: Callable[[int], Values]
    #: All of X, if it is an array of numbers or a sparse matrix.
    matrix: Matrix | None = None
    #: Each column as a list, if there are few rows.
    lists: list[list[Any]] | None = None
    #: What a table from `nearkin.read` says of its columns, by name.
    described: dict[str, Column] = {}  # noqa: RUF012

    def with_vectors_split(self, among: Collection[str | None]) -> "Input":
        """Return the input with a column for each element of the vectors `among` its columns."""
        names: list[str] = []
        getters: list[Any] = []
        for place, name in enumerate(self.names):
            values = self.column(place) if name in among else None
            if values is not None and (vectors := as_vectors(values)) is not None:
                names += element_names(name, vectors.shape[1])
                getters += map(pa.array, vectors.T)
            else:
                names.append(name)
                getters.append(place if values is None else values)

        def column(place: int) -> Values:
            found = getters[place]
            return self.column(found) if isinstance(found, int) else found

        return self._replace(names=_distinct(names), column=column, lists=None)


def open_input(X: Any) -> Input:
    """Wrap a data frame, array, nested list or sparse matrix."""
    if isinstance(X, pa.Table):
        described = {f.name: column for f in X.schema if (column := Column.from_field(f))}
        table = _frame(X.column_names, len(X), lambda at: simplified(X[at], X.field(at)))
        return table._replace(described=described)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame):
        table = _frame(X.columns.tolist(), len(X), lambda at: _to_arrow(X.iloc[:, at]))
        if len(X) == 1:  # This takes a third of the time.
            return table._replace(lists=[[value] for value in X.iloc[0].tolist()])
        return table._replace(lists=X.to_numpy(object).T.tolist() if len(X) <= FEW_ROWS else None)
    if not isinstance(X, np.ndarray) and not sp.issparse(X):
        import narwhals.stable.v2 as nw

        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            table = _frame(frame.columns, len(frame), lambda at: _to_arrow(frame[:, at].to_arrow()))
            is_few = len(frame) <= FEW_ROWS
            lists = list(map(list, zip(*frame.rows(), strict=True))) if is_few else None
            return table._replace(lists=lists)
    return _array(X)


def _frame(labels: list[Any], n_rows: int, column: Callable[[int], Values]) -> Input:
    if not labels or not n_rows:
        shape = (n_rows, len(labels))
        raise ValueError(f"X has shape {shape}: it needs at least one row and one column.")
    names = list(map(str, labels))
    return Input(_distinct(names), names == labels, n_rows, column)


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f'{count} columns are named "{name}": give each its own name.')
    return names


def _array(X: Any) -> Input:
    is_ordinary = type(X) in (np.ndarray, np.memmap) or sp.issparse(X)
    if not (is_ordinary and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "fiub"):
        from sklearn.utils import check_array

        if isinstance(X, list | tuple) and np.asarray(X[:1]).dtype.kind in "UO":
            X = np.array(X, object)  # NumPy would spell the numbers of a mixed row as text.
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if sp.issparse(X):
        rows = sp.csr_array(X, dtype=np.result_type(X.dtype, np.float32), copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
    else:
        rows = np.asarray(X)
    names = list(map(unnamed, range(rows.shape[1])))
    matrix = rows if rows.dtype.kind in "fiub" else None
    return Input(names, False, rows.shape[0], lambda place: _to_arrow(rows[:, place]), matrix)


def _to_arrow(values: Any) -> Values:
    try:
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        return simplified(values if is_arrow else pa.array(values, from_pandas=True))
    except ARROW_REFUSALS:
        if not isinstance(values, np.ndarray):  # such as pandas' sparse columns
            return _to_arrow(np.asarray(values))
        # A mix of types, which only text can hold.
        missing = [value is None or str(value) in ("nan", "<NA>", "NaT") for value in values]
        return pa.array(list(map(str, values)), mask=np.array(missing))
