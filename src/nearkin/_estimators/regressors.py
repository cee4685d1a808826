"""The two regressors."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors

from nearkin._estimators.inputs import finite_numbers
from nearkin._estimators.polls import NearestPoll, RadiusPoll
from nearkin._estimators.supervised import Supervised, weight_attributes
from nearkin._types import Array, FloatArray, IntArray
from nearkin._voting import Ballots, Weights, mean_targets


class Regressor(Supervised):
    """The neighbours' targets are averaged."""

    def partial_fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Add training rows. The result is that of one `fit` on all rows so far.

        Parameters
        ----------
        X, y, **fit_params
            As for `fit`.

        Returns
        -------
        self
        """
        return self._add_targets(X, y, fit_params)

    def _learn(self, y: Array, given: FloatArray | None, *, extend: bool) -> dict[str, Any]:
        targets = finite_numbers(y, "y")
        if extend:
            targets = np.concatenate([self._y, targets.reshape(-1, *self._y.shape[1:])])
        return {"_y": targets} | weight_attributes(given, given)

    def _decide(self, ballots: Ballots) -> Array:
        return mean_targets(ballots, self._y)

    def _targets_of(self, rows: IntArray) -> Array:
        return self._y[rows]


class KNeighborsRegressor(Regressor, NearestPoll, neighbors.KNeighborsRegressor):
    """Predict the mean target of the k nearest training rows.

    Takes the parameters of :class:`sklearn.neighbors.KNeighborsRegressor`, and these.

    Parameters
    ----------
    weights : str or callable, default="uniform"
        "uniform", "distance", "inverse_square", "triangular", "gaussian", "softmax", or a function
        from distances to weights.
    temperature : float, default=1.0
        For "softmax": the extra distance over which a weight falls by a factor of e.
    recall : float, default=0.95
        With ``algorithm="approximate"``, the share of the true neighbours to aim for.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
        recall: float = 0.95,
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.temperature = temperature
        self.recall = recall


class RadiusNeighborsRegressor(Regressor, RadiusPoll, neighbors.RadiusNeighborsRegressor):
    """Predict the mean target of the training rows within a radius; NaN if there are none.

    Takes the parameters of :class:`sklearn.neighbors.RadiusNeighborsRegressor`, and these.

    Parameters
    ----------
    weights : str or callable, default="uniform"
        "uniform", "distance", "inverse_square", "triangular", "gaussian", "softmax", or a function
        from distances to weights.
    temperature : float, default=1.0
        For "softmax": the extra distance over which a weight falls by a factor of e.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(2.0).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
    ) -> None:
        super().__init__(
            radius=radius,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.temperature = temperature

    def _without_neighbours(self, predictions: Array, lonely: IntArray) -> Array:
        message = "One or more samples have no neighbors within specified radius; predicting NaN."
        warnings.warn(message, stacklevel=3)
        return predictions
