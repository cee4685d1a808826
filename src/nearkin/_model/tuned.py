"""A model that maps a table into a learned space, and knows how far to trust its answers."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nearkin._model.ballots import Ballots
from nearkin._model.explanation import Explanation
from nearkin._model.leaks import Leak
from nearkin._model.model import Model, Queries, Reader, one_or_list
from nearkin._model.references import ReferenceSet
from nearkin._model.row_weights import row_weights
from nearkin._model.space import Space
from nearkin._model.voters import choose_voters, renumbered, with_new_rows
from nearkin._search import Filter
from nearkin._tables import Schema, changes, join_cells, number_duplicates
from nearkin._types import Array, FloatArray, IntArray, Matrix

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
    leaks: list[Leak]


@dataclass(frozen=True, eq=False, kw_only=True)
class TunedModel(Model):
    """The reference set holds the points of the rows that vote."""

    schema: Schema
    cells: Matrix
    space: Space
    column_weights: dict[str, float]
    #: A number for each training row, which identical rows share; and whether those vote once.
    duplicates: IntArray
    merges_duplicates: bool
    #: The training row that each reference row stands for.
    voter_rows: IntArray
    #: A `SetCalibration` for classes, or an `IntervalCalibration` for numbers.
    calibration: Any
    #: A query is *far* if its nearest row is beyond this, or if it holds a number out of range.
    far_distance: float
    tuning: TuningResult

    @property
    def params(self) -> dict[str, Any]:
        return self.tuning.params

    @property
    def n_duplicates(self) -> int:
        """How many training rows repeat an earlier one."""
        return self.n_rows - int(self.duplicates.max()) - 1

    def sets(self, X: Any, coverage: float, **filters: Any) -> Any:
        """Return conformal sets as booleans (query, class), or a list with one for each output."""

        def read(model: Self, ballots: Ballots) -> list[Array]:
            outputs = enumerate(model._class_means(ballots))
            return [self.calibration.sets(*each, ballots.nearest, coverage) for each in outputs]

        return one_or_list(self.count(X, read, filters))

    def intervals(self, X: Any, coverage: float, **filters: Any) -> FloatArray:
        """Return conformal intervals as (query, 2) or (query, output, 2)."""
        return self.count(X, partial(type(self)._intervals, coverage=coverage), filters)[0]

    def explain(
        self, X: Any, *, probabilities: bool = False, coverage: float | None = None, **filters: Any
    ) -> Explanation:
        """Also say which queries are far and, given a `coverage`, add a regression's intervals."""
        model, queries = self._queries(X, filters)
        uncertainty: Reader | None = type(self)._probabilities if probabilities else None
        if coverage is not None:
            uncertainty = partial(type(self)._intervals, coverage=coverage)
        why = model._explain(queries, uncertainty)
        far = why.distances[:, 0] > self.far_distance
        if (
            queries.cells is not None
            and self._limits is not None
            and not sp.issparse(queries.cells)
        ):
            numbers = np.asarray(queries.cells)
            far |= ((numbers < self._limits[0]) | (numbers > self._limits[1])).any(axis=1)
        heaviest_first = sorted(self.column_weights.items(), key=lambda item: -item[1])
        return replace(why, far=far, columns=dict(heaviest_first))

    def with_duplicates_apart(self) -> Self:
        if not (self.merges_duplicates and self.n_duplicates):
            return self
        return replace(self, merges_duplicates=False)._with_voters(self.voter_rows)

    def in_original_units(self, rows: IntArray) -> Any:
        """Return the rows that a (query, neighbour) array names, as `Explanation.neighbours`."""
        rows = np.where(rows < 0, rows[:, :1], rows)
        if sp.issparse(self.cells):
            return [self.cells[each] for each in rows]
        if self.schema.is_matrix:
            return self.cells[rows]
        table = self.training_rows(rows)
        names = (column.name for column in self.schema.columns)
        return {name: table[name].to_numpy().reshape(rows.shape) for name in names}

    def _read(self, X: Any) -> Matrix:
        return self.schema.read(X, self._estimator_name)

    @property
    def _estimator_name(self) -> str:
        return "KNeighborsRegressorCV" if self.classes is None else "KNeighborsClassifierCV"

    def _points(self, cells: Matrix) -> Matrix:
        return self.space.embed(sp.csr_array(cells) if sp.issparse(self.cells) else cells)

    def _training_row_numbers(self, references: IntArray) -> IntArray:
        return np.where(references < 0, -1, self.voter_rows[references])

    @property
    def _identities(self) -> IntArray:
        """A number for each training row, shared by the rows that vote once between them."""
        return self.duplicates if self.merges_duplicates else np.arange(self.n_rows)

    def _batch(self, queries: Queries, batch: Any) -> tuple[Matrix, Filter | None]:
        cells, n_queries, where = queries
        points = self._points((self.cells if cells is None else cells)[batch])
        if cells is not None and where is None:
            return points, None
        where, identities = (where or Filter()).take(batch), self._identities
        if cells is None and where.groups is None:
            where = replace(where, groups=identities, query_groups=identities[batch])
        elif cells is None:
            where = where.without_own(np.arange(n_queries)[batch], n_queries)
        if where.exclude is not None:  # To bar a row is to bar those that it votes with.
            members = sp.csr_array((np.ones(self.n_rows), identities, np.arange(self.n_rows + 1)))
            barred = sp.csr_array(where.exclude @ members @ members[self.voter_rows].T)
            where = replace(where, exclude=barred.sorted_indices())
        by_row = {"allowed": where.allowed, "groups": where.groups}
        by_voter: Any = {name: v[self.voter_rows] for name, v in by_row.items() if v is not None}
        return points, replace(where, **by_voter)

    def _most_left_out(self) -> int:
        return int(np.bincount(self._identities[self.voter_rows]).max())

    def _under(self, where: Filter) -> Self:
        keys = [key for key in (where.allowed, where.groups) if key is not None]
        if not (keys and self.merges_duplicates and self.n_duplicates):
            return self
        finer = number_duplicates(np.column_stack([self.duplicates, *keys]))
        if finer.max() == self.duplicates.max():
            return self
        # Identical rows that the filter tells apart need voters of their own.
        return self._with_voters(self.voter_rows, finer)

    def _with_rows_added(self, X: Any) -> Self:
        model = self._with_schema(self.schema.with_categories_of(X, self._estimator_name))
        more, n_targets = model._read(X), len(self.targets.values) if self.targets else 0
        if more.shape[0] != n_targets - self.n_rows:
            raise ValueError(f"X has {more.shape[0]} rows, but y has {n_targets - self.n_rows}.")
        if sp.issparse(self.cells):
            cells = sp.vstack([self.cells, sp.csr_array(more)], "csr")
        else:
            cells = join_cells([self.cells, more.toarray() if sp.issparse(more) else more])
        duplicates = with_new_rows(self.duplicates, cells, self.n_rows)
        return replace(model, cells=cells, duplicates=duplicates)._with_voters(self.voter_rows)

    def _with_rows_removed(self, rows: IntArray) -> Self:
        kept = np.delete(np.arange(self.n_rows), rows)
        new_numbers = np.full(self.n_rows, -1)
        new_numbers[kept] = np.arange(len(kept))
        cells = self.cells[kept]
        space = replace(
            self.space, features=changes.without_absent_texts(self.space.features, cells)
        )
        model = replace(
            self, cells=cells, duplicates=renumbered(self.duplicates[kept]), space=space
        )
        model = model._with_schema(changes.without_absent_categories(self.schema, cells))
        return model._with_voters(new_numbers[self.voter_rows])

    def _with_schema(self, schema: Schema) -> Self:
        features = changes.for_categories(self.space.features, self.schema, schema)
        return replace(self, schema=schema, space=replace(self.space, features=features))

    def _with_voters(self, present: IntArray, identities: IntArray | None = None) -> Self:
        """Choose the voters again. `present` holds the training row of each point, or -1.

        The points stay where they are, up to the first that would be out of order.
        """
        assert self.targets is not None
        identities = self._identities if identities is None else identities
        rows, weights = choose_voters(identities, self.targets.values, self.sample_weights)
        weights = row_weights(self.targets.take(rows), weights, self.class_weight)
        if weights is not None:
            rows, weights = rows[weights > 0], weights[weights > 0]
        # A point can go on standing for any row that is identical to its own.
        wanted = self.duplicates[rows]
        held = np.where(present < 0, -1, self.duplicates[present])
        kept = np.flatnonzero(held >= 0)[: len(rows)]
        kept = kept[: np.append(held[kept] == wanted[: len(kept)], False).argmin()]
        searcher, new_rows = self.references.searcher, rows[len(kept) :]
        if len(new_rows):
            searcher = searcher.extended(self._points(self.cells[new_rows]))
        if len(kept) < len(held):
            searcher = searcher.without(np.delete(np.arange(len(held)), kept))
        references = ReferenceSet(searcher, self.targets.take(rows), weights)
        return replace(self, references=references, voter_rows=rows)

    def _class_means(self, ballots: Ballots) -> list[FloatArray]:
        return self._voter_targets.split(self._voter_targets.means(ballots))

    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        return [self.calibration.smoothing.apply(each).T for each in self._class_means(ballots)]

    def _intervals(self, ballots: Ballots, coverage: float) -> list[FloatArray]:
        targets = self._voter_targets
        offered = self._by_query(targets.values[ballots.real_rows], ballots)
        intervals = self.calibration.intervals(targets.means(ballots), offered, coverage)
        return [intervals[:, 0] if targets.is_flat else intervals]

    @cached_property
    def _limits(self) -> FloatArray | None:
        """(low or high, column). Categories, and numbers that never varied, have no limits."""
        if sp.issparse(self.cells) or self.cells.shape[1] > MAX_RANGED_COLUMNS:
            return None
        cells, kinds = np.asarray(self.cells), [column.kind for column in self.schema.columns]
        low, high = (edge.reduce(cells).astype(np.float64) for edge in (np.fmin, np.fmax))
        ranged = np.isin(kinds, ("number", "date")) & (high > low)
        margin = np.where(ranged, RANGE_MARGIN * (high - low), np.inf)
        return np.array([low - margin, high + margin])
