"""The self-tuning regressor."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearkin._estimators.inputs import finite_numbers
from nearkin._tuning.base import SelfTuning
from nearkin._tuning.calibration import HeldOut, IntervalCalibration
from nearkin._tuning.predictor import Poll
from nearkin._tuning.targets import Numbers
from nearkin._types import Array, FloatArray


class KNeighborsRegressorCV(RegressorMixin, SelfTuning):
    """A k-nearest-neighbours regressor that takes a raw table and chooses its own settings.

    Its parameters and attributes are those of `KNeighborsClassifierCV`, less `class_weight` and
    `classes_`. By default squared error chooses, R2 is reported, and the candidates include local
    linear fits, which follow a trend a little way past the edge of the data.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import KNeighborsRegressorCV
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> model = KNeighborsRegressorCV().fit(X, 3 * X[:, 0])
    >>> model.predict([[10.5]]).round()
    array([31.])
    """

    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatArray:
        """Return intervals that hold the true value for a `coverage` share of new rows.

        They are infinite if there were too few training rows to promise that share.

        Returns
        -------
        ndarray of shape (n_queries, 2) or (n_queries, n_outputs, 2)
        """
        return np.concatenate([self._uncertainty(poll, coverage)[1] for poll in self._polls(X)])

    def _read_targets(self, y: Array) -> Numbers:
        self.targets_ = finite_numbers(y, "y")
        return Numbers.of(self.targets_.reshape(len(y), -1))

    def _calibrate(self, held: HeldOut, targets: Numbers) -> None:
        self._calibration = IntervalCalibration.fit(held, targets)

    def _decide(self, poll: Poll) -> Array:
        return poll.means[0] if self.targets_.ndim == 1 else poll.means.T

    def _uncertainty(self, poll: Poll, coverage: float) -> tuple[Any, Any]:
        neighbour_targets = self._predictor.targets.values[poll.found.rows]
        intervals = self._calibration.intervals(poll.means, neighbour_targets, coverage)
        return None, intervals[:, 0] if self.targets_.ndim == 1 else intervals
