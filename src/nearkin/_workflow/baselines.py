"""A dummy and a linear model, to show whether neighbours suit the data."""

import warnings

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV

from nearkin._sampling import random_rows
from nearkin._tables import fit_encoder
from nearkin._types import Array, Matrix
from nearkin._workflow.inputs import take
from nearkin._workflow.records import Baseline, Examples, Task
from nearkin._workflow.saved import Saved
from nearkin._workflow.scores import headline_score

#: The linear model sees about this many rows x columns x classes. More is fairer to it but slower.
LINEAR_BUDGET = 40_000_000
LINEAR_ROWS = (1_000, 30_000)
#: Scores settle long before the coefficients do.
LOGISTIC_STEPS = 100
#: Test rows are encoded this many at a time, so that a wide test set needs little memory.
TEST_BLOCK = 4_096


def baselines(saved: Saved, test: Examples) -> list[Baseline]:
    """Fit both models on the rows that a kNN model holds, and score them on the test rows."""
    return [_dummy(saved.task, saved.model.y(), test), _linear(saved, test)]


def _dummy(task: Task, y: Array, test: Examples) -> Baseline:
    if task == "regression":
        name, answer = "always answering the mean", y.mean(axis=0)
    else:
        name = "always answering the commonest label"
        answer = DummyClassifier().fit(y, y).predict(y[:1])[0]
    return Baseline(
        name, headline_score(task, test.y, np.broadcast_to(answer, test.y.shape)), len(y)
    )


def _linear(saved: Saved, test: Examples) -> Baseline:
    y = saved.model.y()
    regression = saved.task == "regression"
    n_classes = 0 if regression else len(np.unique(y))
    affordable = LINEAR_BUDGET // (len(saved.model.schema.columns) * max(10, n_classes))
    chosen = random_rows(len(y), int(np.clip(affordable, *LINEAR_ROWS)))
    rows = saved.model.training_rows(chosen)
    # Standard scaling would magnify the nearly blank pixels at an image's border.
    encoder = fit_encoder(rows, scaling="minmax" if saved.origin.image_shape else "standard")
    X, columns = encoder.encode(rows), y[chosen].reshape(len(chosen), -1).T
    models = [_ridge(X, column) if regression else _logistic(X, column) for column in columns]
    answers = []
    for block in np.array_split(np.arange(len(test.y)), 1 + len(test.y) // TEST_BLOCK):
        queries = encoder.encode(take(test.X, block))
        answers.append(np.column_stack([model.predict(queries) for model in models]))
    score = headline_score(saved.task, test.y, np.vstack(answers).reshape(test.y.shape))
    name = "linear regression" if regression else "logistic regression"
    suffix = f" on {len(chosen):,} sampled rows" if len(chosen) < len(y) else ""
    return Baseline(name + suffix, score, len(chosen))


def _ridge(X: Matrix, y: Array) -> RidgeCV:
    return RidgeCV(alphas=np.logspace(-2, 3, 6)).fit(X, y)


def _logistic(X: Matrix, y: Array) -> LogisticRegression | DummyClassifier:
    if len(np.unique(y)) == 1:
        return DummyClassifier().fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of slow convergence, or of many classes
        return LogisticRegression(max_iter=LOGISTIC_STEPS, tol=1e-3).fit(X, y)
