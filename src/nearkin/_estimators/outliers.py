"""The local outlier factor of Breunig, Kriegel, Ng and Sander."""

import warnings
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from nearkin._estimators.declaration import estimator
from nearkin._estimators.searching import NearestSearching
from nearkin._model import Model
from nearkin._search import metric_named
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


@estimator
class LocalOutlierFactor(NearestSearching, neighbors.LocalOutlierFactor):
    """Score each row by how much sparser its surroundings are than those of its neighbours.

    It is a drop-in for scikit-learn's class of the same name.

    Parameters
    ----------
    contamination : "auto" or float, default="auto"
        The share of the training rows to call outliers. "auto" calls those that score below -1.5.
    novelty : bool, default=False
        Whether to score new rows, with `predict`, rather than the training rows.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        Minus each training row's factor: about -1 for an ordinary row, and lower for an outlier.
    offset_ : float
        The score below which a row is an outlier.
    n_neighbors_ : int
        The number of neighbours in use, which is less than the number of rows.

    Examples
    --------
    >>> from nearkin import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [50]]).tolist()
    [1, 1, 1, -1]
    """

    n_neighbors: int = 20
    _: KW_ONLY
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    contamination: float | str = "auto"
    novelty: bool = False
    n_jobs: int | None = None
    recall: float = 0.95

    def fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Score the training rows, into `negative_outlier_factor_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        ids : array-like of shape (n_samples,), default=None
            A unique number or string for each row, which `ids_` gives back.

        Returns
        -------
        self
        """
        model = self._fitted_model(X, ids)
        if self.n_neighbors > model.n_rows:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) exceeds the {model.n_rows} rows, so n_neighbors "
                "will be set to (n_samples - 1).",
                stacklevel=2,
            )
        k = max(1, min(self.n_neighbors, model.n_rows - 1))
        found = model.nearest(None, k)
        k_distances = found.distances[:, -1].copy()
        densities = _density(found, k_distances)
        scores = _scores(found, densities, densities, model.cells)
        if scores.min() < IMPLAUSIBLE_SCORE:
            warnings.warn(
                "Duplicate values are leading to incorrect results. Increase the number of "
                "neighbors for more accurate results.",
                stacklevel=2,
            )
        share = self.contamination
        offset = AUTO_OFFSET if share == "auto" else np.percentile(scores, 100 * float(share))
        self._restore(model, k, k_distances, densities, scores, offset)
        return self

    @available_if(neighbors.LocalOutlierFactor._check_novelty_fit_predict)
    def fit_predict(self, X: Any, y: Any = None, *, ids: Any = None) -> Array:
        """Score the training rows, and return -1 for each outlier and 1 for every other row.

        Parameters
        ----------
        X, y, ids
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.fit(X, ids=ids)._predict()

    @available_if(_scores_new_rows)
    def score_samples(self, X: Any) -> Array:
        """Return minus the local outlier factor of new rows: about -1 for an ordinary row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        model, queries = self._ask(X)
        found = model.nearest(queries, self.n_neighbors_)
        rows = model.cells if queries is None else queries
        return _scores(found, _density(found, self._k_distances), self._densities, rows)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if metric_named(self.metric).is_signed:
            raise ValueError(f"Densities need distances of 0 or more, so not {self.metric}'s.")

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "k": self.n_neighbors_,
            "k_distances": self._k_distances,
            "densities": self._densities,
            "scores": self.negative_outlier_factor_,
            "offset": self.offset_,
        }

    def _restore(  # type: ignore[override]
        self, model: Model, k: int, k_distances: Array, densities: Array, scores: Array, offset: Any
    ) -> None:
        if not k_distances.shape == densities.shape == scores.shape == (model.n_rows,):
            raise ValueError("the densities do not have a number for each training row")
        public = {"n_neighbors_": k, "negative_outlier_factor_": scores, "offset_": offset}
        self._check_live_parameters(model)
        self._adopt_fit(model, _k_distances=k_distances, _densities=densities, **public)


def _density(found: Neighbours, k_distances: FloatArray) -> FloatArray:
    """Return one over the mean reachability distance to each query's neighbours."""
    reach = k_distances[found.rows]
    np.maximum(reach, found.distances, out=reach)
    with np.errstate(over="ignore"):
        mean_reach = reach.mean(axis=1)
    if not np.isfinite(mean_reach).all():
        raise ValueError(
            f"Row {np.isfinite(mean_reach).argmin()} has no outlier factor: the distances around "
            "it are undefined or overflow. Fill in its missing values, or scale the data down."
        )
    return 1 / (mean_reach + DENSITY_GUARD)


def _scores(found: Neighbours, own: FloatArray, training: FloatArray, rows: Matrix) -> Array:
    """Compare the queries' `own` densities with those of their neighbours."""
    scores = -training[found.rows].mean(axis=1) / own
    return scores.astype(np.float32) if rows.dtype == np.float32 else scores
