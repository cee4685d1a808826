"""Class labels: number them, weigh them, and read them back from a vote."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from nearkin._estimators.inputs import finite_numbers
from nearkin._types import Array, FloatArray, IntArray
from nearkin._voting import Ballots, class_shares, winners

# Whole-number labels below this are numbered through a table of that length, instead of by sorting.
MAX_TABLED_LABEL = 1 << 16


class Labels(NamedTuple):
    """The targets of a classifier, shaped as scikit-learn shapes them."""

    #: The sorted labels; with several outputs, a list of those.
    classes: Any
    #: Each training row's place in `classes`; with several outputs, a column for each.
    codes: IntArray

    def outputs(self) -> list[tuple[Array, IntArray]]:
        """Return the classes and codes of each output."""
        if self.codes.ndim == 1:
            return [(self.classes, self.codes)]
        return list(zip(self.classes, self.codes.T, strict=True))

    def join(self, columns: list[Array]) -> Array:
        """Put one array per output side by side, or return the only one."""
        return columns[0] if self.codes.ndim == 1 else np.stack(columns, axis=-1)

    def of(self, rows: IntArray) -> Array:
        """Return the labels of some training rows."""
        return self.join([classes[codes[rows]] for classes, codes in self.outputs()])

    def vote(self, ballots: Ballots, tie_break: str = "smallest") -> Array:
        """Return each query's winning label."""
        return self.join(
            [
                classes[winners(ballots, codes, len(classes), tie_break)]
                for classes, codes in self.outputs()
            ]
        )

    def shares(self, ballots: Ballots) -> list[FloatArray]:
        """Return, for each output, every class's share of each query's vote."""
        return [class_shares(ballots, codes, len(classes)) for classes, codes in self.outputs()]


def encode_labels(y: Array) -> Labels:
    """Check and number the labels in `y`, which has one or two dimensions."""
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = y[:, 0]
    return _from_outputs([_encode(column) for column in np.atleast_2d(y.T)])


def append_labels(old: Labels, new: Labels) -> Labels:
    """Return the labels of `old` and then `new`, numbered together."""
    outputs = []
    for (classes, codes), (new_classes, new_codes) in zip(
        old.outputs(), new.outputs(), strict=True
    ):
        merged = _union(classes, new_classes)
        if len(merged) > len(classes):
            codes = merged.searchsorted(classes)[codes]
        outputs.append((merged, np.append(codes, merged.searchsorted(new_classes)[new_codes])))
    return _from_outputs(outputs)


def declare_classes(labels: Labels, classes: Any) -> Labels:
    """Add `classes` to those of `labels`, although no row may have them yet."""
    declared = [classes] if labels.codes.ndim == 1 else classes
    if len(declared) != len(labels.outputs()):
        raise ValueError("With several outputs, classes must hold one list of labels per output.")
    no_rows = np.empty(0, np.intp)
    return append_labels(labels, _from_outputs([(np.unique(each), no_rows) for each in declared]))


def class_weights(class_weight: Any, labels: Labels, given: FloatArray | None) -> FloatArray:
    """Return each row's class weight. Those of several outputs multiply, as in scikit-learn.

    `given` holds the sample weights, by which "balanced" counts the rows.
    """
    outputs = labels.outputs()
    if class_weight == "balanced":
        class_weight = [class_weight] * len(outputs)
    elif isinstance(class_weight, dict):
        class_weight = [class_weight]
    elif not all(isinstance(table, dict) for table in class_weight):
        raise ValueError("class_weight must be 'balanced', a dict, or a list of dicts.")
    if len(class_weight) != len(outputs):
        raise ValueError(f"class_weight must be a list of {len(outputs)} dicts, one per output.")

    weights = np.ones(len(labels.codes))
    for table, (classes, codes) in zip(class_weight, outputs, strict=True):
        factors = _balanced(codes, given) if table == "balanced" else _looked_up(table, classes)
        weights *= factors[codes]
    return weights


def _balanced(codes: IntArray, given: FloatArray | None) -> FloatArray:
    sizes = np.bincount(codes, given)
    fair_size = sizes.sum() / max(1, np.count_nonzero(sizes))
    return np.divide(fair_size, sizes, out=np.zeros(len(sizes)), where=sizes > 0)


def _looked_up(table: dict[Any, float], classes: Array) -> FloatArray:
    names = classes.tolist()
    unknown, unweighted = table.keys() - names, set(names) - table.keys()
    if unknown and unweighted:  # Either alone is normal: a fold that lacks a class, a default of 1.
        raise ValueError(
            f"class_weight names {sorted(unknown, key=str)}, which y lacks, and gives no weight to "
            f"the classes {sorted(unweighted)[:10]}."
        )
    factors = finite_numbers([table.get(name, 1.0) for name in names], "class_weight")
    if factors.min() < 0:
        raise ValueError("Negative values in class_weight.")
    return factors


def _from_outputs(outputs: list[tuple[Array, IntArray]]) -> Labels:
    if len(outputs) == 1:
        return Labels(*outputs[0])
    classes, codes = zip(*outputs, strict=True)
    return Labels(list(classes), np.column_stack(codes))


def _encode(column: Array) -> tuple[Array, IntArray]:
    kind = column.dtype.kind
    if kind == "O":
        classes, codes = _encode_objects(column)
    elif kind in "iub" and column.min() >= 0 and int(column.max()) < MAX_TABLED_LABEL:
        values = column.astype(np.intp, copy=False)
        present = np.bincount(values) > 0
        classes, codes = present.nonzero()[0].astype(column.dtype), (present.cumsum() - 1)[values]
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


def _union(classes: Array, new_classes: Array) -> Array:
    if isinstance(classes[0], str) != isinstance(new_classes[0], str):
        raise ValueError(
            f"Labels must be all text or all numbers, but {new_classes.tolist()[0]!r} follows "
            f"{classes.tolist()[0]!r}."
        )
    return np.union1d(classes, new_classes)
