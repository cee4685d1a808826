"""A model that maps a table into a learned space, and knows how far to trust its answers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nearkin._model.explanation import Explanation
from nearkin._model.model import EVERY_QUERY, Model, Queries, Reader, one_or_list
from nearkin._model.references import Search
from nearkin._model.sets.merged import MergedSet
from nearkin._model.space import Space
from nearkin._model.table.rows import Rows
from nearkin._model.trust.extents import Extents
from nearkin._model.trust.gaps import Gaps
from nearkin._model.trust.leaks import Leak
from nearkin._model.voting.ballots import Ballots
from nearkin._search.results import padded_with_nearest
from nearkin._tables import Schema, number_duplicates
from nearkin._tables.encoding import changes
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours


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
    """Its table of rows holds their cells, and its searcher their points in the space."""

    schema: Schema
    space: Space
    column_weights: dict[str, float]
    #: A `SetCalibration` for classes, or an `IntervalCalibration` for numbers.
    calibration: Any
    #: A query is *far* if its nearest row is beyond this, if it holds a number out of range, or
    #: if it has an unusual gap.
    far_distance: float
    tuning: TuningResult
    #: Whether queries that lack heavy columns are calibrated apart. Older files were not.
    minds_gaps: bool = False
    #: Worked out when first needed, and then kept in step with the rows.
    extents: Extents = field(default_factory=Extents)

    @cached_property
    def cells(self) -> Matrix:
        return self.cells_of(None)

    @property
    def n_searchable(self) -> int:
        return self.references.n_voters

    @property
    def params(self) -> dict[str, Any]:
        return self.tuning.params

    @cached_property
    def n_duplicates(self) -> int:
        """How many training rows repeat an earlier one."""
        if isinstance(self.references, MergedSet):
            return self.n_rows - len(self.references.searcher)
        return self.n_rows - int(number_duplicates(self.cells).max()) - 1

    def sets(self, X: Any, coverage: float, **filters: Any) -> Any:
        """Return conformal sets as booleans (query, class), or a list with one for each output."""

        def read(model: Self, ballots: Ballots) -> list[Array]:
            means = self._targets.split(self.means(ballots))
            nearest = ballots.nearest

            def sets(calibration: Any, some: Any) -> list[Array]:
                outputs = enumerate(means)
                return [
                    calibration.sets(at, s[:, some], nearest[some], coverage) for at, s in outputs
                ]

            return self._calibrated(ballots, sets)

        return one_or_list(self.count(X, read, filters))

    def intervals(self, X: Any, coverage: float, **filters: Any) -> FloatArray:
        """Return conformal intervals as (query, 2) or (query, output, 2)."""
        return self.count(X, partial(type(self)._intervals, coverage=coverage), filters)[0]

    def explain(
        self, X: Any, *, probabilities: bool = False, coverage: float | None = None, **filters: Any
    ) -> Explanation:
        """Also say which queries are far and, given a `coverage`, add a regression's intervals."""
        queries = self._queries(X, filters)
        uncertainty: Reader | None = type(self)._probabilities if probabilities else None
        if coverage is not None:
            uncertainty = partial(type(self)._intervals, coverage=coverage)
        why = self._explain(queries, uncertainty)
        far = why.distances[:, 0] > self.far_distance
        if queries.cells is not None:
            far |= self.extents.are_outside(queries.cells, self.rows, self.schema)
            far |= self.minds_gaps and self._gaps.are_unusual(queries.cells)
        heaviest_first = sorted(self.column_weights.items(), key=lambda item: -item[1])
        return replace(why, far=far, columns=dict(heaviest_first))

    def extended(self, X: Any, more: Rows) -> Self:
        schema = self.schema.with_categories_of(X, self._estimator_name)
        cells = schema.read(X, self._estimator_name)
        if cells.shape[0] != len(more):
            raise ValueError(f"X has {cells.shape[0]} rows, but y has {len(more)}.")
        if sp.issparse(cells) != self._is_sparse:
            cells = sp.csr_array(cells) if self._is_sparse else cells.toarray()
        space = self._space_for(schema, self._counted_space()).recounted(cells, +1)
        references = self.references.extended(replace(more, cells=cells), space.embed(cells))
        extents = self.extents.with_rows(cells)
        return replace(self, schema=schema, space=space, references=references, extents=extents)

    def _without(self, positions: IntArray) -> Self:
        gone = self.cells_of(positions)
        references = self.references.without(positions)
        rows = references.rows
        schema = self.schema
        space = self._counted_space().recounted(gone, -1)
        lost = self._lost_categories(gone, rows)
        if lost:
            schema, cells = changes.without_categories(schema, rows.cells, lost)
            references = replace(references, rows=rows.with_cells(cells))
            space = self._space_for(schema, space)
        extents = self.extents.without_rows(gone, rows)
        return replace(self, schema=schema, space=space, references=references, extents=extents)

    def compacted(self) -> Self:
        return replace(super().compacted(), space=self.space.compacted(), extents=Extents())

    def _lost_categories(self, gone: Matrix, rest: Rows) -> dict[int, IntArray]:
        """Return the codes that only the rows that have `gone` had, for each column with any."""
        lost = {}
        for at, column in enumerate(self.schema.columns):
            if column.kind == "category":
                codes = np.asarray(gone)[:, at]
                lost[at] = rest.absent(np.asarray(rest.cells)[:, at], codes[codes >= 0])
        return {at: codes.astype(np.intp) for at, codes in lost.items() if len(codes)}

    def _counted_space(self) -> Space:
        """Files of format version 1 and 2 hold no counts, so their first change makes them."""
        return self.space if self.space.is_counted else self.space.recounted(self.cells, +1)

    def _space_for(self, schema: Schema, space: Space) -> Space:
        """Return a space of this model's schema as one for a schema with other categories."""
        if schema is self.schema:
            return space
        return replace(space, features=changes.for_categories(space.features, self.schema, schema))

    def in_original_units(self, rows: IntArray) -> Any:
        """Return the rows that a (query, neighbour) array names, as `Explanation.neighbours`."""
        rows = padded_with_nearest(rows)
        if self._is_sparse:
            return [self.cells_of(each) for each in rows]
        if self.schema.is_matrix:
            return self.cells_of(rows)
        table = self.training_rows(rows)
        names = (column.name for column in self.schema.columns)
        return {name: table[name].to_numpy().reshape(rows.shape) for name in names}

    def _read(self, X: Any) -> Matrix:
        return self.schema.read(X, self._estimator_name)

    @property
    def _estimator_name(self) -> str:
        return "KNeighborsRegressorCV" if self.classes is None else "KNeighborsClassifierCV"

    @property
    def _is_sparse(self) -> bool:
        return bool(sp.issparse(self.rows.cells))

    def cells_of(self, positions: IntArray | None) -> Matrix:
        cells: Matrix = self.rows.cells
        return cells[self.rows.slots(positions)]

    def _points(self, cells: Matrix) -> Matrix:
        return self.space.embed(sp.csr_array(cells) if self._is_sparse else cells)

    def _nearest(self, search: Search, k: int) -> Neighbours:
        found = self.references.nearest(search, k)
        return Neighbours(found.distances, self.rows.positions(found.slots))

    def _ballots(self, queries: Queries, batch: Any, sort: bool) -> Ballots:
        ballots = super()._ballots(queries, batch, sort)
        if queries.cells is None:
            return ballots._replace(cells=self.cells_of(np.arange(self.n_rows)[batch]))
        return ballots._replace(
            cells=queries.cells if batch is EVERY_QUERY else queries.cells[batch]
        )

    def means(self, ballots: Ballots) -> FloatArray:
        """Return the vote's means, (width, query), as the calibration takes them."""
        means = self._targets.means(ballots)
        if not self.undoes_class_weight:
            return means
        return self._targets.unweighted(means, self.references.class_factors)

    @property
    def undoes_class_weight(self) -> bool:
        """Whether class weights move its predictions, and are taken out of its probabilities."""
        return self.references.class_weight is not None and self.calibration.undoes_class_weight

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps(self)

    def _calibrated(self, ballots: Ballots, read: Callable[[Any, Any], list[Array]]) -> list[Array]:
        """Return the arrays that `read` makes of each query with its own calibration.

        `read` takes a calibration and an index of the queries.
        """
        results = read(self.calibration, EVERY_QUERY)
        for some, own in self._gaps.calibrations(ballots.cells) if self.minds_gaps else ():
            for result, part in zip(results, read(own, some), strict=True):
                result[some] = part
        return results

    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        means = self._targets.split(self.means(ballots))

        def probabilities(calibration: Any, some: Any) -> list[FloatArray]:
            return [calibration.smoothing.apply(shares[:, some]).T for shares in means]

        return self._calibrated(ballots, probabilities)

    def _intervals(self, ballots: Ballots, coverage: float) -> list[FloatArray]:
        targets = self._targets
        means = self.means(ballots)
        offered = self._by_query(targets.values[ballots.real_rows], ballots)

        def intervals(calibration: Any, some: Any) -> list[FloatArray]:
            found = calibration.intervals(means[:, some], offered[some], coverage)
            return [found[:, 0] if targets.is_flat else found]

        return self._calibrated(ballots, intervals)
