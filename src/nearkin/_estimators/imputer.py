"""Fill gaps from the nearest rows that have the value."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from sklearn import impute
from sklearn.metrics import pairwise_distances
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin._estimators.polls import BATCH_BALLOTS
from nearkin._search import nearest_donors
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Neighbours
from nearkin._voting import mean_targets, nearest_ballots


class KNNImputer(impute.KNNImputer):
    """Fill each gap with the mean of the k nearest training rows that have that column.

    Takes the parameters of :class:`sklearn.impute.KNNImputer`. A gap whose row shares no column
    with any such donor gets the column's mean.

    Examples
    --------
    >>> from nearkin import KNNImputer
    >>> rows = [[1, 10], [2, 20], [9, 90], [1.5, float("nan")]]
    >>> KNNImputer(n_neighbors=2).fit_transform(rows)[3].tolist()
    [1.5, 15.0]
    """

    def transform(self, X: Any) -> Array:
        """Return `X` with its gaps filled.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Without the columns that were empty in `fit`, unless `keep_empty_features`; with
            indicator columns at the end if `add_indicator`.
        """
        check_is_fitted(self)
        X = validate_data(
            self,
            X,
            reset=False,
            dtype=(np.float64, np.float32, np.float16),
            ensure_all_finite="allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True,
            copy=self.copy,
            force_writeable=True,
        )
        gaps = self._gaps(X)
        donors = self._with_nan(self._fit_X)
        empty = np.asarray(np.isnan(donors).all(axis=0))
        k = min(self.n_neighbors, len(donors))
        for batch in _batches(gaps, empty, len(donors) if callable(self.metric) else k):
            at, columns = np.nonzero(gaps[batch])
            X[batch[at], columns] = self._fill(self._donors(donors, X[batch], k), donors, columns)

        if not self.keep_empty_features and empty.any():
            X = X[:, ~empty]
        else:
            X[:, empty] = 0
        return np.hstack([X, gaps[:, self.indicator_.features_]]) if self.add_indicator else X

    def _gaps(self, X: Array) -> BoolArray:
        return np.equal(X, self.missing_values) if self._marks_by_number() else np.isnan(X)

    def _with_nan(self, X: Array) -> Array:
        return np.where(self._gaps(X), np.nan, X) if self._marks_by_number() else X

    def _marks_by_number(self) -> bool:
        return isinstance(self.missing_values, Real) and not np.isnan(float(self.missing_values))

    def _donors(self, donors: Array, queries: Array, k: int) -> Neighbours:
        """Return the k nearest donors of each gap; a place left empty holds row -1."""
        if not callable(self.metric):
            return nearest_donors(donors, self._with_nan(queries), k)
        at, columns = np.nonzero(self._gaps(queries))
        options = {"missing_values": self.missing_values, "ensure_all_finite": False}
        distances = pairwise_distances(queries, self._fit_X, metric=self.metric, **options)[at]
        distances[np.isnan(distances) | np.isnan(donors.T[columns])] = np.inf
        rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
        distances = np.take_along_axis(distances, rows, axis=1).astype(np.float64)
        return Neighbours(distances, np.where(np.isinf(distances), -1, rows))

    def _fill(self, found: Neighbours, donors: Array, columns: IntArray) -> FloatArray:
        """Return the value for each gap."""
        values = np.zeros(len(columns))
        served = found.rows[:, 0] >= 0
        for column in np.unique(columns[~served]):
            known = donors[~np.isnan(donors[:, column]), column]
            values[~served & (columns == column)] = np.divide(known, len(known), dtype=float).sum()
        if served.any():
            distances, rows = found.distances[served], found.rows[served]
            present = (rows >= 0).ravel().astype(np.float64)
            offers = np.where(present, donors[rows, columns[served, None]].ravel(), 0)
            places = Neighbours(distances, np.arange(rows.size).reshape(rows.shape))
            weights = self._weights_around_gaps if callable(self.weights) else self.weights
            ballots = nearest_ballots(places, rows.shape[1], weights, row_weights=present)
            values[served] = mean_targets(ballots, offers.astype(np.float64))
        return values

    def _weights_around_gaps(self, distances: FloatArray) -> FloatArray:
        """Call the user's function as scikit-learn does: NaN stands for no donor, and no weight."""
        weights = self.weights(np.where(np.isinf(distances), np.nan, distances))
        return (
            np.ones_like(distances) if weights is None else np.where(np.isnan(weights), 0, weights)
        )


def _batches(gaps: BoolArray, empty: BoolArray, width: int) -> Iterator[IntArray]:
    """Yield the rows that need filling, in batches of bounded size at `width` numbers a gap."""
    rows = np.flatnonzero(gaps[:, ~empty].any(axis=1))
    batch_of_row = np.cumsum(gaps.sum(axis=1)[rows] * width) // BATCH_BALLOTS
    if len(rows):
        yield from np.split(rows, np.flatnonzero(np.diff(batch_of_row)) + 1)
