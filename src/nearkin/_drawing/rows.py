"""A model's rows and queries, in the forms that plots need."""

from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._estimators import model_of
from nearkin._model import Model
from nearkin._types import Array, FloatArray, Matrix


def plottable(estimator: Any) -> Model:
    """Return the model of an estimator, if it has rows and a k to draw."""
    model = model_of(estimator)
    if model.vote.k is None or model.vote.radius is not None:
        raise ValueError(f"Cannot plot a {type(estimator).__name__}: it has no n_neighbors.")
    return model


def training_rows(model: Model, rows: Array) -> Any:
    """Return some training rows, in a form that the model takes as queries."""
    if model.references.searcher.metric == "precomputed":
        raise ValueError("A model of precomputed distances has no rows to draw.")
    return model.training_rows(rows)


def column_names(model: Model, kind: str | None = None) -> list[str]:
    """Return the names of the columns that the model uses, or of those of one kind."""
    return [column.name for column in model.schema.columns if kind in (None, column.kind)]


def as_queries(model: Model, X: Any) -> Any:
    """Return a frame or sparse rows untouched, and name the columns of bare numbers."""
    if sp.issparse(X) or nw.dependencies.is_into_dataframe(X):
        return X
    rows, names = np.atleast_2d(X), column_names(model)
    if model.schema.named and rows.shape[1] == len(names):
        return pa.table(dict(zip(names, rows.T, strict=True)))
    return rows


def numeric_columns(model: Model, X: Any, names: list[str]) -> FloatArray:
    """Return some columns of `X` in their own units, with NaN where a value is missing."""
    places = list(map(column_names(model).index, names))
    return dense(model.schema.read(X)[:, places]).astype(np.float64)


def dense(matrix: Matrix) -> Array:
    """Return an array, a data frame or a few sparse rows as an array."""
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def one_output(targets: Any, output: int) -> Array:
    """Return one column of targets or predictions, which may have only that one."""
    table = np.asarray(targets).reshape(len(targets), -1)
    if not 0 <= output < table.shape[1]:
        raise ValueError(f"output must be from 0 to {table.shape[1] - 1}, not {output}.")
    return table[:, output]


def one_target(model: Model, output: int = 0) -> Array | None:
    """Return one target of every training row, or None if the model has no targets."""
    return None if model.rows.targets is None else one_output(model.y(), output)
