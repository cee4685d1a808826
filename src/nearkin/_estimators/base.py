"""How an estimator holds its model, and swaps it for another in one step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.answers import read_ids
from nearkin._estimators.parameters import ChecksParameters
from nearkin._estimators.turns import turn_at
from nearkin._model import Model, Vote
from nearkin._model.filters import row_numbers
from nearkin._model.model import one_or_list
from nearkin._types import Array, IntArray


class HoldsModel(ChecksParameters, ABC):
    """An estimator is fitted exactly when it has a model. Its fitted attributes describe that.

    A change builds a new model aside, and then swaps it in. So a change that fails or is
    interrupted leaves no trace, and another thread predicts wholly from the old or the new one.
    Threads that change it take turns.
    """

    n_jobs: int | None
    _model: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def recall_(self) -> float:
        """The share of the true neighbours that a search finds, as measured; 1 when exact."""
        return float(self._model.references.searcher.measured_recall)

    @property
    def ids_(self) -> Array:
        """Each training row's ID, by position. A model that was fitted without any lacks this."""
        if self._model.ids is None:
            raise AttributeError(f"This {type(self).__name__} has no ids_: pass ids to fit.")
        return self._model.ids

    def _current(self) -> Any:
        """Return the model, with any parameters that `set_params` has changed since the fit."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        model = self._model
        vote = self._vote(model)
        if vote == model.vote and self.n_jobs == model.n_jobs:
            return model
        self._check_live_parameters(model)
        return replace(model, vote=vote, n_jobs=self.n_jobs)

    def _adopt(self, model: Any, **more: Any) -> Self:
        """Make this the model. `more` holds any fitted attributes that it does not determine."""
        attributes = vars(self) | self._attributes(model) | more | {"_model": model}
        if model.classes is not None:
            attributes["classes_"] = one_or_list(model.classes)
        if attributes["feature_names_in_"] is None:
            del attributes["feature_names_in_"]
        self.__dict__ = attributes
        return self

    def _adopt_fit(self, model: Model, **more: Any) -> Self:
        """Adopt a newly fitted model, once any change to the old one has ended."""
        with turn_at(self):
            return self._adopt(model, _metadata={}, **more)

    def _change(
        self, change: Callable[[Any], Model], first: Callable[[], Model] | None = None
    ) -> Self:
        """Replace the model by `change(model)`; or, if there is none, adopt `first()`."""
        with turn_at(self):
            if first is not None and not self.__sklearn_is_fitted__():
                return self._adopt(first(), _metadata={})
            return self._adopt(change(self._current()))

    def _state(self) -> dict[str, Any]:
        """Return what a model file holds besides the parameters."""
        return {"model": self._current()}

    def _restore(self, model: Model) -> None:
        """Take back what `_state` gave."""
        self._check_live_parameters(model)
        self._adopt(model)

    def _check_live_parameters(self, model: Model) -> None:
        """Refuse any parameter that takes effect without a new fit, if it does not suit `model`."""
        self._check_parameters()

    def _vote(self, model: Model) -> Vote:
        return model.vote

    @abstractmethod
    def _attributes(self, model: Any) -> dict[str, Any]:
        """Return the fitted attributes. `feature_names_in_` is None if there are no names."""


class Removable(HoldsModel):
    """An estimator that can forget rows."""

    def remove(self, rows: Any = None, *, ids: Any = None) -> Self:
        """Remove training rows. The others are numbered again, as by ``np.delete(X, rows, 0)``.

        A plain estimator becomes the one that `fit` gives on the remaining rows. A self-tuning
        one keeps its settings, learned space and calibration.

        Parameters
        ----------
        rows : int, array-like of int, slice, or boolean mask of shape (n_samples,)
            The positions of the rows to remove. At least one row must remain. An array that holds
            -1, or only zeros and ones, is refused: it may be a padded result, or flags.
        ids : number, str or array-like of those
            The IDs of the rows to remove, in place of `rows`. An unknown ID is an error.

        Returns
        -------
        self
        """
        if (rows is None) == (ids is None):
            raise ValueError("remove takes either the rows' positions or their ids.")
        if ids is None:
            return self._change(
                lambda model: model.without(row_numbers(rows, model.n_rows, "rows"))
            )
        return self._change(lambda model: model.without(_rows_named(ids, model)))


def _rows_named(given: Any, model: Model) -> IntArray:
    ids = read_ids(given, model)
    places, positions = model.positions_of(ids)
    unknown = np.delete(np.arange(len(ids)), places)
    if len(unknown):
        others = f", nor {len(unknown) - 1:,} more of those given" * (len(unknown) > 1)
        raise ValueError(f"No row has the ID {ids.spelled(unknown[0])}{others}.")
    return positions


def model_of(estimator: Any) -> Model:
    """Return the model of a fitted estimator. A model stands for itself."""
    if isinstance(estimator, HoldsModel):
        return estimator._current()
    if not isinstance(estimator, Model):
        raise ValueError(
            f"Cannot use a {type(estimator).__name__}: pass one of nearkin's k-nearest-neighbours "
            "estimators, such as the last step of a pipeline or the best_estimator_ of a search."
        )
    return estimator


def with_model(estimator: Any, model: Model) -> Any:
    """Return a copy of a fitted estimator that holds another model of the same kind."""
    return copy(estimator)._adopt(model)


def with_k(estimator: Any, k: int) -> Any:
    """Return a copy of a fitted estimator, plain or self-tuning, in which `k` neighbours vote."""
    return copy(estimator).set_params(n_neighbors=k)._adopt(model_of(estimator).with_k(k))
