"""A model that maps a table into a learned space, and knows how far to trust its answers."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._model.ballots import Ballots
from nearkin._model.explanation import Explanation
from nearkin._model.model import Model, Reader, one_or_list
from nearkin._model.space import Space
from nearkin._search import Filter
from nearkin._tables import Schema
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Matrix

# A number is out of range once it lies this many training ranges outside that range.
RANGE_MARGIN = 3.0
# In a wider table, some column or other would too often be out of range by chance.
MAX_RANGED_COLUMNS = 100


class KCurve(NamedTuple):
    """The mean score over the splits against k, with the winner's other settings."""

    n_neighbors: IntArray
    score: FloatArray
    std: FloatArray


class TuningResult(NamedTuple):
    """What the search for settings found. Predictions read none of it."""

    params: dict[str, Any]
    score: float
    scoring: str
    n_splits: int
    #: Every candidate's scores, as in scikit-learn's `cv_results_`, and the winner's place.
    results: dict[str, Any]
    best_index: int
    k_curve: KCurve
    #: The seed of its random choices, which a refit uses again.
    seed: int
    #: Whether identical rows may vote once between them.
    merges_duplicates: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class TunedModel(Model):
    """The reference set holds the points of the rows that vote."""

    schema: Schema
    cells: Matrix
    space: Space
    column_weights: dict[str, float]
    #: A number for each training row. Rows that share one are duplicates, and vote once.
    identities: IntArray
    #: How many rows repeat an earlier one, whether or not they vote again.
    n_duplicates: int
    #: The training row that each reference row stands for.
    voter_rows: IntArray
    #: A `SetCalibration` for classes, or an `IntervalCalibration` for numbers.
    calibration: Any
    #: A query is *far* if its nearest row is beyond this distance, or if it holds a number outside
    #: the `limits`, which are (low or high, column), and empty if they are not checked.
    far_distance: float
    limits: FloatArray
    tuning: TuningResult

    @property
    def params(self) -> dict[str, Any]:
        return self.tuning.params

    def sets(self, X: Any, coverage: float) -> Any:
        """Return conformal sets as booleans (query, class), or a list with one for each output."""

        def read(ballots: Ballots) -> list[Array]:
            outputs = enumerate(self._class_means(ballots))
            return [self.calibration.sets(*each, ballots.nearest, coverage) for each in outputs]

        return one_or_list(self.count(X, read))

    def intervals(self, X: Any, coverage: float) -> FloatArray:
        """Return conformal intervals as (query, 2) or (query, output, 2)."""
        return self.count(X, partial(self._intervals, coverage))[0]

    def explain(
        self, X: Any, *, probabilities: bool = False, coverage: float | None = None
    ) -> Explanation:
        """Also say which queries are far and, given a `coverage`, add a regression's intervals."""
        cells = self._cells(X)
        uncertainty: Reader | None = self._probabilities if probabilities else None
        if coverage is not None:
            uncertainty = partial(self._intervals, coverage)
        why = self._explain(cells, uncertainty)
        far = why.distances[:, 0] > self.far_distance
        far |= self._out_of_range(self.cells if cells is None else cells)
        heaviest_first = sorted(self.column_weights.items(), key=lambda item: -item[1])
        return replace(why, far=far, columns=dict(heaviest_first))

    def in_original_units(self, rows: IntArray) -> Any:
        """Return the rows that a (query, neighbour) array names, as `Explanation.neighbours`."""
        if sp.issparse(self.cells):
            return [self.cells[each] for each in rows]
        if self.schema.is_matrix:
            return self.cells[rows]
        table = self.training_rows(rows)
        names = (column.name for column in self.schema.columns)
        return {name: table[name].to_numpy().reshape(rows.shape) for name in names}

    def _read(self, X: Any) -> Matrix:
        owner = "KNeighborsRegressorCV" if self.classes is None else "KNeighborsClassifierCV"
        return self.schema.read(X, owner)

    def _points(self, cells: Matrix) -> Matrix:
        return self.space.embed(sp.csr_array(cells) if sp.issparse(self.cells) else cells)

    def _training_row_numbers(self, references: IntArray) -> IntArray:
        return self.voter_rows[references]

    def _training_queries(self, batch: Any) -> tuple[Matrix, Filter]:
        others = Filter(
            groups=self.identities[self.voter_rows], query_groups=self.identities[batch]
        )
        return self._points(self.cells[batch]), others

    def _most_left_out(self) -> int:
        return int(np.bincount(self.identities[self.voter_rows]).max())

    def _class_means(self, ballots: Ballots) -> list[FloatArray]:
        return self._voter_targets.split(self._voter_targets.means(ballots))

    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        return [self.calibration.smoothing.apply(each).T for each in self._class_means(ballots)]

    def _intervals(self, coverage: float, ballots: Ballots) -> list[FloatArray]:
        targets = self._voter_targets
        offered = self._by_query(targets.values[ballots.rows], ballots)
        intervals = self.calibration.intervals(targets.means(ballots), offered, coverage)
        return [intervals[:, 0] if targets.is_flat else intervals]

    def _out_of_range(self, cells: Matrix) -> BoolArray:
        if not self.limits.size or sp.issparse(cells):
            return np.zeros(cells.shape[0], bool)
        return ((cells < self.limits[0]) | (cells > self.limits[1])).any(axis=1)


def usual_limits(cells: Matrix, schema: Schema) -> Array:
    """Return the `limits` of a `TunedModel`. Text, and numbers that never varied, have none."""
    if sp.issparse(cells) or cells.shape[1] > MAX_RANGED_COLUMNS:
        return np.empty((2, 0))
    low, high = (edge.reduce(cells).astype(np.float64) for edge in (np.fmin, np.fmax))
    ranged = np.array([column.kind != "text" for column in schema.columns]) & (high > low)
    margin = np.where(ranged, RANGE_MARGIN * (high - low), np.inf)
    return np.array([low - margin, high + margin])
