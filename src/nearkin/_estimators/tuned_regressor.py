"""The self-tuning regressor."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import RegressorMixin

from nearkin._estimators.declaration import estimator
from nearkin._estimators.self_tuning import SelfTuning
from nearkin._types import FloatArray


@estimator
class KNeighborsRegressorCV(RegressorMixin, SelfTuning):
    """A k-nearest-neighbours regressor that takes a raw table and chooses its own settings.

    By default squared error chooses, R2 is reported, and the candidates include local linear fits,
    which follow a trend a little way past the edge of the data.

    Parameters
    ----------
    log_target : "auto" or bool, default="auto"
        Whether to learn from the logarithm of the target, and predict a weighted geometric mean.
        "auto" tries that too if the target is above zero and has a long tail, as prices do.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import KNeighborsRegressorCV
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> model = KNeighborsRegressorCV().fit(X, 3 * X[:, 0])
    >>> model.predict([[10.5]]).round()
    array([31.])
    """

    _: KW_ONLY
    log_target: Any = "auto"

    def predict_interval(self, X: Any, coverage: float = 0.9, **filters: Any) -> FloatArray:
        """Return intervals that hold the true value for a `coverage` share of new rows.

        They are infinite if there were too few training rows to promise that share.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix, or None
            With None, each training row is predicted without itself and its duplicates.
        coverage : float, default=0.9
            The share of new rows for which the truth should be held.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        ndarray of shape (n_queries, 2) or (n_queries, n_outputs, 2)
        """
        return self._current().intervals(X, coverage, **filters)
