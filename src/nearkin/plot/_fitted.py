"""One view of a fitted model, whether it is plain or self-tuning."""

import copy
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin._types import Array, FloatArray, IntArray, Matrix


def sample_rows(n_rows: int, limit: int) -> IntArray:
    """Return all row numbers, or the same `limit` random ones every time, in order."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, limit), replace=False))


def dense(matrix: Matrix) -> Array:
    """Return an array, a data frame or a few sparse rows as an array."""
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def view(model: Any) -> "Fitted":
    """Return the view that suits `model`."""
    if not hasattr(model, "kneighbors"):
        raise ValueError(
            f"Cannot plot a {type(model).__name__}: pass a k-nearest-neighbours estimator, such as "
            "the last step of a pipeline or the best_estimator_ of a search."
        )
    check_is_fitted(model)
    return Tuned(model) if hasattr(model, "k_curve_") else Fitted(model)


class Fitted:
    """A plain estimator: it searches the rows just as it was given them."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.n_rows: int = model.n_samples_fit_
        self.named = hasattr(model, "feature_names_in_")

    @property
    def k(self) -> int:
        return self.model.n_neighbors

    @property
    def n_distinct(self) -> int:
        """How many rows a search can return."""
        return self.n_rows

    @property
    def metric(self) -> tuple[Any, dict[str, Any]]:
        """The metric on `embed`'s rows, and its parameters."""
        return self.model.effective_metric_, self.model.effective_metric_params_

    @property
    def names(self) -> list[str]:
        """The columns that a query needs."""
        if self.named:
            return list(self.model.feature_names_in_)
        return [f"x{column}" for column in range(self.model.n_features_in_)]

    @property
    def numeric_names(self) -> list[str]:
        return self.names

    @property
    def weights(self) -> dict[str, float]:
        """Each column's share of the distance."""
        given = self.metric[1].get("w")
        weights = np.ones(len(self.names)) if given is None else np.asarray(given, np.float64)
        return dict(zip(self.names, weights / weights.sum(), strict=True))

    def rows(self, rows: IntArray) -> Any:
        """Return some training rows in a form that the model takes as a query."""
        if self.model.metric == "precomputed":
            raise ValueError("A model of precomputed distances has no rows to draw.")
        return self.model._fit_X[rows]

    def embed(self, X: Any) -> Matrix:
        """Return rows as the numbers that are searched."""
        return X if sp.issparse(X) else np.asarray(X)

    def with_k(self, k: int) -> Any:
        """Return the same model with another number of neighbours."""
        return copy.copy(self.model).set_params(n_neighbors=k)

    def targets(self, output: int = 0) -> Array | None:
        """Return one target of every training row, or None if the model has no targets."""
        stored = getattr(self.model, "_y", None)
        if stored is None:
            return None
        values = one_output(stored, output)
        classes = self.classes(output)
        return values if classes is None else classes[values]

    def classes(self, output: int = 0) -> Array | None:
        """Return the sorted labels of one target, or None unless the model is a classifier."""
        if not is_classifier(self.model):
            return None
        classes = self.model.classes_
        return classes[output] if isinstance(classes, list) else classes

    def queries(self, X: Any) -> Any:
        """Return a frame or sparse rows untouched, and name the columns of bare numbers."""
        if sp.issparse(X) or nw.dependencies.is_into_dataframe(X):
            return X
        rows = np.atleast_2d(X)
        if self.named and rows.shape[1] == len(self.names):
            return pa.table(dict(zip(self.names, rows.T, strict=True)))
        return rows

    def columns(self, X: Any, names: list[str]) -> FloatArray:
        """Return numeric columns in their own units, with NaN where a value is missing."""
        if self.named and nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            return np.column_stack([frame[name].cast(nw.Float64).to_numpy() for name in names])
        matrix = X.tocsr() if sp.issparse(X) else np.asarray(X)
        return dense(matrix[:, [self.names.index(name) for name in names]]).astype(np.float64)


class Tuned(Fitted):
    """A self-tuning estimator: it encodes, scales and weighs the columns before it searches."""

    @property
    def k(self) -> int:
        return self.model.best_params_["n_neighbors"]

    @property
    def n_distinct(self) -> int:
        return len(self.model._predictor.voter_rows)

    @property
    def metric(self) -> tuple[Any, dict[str, Any]]:
        recipe = self.model._winner.recipe
        return recipe.metric, recipe.metric_params

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.model.columns_] if self.named else super().names

    @property
    def numeric_names(self) -> list[str]:
        return [column.name for column in self.model.columns_ if column.kind == "number"]

    @property
    def weights(self) -> dict[str, float]:
        return self.model.column_weights_

    def rows(self, rows: IntArray) -> Any:
        return self.model.training_rows(rows)

    def embed(self, X: Any) -> Matrix:
        return self.model.embed(X)

    def with_k(self, k: int) -> Any:
        model, predictor = copy.copy(self.model), self.model._predictor
        model._predictor = replace(predictor, vote=predictor.vote._replace(k=k))
        return model

    def targets(self, output: int = 0) -> Array:
        return one_output(self.model.targets_, output)


def one_output(targets: Any, output: int) -> Array:
    """Return one column of targets or predictions, which may have only that one."""
    table = np.asarray(targets).reshape(len(targets), -1)
    if not 0 <= output < table.shape[1]:
        raise ValueError(f"output must be from 0 to {table.shape[1] - 1}, not {output}.")
    return table[:, output]
