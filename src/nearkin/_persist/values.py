"""Values to and from JSON, with their arrays kept apart.

JSON's own values stand for themselves. Anything else is an object with one key, its type's name.
"""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._persist.records import RECORDS
from nearkin._types import Array, Matrix

#: How many times its own size a file may unfold to by naming the same arrays again and again.
_MAX_REUSE = 8


class Unsavable(ValueError):
    """A value that the format has no place for."""


class ValueEncoder:
    """Turns values into JSON, and collects their arrays, each once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[tuple[Any, ...], str] = {}
        self._uses: Counter[tuple[Any, ...]] = Counter()

    def encode(self, value: Any, where: str) -> Any:
        """Return `value` as JSON. `where` names it in an error."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value).__name__ == "NAType":  # pandas' missing value
            return None
        for name, record in RECORDS.items():
            if isinstance(value, record.kind):
                return {name: self.fields(record.taken_apart(value))}
        if isinstance(value, list | range):
            return [self.encode(item, where) for item in value]
        if type(value) is tuple:
            return {"tuple": self.encode(list(value), where)}
        if isinstance(value, dict):
            return {"dict": self.encode([list(item) for item in value.items()], where)}
        if isinstance(value, pa.Table):
            columns = [self._column(column.combine_chunks(), where) for column in value.columns]
            return {"table": {"names": value.column_names, "columns": columns}}
        if sp.issparse(value):
            return self._sparse(value.tocsr())
        if hasattr(value, "__array__") and not callable(value):
            return self._array(np.asanyarray(value), where)
        what = "a function" if callable(value) else f"a {type(value).__name__}"
        raise Unsavable(
            f"cannot save {where}: it holds {what}, and a model file holds only data. Use a "
            "built-in choice, or pickle the model if its readers trust you"
        )

    def fields(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value, name) for name, value in values.items()}

    def _array(self, array: Array, where: str) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            parts = {"data": array.data, "mask": np.ma.getmaskarray(array)}
            return {"masked": self.fields(parts)}
        if array.dtype.kind in "OT":
            items = array.ravel().tolist()
            if items and all(item is None or isinstance(item, str) for item in items):
                stored = self._column(pa.array(items, pa.large_string()), where)
            else:
                stored = self.encode(items, where)
            return {"objects": {"items": stored, "shape": list(array.shape)}}
        place = (array.ctypes.data, array.shape, array.strides, array.dtype.str)
        self._uses[place] += 1
        name = self._names.setdefault(
            (place, self._uses[place] // _MAX_REUSE), f"array{len(self._names)}"
        )
        self.arrays.setdefault(name, array)
        return {"array": name}

    def _column(self, column: pa.Array, where: str) -> Any:
        missing = column.is_null().to_numpy(zero_copy_only=False)
        if column.type not in (pa.string(), pa.large_string()):
            values = column.to_numpy(zero_copy_only=False)
            return {"values": self.fields({"values": values, "missing": missing})}
        encoded = pc.cast(column, pa.large_string()).fill_null("").dictionary_encode()
        _, starts, text = encoded.dictionary.buffers()
        starts = np.frombuffer(starts, np.int64)[: len(encoded.dictionary) + 1]
        parts = {
            "utf8": np.frombuffer(text or b"", np.uint8)[: starts[-1]],
            "starts": starts,
            "codes": np.where(missing, -1, encoded.indices.to_numpy()),
        }
        return {"texts": self.fields(parts)}

    def _sparse(self, matrix: Matrix) -> Any:
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        return {"sparse": self.fields(parts | {"is_matrix": isinstance(matrix, sp.spmatrix)})}


class Decoder:
    """Turns JSON and the arrays of a file of `size` bytes back into values."""

    def __init__(self, arrays: dict[str, Array], size: int, records: dict[str, Any]) -> None:
        self._arrays = arrays
        self._bytes_left = _MAX_REUSE * size
        self._builders = _BUILDERS | records

    def decode(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self.decode(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        if kind == "array":
            self._bytes_left -= self._arrays[content].nbytes
            if self._bytes_left < 0:
                raise ValueError("it uses its arrays too many times")
            return self._arrays[content]
        if kind in _WRAPPERS:
            return _WRAPPERS[kind](self.decode(content))
        if kind not in self._builders:
            raise ValueError(f"it holds a value of the unknown type {kind!r}")
        return self._builders[kind](**self.fields(content))

    def fields(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in stored.items()}


def _objects(items: Any, shape: list[int]) -> Array:
    if isinstance(items, pa.DictionaryArray):  # equal texts share one object
        words = np.append(items.dictionary.to_numpy(zero_copy_only=False), np.array(None))
        return words[items.indices.fill_null(-1).to_numpy()].reshape(shape)
    return np.fromiter(items, object, len(items)).reshape(shape)


def _texts(utf8: Array, starts: Array, codes: Array) -> pa.DictionaryArray:
    buffers = (pa.py_buffer(part) for part in (starts.astype(np.int64), utf8))
    words = pa.LargeStringArray.from_buffers(len(starts) - 1, *buffers)
    words.validate(full=True)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), words)


def _table(names: list[str], columns: list[pa.Array]) -> pa.Table:
    """Texts stay dictionary-encoded, since spelling them out could far outgrow the file."""
    if not all(isinstance(column, pa.Array) for column in columns):
        raise ValueError("a table's column is not a column")
    return pa.table(columns, names=names)


def _sparse(data: Array, indices: Array, indptr: Array, shape: Any, is_matrix: bool) -> Matrix:
    if len(indptr) != shape[0] + 1 or {indices.dtype.kind, indptr.dtype.kind} != {"i"}:
        raise ValueError("a sparse matrix does not fit its shape")
    matrix = (sp.csr_matrix if is_matrix else sp.csr_array)((data, indices, indptr), shape)
    matrix.check_format(full_check=True)
    if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this when nothing is stored
        raise ValueError("a sparse matrix has its rows out of order")
    return matrix


_WRAPPERS: dict[str, Any] = {"float": float, "tuple": tuple, "dict": dict}
_BUILDERS: dict[str, Any] = {
    "masked": lambda data, mask: np.ma.MaskedArray(data, mask),
    "objects": _objects,
    "texts": _texts,
    "values": lambda values, missing: pa.array(values, mask=missing),
    "table": _table,
    "sparse": _sparse,
}
