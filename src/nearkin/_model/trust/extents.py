"""Tell the queries that hold a number far outside its column's range in training."""

import numpy as np
import scipy.sparse as sp

from nearkin._model.table.rows import Rows
from nearkin._tables import Schema
from nearkin._types import BoolArray, FloatArray, Matrix

# A number is out of range once it lies this many training ranges outside that range.
RANGE_MARGIN = 3.0
# In a wider table, some column or other would too often be out of range by chance.
MAX_RANGED_COLUMNS = 100


class Extents:
    """The least and the greatest value of each column, found when they are first needed."""

    def __init__(self, ends: FloatArray | None = None) -> None:
        #: (low or high, column), with NaN for a column that does not hold numbers.
        self._ends = ends

    def are_outside(self, queries: Matrix, rows: Rows, schema: Schema) -> BoolArray:
        """Say which queries are out of range. Numbers that never varied have no range."""
        cells: Matrix = rows.cells
        if sp.issparse(cells) or sp.issparse(queries) or cells.shape[1] > MAX_RANGED_COLUMNS:
            return np.zeros(queries.shape[0], bool)
        if self._ends is None:
            is_numeric = [column.is_numeric for column in schema.columns]
            self._ends = np.where(is_numeric, _ends_of(np.asarray(cells)[rows.slots()]), np.nan)
        low, high = self._ends
        margin = np.where(high > low, RANGE_MARGIN * (high - low), np.inf)
        numbers = np.asarray(queries)
        return ((numbers < low - margin) | (numbers > high + margin)).any(axis=1)

    def with_rows(self, cells: Matrix) -> "Extents":
        """Return the ranges of a table that has gained these rows."""
        if self._ends is None:
            return Extents()
        low, high = self._ends
        numbers = np.asarray(cells)
        is_within = not ((numbers < low) | (numbers > high)).any()
        return self if is_within else Extents()

    def without_rows(self, gone: Matrix, rest: Rows) -> "Extents":
        """Return the ranges of the `rest` of a table, which has lost some rows."""
        if self._ends is None:
            return Extents()
        held_an_end = (np.asarray(gone)[:, None] == self._ends).any(axis=0)
        for side, column in np.argwhere(held_an_end):
            if len(rest.absent(np.asarray(rest.cells)[:, column], self._ends[side, [column]])):
                return Extents()
        return self


def _ends_of(cells: FloatArray) -> FloatArray:
    """A column with no value gets a range that holds nothing, from infinity to minus infinity."""
    low, high = (edge.reduce(cells).astype(np.float64) for edge in (np.fmin, np.fmax))
    return np.array([np.fmin(low, np.inf), np.fmax(high, -np.inf)])
