"""How an estimator holds its model, and swaps it for another in one step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from nearkin._model import Model, Vote
from nearkin._model.model import one_or_list
from nearkin._search.threads import ProcessLock

_SWAPPING = ProcessLock()


class HoldsModel(ABC):
    """An estimator is fitted exactly when it has a model. Its fitted attributes describe that.

    A change builds a new model aside, and then swaps it in. So a change that fails or is
    interrupted leaves no trace, and another thread predicts wholly from the old or the new one.
    """

    n_jobs: int | None
    _model: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def recall_(self) -> float:
        """The share of the true neighbours that a search finds, as measured; 1 when exact."""
        return float(self._model.references.searcher.measured_recall)

    def _current(self) -> Any:
        """Return the model, with any parameters that `set_params` has changed since the fit."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        model = self._model
        vote = self._vote(model)
        if vote == model.vote and self.n_jobs == model.n_jobs:
            return model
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

    def _change(self, change: Callable[[Any], Model]) -> Self:
        """Replace the model by `change(model)`, starting again if another thread gets in first."""
        while True:
            before = vars(self).get("_model")
            after = change(self._current())
            with _SWAPPING():
                if self._model is before:
                    return self._adopt(after)

    def _state(self) -> dict[str, Any]:
        """Return what a model file holds besides the parameters."""
        return {"model": self._current()}

    def _restore(self, model: Model) -> None:
        """Take back what `_state` gave."""
        self._adopt(model)

    def _vote(self, model: Model) -> Vote:
        return model.vote

    @abstractmethod
    def _attributes(self, model: Any) -> dict[str, Any]:
        """Return the fitted attributes. `feature_names_in_` is None if there are no names."""


class Removable(HoldsModel):
    """An estimator that can forget rows."""

    def remove(self, rows: Any) -> Self:
        """Remove training rows. The others are numbered again, as by ``np.delete(X, rows, 0)``.

        A plain estimator becomes the one that `fit` gives on the remaining rows. A self-tuning
        one keeps its settings, learned space and calibration.

        Parameters
        ----------
        rows : int, array-like of int, slice, or boolean mask of shape (n_samples,)
            The rows to remove. At least one row must remain.

        Returns
        -------
        self
        """
        return self._change(lambda model: model.without(rows))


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


def with_k(estimator: Any, k: int) -> Any:
    """Return a copy of a fitted estimator, plain or self-tuning, in which `k` neighbours vote."""
    return copy(estimator).set_params(n_neighbors=k)._adopt(model_of(estimator).with_k(k))
