"""A model that searches its training rows just as they were given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._model.ballots import Ballots
from nearkin._model.model import EVERY_QUERY, Model, Queries
from nearkin._model.references import ReferenceSet
from nearkin._model.row_weights import row_weights
from nearkin._search import Filter, Searcher
from nearkin._types import FloatArray, IntArray, Matrix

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

        searcher = self.references.searcher
        names = self.names or [f"x{place}" for place in range(searcher.n_columns)]
        columns = [Column(name, "number", place, []) for place, name in enumerate(names)]
        named = self.names is not None
        return Schema(columns, {}, names, named, is_matrix=not named or searcher.is_sparse)

    @property
    def cells(self) -> Matrix:
        return self.references.searcher.rows

    @property
    def n_rows(self) -> int:
        return self.n_searchable

    @property
    def column_weights(self) -> dict[str, float]:
        names, given = self.schema.names, self.references.searcher.params.get("w")
        weights = np.ones(len(names)) if given is None else np.asarray(given, np.float64)
        return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))

    @property
    def params(self) -> dict[str, Any]:
        metric = self.references.searcher.metric
        return {"n_neighbors": self.vote.k, "metric": metric, "weights": self.vote.weights}

    def _cells_of(self, rows: IntArray) -> Matrix:
        return self.references.searcher.take(rows)

    def _with_rows_added(self, X: Any) -> Self:
        return self._searching(self.references.searcher.extended(self._read(X)))

    def _with_rows_removed(self, rows: IntArray) -> Self:
        return self._searching(self.references.searcher.without(rows))

    def _searching(self, searcher: Searcher) -> Self:
        weights = row_weights(self.targets, self.sample_weights, self.class_weight)
        return replace(self, references=ReferenceSet(searcher, self.targets, weights))

    def _read(self, X: Any) -> Matrix:
        return X if isinstance(X, np.ndarray) or sp.issparse(X) else self.schema.read(X)

    def _points(self, cells: Matrix) -> Matrix:
        return cells

    def _training_row_numbers(self, references: IntArray) -> IntArray:
        return references

    def _batch(self, queries: Queries, batch: Any) -> tuple[Matrix | None, Filter | None]:
        cells, n_queries, where = queries
        if batch is EVERY_QUERY:  # A searcher, too, takes None for its own rows.
            return cells, where
        where = where and where.take(batch)
        if cells is None:
            own = np.arange(n_queries)[batch]
            return self._cells_of(own), (where or Filter()).without_own(own, n_queries)
        return cells[batch], where

    def _most_left_out(self) -> int:
        return 1

    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        return self._voter_targets.shares(ballots)
