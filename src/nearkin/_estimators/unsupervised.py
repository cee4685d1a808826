"""Search without targets."""

from dataclasses import KW_ONLY
from typing import Any, Self

from sklearn import neighbors

from nearkin._estimators.base import Removable
from nearkin._estimators.declaration import estimator
from nearkin._estimators.searching import NearestSearching, RadiusSearching, Searching


class Unsupervised(Removable, Searching):
    """Fits on rows alone."""

    def fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Remember the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, the square matrix of distances.
        y : None
            Ignored.
        ids : array-like of shape (n_samples,), default=None
            A unique number or string for each row, by which it can be replaced or removed.

        Returns
        -------
        self
        """
        return self._adopt_fit(self._fitted_model(X, ids))

    def partial_fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Add training rows, which are numbered on from the earlier ones.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The new rows.
        y : None
            Ignored.
        ids : array-like of shape (n_samples,), default=None
            The new rows' IDs, if the model's rows have any. A row with a known ID replaces the
            old one: that is removed, and the new one comes last like any other.

        Returns
        -------
        self
        """
        return self._extend(X, ids)


@estimator
class NearestNeighbors(Unsupervised, NearestSearching, RadiusSearching, neighbors.NearestNeighbors):
    """Find the k nearest training rows, or those within a radius.

    It is a drop-in for scikit-learn's class of the same name.

    Examples
    --------
    >>> from nearkin import NearestNeighbors
    >>> distances, indices = NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]]).kneighbors([[5]])
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[2, 1]])
    """

    _: KW_ONLY
    n_neighbors: int = 5
    radius: float = 1.0
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    recall: float = 0.95
