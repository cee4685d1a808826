"""Names for the arrays and records that pass between packages."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.intp]
#: A two-dimensional NumPy array or a SciPy sparse matrix.
type Matrix = Any


class PicklesFields:
    """A dataclass whose pickle holds its fields, and none of its cached properties.

    Another thread may be filling a cache at that moment, and a cache may hold removed rows.
    """

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Neighbours(NamedTuple):
    """The k nearest training rows of each query, sorted by (distance, row)."""

    distances: FloatArray
    rows: IntArray


class Neighbourhoods(NamedTuple):
    """The training rows within a radius: query i owns ``starts[i]:starts[i + 1]``."""

    distances: FloatArray
    rows: IntArray
    starts: IntArray
