"""What the plain classifiers and regressors share."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from nearkin._estimators.answers import read_answers
from nearkin._estimators.base import Removable
from nearkin._estimators.searching import RadiusSearching, Searching
from nearkin._model import Explanation, Model, Vote, Weights
from nearkin._types import Array, IntArray


class Supervised(Removable, Searching):
    """Predicts from the targets of the neighbours."""

    temperature: float
    weights: Weights

    # scikit-learn takes a `sample_weight` in the signature of `fit` as a promise that a weight of 2
    # equals two copies of a row, and bagging then passes weights instead of resampling. Two copies
    # would fill two of the k places, which a weight does not. So it travels in `**fit_params`, and
    # is declared to metadata routing here.
    __metadata_request__fit: ClassVar = {"sample_weight": None}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": None}

    def fit(self, X: Any, y: Any, *, ids: Any = None, **fit_params: Any) -> Self:
        """Remember the training rows and their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, the square matrix of distances.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Each row's target.
        ids : array-like of shape (n_samples,), default=None
            A unique number or string for each row, by which it can be replaced or removed.
        **fit_params
            ``sample_weight``, of shape (n_samples,), multiplies each row's vote. A row of weight
            zero takes no part in predictions.

        Returns
        -------
        self
        """
        read_targets = partial(read_answers, self, y, None, fit_params)
        return self._adopt_fit(self._fitted_model(X, ids, read_targets))

    def predict(self, X: Any, **filters: Any) -> Array:
        """Predict the target of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        model, queries = self._ask(X)
        return model.predict(queries, **filters)

    def explain(self, X: Any, **filters: Any) -> Explanation:
        """Predict, and show which neighbours led to each prediction.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        Explanation
            With arrays `predictions`, `indices`, `distances`, `targets` and `shares`.
        """
        model, queries = self._ask(X)
        return model.named(model.explain(queries, **filters))

    def _vote(self, model: Model | None) -> Vote:
        tie_break = vars(self).get("tie_break", "smallest")
        return Vote(self.n_neighbors, self.weights, None, None, self.temperature, tie_break)


class RadiusVoting(RadiusSearching, Supervised):
    """The rows within the radius vote, so a query may be *isolated*: it may have no neighbours."""

    def predict(self, X: Any, **filters: Any) -> Array:
        model, queries = self._ask(X)
        predictions, counts = model.count(
            queries, lambda _, cast: [model.decide(cast), cast.counts], filters
        )
        return self._completed(model, predictions, counts)

    def explain(self, X: Any, **filters: Any) -> Explanation:
        model, queries = self._ask(X)
        why = model.named(model.explain(queries, **filters))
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
