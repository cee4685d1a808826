"""Fill missing values from the nearest rows that have the value."""

from collections.abc import Iterator
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import impute
from sklearn.metrics import pairwise_distances
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin._estimators.parameters import ChecksParameters
from nearkin._model import Numbers, Vote
from nearkin._model.model import BATCH_BALLOTS
from nearkin._search import nearest_donors
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Neighbours


class KNNImputer(ChecksParameters, impute.KNNImputer):
    """Fill each missing value with the mean of the k nearest training rows that have that column.

    It is a drop-in for scikit-learn's class of the same name. A missing value whose row shares no
    column with any such donor gets the column's mean.

    Parameters
    ----------
    missing_values : number, NaN, None or pandas.NA, default=NaN
        What marks a missing value. None and `pandas.NA` arrive as NaN, and mean the same.
    n_neighbors : int, default=5
        How many donors to average.
    weights : {"uniform", "distance"} or callable, default="uniform"
        How a donor's weight falls with its distance.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        The distance, over the columns that both rows have.
    copy : bool, default=True
        Whether to leave `X` as it is. If false, it is filled in place where possible.
    add_indicator : bool, default=False
        Whether to append a column of flags for each column that had missing values in `fit`.
    keep_empty_features : bool, default=False
        Whether to keep, as zeros, the columns that had no values in `fit`.

    Attributes
    ----------
    indicator_ : MissingIndicator or None
        What adds the flags.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame whose column names are all text.

    Examples
    --------
    >>> from nearkin import KNNImputer
    >>> rows = [[1, 10], [2, 20], [9, 90], [1.5, float("nan")]]
    >>> KNNImputer(n_neighbors=2).fit_transform(rows)[3].tolist()
    [1.5, 15.0]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember the rows that will be the donors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, which may have missing values too.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        fitted = copy(self)  # A fit that fails leaves this imputer as it was.
        fitted.missing_values = self._marker
        fitted.copy = True  # Filling X in place must not change the donors.
        super(KNNImputer, fitted).fit(X)
        own = {"missing_values": self.missing_values, "copy": self.copy, "_metadata": {}}
        self.__dict__ = vars(fitted) | own
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Remember the rows, and return them with their missing values filled.

        Where ``copy=False`` fills `X` in place, later rows are compared with the filled ones, as
        in scikit-learn. A filled value is never given to another row.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
        """
        filled = self.fit(X).transform(X)
        if not self.copy:
            self._fit_X = self._checked(X, True)
        return filled

    def transform(self, X: Any) -> Array:
        """Return `X` with its missing values filled.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to fill.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Without the columns that were empty in `fit`, unless `keep_empty_features`; with
            indicator columns at the end if `add_indicator`.
        """
        check_is_fitted(self)
        X = self._checked(X, self.copy)
        missing = self._is_missing(X)
        donors = self._with_nan(self._fit_X)
        empty = self._mask_fit_X.all(axis=0)
        k = min(self.n_neighbors, len(donors))
        for batch in _batches(missing, empty, len(donors) if callable(self.metric) else k):
            at, columns = np.nonzero(missing[batch])
            X[batch[at], columns] = self._fill(self._donors(donors, X[batch], k), donors, columns)

        if not self.keep_empty_features and empty.any():
            X = X[:, ~empty]
        else:
            X[:, empty] = 0
        return np.hstack([X, missing[:, self.indicator_.features_]]) if self.add_indicator else X

    def _checked(self, X: Any, copy: bool) -> Array:
        return validate_data(
            self,
            X,
            reset=False,
            dtype=(np.float64, np.float32, np.float16),
            ensure_all_finite=True if self._marks_by_number() else "allow-nan",
            copy=copy,
            force_writeable=True,
        )

    def _check_parameters(self) -> None:
        self._validate_params()

    def _state(self) -> dict[str, Any]:
        check_is_fitted(self)
        state = {"rows": self._fit_X, "names": getattr(self, "feature_names_in_", None)}
        is_filled = (self._mask_fit_X != self._is_missing(self._fit_X)).any()
        return state | {"missing": self._mask_fit_X} if is_filled else state

    def _restore(self, rows: Array, names: Array | None, missing: BoolArray | None = None) -> None:
        """`missing` marks the cells that were missing, if they have been filled since."""
        self.fit(rows if missing is None else np.where(missing, self._marker, rows))
        self._fit_X = rows.astype(self._fit_X.dtype, copy=False)
        if names is not None:
            self.feature_names_in_ = np.reshape(names, self.n_features_in_)

    @property
    def _marker(self) -> Any:
        return self.missing_values if self._marks_by_number() else np.nan

    def _is_missing(self, X: Array) -> BoolArray:
        return np.equal(X, self.missing_values) if self._marks_by_number() else np.isnan(X)

    def _with_nan(self, X: Array) -> Array:
        return np.where(self._is_missing(X), np.nan, X) if self._marks_by_number() else X

    def _marks_by_number(self) -> bool:
        marker = self.missing_values
        return not np.isnan(float(marker)) if isinstance(marker, Real) else isinstance(marker, str)

    def _donors(self, donors: Array, queries: Array, k: int) -> Neighbours:
        """Return the k nearest donors of each missing value; a place left empty holds row -1."""
        if not callable(self.metric):
            return nearest_donors(donors, ~self._mask_fit_X, self._with_nan(queries), k)
        at, columns = np.nonzero(self._is_missing(queries))
        options = {"missing_values": self._marker, "ensure_all_finite": False}
        distances = pairwise_distances(queries, self._fit_X, metric=self.metric, **options)[at]
        distances[np.isnan(distances) | self._mask_fit_X.T[columns]] = np.inf
        rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
        distances = np.take_along_axis(distances, rows, axis=1).astype(np.float64)
        return Neighbours(distances, np.where(np.isinf(distances), -1, rows))

    def _fill(self, found: Neighbours, donors: Array, columns: IntArray) -> FloatArray:
        """Return the value for each missing value."""
        values = np.zeros(len(columns))
        served = found.rows[:, 0] >= 0
        for column in np.unique(columns[~served]):
            known = donors[~self._mask_fit_X[:, column], column]
            values[~served & (columns == column)] = np.divide(known, len(known), dtype=float).sum()
        if served.any():
            distances = found.distances[served]
            rows = found.rows[served]
            present = (rows >= 0).ravel().astype(np.float64)
            offers = np.where(present, donors[rows, columns[served, None]].ravel(), 0)
            places = Neighbours(distances, np.arange(rows.size).reshape(rows.shape))
            weights = self._given_weights if callable(self.weights) else self.weights
            ballots = Vote(rows.shape[1], weights).ballots(places, present)
            values[served] = Numbers.of(offers.astype(np.float64)).predict(ballots)
        return values

    def _given_weights(self, distances: FloatArray) -> FloatArray:
        """Call the user's function as scikit-learn does: NaN stands for no donor, and no weight."""
        weights = self.weights(np.where(np.isinf(distances), np.nan, distances))
        return (
            np.ones_like(distances) if weights is None else np.where(np.isnan(weights), 0, weights)
        )


def _batches(missing: BoolArray, empty: BoolArray, width: int) -> Iterator[IntArray]:
    """Yield the rows that need filling, in batches of bounded size at `width` numbers a value."""
    rows = np.flatnonzero(missing[:, ~empty].any(axis=1))
    batch_of_row = np.cumsum(missing.sum(axis=1)[rows] * width) // BATCH_BALLOTS
    if len(rows):
        yield from np.split(rows, np.flatnonzero(np.diff(batch_of_row)) + 1)
