"""The two classifiers."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors

from nearkin._estimators.labels import (
    Labels,
    append_labels,
    class_weights,
    declare_classes,
    encode_labels,
)
from nearkin._estimators.polls import NearestPoll, RadiusPoll
from nearkin._estimators.supervised import Supervised, weight_attributes
from nearkin._types import Array, FloatArray, IntArray
from nearkin._voting import Ballots, Weights


class Classifier(Supervised):
    """The neighbours vote for their labels."""

    class_weight: Any
    classes_: Any
    outputs_2d_: bool
    tie_break: str

    def partial_fit(self, X: Any, y: Any, classes: Any = None, **fit_params: Any) -> Self:
        """Add training rows. The result is that of one `fit` on all rows so far.

        Parameters
        ----------
        X, y, **fit_params
            As for `fit`. New classes may appear at any time.
        classes : array-like, default=None
            Labels to list in `classes_` even before a row has them.

        Returns
        -------
        self
        """
        return self._add_targets(X, y, fit_params, classes=classes)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, in the order of `classes_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list with one for each output
        """
        shares, lonely = self._count(X, lambda ballots: self._labels.shares(ballots))
        if len(lonely):
            self._share_out(shares, lonely)
        return shares if self.outputs_2d_ else shares[0]

    @property
    def _labels(self) -> Labels:
        return Labels(self.classes_, self._y)

    def _learn(
        self, y: Array, given: FloatArray | None, *, extend: bool, classes: Any = None
    ) -> dict[str, Any]:
        labels = encode_labels(y)
        if classes is not None:
            labels = declare_classes(labels, classes)
        if extend:
            labels = append_labels(self._labels, labels)
        combined = given
        if self.class_weight is not None:
            combined = class_weights(self.class_weight, labels, given)
            if given is not None:
                combined *= given
        fitted = {"classes_": labels.classes, "_y": labels.codes}
        return fitted | {"outputs_2d_": labels.codes.ndim == 2} | weight_attributes(given, combined)

    def _decide(self, ballots: Ballots) -> Array:
        return self._labels.vote(ballots, self.tie_break)

    def _targets_of(self, rows: IntArray) -> Array:
        return self._labels.of(rows)

    def _share_out(self, shares: list[FloatArray], lonely: IntArray) -> None:
        """Fill in the shares of the queries that have no neighbours."""


class KNeighborsClassifier(Classifier, NearestPoll, neighbors.KNeighborsClassifier):
    """Predict the label that wins a vote among the k nearest training rows.

    Takes the parameters of :class:`sklearn.neighbors.KNeighborsClassifier`, and these.

    Parameters
    ----------
    weights : str or callable, default="uniform"
        "uniform", "distance", "inverse_square", "triangular", "gaussian", "softmax", or a function
        from distances to weights.
    temperature : float, default=1.0
        For "softmax": the extra distance over which a weight falls by a factor of e.
    class_weight : "balanced", dict or list of dict, default=None
        Multiplies the votes of each class.
    tie_break : {"smallest", "nearest"}, default="smallest"
        Whether a tied vote goes to the smallest label, or to the one with the nearest neighbour.
    recall : float, default=0.95
        With ``algorithm="approximate"``, the share of the true neighbours to aim for.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [8]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
        class_weight: Any = None,
        tie_break: str = "smallest",
        recall: float = 0.95,
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.temperature = temperature
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.recall = recall


class RadiusNeighborsClassifier(Classifier, RadiusPoll, neighbors.RadiusNeighborsClassifier):
    """Predict the label that wins a vote among the training rows within a radius.

    Takes the parameters of :class:`sklearn.neighbors.RadiusNeighborsClassifier`, and these.

    Parameters
    ----------
    weights : str or callable, default="uniform"
        "uniform", "distance", "inverse_square", "triangular", "gaussian", "softmax", or a function
        from distances to weights.
    temperature : float, default=1.0
        For "softmax": the extra distance over which a weight falls by a factor of e.
    class_weight : "balanced", dict or list of dict, default=None
        Multiplies the votes of each class.
    tie_break : {"smallest", "nearest"}, default="smallest"
        Whether a tied vote goes to the smallest label, or to the one with the nearest neighbour.

    Examples
    --------
    >>> from nearkin import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [9]], [3, 3, 4]).predict([[8], [50]]).tolist()
    [4, 3]
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        temperature: float = 1.0,
        class_weight: Any = None,
        tie_break: str = "smallest",
    ) -> None:
        super().__init__(
            radius=radius,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            outlier_label=outlier_label,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.temperature = temperature
        self.class_weight = class_weight
        self.tie_break = tie_break

    def _learn(
        self, y: Array, given: FloatArray | None, *, extend: bool, classes: Any = None
    ) -> dict[str, Any]:
        fitted = super()._learn(y, given, extend=extend, classes=classes)
        labels = Labels(fitted["classes_"], fitted["_y"])
        outlier_labels = _outlier_labels(self.outlier_label, labels, fitted["_row_weights"])
        return fitted | {"outlier_label_": outlier_labels}

    def _without_neighbours(self, predictions: Array, lonely: IntArray) -> Array:
        labels = np.array(self._labels_for(lonely))
        if predictions.dtype.kind != "O":  # The label may be longer than any class, or negative.
            predictions = predictions.astype(_type_holding(predictions.dtype, labels), copy=False)
        predictions[lonely] = labels
        return predictions

    def _share_out(self, shares: list[FloatArray], lonely: IntArray) -> None:
        outputs = zip(shares, self._labels.outputs(), self._labels_for(lonely), strict=True)
        for table, (classes, _), label in outputs:
            table[lonely] = classes == label

    def _labels_for(self, lonely: IntArray) -> list[Any]:
        """Return the outlier label of each output, refusing the queries if there is none."""
        if self.outlier_label_ is None:
            note = "" if self._sample_weight is None else " Rows of sample_weight 0 do not count."
            raise ValueError(
                f"No neighbors found for test samples {lonely[:10].tolist()} ({len(lonely)} in "
                f"all): use a larger radius, or set outlier_label.{note}"
            )
        for (classes, _), label in zip(self._labels.outputs(), self.outlier_label_, strict=True):
            if label not in classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so outliers have a "
                    "probability of 0 for every class.",
                    stacklevel=4,
                )
        return self.outlier_label_


def _outlier_labels(wanted: Any, labels: Labels, weights: FloatArray | None) -> list[Any] | None:
    """Return the label that each output gives to a query with no neighbours."""
    outputs = labels.outputs()
    if wanted is None:
        return None
    if isinstance(wanted, str) and wanted == "most_frequent":
        return [classes[np.bincount(codes, weights).argmax()] for classes, codes in outputs]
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
