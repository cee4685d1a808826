"""The local outlier factor of Breunig, Kriegel, Ng and Sander."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from nearkin._estimators.base import NearestSearching
from nearkin._types import Array, FloatArray, Matrix, Neighbours

# These three are scikit-learn's values, so that scores and verdicts agree with its own.
#: Added to a mean distance, so that a pile of equal rows has a finite density.
DENSITY_GUARD = 1e-10
#: The score below which a row is an outlier, under ``contamination="auto"``.
AUTO_OFFSET = -1.5
#: A score below this comes from `DENSITY_GUARD` rather than from the data.
IMPLAUSIBLE_SCORE = -1e7


def _scores_new_rows(model: Any) -> bool:
    if not model.novelty:
        raise AttributeError(
            "score_samples is not available when novelty=False: read the training rows' scores "
            "from negative_outlier_factor_, or set novelty=True."
        )
    return True


class LocalOutlierFactor(NearestSearching, neighbors.LocalOutlierFactor):
    """Score each row by how much sparser its surroundings are than those of its neighbours.

    Takes the parameters of :class:`sklearn.neighbors.LocalOutlierFactor`, and this one.

    Parameters
    ----------
    recall : float, default=0.95
        With ``algorithm="approximate"``, the share of the true neighbours to aim for.

    Examples
    --------
    >>> from nearkin import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [50]]).tolist()
    [1, 1, 1, -1]
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        recall: float = 0.95,
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            algorithm=algorithm,
            leaf_size=leaf_size,
            metric=metric,
            p=p,
            metric_params=metric_params,
            contamination=contamination,
            novelty=novelty,
            n_jobs=n_jobs,
        )
        self.recall = recall

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the training rows, into `negative_outlier_factor_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        rows = self._begin_fit(X)
        self._finish_fit(rows)
        try:
            self._score_training_rows(rows)
        except BaseException:
            del self._searcher  # New rows must not be scored with the densities of an earlier fit.
            raise
        if not self.novelty and self.negative_outlier_factor_.min() < IMPLAUSIBLE_SCORE:
            warnings.warn(
                "Duplicate values are leading to incorrect results. Increase the number of "
                "neighbors for more accurate results.",
                stacklevel=2,
            )
        return self

    @available_if(_scores_new_rows)
    def score_samples(self, X: Any) -> Array:
        """Return minus the local outlier factor of new rows: about -1 for an ordinary row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        queries = self._queries(X)
        found = self._nearest(queries, self.n_neighbors_)
        return self._scores(found, self._density(found), self._fit_X if X is None else queries)

    def _score_training_rows(self, rows: Matrix) -> None:
        n_rows = self.n_samples_fit_
        if self.n_neighbors > n_rows:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) exceeds the {n_rows} rows, so n_neighbors will "
                "be set to (n_samples - 1).",
                stacklevel=3,
            )
        self.n_neighbors_ = max(1, min(self.n_neighbors, n_rows - 1))
        found = self._nearest(None, self.n_neighbors_)
        self._k_distances = found.distances[:, -1].copy()
        self._densities = self._density(found)
        self.negative_outlier_factor_ = self._scores(found, self._densities, rows)
        self.offset_ = AUTO_OFFSET
        if self.contamination != "auto":
            self.offset_ = np.percentile(self.negative_outlier_factor_, 100 * self.contamination)

    def _density(self, found: Neighbours) -> FloatArray:
        reach = self._k_distances[found.rows]
        np.maximum(reach, found.distances, out=reach)
        with np.errstate(over="ignore"):
            mean_reach = reach.mean(axis=1)
        if not np.isfinite(mean_reach).all():
            raise ValueError(
                f"Row {np.isfinite(mean_reach).argmin()} has no outlier factor: the distances "
                "around it are undefined or overflow. Fill in its gaps, or scale the data down."
            )
        return 1 / (mean_reach + DENSITY_GUARD)

    def _scores(self, found: Neighbours, densities: FloatArray, rows: Matrix) -> Array:
        scores = -self._densities[found.rows].mean(axis=1) / densities
        return scores.astype(np.float32) if rows.dtype == np.float32 else scores
