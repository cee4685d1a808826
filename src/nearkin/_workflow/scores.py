"""Truth and predictions in, scores out."""

import math
import warnings

import numpy as np
from sklearn import metrics

from nearkin._types import Array, BoolArray, FloatArray, IntArray
from nearkin._workflow.records import ClassScores, Scores, Task

#: The normal quantile of a two-sided 95% interval.
Z_95 = 1.959964


def headline_score(task: Task, truth: Array, predicted: Array) -> float:
    """Return the RMSE of a regression, otherwise the share of right answers."""
    if task == "regression":
        return math.sqrt(np.mean(np.square(truth - predicted)))
    return float(np.mean(truth == predicted))


def score(
    task: Task,
    targets: list[str],
    truth: Array,
    predicted: Array,
    groups: IntArray,
    classes: Array | None = None,
    probabilities: FloatArray | None = None,
) -> Scores:
    """Return every score of a task.

    Rows that share a number in ``groups`` are not independent evidence, which widens the
    interval. The columns of ``probabilities`` follow ``classes``.
    """
    with warnings.catch_warnings():
        # scikit-learn warns of classes that a small test set lacks; the counts show as much.
        warnings.simplefilter("ignore", UserWarning)
        if task == "regression":
            return _regression(truth, predicted, groups)
        if task == "multilabel":
            return _multilabel(targets, truth, predicted, groups)
        return _classification(truth, predicted, groups, classes, probabilities)


def _regression(truth: Array, predicted: Array, groups: IntArray) -> Scores:
    errors = (truth - predicted).reshape(len(truth), -1)
    squares = np.square(errors).mean(axis=1)
    values = {
        "rmse": math.sqrt(squares.mean()),
        "mse": float(squares.mean()),
        "mae": float(np.abs(errors).mean()),
    }
    if np.ptp(truth, axis=0).all():
        values["r2"] = float(metrics.r2_score(truth, predicted))
    return Scores(values, "rmse", _rmse_interval(squares, groups))


def _classification(
    truth: Array,
    predicted: Array,
    groups: IntArray,
    classes: Array | None,
    probabilities: FloatArray | None,
) -> Scores:
    labels, codes = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    actual, answered = np.split(codes, 2)
    precision, recall, f1, rows = metrics.precision_recall_fscore_support(
        actual, answered, zero_division=0
    )
    values = {
        "accuracy": float(np.mean(actual == answered)),
        "balanced_accuracy": float(recall[rows > 0].mean()),
        "f1_macro": float(f1.mean()),
        "mcc": float(metrics.matthews_corrcoef(actual, answered)),
    }
    if classes is not None and probabilities is not None:
        values |= _probability_scores(truth, classes, probabilities)
    per_class = [
        ClassScores(str(label), float(p), float(r), float(f), int(n))
        for label, p, r, f, n in zip(labels, precision, recall, f1, rows, strict=True)
    ]
    interval = _accuracy_interval(actual == answered, groups)
    confusion = metrics.confusion_matrix(actual, answered)
    return Scores(values, "accuracy", interval, per_class, confusion)


def _probability_scores(truth: Array, classes: Array, shares: FloatArray) -> dict[str, float]:
    """Return log loss, and ROC AUC averaged over the classes present, each against the rest."""
    labels, codes = np.unique(truth, return_inverse=True)
    place = {str(label): at for at, label in enumerate(classes)}
    column = np.array([place.get(str(label), -1) for label in labels])[codes]
    given = np.where(column >= 0, shares[np.arange(len(truth)), column], 0.0)
    areas = [
        metrics.roc_auc_score(column == present, shares[:, present])
        for present in np.unique(column[column >= 0])
        if (column != present).any()
    ]
    values = {"roc_auc": float(np.mean(areas))} if areas else {}
    return values | {"log_loss": float(-np.log(given.clip(np.finfo(float).eps)).mean())}


def _multilabel(targets: list[str], truth: Array, predicted: Array, groups: IntArray) -> Scores:
    right = truth == predicted
    values = {"accuracy": float(right.mean()), "exact_match": float(right.all(axis=1).mean())}
    interval = _accuracy_interval(right, groups)
    labels = np.unique(np.concatenate([truth, predicted]))
    if len(labels) != 2:
        return Scores(values, "accuracy", interval)
    # The later label means "present": 1 after 0, yes after no, true after false.
    actual, answered = truth == labels[1], predicted == labels[1]
    columns = metrics.precision_recall_fscore_support(actual, answered, zero_division=0)
    per_label = [
        ClassScores(name, float(p), float(r), float(f), int(n))
        for name, p, r, f, n in zip(targets, *columns, strict=True)
    ]
    values["f1_macro"] = float(columns[2].mean())
    values["f1_micro"] = float(metrics.f1_score(actual, answered, average="micro", zero_division=0))
    return Scores(values, "accuracy", interval, per_label)


def _standard_error(values: FloatArray, groups: IntArray) -> float:
    """Return the standard error of a mean whose terms vary together within each group."""
    return float(np.linalg.norm(np.bincount(groups, values - values.mean())) / len(values))


def _accuracy_interval(right: BoolArray, groups: IntArray) -> tuple[float, float]:
    """Return Wilson's interval for as many independent answers as would vary as much as these."""
    accuracy = right.mean()
    by_row = right.reshape(len(right), -1)
    independent: float = len(np.unique(groups))
    if error := _standard_error(by_row.mean(axis=1), groups):
        independent = min(independent * by_row.shape[1], accuracy * (1 - accuracy) / error**2)
    pull = Z_95**2 / independent
    middle = (accuracy + pull / 2) / (1 + pull)
    half = math.sqrt(pull * accuracy * (1 - accuracy) + pull**2 / 4) / (1 + pull)
    return max(0.0, float(middle - half)), min(1.0, float(middle + half))


def _rmse_interval(squares: FloatArray, groups: IntArray) -> tuple[float, float]:
    """Return a normal interval on the logarithm of the RMSE."""
    mean = float(squares.mean())
    if mean == 0:
        return 0.0, 0.0
    # A few errors can look alike by luck, so assume at least the spread of Gaussian ones.
    error = max(_standard_error(squares / mean, groups), math.sqrt(2 / len(np.unique(groups))))
    factor = math.exp(Z_95 * error / 2)
    return math.sqrt(mean) / factor, math.sqrt(mean) * factor
