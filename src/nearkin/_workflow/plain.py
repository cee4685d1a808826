"""Let the commands use a plain k-neighbours estimator as they use a self-tuning one."""

from functools import cached_property
from typing import Any

import numpy as np

from nearkin._estimators.explanation import Explanation
from nearkin._tables import Column
from nearkin._types import Array, IntArray
from nearkin._workflow.inputs import as_table
from nearkin._workflow.records import Rows


class Plain:
    """A plain estimator, with what the self-tuning ones add. The rest is the estimator's own."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        numbered = [f"x{place}" for place in range(estimator.n_features_in_)]
        names = getattr(estimator, "feature_names_in_", numbered)
        self.columns_ = [Column(name, "number", place, []) for place, name in enumerate(names)]
        self.column_weights_ = dict.fromkeys(names, 1 / len(names))
        self.best_params_ = {
            "n_neighbors": estimator.n_neighbors,
            "metric": estimator.effective_metric_,
            "weights": getattr(estimator, "weights", None),
        }

    def __getattr__(self, name: str) -> Any:
        return getattr(self.estimator, name)

    @cached_property
    def targets_(self) -> Array:
        """Each training row's targets, of which a model for searching alone has none."""
        if not hasattr(self.estimator, "explain"):
            return np.empty((self.n_samples_fit_, 0))
        return self.estimator._targets_of(np.arange(self.n_samples_fit_))

    def training_rows(self, rows: IntArray) -> Rows:
        """Return some training rows, as a table if they came from one."""
        values = self.estimator._fit_X[rows]
        named = hasattr(self.estimator, "feature_names_in_")
        return as_table(values, list(self.feature_names_in_)) if named else values

    def consult(self, X: Rows) -> "PlainAnswer":
        """Return the predictions, and the neighbours behind them."""
        return PlainAnswer(self.estimator, X, self.estimator.explain(X))


class PlainAnswer:
    """What a plain estimator can say of a self-tuning one's answer."""

    def __init__(self, estimator: Any, X: Rows, found: Explanation) -> None:
        self._estimator, self._X = estimator, X
        self.prediction, self.rows = found.predictions, found.indices
        self.distances, self.shares = found.distances, found.shares
        self.far = np.zeros(len(found.indices), bool)

    @property
    def proba(self) -> Any:
        """The probabilities, which take a second search."""
        return self._estimator.predict_proba(self._X)
