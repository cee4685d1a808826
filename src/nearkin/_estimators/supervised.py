"""What classifiers and regressors share: fitting with targets, and predicting in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from nearkin._estimators.base import Searching
from nearkin._estimators.explanation import Explanation
from nearkin._estimators.inputs import sample_weights, target_array
from nearkin._types import Array, FloatArray, IntArray, Matrix
from nearkin._voting import Ballots, Weights, ballot_shares

EVERY_QUERY = slice(None)


class Supervised(Searching, ABC):
    """Predicts from the targets of the neighbours.

    A poll mixin says who the neighbours are; a classifier or regressor mixin, what they decide.
    """

    temperature: float
    weights: Weights
    _y: Array
    _sample_weight: FloatArray | None
    #: In proportion to sample weight times class weight.
    _row_weights: FloatArray | None

    # scikit-learn takes a `sample_weight` in the signature of `fit` as a promise that a weight of 2
    # equals two copies of a row, and bagging then passes weights instead of resampling. Two copies
    # would fill two of the k places, which a weight does not. So it travels in `**fit_params`, and
    # is declared to metadata routing here.
    __metadata_request__fit: ClassVar = {"sample_weight": None}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": None}

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Remember the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, the square matrix of distances.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        **fit_params
            ``sample_weight``, of shape (n_samples,), multiplies each row's vote. A row of weight
            zero takes no part in predictions.

        Returns
        -------
        self
        """
        return self._fit_targets(X, y, fit_params)

    def predict(self, X: Any) -> Array:
        """Predict the target of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        (predictions,), lonely = self._count(X, lambda ballots: [self._decide(ballots)])
        return self._without_neighbours(predictions, lonely) if len(lonely) else predictions

    def explain(self, X: Any) -> Explanation:
        """Predict, and show which neighbours led to each prediction.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.

        Returns
        -------
        Explanation
            With arrays `predictions`, `indices`, `distances`, `targets` and `shares`.
        """
        ballots = self._ballots(self._queries(X), EVERY_QUERY, sort=True)
        predictions, lonely = self._decide(ballots), np.flatnonzero(ballots.counts == 0)
        if len(lonely):
            predictions = self._without_neighbours(predictions, lonely)
        targets = self._targets_of(ballots.rows)
        columns = ballots.rows, ballots.distances, targets, ballot_shares(ballots)
        return Explanation(predictions, *(self._by_query(each, ballots) for each in columns))

    def _fit_targets(self, X: Any, y: Any, fit_params: dict[str, Any], **options: Any) -> Self:
        rows = self._begin_fit(X)
        y, given = self._checked_targets(rows, y, **fit_params)
        fitted = self._learn(y, given, extend=False, **options)
        self._finish_fit(rows)
        self._adopt(fitted)
        return self

    def _add_targets(self, X: Any, y: Any, fit_params: dict[str, Any], **options: Any) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit_targets(X, y, fit_params, **options)
        rows = self._rows_to_add(X)
        y, given = self._checked_targets(rows, y, **fit_params)
        if y[0].size != self._y[0].size:
            raise ValueError(f"y has {y[0].size} outputs, but earlier rows had {self._y[0].size}.")
        if given is not None or self._sample_weight is not None:
            parts = (self._sample_weight, len(self._y)), (given, len(y))
            given = np.concatenate([np.ones(n) if part is None else part for part, n in parts])
        fitted = self._learn(y, given, extend=True, **options)
        self._add_rows(rows)
        self._adopt(fitted)
        return self

    def _checked_targets(
        self, rows: Matrix, y: Any, sample_weight: Any = None, **unknown: Any
    ) -> tuple[Array, FloatArray | None]:
        if unknown:
            raise TypeError(f"Got unexpected keyword arguments {sorted(unknown)}.")
        n_rows = rows.shape[0]
        return target_array(y, n_rows, type(self).__name__), sample_weights(sample_weight, n_rows)

    def _adopt(self, fitted: dict[str, Any]) -> None:
        """Set the fitted attributes. This comes last, so that a refused batch changes nothing."""
        vars(self).update(fitted)

    def _count(
        self, X: Any, count: Callable[[Ballots], list[Array]]
    ) -> tuple[list[Array], IntArray]:
        """Return the arrays that `count` makes of all ballots, and the queries that got none."""
        queries = self._queries(X)
        n_queries, batches = self._count_queries(queries), self._batches(queries)
        if len(batches) == 1:
            ballots = self._ballots(queries, EVERY_QUERY)
            return count(ballots), (ballots.counts == 0).nonzero()[0]
        results: list[Array] = []
        for batch in batches:
            ballots = self._ballots(queries, batch)
            parts = [*count(ballots), ballots.counts == 0]
            results = results or [np.empty((n_queries, *p.shape[1:]), p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[batch] = part
        return results[:-1], results[-1].nonzero()[0]

    def _without_neighbours(self, predictions: Array, lonely: IntArray) -> Array:
        """Return `predictions`, corrected for the `lonely` queries."""
        return predictions

    @abstractmethod
    def _learn(self, y: Array, given: FloatArray | None, *, extend: bool) -> dict[str, Any]:
        """Return the fitted attributes for targets `y`, after the earlier ones if `extend`."""

    @abstractmethod
    def _decide(self, ballots: Ballots) -> Array:
        """Return a prediction for each query."""

    @abstractmethod
    def _targets_of(self, rows: IntArray) -> Array:
        """Return the targets of some training rows."""

    @abstractmethod
    def _batches(self, queries: Matrix | None) -> list[slice]:
        """Split the queries so that the ballots of one batch fit in bounded memory."""

    @abstractmethod
    def _ballots(self, queries: Matrix | None, batch: slice, *, sort: bool = False) -> Ballots:
        """Find and weigh the neighbours of a batch; nearest first if `sort`."""

    @abstractmethod
    def _by_query(self, values: Array, ballots: Ballots) -> Array:
        """Group one value per ballot by query."""


def weight_attributes(given: FloatArray | None, combined: FloatArray | None) -> dict[str, Any]:
    """Return the fitted attributes for the sample weights, and for those times class weights."""
    if combined is not None:
        if not combined.any():
            raise ValueError("Every row's weight is zero: at least one must be above zero.")
        # Only ratios matter. An exact rescaling keeps sums from overflowing or underflowing.
        combined = np.ldexp(combined, -np.frexp(combined.max())[1])
    return {"_sample_weight": given, "_row_weights": combined}
