"""The two regressors."""

import warnings
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

from sklearn import neighbors

from nearkin._estimators.answers import read_answers
from nearkin._estimators.declaration import estimator
from nearkin._estimators.searching import NearestSearching
from nearkin._estimators.supervised import RadiusVoting, Supervised
from nearkin._model import Model, Weights
from nearkin._types import Array, IntArray


class Regressor(Supervised):
    """The neighbours' targets are averaged."""

    def partial_fit(self, X: Any, y: Any, *, ids: Any = None, **fit_params: Any) -> Self:
        """Add training rows. The result is that of one `fit` on all rows so far.

        Parameters
        ----------
        X, y, **fit_params
            As for `fit`.
        ids : array-like of shape (n_samples,), default=None
            The new rows' IDs, if the model's rows have any. A row with a known ID replaces the
            old one: that is removed, and the new one comes last like any other.

        Returns
        -------
        self
        """
        return self._extend(X, ids, partial(read_answers, self, y, None, fit_params))


@estimator
class KNeighborsRegressor(Regressor, NearestSearching, neighbors.KNeighborsRegressor):
    """Predict the mean target of the k nearest training rows.

    It is a drop-in for scikit-learn's class of the same name.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Weights = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = 2
    metric: Any = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    temperature: float = 1.0
    recall: float = 0.95


@estimator
class RadiusNeighborsRegressor(Regressor, RadiusVoting, neighbors.RadiusNeighborsRegressor):
    """Predict the mean target of the training rows within a radius; NaN if there are none.

    It is a drop-in for scikit-learn's class of the same name.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(2.0).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """

    radius: float = 1.0
    _: KW_ONLY
    weights: Weights = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = 2
    metric: Any = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    temperature: float = 1.0

    def _fill_in(self, model: Model, predictions: Array, isolated: IntArray) -> Array:
        message = "One or more samples have no neighbors within specified radius; predicting NaN."
        warnings.warn(message, stacklevel=4)
        return predictions
