"""The report of a model in Python."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._drawing.rows import plottable
from nearkin._estimators.answers import read_answers
from nearkin._io.records import Data
from nearkin._model import Model
from nearkin._report.page import write_report
from nearkin._tables import duplicate_groups
from nearkin._tables.inputs import open_input
from nearkin._tables.spelling.loose import match_names
from nearkin._workflow.describe import ARRAY_SAMPLE, describe_data
from nearkin._workflow.evaluate import assess
from nearkin._workflow.loading.models import task_of
from nearkin._workflow.loading.targets import in_model_spelling
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Description, Examples, RawRows
from nearkin._workflow.output.summaries import summarise


def report(model: Any, X: Any, y: Any, path: str | os.PathLike[str]) -> None:
    """Score a model on rows that it has not seen, and write the result as one HTML page.

    The page is that of ``nearkin evaluate``. It contains rows of the data, so share it with care.

    Parameters
    ----------
    model : estimator
        A fitted k-nearest-neighbours classifier or regressor, plain or self-tuning.
    X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
        The test rows. Columns that the model does not use stay off the page.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their true targets.
    path : str or path-like
        The file to write, whole or not at all.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> import nearkin
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = nearkin.KNeighborsClassifier().fit(X[::2], y[::2])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nearkin.report(model, X[1::2], y[1::2], f"{folder}/iris.html")
    """
    fitted = plottable(model)
    progress = Progress()
    if fitted.rows.targets is None:
        raise ValueError(
            f"A report needs a classifier or a regressor, not a {type(model).__name__}."
        )
    rows = _as_the_model_reads(fitted, X)
    targets = read_answers(model, y, None, {}, rows.shape[0])[0]
    n_outputs = targets.values.shape[1]
    if n_outputs != fitted.n_outputs:
        raise ValueError(f"y has {n_outputs} outputs, but the model predicts {fitted.n_outputs}.")
    truth = targets.as_y(targets.values).reshape(-1, *fitted.y(slice(0)).shape[1:])
    if fitted.classes is not None:
        known = np.unique(np.concatenate(fitted.classes))
        truth = in_model_spelling(truth, known, progress, all_new=False)
    names = list(getattr(y, "columns", ())) or [getattr(y, "name", None)]
    if all(isinstance(name, str) and name for name in names):
        fitted = replace(fitted, origin=replace(fitted.origin, targets=names))
    test = Examples(rows, truth, np.arange(len(truth)))
    write_report(assess(fitted, _describe(fitted, test), test, progress), path)


def _as_the_model_reads(model: Model, X: Any) -> RawRows:
    """Return the used columns as a matrix, or as a table under the model's names and units."""
    schema = model.schema
    cells = schema.read(X)
    rows = schema.restore(cells)
    for at, column in enumerate(schema.columns):
        if column.kind == "category" and (cells[:, at] < 0).any():  # Cells forget unseen values.
            given = open_input(X)
            place = match_names([column.name], given.names)[0] if schema.named else None
            values = given.column(column.place if place is None else place).cast(pa.string())
            index = rows.column_names.index(column.name)
            rows = rows.set_column(index, rows.field(index), values)
    return rows


def _describe(fitted: Model, test: Examples) -> Description:
    X = test.X
    n_rows = len(test.y)
    if sp.issparse(X):
        about = describe_data("X", Data(X[: 1 + ARRAY_SAMPLE // X.shape[1]].toarray()))
        n_distinct = int(duplicate_groups(X).max()) + 1
        about = replace(about, rows=n_rows, duplicate_rows=n_rows - n_distinct)
    else:
        about = describe_data("X", Data(X, image_shape=fitted.origin.image_shape))
    answers = test.y.reshape(n_rows, -1).T.astype(float if task_of(fitted) == "regression" else str)
    targets = list(map(summarise, fitted.target_names, map(pa.array, answers)))
    return replace(about, columns=[*about.columns, *targets])
