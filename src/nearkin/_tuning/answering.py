"""What a fitted self-tuning model can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearkin._tables import Column
from nearkin._tuning.predictor import Poll, Predictor
from nearkin._tuning.records import Answer, TableExplanation
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Matrix


class Answering(BaseEstimator, ABC):
    """Predicts and explains with a fitted `Predictor`."""

    n_jobs: int | None
    targets_: Array
    column_weights_: dict[str, float]
    _predictor: Predictor
    _far_distance: float

    def predict(self, X: Any) -> Array:
        """Predict the target of each row of `X`.

        Here and in the other methods, None stands for the training rows, each predicted without
        itself and its copies.
        """
        return np.concatenate([self._decide(poll) for poll in self._polls(X)])

    def consult(self, X: Any, coverage: float = 0.9) -> Answer:
        """Return predictions, probabilities or intervals, neighbours and far flags at once."""
        answers = [
            Answer(
                self._decide(poll),
                *self._uncertainty(poll, coverage),
                self._far(poll),
                poll.found.distances,
                self._predictor.voter_rows[poll.found.rows],
                poll.shares,
            )
            for poll in self._polls(X)
        ]
        return Answer(*map(joined, zip(*answers, strict=True)))

    def explain(self, X: Any) -> TableExplanation:
        """Predict, and show the neighbours in original units and the columns that matter most."""
        answer = self.consult(X)
        return TableExplanation(
            answer.prediction,
            answer.rows,
            answer.distances,
            self.targets_[answer.rows],
            answer.shares,
            answer.far,
            self._predictor.in_original_units(answer.rows),
            dict(sorted(self.column_weights_.items(), key=lambda item: -item[1])),
        )

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None
    ) -> tuple[FloatArray, IntArray]:
        """Return the distances and row numbers of each row's nearest training rows."""
        cells, model = self._cells(X), self._predictor
        k = model.vote.k if n_neighbors is None else n_neighbors
        model.check_k(k, model.available(cells))
        points = model.embed(model.cells if cells is None else cells)
        found = model.nearest(points, model.identities if cells is None else None, k, self.n_jobs)
        return found.distances, model.voter_rows[found.rows]

    def embed(self, X: Any) -> Matrix:
        """Return the numbers between which ``best_params_["metric"]`` measures distance."""
        cells = self._cells(X)
        return self._predictor.embed(self._predictor.cells if cells is None else cells)

    def training_rows(self, rows: Any = None) -> Any:
        """Return some or all training rows in original units: an Arrow table, or a matrix."""
        check_is_fitted(self)
        cells = self._predictor.cells
        return self._predictor.schema.restore(cells if rows is None else cells[np.ravel(rows)])

    @property
    def columns_(self) -> list[Column]:
        """The columns that the model uses."""
        return self._predictor.schema.columns

    @property
    def set_aside_(self) -> dict[str, str]:
        """Why each of the other columns is not used."""
        return self._predictor.schema.set_aside

    @property
    def recall_(self) -> float:
        """The measured share of true neighbours that the search finds."""
        return getattr(self._predictor.searcher, "measured_recall", 1.0)

    def _cells(self, X: Any) -> Matrix | None:
        check_is_fitted(self)
        return None if X is None else self._predictor.schema.read(X, type(self).__name__)

    def _polls(self, X: Any) -> Iterator[Poll]:
        cells = self._cells(X)
        return self._predictor.polls(cells, self.n_jobs)

    def _far(self, poll: Poll) -> BoolArray:
        distant = poll.found.distances[:, 0] > self._far_distance
        return distant | self._predictor.out_of_range(poll.cells)

    @abstractmethod
    def _decide(self, poll: Poll) -> Array:
        """Return the predictions."""

    @abstractmethod
    def _uncertainty(self, poll: Poll, coverage: float) -> tuple[Any, Any]:
        """Return the probabilities and the intervals, one of which is None."""


def joined(batches: Any) -> Any:
    """Join the batches' arrays, or lists of one array per output, or Nones."""
    if len(batches) == 1:
        return batches[0]
    if isinstance(batches[0], list):
        return [np.concatenate(output) for output in zip(*batches, strict=True)]
    return None if batches[0] is None else np.concatenate(batches)
