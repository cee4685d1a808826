"""Simple models, to show whether neighbours suit the data."""

import warnings

import numpy as np
import scipy.sparse as sp
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

from nearkin._model import Model
from nearkin._sampling import random_rows
from nearkin._tables import fit_encoder
from nearkin._types import Array, Matrix
from nearkin._workflow.loading.inputs import take
from nearkin._workflow.loading.models import task_of
from nearkin._workflow.output.records import Baseline, Examples
from nearkin._workflow.scoring.confidence import is_clear
from nearkin._workflow.scoring.score_records import Scores
from nearkin._workflow.scoring.scores import Scoring

#: The linear model sees about this many rows x columns x classes. More is fairer to it but slower.
LINEAR_BUDGET = 40_000_000
LINEAR_ROWS = (1_000, 30_000)
#: Scores settle long before the coefficients do.
LOGISTIC_STEPS = 100
#: Test rows are encoded this many at a time, so that a wide test set needs little memory.
TEST_BLOCK = 4_096


def baselines(
    model: Model, test: Examples, scoring: Scoring, own: Scores, last_known: Array | None
) -> dict[str, Baseline]:
    """Score simple models of the rows that a kNN model holds, beside its `own` scores.

    `last_known` holds the answer that came before each test row, if the rows are in time order.
    """
    rivals = {"dummy": _dummy(model.y(), scoring), "linear": _linear(model, test, scoring)}
    if last_known is not None:
        rivals["last_known"] = _repeating(last_known, model, scoring)
    return {kind: _beside(*rival, own, scoring) for kind, rival in rivals.items()}


def _beside(name: str, scores: Scores, own: Scores, scoring: Scoring) -> Baseline:
    compared, sign = ("mse", -1) if own.headline == "rmse" else (own.headline, 1)
    lead = scores.values[compared] - own.values[compared]
    if not is_clear(lead, scores.terms - own.terms, scoring.clusters):
        return Baseline(name, scores.values, "alike")
    return Baseline(name, scores.values, "better" if sign * lead > 0 else "worse")


def _repeating(last_known: Array, model: Model, scoring: Scoring) -> tuple[str, Scores]:
    is_single = scoring.task == "classification"
    probabilities = (last_known[:, None] == np.unique(model.y())) * 1.0 if is_single else None
    return "repeating the last known answer", scoring.score(last_known, probabilities)


def _dummy(y: Array, scoring: Scoring) -> tuple[str, Scores]:
    probabilities = None
    if scoring.task == "regression":
        name = "always answering the mean"
        answer = y.mean(axis=0)
    else:
        name = "always answering the commonest label"
        model = DummyClassifier().fit(y, y)
        answer = model.predict(y[:1])[0]
        if scoring.task == "classification":
            probabilities = np.broadcast_to(
                model.class_prior_, (len(scoring.truth), model.n_classes_)
            )
    scores = scoring.score(np.broadcast_to(answer, scoring.truth.shape), probabilities)
    return "guessing" if scores.headline == "roc_auc" else name, scores


def _linear(model: Model, test: Examples, scoring: Scoring) -> tuple[str, Scores]:
    y = model.y()
    regression = task_of(model) == "regression"
    classes = np.empty(0) if regression else np.unique(y)
    affordable = LINEAR_BUDGET // (len(model.schema.columns) * max(10, len(classes)))
    chosen = random_rows(len(y), int(np.clip(affordable, *LINEAR_ROWS)))
    rows = model.training_rows(chosen)
    # Standard scaling would magnify the nearly blank pixels at an image's border.
    encoder = fit_encoder(rows, scaling="minmax" if model.origin.image_shape else "standard")
    X = encoder.encode(rows)
    columns = y[chosen].reshape(len(chosen), -1).T
    models = [_ridge(X, c) if regression else _logistic(X, c, scoring.balanced) for c in columns]
    single = task_of(model) == "classification"
    answers = []
    probabilities = np.zeros((len(test.y), len(classes))) if single else None
    for block in np.array_split(np.arange(len(test.y)), 1 + len(test.y) // TEST_BLOCK):
        queries = encoder.encode(take(test.X, block))
        answers.append(np.column_stack([model.predict(queries) for model in models]))
        if probabilities is not None:  # The sample may lack a class.
            known = np.searchsorted(classes, models[0].classes_)
            probabilities[block[:, None], known] = models[0].predict_proba(queries)
    scores = scoring.score(np.vstack(answers).reshape(test.y.shape), probabilities)
    name = "linear regression" if regression else "logistic regression"
    suffix = f" on {len(chosen):,} sampled rows" if len(chosen) < len(y) else ""
    return name + suffix, scores


def _ridge(X: Matrix, y: Array) -> Ridge | RidgeCV:
    if sp.issparse(X):  # Choosing a penalty would take a matrix of rows by rows.
        return Ridge().fit(X, y)
    return RidgeCV(alphas=np.logspace(-2, 3, 6)).fit(X, y)


def _logistic(X: Matrix, y: Array, balanced: bool) -> LogisticRegression | DummyClassifier:
    if len(np.unique(y)) == 1:
        return DummyClassifier().fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of slow convergence, or of many classes
        weights = "balanced" if balanced else None
        return LogisticRegression(class_weight=weights, max_iter=LOGISTIC_STEPS, tol=1e-3).fit(X, y)
