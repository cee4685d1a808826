"""Truth and predictions in, scores out."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from nearkin._model.trust.leaks import has_rare_classes
from nearkin._types import Array, FloatArray
from nearkin._workflow.scoring import confidence
from nearkin._workflow.scoring.confidence import Clusters
from nearkin._workflow.scoring.score_records import ClassScores, Scores, Task
from nearkin._workflow.scoring.thresholds import positive_class, threshold_table


class Scoring(NamedTuple):
    """How to score any model's answers on some test rows."""

    task: Task
    targets: list[str]
    truth: Array
    clusters: Clusters
    #: Of a classification: the training labels, and whether rare ones were given more weight.
    seen: Array | None = None
    balanced: bool = False

    def score(self, predicted: Array, probabilities: FloatArray | None = None) -> Scores:
        """Return every score. The columns of ``probabilities`` follow the sorted labels seen."""
        predicted = predicted.astype(str) if self.truth.dtype.kind == "U" else predicted
        with warnings.catch_warnings():
            # scikit-learn warns of classes that a small test set lacks; the counts show as much.
            warnings.simplefilter("ignore", UserWarning)
            if self.task == "regression":
                return _regression(self.truth, predicted, self.clusters)
            if self.task == "multilabel":
                return _multilabel(self.targets, self.truth, predicted, self.clusters)
            scores = _classification(self, predicted)
            return scores if probabilities is None else _with_ranking(scores, self, probabilities)


def _regression(truth: Array, predicted: Array, clusters: Clusters) -> Scores:
    errors = np.abs(truth - predicted)
    squares = np.square(errors).reshape(len(truth), -1).mean(axis=1)
    values = {
        "rmse": math.sqrt(squares.mean()),
        "mse": float(squares.mean()),
        "mae": float(errors.mean()),
        "median_ae": float(np.median(errors)),
    }
    if (truth > 0).all():
        values["median_ape"] = float(np.median(errors / truth))
    if np.ptp(truth, axis=0).all():
        values["r2"] = float(metrics.r2_score(truth, predicted))
    interval, terms = confidence.rmse_interval(squares, clusters)
    return Scores(values, "rmse", {"rmse": interval}, terms=terms)


def _classification(scoring: Scoring, predicted: Array) -> Scores:
    truth = scoring.truth
    clusters = scoring.clusters
    labels, codes = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    actual, answered = np.split(codes, 2)
    precision, recall, f1, rows = metrics.precision_recall_fscore_support(
        actual, answered, average=None, zero_division=0
    )
    values = {
        "accuracy": float(np.mean(actual == answered)),
        "balanced_accuracy": float(recall[rows > 0].mean()),
        "f1_macro": float(f1.mean()),
        "mcc": float(metrics.matthews_corrcoef(actual, answered)),
    }
    per_class = [
        ClassScores(str(label), float(p), float(r), float(f), int(n))
        for label, p, r, f, n in zip(labels, precision, recall, f1, rows, strict=True)
    ]
    right = actual == answered
    headline = "balanced_accuracy" if scoring.balanced else "accuracy"
    interval, terms = confidence.accuracy_interval(right, clusters)
    intervals = {"accuracy": interval}
    if scoring.balanced:
        n_classes = len(np.unique(np.asarray(scoring.seen)))
        intervals[headline], terms = confidence.balanced_accuracy_interval(
            right, actual, n_classes, clusters
        )
    return Scores(
        values,
        headline,
        intervals,
        per_class,
        metrics.confusion_matrix(actual, answered),
        terms=terms,
    )


def _with_ranking(scores: Scores, scoring: Scoring, probabilities: FloatArray) -> Scores:
    """Add the scores of the probabilities. With a rare class, ROC AUC becomes the headline."""
    classes, counts = np.unique(np.asarray(scoring.seen), return_counts=True)
    labels, codes = np.unique(scoring.truth, return_inverse=True)
    place = {str(label): at for at, label in enumerate(classes)}
    column = np.array([place.get(str(label), -1) for label in labels])[codes]
    given = np.where(column >= 0, probabilities[np.arange(len(column)), column], 0.0)
    values = dict(scores.values)
    if len(labels) > 1 and column.max() >= 0:
        values["roc_auc"], (interval, terms) = confidence.roc_auc(
            column, probabilities, scoring.clusters
        )
        if has_rare_classes(counts) and not scoring.balanced:
            intervals = scores.intervals | {"roc_auc": interval}
            scores = replace(scores, headline="roc_auc", intervals=intervals, terms=terms)
    if len(classes) == 2 and (column == (positive := positive_class(counts))).any():
        ranked = column == positive, probabilities[:, positive]
        values["average_precision"] = float(metrics.average_precision_score(*ranked))
        table = threshold_table(*ranked)
        scores = replace(scores, positive=str(classes[positive]), thresholds=table)
    values["log_loss"] = float(-np.log(given.clip(np.finfo(float).eps)).mean())
    return replace(scores, values=values)


def _multilabel(targets: list[str], truth: Array, predicted: Array, clusters: Clusters) -> Scores:
    right = truth == predicted
    values = {"accuracy": float(right.mean()), "exact_match": float(right.all(axis=1).mean())}
    interval, terms = confidence.accuracy_interval(right, clusters)
    intervals = {"accuracy": interval}
    labels = np.unique(np.concatenate([truth, predicted]))
    if len(labels) != 2:
        return Scores(values, "accuracy", intervals, terms=terms)
    # The later label means "present": 1 after 0, yes after no, true after false.
    actual = truth == labels[1]
    answered = predicted == labels[1]
    columns = metrics.precision_recall_fscore_support(
        actual, answered, average=None, zero_division=0
    )
    per_label = [
        ClassScores(name, float(p), float(r), float(f), int(n))
        for name, p, r, f, n in zip(targets, *columns, strict=True)
    ]
    values["f1_macro"] = float(columns[2].mean())
    values["f1_micro"] = float(metrics.f1_score(actual, answered, average="micro", zero_division=0))
    return Scores(values, "accuracy", intervals, per_label, terms=terms)
