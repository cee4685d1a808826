"""The two classifiers."""

import warnings
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import neighbors

from nearkin._estimators.answers import read_answers
from nearkin._estimators.declaration import estimator
from nearkin._estimators.searching import NearestSearching
from nearkin._estimators.supervised import RadiusVoting, Supervised
from nearkin._model import Model, PlainModel, Weights
from nearkin._types import Array, IntArray


class Classifier(Supervised):
    """The neighbours vote for their labels.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each output
        The labels, sorted.
    outputs_2d_ : bool
        Whether there are several outputs.
    """

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, ids: Any = None, **fit_params: Any
    ) -> Self:
        """Add training rows. The result is that of one `fit` on all rows so far.

        Parameters
        ----------
        X, y, **fit_params
            As for `fit`. New classes may appear at any time.
        classes : array-like, default=None
            Labels to list in `classes_` even before a row has them.
        ids : array-like of shape (n_samples,), default=None
            The new rows' IDs, if the model's rows have any. A row with a known ID replaces the
            old one: that is removed, and the new one comes last like any other.

        Returns
        -------
        self
        """
        return self._extend(X, ids, partial(read_answers, self, y, classes, fit_params))

    def predict_proba(self, X: Any, **filters: Any) -> Any:
        """Return each class's share of the vote, in the order of `classes_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list with one for each output
        """
        model, queries = self._ask(X)
        return model.probabilities(queries, **filters)

    def _attributes(self, model: PlainModel) -> dict[str, Any]:
        return super()._attributes(model) | {"outputs_2d_": len(model.classes or ()) > 1}


@estimator
class KNeighborsClassifier(Classifier, NearestSearching, neighbors.KNeighborsClassifier):
    """Predict the label that wins a vote among the k nearest training rows.

    It is a drop-in for scikit-learn's class of the same name.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [8]]).tolist()
    ['low', 'high']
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
    class_weight: Any = None
    tie_break: str = "smallest"
    recall: float = 0.95


@estimator
class RadiusNeighborsClassifier(Classifier, RadiusVoting, neighbors.RadiusNeighborsClassifier):
    """Predict the label that wins a vote among the training rows within a radius.

    It is a drop-in for scikit-learn's class of the same name.

    Parameters
    ----------
    outlier_label : label, list of labels or "most_frequent", default=None
        What to predict for a query with no neighbours. With None, such a query is an error.

    Attributes
    ----------
    outlier_label_ : list or None
        Each output's label for a query with no neighbours.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [9]], [3, 3, 4]).predict([[8], [50]]).tolist()
    [4, 3]
    """

    radius: float = 1.0
    _: KW_ONLY
    weights: Weights = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = 2
    metric: Any = "minkowski"
    outlier_label: Any = None
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    temperature: float = 1.0
    class_weight: Any = None
    tie_break: str = "smallest"

    def predict_proba(self, X: Any, **filters: Any) -> Any:
        model, queries = self._ask(X)
        shares = model.probabilities(queries, **filters)
        outputs = shares if isinstance(shares, list) else [shares]
        isolated = np.flatnonzero(~outputs[0].any(axis=1))
        if len(isolated):
            labels = self._labels_for(model, isolated)
            for table, classes, label in zip(outputs, model.classes or (), labels, strict=True):
                table[isolated] = classes == label
        return shares

    def _attributes(self, model: PlainModel) -> dict[str, Any]:
        labels = _outlier_labels(self.outlier_label, model)
        return super()._attributes(model) | {"outlier_label_": labels}

    def _fill_in(self, model: Model, predictions: Array, isolated: IntArray) -> Array:
        labels = np.array(self._labels_for(model, isolated))
        if predictions.dtype.kind != "O":  # The label may be longer than any class, or negative.
            predictions = predictions.astype(_type_holding(predictions.dtype, labels), copy=False)
        predictions[isolated] = labels
        return predictions

    def _labels_for(self, model: Model, isolated: IntArray) -> list[Any]:
        """Return the outlier label of each output, refusing the queries if there is none."""
        if self.outlier_label_ is None:
            note = "" if model.rows.weights is None else " Rows of sample_weight 0 do not count."
            raise ValueError(
                f"No neighbors found for test samples {isolated[:10].tolist()} ({len(isolated)} in "
                f"all): use a larger radius, or set outlier_label.{note}"
            )
        for classes, label in zip(model.classes or (), self.outlier_label_, strict=True):
            if label not in classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so outliers have a "
                    "probability of 0 for every class.",
                    stacklevel=4,
                )
        return self.outlier_label_


def _outlier_labels(wanted: Any, model: Any) -> list[Any] | None:
    """Return the label that each output gives to a query with no neighbours."""
    if wanted is None:
        return None
    outputs = list(zip(model.classes, model.rows.targets.values.T, strict=True))
    if isinstance(wanted, str) and wanted == "most_frequent":
        slots, weights = model.references.voters()
        weights = model.references.weights_of(slots, weights)
        return [classes[np.bincount(codes[slots], weights).argmax()] for classes, codes in outputs]
    chosen = [wanted] * len(outputs) if np.ndim(wanted) == 0 else list(wanted)
    if len(chosen) != len(outputs):
        raise ValueError(f"outlier_label has {len(chosen)} labels for {len(outputs)} outputs.")
    for (classes, _), label in zip(outputs, chosen, strict=True):
        if np.ndim(label) != 0:
            raise TypeError(f"Each outlier_label is supposed to be a scalar, got {label}.")
        if classes.dtype.kind != "O" and isinstance(label, str) != isinstance(classes[0], str):
            raise TypeError(
                f"The dtype of outlier_label {label!r} is inconsistent with classes {classes}."
            )
    return chosen


def _type_holding(dtype: np.dtype[Any], labels: Array) -> np.dtype[Any]:
    """Return `dtype` if it can hold `labels`, or else a wider one."""
    return dtype if (labels.astype(dtype) == labels).all() else np.result_type(dtype, labels)
