"""Check what `fit` is given for each row besides its cells: a target, a weight and an ID."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from nearkin._estimators.inputs import finite_numbers, sample_weights, target_array
from nearkin._model import Classes, Ids, Model, Numbers, Rows, Targets
from nearkin._types import Array, FloatArray, IntArray

# Whole-number labels below this are numbered through a table of that length, instead of by sorting.
MAX_TABLED_LABEL = 1 << 16


def read_answers(
    estimator: Any, y: Any, classes: Any, fit_params: dict[str, Any], n_rows: int | None = None
) -> tuple[Targets, FloatArray | None]:
    """Return the targets and the sample weights, of `n_rows` rows if that is known."""
    unknown = fit_params.keys() - {"sample_weight"}
    if unknown:
        raise TypeError(f"Got unexpected keyword arguments {sorted(unknown)}.")
    y = target_array(y, n_rows, type(estimator).__name__)
    weights = sample_weights(fit_params.get("sample_weight"), len(y))
    if isinstance(estimator, ClassifierMixin):
        return encode_labels(y, classes), weights
    return Numbers.of(finite_numbers(y, "y")), weights


def read_ids(given: Any, model: Model | None) -> Ids:
    """Return some IDs, which have as many parts as those of the model."""
    held = model and model.rows.ids
    ids = Ids.of(given, len(held.names) if held else 1)
    if ids.values.dtype == object and ids.are_missing.any():
        raise ValueError(f"ids has a missing value, first at place {ids.are_missing.argmax()}.")
    return ids


def read_rows(
    n_rows: int,
    given_ids: Any,
    targets: Targets | None = None,
    weights: FloatArray | None = None,
    *,
    model: Model | None = None,
) -> Rows:
    """Return rows without their cells, to be fitted or else to be added to `model`."""
    if given_ids is None:
        # The columns of a file can leave a row without an ID. Those given in Python cannot.
        if model is not None and model.rows.ids is not None and not model.origin.targets:
            raise ValueError("The model's rows have IDs: pass ids for the new rows too.")
        return Rows(n_slots=n_rows, targets=targets, weights=weights)
    if isinstance(given_ids, set | frozenset):
        raise ValueError("ids must be in the order of the rows, and a set has no order.")
    ids = read_ids(given_ids, model)
    if len(ids) != n_rows:
        raise ValueError(f"There are {n_rows:,} rows, but {len(ids):,} ids.")
    repeat = ids.first_repeat()
    if repeat is not None:
        raise ValueError(f"ids must be unique, but row {repeat} repeats {ids.spelled(repeat)}.")
    return Rows(n_slots=n_rows, targets=targets, weights=weights, ids=ids)


def encode_labels(y: Array, declared: Any = None) -> Classes:
    """Number the labels in `y`, among them any `declared` ones, which no row need have yet."""
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    classes, codes = zip(*map(_encode, np.atleast_2d(y.T)), strict=True)
    labels = Classes(codes[0][:, None] if len(codes) == 1 else np.column_stack(codes), [*classes])
    if declared is None:
        return labels
    declared = [declared] if len(classes) == 1 else declared
    if len(declared) != len(classes):
        raise ValueError("With several outputs, classes must hold one list of labels per output.")
    return labels.with_classes_of(Classes(labels.values[:0], list(map(np.unique, declared))))


def _encode(column: Array) -> tuple[Array, IntArray]:
    kind = column.dtype.kind
    if kind == "O":
        classes, codes = _encode_objects(column)
    elif kind in "iub" and column.min() >= 0 and int(column.max()) < MAX_TABLED_LABEL:
        values = column.astype(np.intp, copy=False)
        present = np.bincount(values) > 0
        classes = present.nonzero()[0].astype(column.dtype)
        codes = (present.cumsum() - 1)[values]
    else:
        classes = np.unique(column)
        codes = classes.searchsorted(column)
    if not _plainly_classes(classes) or 2 * len(classes) > len(column) > 20:
        check_classification_targets(column)
    return classes, codes


def _encode_objects(column: Array) -> tuple[Array, IntArray]:
    values = column.tolist()
    try:
        names = sorted(set(values))
    except TypeError:
        kinds = ", ".join(sorted({type(value).__name__ for value in values}))
        raise ValueError(
            f"y has missing labels or labels of several types ({kinds}): give every row a label "
            "of one type."
        ) from None
    places = {name: place for place, name in enumerate(names)}
    codes = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    return np.fromiter(names, object, len(names)), codes


def _plainly_classes(classes: Array) -> bool:
    if classes.dtype.kind == "f":
        return bool((finite_numbers(classes, "y") % 1 == 0).all())
    return classes.dtype.kind in "iubU" or isinstance(classes[0], str)
