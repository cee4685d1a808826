"""Turn what users pass as X, y and sample_weight into arrays.

Plain arrays that are plainly fine skip scikit-learn's validation, which costs more than a small
search. Everything else goes through it, so conversions and messages are the familiar ones. Values
of X keep their dtype and are not scanned here: the searcher checks them as it reads them.
"""

from copy import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from nearkin._types import Array, FloatArray, Matrix

NUMERIC_KINDS = "fiub"


def training_rows(estimator: Any, X: Any) -> tuple[Matrix, list[str] | None]:
    """Return the rows to fit, and their column names if they have any."""
    if isinstance(X, KDTree | BallTree):
        X = np.array(X.data)
    X = getattr(X, "_fit_X", X)  # A fitted neighbours estimator stands for its rows.
    if _is_plain(X):
        return X, None
    _check_sparse_format(estimator, X)
    scratch = copy(estimator)  # Validation sets attributes, and the fit may yet fail.
    rows = _numeric(validate_data(scratch, X, accept_sparse="csr", ensure_all_finite=False))
    if not (isinstance(X, np.ndarray) or sp.issparse(rows) or rows.flags.writeable):
        rows = rows.copy()  # A data frame lends a read-only view, but can itself be edited.
    return rows, list(getattr(scratch, "feature_names_in_", ())) or None


def query_rows(estimator: Any, X: Any) -> Matrix:
    """Return `X` as rows, checked against the columns that `estimator` was fitted on."""
    width = estimator.n_features_in_
    if _is_plain(X) and X.shape[1] == width and "feature_names_in_" not in vars(estimator):
        return X
    _check_sparse_format(estimator, X)
    options = {"accept_sparse": "csr", "ensure_all_finite": False}
    if estimator.effective_metric_ != "precomputed":
        return _numeric(validate_data(estimator, X, reset=False, **options))
    rows = _numeric(check_array(X, input_name="X", **options))  # Its column names mean nothing.
    if rows.shape[1] != width:
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(estimator).__name__} is expecting {width} "
            "features as input: one precomputed distance per training row."
        )
    return rows


def target_array(y: Any, n_rows: int | None, owner: str) -> Array:
    """Return `y` as an array of one or two dimensions, with one entry per row."""
    if y is None:
        raise ValueError(
            f"This {owner} estimator requires y to be passed, but the target y is None."
        )
    if not (type(y) is np.ndarray and y.ndim in (1, 2) and y.size and y.dtype.kind in "fiubUO"):
        if sp.issparse(y):
            raise ValueError("Sparse y is not supported: pass y.toarray().")
        y = _without_nullable_types(y)
        y = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y")
    if y.ndim == 0 or n_rows not in (None, len(y)):
        lengths = [n_rows, len(np.atleast_1d(y))]
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}")
    return y


def finite_numbers(values: Any, name: str) -> FloatArray:
    """Return a float64 copy of `values`, refusing text, NaN and infinity."""
    try:
        numbers = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if not np.isfinite(numbers).all():
        assert_all_finite(numbers, input_name=name)
    return numbers


def sample_weights(sample_weight: Any, n_rows: int) -> FloatArray | None:
    """Return one checked weight per row, or None if none were given."""
    if sample_weight is None:
        return None
    weights = finite_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first at row {(weights < 0).argmax()}."
        )
    return weights


def _without_nullable_types(y: Any) -> Any:
    """Return pandas's nullable integers and booleans as NumPy's, where validation gives floats."""
    dtypes = getattr(y, "dtypes", ())
    dtypes = list(dtypes) if getattr(y, "ndim", 1) == 2 else [dtypes]
    plain = [getattr(dtype, "numpy_dtype", None) for dtype in dtypes]
    if not plain or any(dtype is None for dtype in plain) or np.any(y.isna()):
        return y
    return y.to_numpy(np.result_type(*plain))


def _is_plain(X: Any) -> bool:
    is_array = type(X) in (np.ndarray, np.memmap)
    return is_array and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in NUMERIC_KINDS


def _numeric(rows: Matrix) -> Matrix:
    if rows.dtype.kind in NUMERIC_KINDS:
        return rows
    if rows.dtype.kind != "O":
        raise ValueError(f"X must hold numbers, but its dtype is {rows.dtype}.")
    return rows.astype(np.float64)


def _check_sparse_format(estimator: Any, X: Any) -> None:
    if estimator.metric == "precomputed" and sp.issparse(X) and X.format in ("dok", "bsr", "dia"):
        raise TypeError(
            f"A precomputed graph in {X.format!r} format is not supported due to its handling of "
            "explicit zeros: build it as CSR, CSC, COO or LIL."
        )
