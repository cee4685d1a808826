"""What the plain estimators share: fitting rows as they are, and the two ways of searching."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from nearkin._estimators.answers import read_rows
from nearkin._estimators.base import HoldsModel
from nearkin._estimators.inputs import query_rows, training_rows
from nearkin._estimators.parameters import (
    TREES,
    check_algorithm,
    check_parameters,
    effective_metric,
)
from nearkin._model import Model, PlainModel, ReferenceSet, Targets, Vote
from nearkin._model.table.row_weights import check_class_weight
from nearkin._model.voting.weights import split_by_query
from nearkin._search import Searcher, results
from nearkin._types import Array, FloatArray, Matrix, Neighbourhoods

#: Checks the targets and the sample weights of so many rows, and returns them.
type ReadTargets = Callable[[int], tuple[Targets | None, FloatArray | None]]


def _no_targets(n_rows: int) -> tuple[None, None]:
    return None, None


class Searching(HoldsModel):
    """Holds a `PlainModel`.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    ids_ : ndarray of shape (n_samples_fit,)
        Their IDs, if `fit` was given any. ``ids_[indices]`` names the rows that a search finds.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame whose column names are all text.
    effective_metric_ : str or callable
        The metric in use: "euclidean", for instance, for Minkowski with ``p=2``.
    effective_metric_params_ : dict
        Its keywords.
    recall_ : float
        The measured share of the true neighbours that a search finds; 1 when exact.
    """

    algorithm: str
    metric: Any
    metric_params: dict[str, Any] | None
    p: float | None
    # An estimator that lacks one of these two parameters keeps None, as in scikit-learn.
    n_neighbors: Any = None
    radius: Any = None

    # scikit-learn reads these, and `_fit_X`, when one of its estimators is fitted on one of ours.
    _fit_method = "brute"
    _tree = None

    @property
    def _fit_X(self) -> Matrix:
        return self._model.cells

    def _fitted_model(
        self, X: Any, ids: Any, read_targets: ReadTargets = _no_targets
    ) -> PlainModel:
        """Return a model of `X`."""
        params = vars(self)
        self._check_parameters()
        metric, keywords = effective_metric(self.metric, self.p, self.metric_params)
        check_algorithm(self.algorithm, metric, keywords)
        rows, names = training_rows(self, X)
        table = read_rows(rows.shape[0], ids, *read_targets(rows.shape[0]))
        class_weight = deepcopy(params.get("class_weight"))
        check_class_weight(class_weight, table.targets)
        if self.algorithm in TREES and sp.issparse(rows):
            warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=3)
        searcher = Searcher(
            rows,
            metric,
            keywords,
            algorithm=self.algorithm,
            recall=params.get("recall", 1.0),
            n_neighbors=self.n_neighbors or 1,
            n_jobs=self.n_jobs,
        )
        return PlainModel(
            references=ReferenceSet(searcher, table, class_weight),
            vote=self._vote(None),
            n_jobs=self.n_jobs,
            names=names,
        )

    def _vote(self, model: Model | None) -> Vote:
        return Vote(self.n_neighbors)

    def _attributes(self, model: PlainModel) -> dict[str, Any]:
        searcher = model.references.searcher
        return {
            "n_samples_fit_": len(searcher),
            "n_features_in_": searcher.n_columns,
            "feature_names_in_": model.names and np.array(model.names, object),
            "effective_metric_": searcher.metric,
            "effective_metric_params_": searcher.params,
        }

    def _check_live_parameters(self, model: Model) -> None:
        """The vote must suit the metric that was fitted, and not only the one that is set."""
        self._check_parameters()
        fitted = vars(self) | {"metric": model.references.searcher.metric}
        check_parameters(fitted, type(self).__name__)

    def _extend(self, X: Any, ids: Any, read_targets: ReadTargets = _no_targets) -> Self:
        """Add rows to the model, or fit one if there is none."""

        def extended(model: PlainModel) -> PlainModel:
            if model.references.searcher.metric == "precomputed":
                raise ValueError("partial_fit cannot extend precomputed distances: call fit.")
            rows = query_rows(self, X)
            more = read_rows(rows.shape[0], ids, *read_targets(rows.shape[0]), model=model)
            return model.replacing(rows, more)

        return self._change(extended, lambda: self._fitted_model(X, ids, read_targets))

    def _ask(self, X: Any) -> tuple[PlainModel, Matrix | None]:
        """Return the model, and `X` as checked rows. None stands for the training rows."""
        model = self._current()
        if X is None:
            return model, None
        queries = query_rows(self, X)
        is_dense = not model.references.searcher.is_sparse
        if self.algorithm in TREES and is_dense and sp.issparse(queries):
            raise ValueError(
                f"{self.algorithm} does not work with sparse matrices: use algorithm='auto'."
            )
        return model, queries


class NearestSearching(Searching):
    """Answers with the k nearest rows."""

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        **filters: Any,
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
        **filters
            Which training rows may be neighbours. A row must pass every filter given.

            - ``allowed``: a boolean mask over the training rows, or their numbers.
            - ``exclude``: a sparse matrix of queries by training rows, whose nonzero entries are
              barred; or a list of barred rows for each query.
            - ``same_group`` or ``other_group``: a pair, of each training row's group and each
              query's. A query gets only rows of its own group, or only of others.

            If fewer than `n_neighbors` rows pass, the result is filled up with an index of -1 and
            an infinite distance.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        model, queries = self._ask(X)
        found = model.nearest(queries, n_neighbors, **filters)
        return tuple(found) if return_distance else found.rows

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        **filters: Any,
    ) -> Matrix:
        """Return the result of `kneighbors` as a CSR matrix of queries by training rows.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether to store ones or distances. A distance of zero is stored too.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
        """
        _check_mode(mode)
        model, queries = self._ask(X)
        distances, rows = model.nearest(queries, n_neighbors, **filters)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        found = Neighbourhoods(distances.ravel(), rows.ravel(), starts)
        return _graph(results.only(found, found.rows >= 0) if filters else found, model, mode)


class RadiusSearching(Searching):
    """Answers with the rows within a radius."""

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | Array | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        **filters: Any,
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
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        distances : ndarray of shape (n_queries,), holding an array per query
            Only if `return_distance` is true.
        indices : ndarray of shape (n_queries,), holding an array per query
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        model, queries = self._ask(X)
        distances, rows, starts = model.within(
            queries, self._radius(radius), sort_results, return_distance, **filters
        )
        indices = split_by_query(rows, starts)
        return (split_by_query(distances, starts), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | Array | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        **filters: Any,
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
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        sparse matrix of shape (n_queries, n_samples_fit)
        """
        _check_mode(mode)
        model, queries = self._ask(X)
        measure = mode == "distance"
        radius = self._radius(radius)
        found = model.within(queries, radius, sort_results and measure, measure, **filters)
        return _graph(found, model, mode)

    def _radius(self, given: Any) -> Any:
        if given is None and self.radius is None:
            raise ValueError("No radius was given, either here or to the estimator.")
        return self.radius if given is None else given


def _graph(found: Neighbourhoods, model: Model, mode: str) -> Matrix:
    values = found.distances if mode == "distance" else np.ones(len(found.rows))
    as_array = get_config().get("sparse_interface") == "sparray"
    shape = (len(found.starts) - 1, model.n_rows)
    return (sp.csr_array if as_array else sp.csr_matrix)((values, *found[1:]), shape)


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )
