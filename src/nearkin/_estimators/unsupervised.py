"""Search without targets."""

from typing import Any, Self

from sklearn import neighbors

from nearkin._estimators.base import NearestSearching, RadiusSearching, Searching


class Unsupervised(Searching):
    """Fits on rows alone."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, the square matrix of distances.
        y : ignored

        Returns
        -------
        self
        """
        self._finish_fit(self._begin_fit(X))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add training rows, which are numbered on from the earlier ones.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._add_rows(self._rows_to_add(X))
        return self


class NearestNeighbors(Unsupervised, NearestSearching, RadiusSearching, neighbors.NearestNeighbors):
    """Find the k nearest training rows, or those within a radius.

    Takes the parameters of :class:`sklearn.neighbors.NearestNeighbors`, and this one.

    Parameters
    ----------
    recall : float, default=0.95
        With ``algorithm="approximate"``, the share of the true neighbours to aim for.

    Examples
    --------
    >>> from nearkin import NearestNeighbors
    >>> distances, indices = NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]]).kneighbors([[5]])
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[2, 1]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float = 0.95,
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            radius=radius,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric,
            p=p,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.recall = recall
