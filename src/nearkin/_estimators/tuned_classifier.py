"""The self-tuning classifier."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import ClassifierMixin

from nearkin._estimators.declaration import estimator
from nearkin._estimators.self_tuning import SelfTuning


@estimator
class KNeighborsClassifierCV(ClassifierMixin, SelfTuning):
    """A k-nearest-neighbours classifier that takes a raw table and chooses its own settings.

    Parameters
    ----------
    class_weight : "balanced", dict or list of dict, default=None
        Multiplies the votes of each class. "balanced" gives every class the same total.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each output
        The labels, sorted.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearkin import KNeighborsClassifierCV
    >>> X, y = load_wine(return_X_y=True)
    >>> KNeighborsClassifierCV().fit(X, y).best_score_ > 0.9
    True
    """

    _: KW_ONLY
    class_weight: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict_proba(self, X: Any, **filters: Any) -> Any:
        """Return each class's probability, smoothed so that it is never exactly 0 or 1.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix, or None
            With None, each training row is predicted without itself and its duplicates.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them for several outputs
        """
        return self._current().probabilities(X, **filters)

    def predict_set(self, X: Any, coverage: float = 0.9, **filters: Any) -> Any:
        """Return sets of classes that hold the true class for a `coverage` share of new rows.

        An empty set means "unsure": no class is likely enough. It counts as a miss, and arises
        when the model is right more often than `coverage`. Ask for more coverage to fill it.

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
        ndarray of bool, shape (n_queries, n_classes), or a list of them for several outputs
        """
        return self._current().sets(X, coverage, **filters)
