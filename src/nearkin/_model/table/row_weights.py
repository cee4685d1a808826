"""Each training row's say in a vote: its sample weight times its class weight."""

from typing import Any

import numpy as np

from nearkin._model.table.targets import Classes, Targets
from nearkin._types import Array, FloatArray, IntArray

NO_WEIGHT = "Every row's weight is zero: at least one must be above zero."


def row_weights(
    targets: Targets | None, sample_weights: FloatArray | None, class_weight: Any
) -> FloatArray | None:
    """Return numbers in proportion to the rows' weights, or None if all rows count alike."""
    weights = sample_weights
    if class_weight is not None and isinstance(targets, Classes):
        check_class_weight(class_weight, targets)
        weights = weighed(class_factors(class_weight, targets, weights), targets.values, weights)
    if weights is None:
        return None
    if not weights.any():
        raise ValueError(NO_WEIGHT)
    return rescaled(weights)


def rescaled(weights: FloatArray) -> FloatArray:
    """Scale the last axis exactly, so that sums neither overflow nor underflow. Ratios stay."""
    return np.ldexp(weights, -np.frexp(weights.max(axis=-1, keepdims=True, initial=0))[1])


def weighed(factors: list[FloatArray], codes: IntArray, given: FloatArray | None) -> FloatArray:
    """Multiply sample weights by the `factors` of the classes `codes`, which are (..., output).

    Those of several outputs multiply, as in scikit-learn.
    """
    weights = factors[0][codes[..., 0]]
    for output in range(1, len(factors)):
        weights *= factors[output][codes[..., output]]
    return weights if given is None else weights * given


def class_factors(
    class_weight: Any, targets: Classes, given: FloatArray | None
) -> list[FloatArray]:
    """Return the weight of each class of each output.

    `given` holds the sample weights, by which "balanced" counts the rows.
    """
    tables = _for_each_output(class_weight, len(targets.classes))
    outputs = zip(tables, targets.classes, targets.values.T, strict=True)
    return [
        _balanced(codes, given, len(classes)) if table == "balanced" else _looked_up(table, classes)
        for table, classes, codes in outputs
    ]


def check_class_weight(class_weight: Any, targets: Targets | None) -> None:
    """Refuse, in a fit, weights whose labels seem to be spelled otherwise than those of y.

    Unknown labels alone are normal, as in a fold that lacks a class. So are labels with no weight.
    """
    if class_weight in (None, "balanced") or not isinstance(targets, Classes):
        return
    tables = _for_each_output(class_weight, len(targets.classes))
    for table, classes in zip(tables, targets.classes, strict=True):
        names = set(classes.tolist())
        unknown = table.keys() - names
        unweighted = names - table.keys()
        if unknown and unweighted:
            raise ValueError(
                f"class_weight names {sorted(unknown, key=str)}, which y lacks, and gives no "
                f"weight to the classes {sorted(unweighted)[:10]}."
            )


def _for_each_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if class_weight == "balanced":
        return [class_weight] * n_outputs
    tables = [class_weight] if isinstance(class_weight, dict) else class_weight
    if not all(isinstance(table, dict) for table in tables):
        raise ValueError("class_weight must be 'balanced', a dict, or a list of dicts.")
    if len(tables) != n_outputs:
        raise ValueError(f"class_weight must be a list of {n_outputs} dicts, one per output.")
    return tables


def _balanced(codes: IntArray, given: FloatArray | None, n_classes: int) -> FloatArray:
    sizes = np.bincount(codes, given, n_classes)
    fair_size = sizes.sum() / max(1, int(np.count_nonzero(sizes)))
    return np.divide(fair_size, sizes, out=np.zeros(len(sizes)), where=sizes > 0)


def _looked_up(table: dict[Any, float], classes: Array) -> FloatArray:
    factors = np.array([table.get(name, 1.0) for name in classes.tolist()], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("Negative, infinite or NaN values in class_weight.")
    return factors
