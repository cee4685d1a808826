"""A model that searches its training rows just as they were given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._model.ballots import Ballots
from nearkin._model.model import EVERY_QUERY, Model
from nearkin._model.references import ReferenceSet
from nearkin._model.row_weights import row_weights
from nearkin._search import Filter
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

        names = self.names or [f"x{place}" for place in range(self.references.searcher.n_columns)]
        columns = [Column(name, "number", place, []) for place, name in enumerate(names)]
        named = self.names is not None
        return Schema(columns, {}, names, named, is_matrix=not named or sp.issparse(self.cells))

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

    def extended(
        self, rows: Matrix, targets: Any = None, sample_weights: FloatArray | None = None
    ) -> Self:
        """Return the model that has these training rows after its own."""
        if self.targets is not None:
            if (new := targets.values.shape[1]) != (old := self.targets.values.shape[1]):
                raise ValueError(f"y has {new} outputs, but earlier rows had {old}.")
            targets = self.targets.extended(targets)
        if sample_weights is not None or self.sample_weights is not None:
            parts = (self.sample_weights, self.n_rows), (sample_weights, rows.shape[0])
            sample_weights = np.concatenate([np.ones(n) if w is None else w for w, n in parts])
        weights = row_weights(targets, sample_weights, self.class_weight)
        references = ReferenceSet(self.references.searcher.extended(rows), targets, weights)
        return replace(self, references=references, targets=targets, sample_weights=sample_weights)

    def _read(self, X: Any) -> Matrix:
        return X if isinstance(X, np.ndarray) or sp.issparse(X) else self.schema.read(X)

    def _points(self, cells: Matrix) -> Matrix:
        return cells

    def _training_row_numbers(self, references: IntArray) -> IntArray:
        return references

    def _training_queries(self, batch: Any) -> tuple[Matrix | None, Filter | None]:
        if batch is EVERY_QUERY:
            return None, None
        return self.cells[batch], Filter().without_own(np.arange(self.n_rows)[batch], self.n_rows)

    def _most_left_out(self) -> int:
        return 1

    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        return self._voter_targets.shares(ballots)
