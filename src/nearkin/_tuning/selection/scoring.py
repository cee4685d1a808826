"""Score many candidates' predictions at once."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer

from nearkin._model import Classes, Targets
from nearkin._model.model import one_or_list
from nearkin._model.trust.calibration import Smoothing
from nearkin._tuning.targets import decisions
from nearkin._types import Array, FloatArray, Matrix

_ERRORS = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error")


class Scorer:
    """The usual scores in a few array operations, and any other through scikit-learn."""

    def __init__(self, scoring: Any, targets: Targets, smoothing: Smoothing) -> None:
        quick = ("accuracy",) if isinstance(targets, Classes) else _ERRORS
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one scorer's name, or a callable; got {scoring!r}.")
        scoring = quick[0] if scoring is None else scoring
        self.name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
        self._scorer: Any = None if scoring in quick else get_scorer(scoring)
        self._smoothing = smoothing

    @property
    def needs_only_decisions(self) -> bool:
        return self._scorer is None

    def keep(self, means: FloatArray, truth: Targets) -> Array:
        """Return as much of (width, candidate, query) as scoring needs."""
        return decisions(truth, means) if self.needs_only_decisions else means

    def __call__(self, kept: Array, truth: Targets, parts: FloatArray, X: Matrix) -> FloatArray:
        """Return (candidate, part). `parts` is (query, part): weights that add to 1, or all 0.

        Part 0 is the whole split. R2 measures every part against the variance of that.
        """
        if self._scorer is not None:
            whole = self._ask(kept, truth, parts[:, 0], X)
            return np.column_stack([whole, *(self._try(kept, truth, p, X) for p in parts.T[1:])])
        values = truth.values.T[:, None]
        if self.name == "accuracy":
            # Whole counts divide to scikit-learn's very bits, so near-ties rank as in GridSearchCV.
            counts = parts / np.maximum(parts.max(axis=0), 1e-300)
            return (kept == values).all(axis=0) @ counts / np.maximum(counts.sum(axis=0), 1)
        if self.name == "neg_mean_absolute_error":
            return -(np.abs(kept - values) @ parts).mean(axis=0)
        squares = (kept - values) ** 2 @ parts
        if self.name != "r2":
            return -(np.sqrt(squares) if "root" in self.name else squares).mean(axis=0)
        variances = (values - values @ parts[:, :1]) ** 2 @ parts[:, :1]
        varies = np.ptp(values, axis=2, keepdims=True) > 0
        unexplained = np.where(varies, squares / np.where(varies, variances, 1), squares > 0)
        return 1 - unexplained.mean(axis=0)

    def _try(self, means: FloatArray, truth: Targets, part: FloatArray, X: Matrix) -> list[float]:
        """Score a half of a split; NaN if it is empty, or lacks a class that the scorer needs."""
        with (
            suppress(ValueError),
            warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning),
        ):
            if part.any():
                return self._ask(means, truth, part, X)
        return [np.nan] * means.shape[1]

    def _ask(self, means: FloatArray, truth: Targets, part: FloatArray, X: Matrix) -> list[float]:
        rows = np.flatnonzero(part)
        truth = truth.take(rows)
        X = X[rows]
        weights = part[rows]
        options = {"sample_weight": weights} if np.ptp(weights) else {}
        y = truth.as_y(truth.values)
        return [
            self._scorer(self._stand_in(each, truth), X, y, **options)
            for each in means[..., rows].swapaxes(0, 1)
        ]

    def _stand_in(self, means: FloatArray, truth: Targets) -> BaseEstimator:
        predictions = truth.as_y(decisions(truth, means).T)
        if not isinstance(truth, Classes):
            return _Regressor(predictions)
        proba = [self._smoothing.apply(shares).T for shares in truth.split(means)]
        return _Classifier(predictions, one_or_list(proba), one_or_list(truth.classes))


class _Regressor(RegressorMixin, BaseEstimator):
    """Hands a scorer predictions that are already made."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> Array:
        return self.predictions


class _Classifier(ClassifierMixin, BaseEstimator):
    """Hands a scorer predictions and probabilities that are already made."""

    def __init__(self, predictions: Array, proba: Any, classes: Any) -> None:
        self.predictions = predictions
        self.proba = proba
        self.classes_ = classes

    def predict(self, X: Any) -> Array:
        return self.predictions

    def predict_proba(self, X: Any) -> Any:
        return self.proba
