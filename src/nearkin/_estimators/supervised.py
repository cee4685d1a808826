"""What the plain classifiers and regressors share."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from nearkin._estimators.inputs import sample_weights, target_array
from nearkin._estimators.searching import RadiusSearching, Searching
from nearkin._model import Explanation, Model, Targets, Vote, Weights
from nearkin._types import Array, FloatArray, IntArray


class Supervised(Searching):
    """Predicts from the targets of the neighbours."""

    temperature: float
    weights: Weights

    # scikit-learn takes a `sample_weight` in the signature of `fit` as a promise that a weight of 2
    # equals two copies of a row, and bagging then passes weights instead of resampling. Two copies
    # would fill two of the k places, which a weight does not. So it travels in `**fit_params`, and
    # is declared to metadata routing here.
    __metadata_request__fit: ClassVar = {"sample_weight": None}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": None}

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Remember the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, the square matrix of distances.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Each row's target.
        **fit_params
            ``sample_weight``, of shape (n_samples,), multiplies each row's vote. A row of weight
            zero takes no part in predictions.

        Returns
        -------
        self
        """
        return self._adopt(self._fitted_model(X, partial(self._answers, y, None, fit_params)))

    def predict(self, X: Any) -> Array:
        """Predict the target of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        model, queries = self._ask(X)
        return model.predict(queries)

    def explain(self, X: Any) -> Explanation:
        """Predict, and show which neighbours led to each prediction.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.

        Returns
        -------
        Explanation
            With arrays `predictions`, `indices`, `distances`, `targets` and `shares`.
        """
        model, queries = self._ask(X)
        return model.explain(queries)

    def _vote(self, model: Model | None) -> Vote:
        tie_break = vars(self).get("tie_break", "smallest")
        return Vote(self.n_neighbors, self.weights, None, None, self.temperature, tie_break)

    def _answers(
        self, y: Any, classes: Any, fit_params: dict[str, Any], n_rows: int
    ) -> tuple[Targets, FloatArray | None]:
        """Return the checked targets and sample weights of `n_rows` rows."""
        if unknown := fit_params.keys() - {"sample_weight"}:
            raise TypeError(f"Got unexpected keyword arguments {sorted(unknown)}.")
        y = target_array(y, n_rows, type(self).__name__)
        return self._encode(y, classes), sample_weights(fit_params.get("sample_weight"), n_rows)

    @abstractmethod
    def _encode(self, y: Array, classes: Any) -> Targets:
        """Check `y`, and return it as the model holds it."""


class RadiusVoting(RadiusSearching, Supervised):
    """The rows within the radius vote, so a query may be *isolated*: it may have no neighbours."""

    def predict(self, X: Any) -> Array:
        model, queries = self._ask(X)
        predictions, counts = model.count(queries, lambda cast: [model.decide(cast), cast.counts])
        return self._completed(model, predictions, counts)

    def explain(self, X: Any) -> Explanation:
        model, queries = self._ask(X)
        why = model.explain(queries)
        counts = np.fromiter(map(len, why.indices), np.intp)
        return replace(why, predictions=self._completed(model, why.predictions, counts))

    def _vote(self, model: Model | None) -> Vote:
        # A fit needs no radius. A vote without one is refused, as one with a radius of NaN is.
        return super()._vote(model)._replace(radius=np.nan if self.radius is None else self.radius)

    def _completed(self, model: Model, predictions: Array, counts: IntArray) -> Array:
        isolated = np.flatnonzero(counts == 0)
        return self._fill_in(model, predictions, isolated) if len(isolated) else predictions

    @abstractmethod
    def _fill_in(self, model: Model, predictions: Array, isolated: IntArray) -> Array:
        """Return `predictions`, corrected for the `isolated` queries."""
