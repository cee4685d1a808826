"""A model that searches its training rows just as they were given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._model.model import EVERY_QUERY, Model, Queries
from nearkin._model.references import Search
from nearkin._model.table.rows import Rows
from nearkin._model.voting.ballots import Ballots
from nearkin._types import FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

if TYPE_CHECKING:
    from nearkin._tables import Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainModel(Model):
    """Every training row is a reference row, and its cells are its point."""

    #: The names of the columns, if the rows came from a table.
    names: list[str] | None = None

    @cached_property
    def schema(self) -> "Schema":
        from nearkin._tables import Column, Schema  # Only a table needs Arrow.
        from nearkin._tables.columns import unnamed

        searcher = self.references.searcher
        names = self.names or list(map(unnamed, range(searcher.n_columns)))
        columns = [Column(name, "number", place, []) for place, name in enumerate(names)]
        named = self.names is not None
        return Schema(columns, {}, names, named, is_matrix=not named or searcher.is_sparse)

    @property
    def cells(self) -> Matrix:
        return self.references.searcher.rows

    @property
    def column_weights(self) -> dict[str, float]:
        names = self.schema.names
        given = self.references.searcher.params.get("w")
        weights = np.ones(len(names)) if given is None else np.asarray(given, np.float64)
        return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))

    @property
    def params(self) -> dict[str, Any]:
        metric = self.references.searcher.metric
        return {"n_neighbors": self.vote.k, "metric": metric, "weights": self.vote.weights}

    def within(
        self, X: Any, radius: Any, sort: bool, distances: bool = True, **filters: Any
    ) -> Neighbourhoods:
        """Return the training rows within `radius`: in order, or with `sort` nearest first."""
        cells, _, where = self._queries(X, filters)
        return self.references.searcher.within(
            cells, radius, self.n_jobs, sort=sort, where=where, distances=distances
        )

    def extended(self, X: Any, more: Rows) -> Self:
        return replace(self, references=self.references.extended(more, self._read(X)))

    def cells_of(self, positions: IntArray) -> Matrix:
        return self.references.searcher.take(positions)

    def _read(self, X: Any) -> Matrix:
        is_matrix = isinstance(X, np.ndarray) or sp.issparse(X)
        return X if is_matrix else self.schema.read(X)

    def _points(self, cells: Matrix) -> Matrix:
        return cells

    def _search(self, queries: Queries, batch: Any) -> Search:
        if batch is EVERY_QUERY:  # A searcher, too, takes None for its own rows.
            return Search(queries.cells, queries.where, self.n_jobs)
        return super()._search(queries, batch)

    def _nearest(self, search: Search, k: int) -> Neighbours:
        """Rows that have no vote are found too."""
        return self.references.searcher.nearest(search.points, k, self.n_jobs, where=search.where)

    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        return self._targets.shares(ballots)
