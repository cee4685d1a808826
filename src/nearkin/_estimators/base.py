"""What every estimator shares: a fitted searcher, and the two ways of asking it."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.inputs import query_rows, training_rows
from nearkin._estimators.parameters import (
    TREES,
    check_algorithm,
    check_parameters,
    effective_metric,
)
from nearkin._search import Searcher
from nearkin._types import Array, Matrix, Neighbourhoods, Neighbours
from nearkin._voting.weights import split_by_query


class Searching:
    """Owns the `Searcher`. An estimator is fitted exactly when it has one."""

    algorithm: str
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    p: float | None

    # scikit-learn reads these, and `_fit_X`, when one of its estimators is fitted on one of ours.
    _fit_method = "brute"
    _tree = None

    def __sklearn_is_fitted__(self) -> bool:
        return "_searcher" in vars(self)

    @property
    def _fit_X(self) -> Matrix:
        return self._searcher.rows

    def _begin_fit(self, X: Any) -> Matrix:
        """Check the parameters and `X`, and drop the old fit so that none is left half replaced."""
        check_parameters(vars(self), type(self).__name__)
        metric, params = effective_metric(self.metric, self.p, self.metric_params)
        check_algorithm(self.algorithm, metric, params)
        rows = training_rows(self, X)
        vars(self).pop("_searcher", None)
        self.effective_metric_, self.effective_metric_params_ = metric, params
        return rows

    def _finish_fit(self, rows: Matrix) -> None:
        if self.algorithm in TREES and sp.issparse(rows):
            warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=3)
        self._searcher = self._new_searcher(rows)
        self.n_samples_fit_: int = rows.shape[0]

    def _new_searcher(self, rows: Matrix) -> Searcher:
        params = self.effective_metric_params_
        return Searcher(
            rows, self.effective_metric_, params, algorithm=self.algorithm, n_jobs=self.n_jobs
        )

    def _rows_to_add(self, X: Any) -> Matrix:
        if self.effective_metric_ == "precomputed":
            raise ValueError("partial_fit cannot extend precomputed distances: call fit instead.")
        return query_rows(self, X)

    def _add_rows(self, rows: Matrix) -> None:
        self._searcher.add(rows)
        self.n_samples_fit_ += rows.shape[0]

    def _queries(self, X: Any) -> Matrix | None:
        """Return `X` as checked rows. None stands for the training rows, each without itself."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is None:
            return None
        queries = query_rows(self, X)
        if self.algorithm in TREES and sp.issparse(queries) and not sp.issparse(self._fit_X):
            raise ValueError(
                f"{self.algorithm} does not work with sparse matrices: use algorithm='auto'."
            )
        return queries

    def _count_queries(self, queries: Matrix | None) -> int:
        return self.n_samples_fit_ if queries is None else queries.shape[0]

    def _graph(self, found: Neighbourhoods, mode: str) -> Matrix:
        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        as_array = get_config().get("sparse_interface") == "sparray"
        shape = (len(found.starts) - 1, self.n_samples_fit_)
        return (sp.csr_array if as_array else sp.csr_matrix)((values, *found[1:]), shape)


class NearestSearching(Searching):
    """Answers with the k nearest rows."""

    n_neighbors: int
    recall: float

    @property
    def recall_(self) -> float:
        """The share of the true neighbours that a search finds, as measured; 1 when exact."""
        return getattr(self._searcher, "measured_recall", 1.0)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, sorted by distance and then by row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. With None, each training row asks for the others.
        n_neighbors : int, default=None
            How many to find; by default the estimator's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        found = self._nearest(self._queries(X), n_neighbors)
        return tuple(found) if return_distance else found.rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Matrix:
        """Return the result of `kneighbors` as a CSR matrix of queries by training rows.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether to store ones or distances. A distance of zero is stored too.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
        """
        _check_mode(mode)
        distances, rows = self._nearest(self._queries(X), n_neighbors)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(Neighbourhoods(distances.ravel(), rows.ravel(), starts), mode)

    def _new_searcher(self, rows: Matrix) -> Searcher:
        if self.algorithm != "approximate":
            return super()._new_searcher(rows)
        from nearkin._search.approximate import ApproximateSearcher

        return ApproximateSearcher(
            rows,
            self.effective_metric_,
            self.effective_metric_params_,
            recall=self.recall,
            n_neighbors=self.n_neighbors or 1,
            n_jobs=self.n_jobs,
        )

    def _nearest(self, queries: Matrix | None, k: int | None) -> Neighbours:
        k = self._checked_k(queries, k, self.n_samples_fit_)
        return self._searcher.nearest(queries, k, self.n_jobs)

    def _checked_k(self, queries: Matrix | None, k: int | None, n_rows: int) -> int:
        if k is None:
            k = self.n_neighbors
        if k is None or k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if not isinstance(k, (int, Integral)):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k > n_rows - (queries is None):
            note = "" if n_rows == self.n_samples_fit_ else " (rows of weight zero do not count)"
            raise ValueError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_rows}, "
                f"n_samples = {self._count_queries(queries)}{note}"
            )
        return int(k)


class RadiusSearching(Searching):
    """Answers with the rows within a radius."""

    radius: float

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | Array | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius, boundary included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. With None, each training row asks for the others.
        radius : float or array-like of shape (n_queries,), default=None
            By default the estimator's own radius.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Sort by distance and then by row, instead of by row alone.

        Returns
        -------
        distances : ndarray of shape (n_queries,), holding an array per query
            Only if `return_distance` is true.
        indices : ndarray of shape (n_queries,), holding an array per query
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, starts = self._within(self._queries(X), radius, sort_results)
        indices = split_by_query(rows, starts)
        return (split_by_query(distances, starts), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | Array | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Matrix:
        """Return the result of `radius_neighbors` as a CSR matrix of queries by training rows.

        Parameters
        ----------
        X, radius
            As for `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether to store ones or distances. A distance of zero is stored too.
        sort_results : bool, default=False
            With ``mode="distance"``, store each query's entries nearest first.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
        """
        _check_mode(mode)
        found = self._within(self._queries(X), radius, sort_results and mode == "distance")
        return self._graph(found, mode)

    def _within(self, queries: Matrix | None, radius: Any, sort: bool) -> Neighbourhoods:
        if radius is None:
            radius = self.radius
        if radius is None:
            raise ValueError("No radius was given, either here or to the estimator.")
        return self._searcher.within(queries, radius, self.n_jobs, sort=sort)


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )
