"""Each training row's say in a vote: its sample weight times its class weight."""

from typing import Any

import numpy as np

from nearkin._model.targets import Classes, Targets
from nearkin._types import Array, FloatArray, IntArray


def row_weights(
    targets: Targets | None, sample_weights: FloatArray | None, class_weight: Any
) -> FloatArray | None:
    """Return numbers in proportion to the rows' weights, or None if all rows count alike."""
    weights = sample_weights
    if class_weight is not None and isinstance(targets, Classes):
        factors = _class_weights(class_weight, targets, sample_weights)
        weights = factors if weights is None else factors * weights
    if weights is None:
        return None
    if not weights.any():
        raise ValueError("Every row's weight is zero: at least one must be above zero.")
    # Only ratios matter. An exact rescaling keeps sums from overflowing or underflowing.
    return np.ldexp(weights, -np.frexp(weights.max())[1])


def _class_weights(class_weight: Any, targets: Classes, given: FloatArray | None) -> FloatArray:
    """Return each row's class weight. Those of several outputs multiply, as in scikit-learn.

    `given` holds the sample weights, by which "balanced" counts the rows.
    """
    n_outputs = len(targets.classes)
    if class_weight == "balanced":
        class_weight = [class_weight] * n_outputs
    elif isinstance(class_weight, dict):
        class_weight = [class_weight]
    elif not all(isinstance(table, dict) for table in class_weight):
        raise ValueError("class_weight must be 'balanced', a dict, or a list of dicts.")
    if len(class_weight) != n_outputs:
        raise ValueError(f"class_weight must be a list of {n_outputs} dicts, one per output.")

    weights = np.ones(len(targets.values))
    for table, classes, codes in zip(class_weight, targets.classes, targets.values.T, strict=True):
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
    factors = np.array([table.get(name, 1.0) for name in names], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("Negative, infinite or NaN values in class_weight.")
    return factors
