"""Neighbour graphs as sparse matrices: two transformers and two functions."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn import neighbors

from nearkin._estimators.declaration import estimator
from nearkin._estimators.parameters import check_parameters
from nearkin._estimators.searching import NearestSearching, RadiusSearching
from nearkin._estimators.unsupervised import NearestNeighbors, Unsupervised
from nearkin._types import Matrix


class GraphTransformer(Unsupervised):
    """Has one output column per training row."""

    def fit_transform(self, X: Any, y: Any = None, *, ids: Any = None) -> Matrix:
        """Remember the training rows, and return their graph.

        Parameters
        ----------
        X, y, ids
            As for `fit`.

        Returns
        -------
        sparse matrix of shape (n_samples, n_samples)
        """
        fitted: Any = self.fit(X, ids=ids)
        return fitted.transform(X)

    @property
    def _n_features_out(self) -> int:
        return self._model.n_rows


@estimator
class KNeighborsTransformer(GraphTransformer, NearestSearching, neighbors.KNeighborsTransformer):
    """Turn rows into the sparse graph of their k nearest training rows.

    It is a drop-in for scikit-learn's class of the same name.

    Examples
    --------
    >>> from nearkin import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 4.0, 0.0]]
    """

    _: KW_ONLY
    mode: str = "distance"
    n_neighbors: int = 5
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    recall: float = 0.95


@estimator
class RadiusNeighborsTransformer(
    GraphTransformer, RadiusSearching, neighbors.RadiusNeighborsTransformer
):
    """Turn rows into the sparse graph of the training rows within a radius.

    It is a drop-in for scikit-learn's class of the same name.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2.0).fit_transform([[0], [1], [5]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """

    _: KW_ONLY
    mode: str = "distance"
    radius: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Matrix:
    """Return the graph that links each row to its k nearest rows.

    Parameters
    ----------
    X : array-like, sparse matrix or fitted neighbours estimator
        The rows.
    n_neighbors : int
        How many neighbours each row gets.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the graph holds ones or distances.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row may be its own neighbour. "auto" is true for connectivity.

    Returns
    -------
    sparse matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> from nearkin import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    options = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted(X, options, n_neighbors=n_neighbors, n_jobs=n_jobs)
    return model.kneighbors_graph(_queries(model, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Matrix:
    """Return the graph that links each row to the rows within a radius.

    Parameters
    ----------
    X : array-like, sparse matrix or fitted neighbours estimator
        The rows.
    radius : float
        How far a neighbour may be.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the graph holds ones or distances.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row may be its own neighbour. "auto" is true for connectivity.

    Returns
    -------
    sparse matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> from nearkin import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 2.0).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    options = {"metric": metric, "p": p, "metric_params": metric_params}
    model = _fitted(X, options, radius=radius, n_jobs=n_jobs)
    return model.radius_neighbors_graph(_queries(model, include_self, mode), radius, mode)


def _fitted(X: Any, metric_options: dict[str, Any], **others: Any) -> Any:
    """Return an estimator fitted on `X`, or `X` itself if it is one and has the same metric."""
    if not hasattr(X, "effective_metric_"):
        return NearestNeighbors(**metric_options, **others).fit(X)
    for name, value in metric_options.items():
        if not _same(value, getattr(X, name)):
            raise ValueError(f"Got {value} for {name}, but the estimator has {getattr(X, name)}.")
    return X


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    return np.array_equal(first, second)


def _queries(model: Any, include_self: bool | str, mode: str) -> Any:
    check_parameters({"include_self": include_self, "mode": mode}, "a neighbours graph")
    if include_self == "auto":
        include_self = mode == "connectivity"
    return model._fit_X if include_self else None
