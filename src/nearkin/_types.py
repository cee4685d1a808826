"""Names for the arrays that pass between packages."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
BoolArray: TypeAlias = NDArray[np.bool_]
FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.intp]
#: A two-dimensional NumPy array or a SciPy sparse matrix.
Matrix: TypeAlias = Any


class Neighbours(NamedTuple):
    """The k nearest training rows of each query, sorted by (distance, row)."""

    distances: FloatArray
    rows: IntArray


class Neighbourhoods(NamedTuple):
    """The training rows within a radius: query i owns ``starts[i]:starts[i + 1]``."""

    distances: FloatArray
    rows: IntArray
    starts: IntArray
