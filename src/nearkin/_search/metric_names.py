"""From a metric's name and parameters to its geometry.

docs/architecture.md has the steps for adding a metric.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import metrics, norms, ratios
from nearkin._kernels.quantizers.base import Float32WithNaN, Float32WithStarts
from nearkin._kernels.quantizers.points import to_unit_vectors
from nearkin._search.geometry import Geometry, exact_metric, set_geometry
from nearkin._search.mahalanobis import mahalanobis
from nearkin._search.storage import ValueRange, for_kernels
from nearkin._types import Array, FloatArray, Matrix

_POWERS = {
    **dict.fromkeys(("euclidean", "l2", "seuclidean"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
#: Past this p, powers leave float32's range and the largest difference is the better bound.
_STEEPEST_POWER = 12
#: Weights outside (1 / this, this) could overflow or underflow a total.
_WIDEST_WEIGHT = 1e100


def _parameter(params: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> FloatArray:
    value = np.array(params[name], dtype=np.float64, order="C")
    if value.shape != shape or not np.isfinite(value).all():
        raise ValueError(f"metric_params[{name!r}] must be finite numbers of shape {shape}.")
    return value


def _weights(name: str, params: Mapping[str, Any], columns: int) -> FloatArray | None:
    if name == "seuclidean":
        with np.errstate(divide="ignore"):
            key, weights = "V", 1 / _parameter(params, "V", (columns,))
    elif "w" in params:
        key, weights = "w", _parameter(params, "w", (columns,))
    else:
        return None
    used = weights[weights != 0]
    if ((used < 1 / _WIDEST_WEIGHT) | (used > _WIDEST_WEIGHT)).any():
        raise ValueError(
            f"metric_params[{key!r}] must lie between {1 / _WIDEST_WEIGHT} and {_WIDEST_WEIGHT}"
            + (", or be 0." if key == "w" else "; drop constant columns.")
        )
    return weights


def _column_scales(weights: FloatArray, p: float) -> FloatArray:
    """A smaller scale still bounds from below, so those that a small p makes extreme are cut."""
    with np.errstate(over="ignore"):
        scales = np.minimum(weights ** (1 / p), _WIDEST_WEIGHT)
    return np.where((weights > 0) & (scales >= 1 / _WIDEST_WEIGHT), scales, 0.0)


def _minkowski(p: float, weights: FloatArray | None, columns: float) -> Geometry:
    if not p > 0:
        raise ValueError(f"Minkowski's p must be greater than 0, got {p}.")
    plain = {1: norms.L1, 2: norms.L2, math.inf: norms.LInfinity}
    norm = plain.get(p, norms.Lp)(p, columns)
    if weights is not None and p == math.inf:
        weights = (weights > 0).astype(np.float64)
    scales = 1.0 if weights is None else _column_scales(weights, p)
    metric = exact_metric(metrics.Minkowski, norm, weights)
    if p in plain:
        return Geometry(metric, norm, scales=scales)
    if p > _STEEPEST_POWER:
        return Geometry(metric, metric.largest, scales=scales, looseness=columns ** (1 / p))
    # The understated powers lose up to 9% for each unit of p, and 6% more.
    return Geometry(metric, norm, scales=scales, looseness=1.0625 ** (1 + 1 / p))


def _on_sphere(places: Array) -> FloatArray:
    vectors = np.empty((len(places), 3))
    to_unit_vectors(for_kernels(places.reshape(-1)), np.empty((2, 256)), vectors)
    return vectors


def inverse_covariance(params: Mapping[str, Any], columns: int) -> Array:
    if "VI" in params:
        return _parameter(params, "VI", (columns, columns))
    try:
        return np.linalg.inv(_parameter(params, "V", (columns, columns)))
    except np.linalg.LinAlgError:
        raise ValueError(
            "metric_params['V'] is singular; pass its pseudo-inverse as 'VI'."
        ) from None


def _ratio(kind: type, floats: type, columns: float, error: float) -> Geometry:
    norm = norms.Norm(1.0, columns)
    fields: Any = {"floats": floats, "absolute_error": error, "value_range": ValueRange(1e300)}
    return Geometry(
        exact_metric(kind, norm), norm, has_undefined=kind is ratios.BrayCurtis, **fields
    )


def geometry_of(name: Any, params: Mapping[str, Any], rows: Matrix) -> Geometry | None:
    """Return the metric's geometry, or None if it has no kernel and must be called pair by pair."""
    if not isinstance(name, str):
        return None
    needs = {"seuclidean": {"V"}, "mahalanobis": {"V", "VI"}}.get(name, set())
    if needs and not needs & set(params):
        raise ValueError(f"metric={name!r} needs {' or '.join(sorted(needs))} in metric_params.")
    columns = float(rows.shape[1])
    squares, given = norms.L2(2.0, columns), set(params) - needs - {"p"}
    if (name in _POWERS or name in ("minkowski", "p")) and given <= {"w"}:
        p = _POWERS.get(name) or float(params.get("p", 2))
        return _minkowski(p, _weights(name, params, rows.shape[1]), columns)
    if given and name != "inner_product":
        return None
    if given:
        raise ValueError(f"metric={name!r} takes no metric_params, got {sorted(given)}.")
    match name:
        case "sqeuclidean":
            return Geometry(exact_metric(metrics.SquaredEuclidean, squares), squares)
        case "hamming":
            mismatches = norms.Mismatches(1.0, columns)
            return Geometry(exact_metric(metrics.Hamming, mismatches), mismatches)
        case "cosine" | "correlation":
            metric, absolute_error = (
                exact_metric(metrics.Cosine, squares),
                (columns + 16) * 2.0**-48,
            )
            return Geometry(
                metric,
                squares,
                unit_length=True,
                centred=name != "cosine",
                absolute_error=absolute_error,
            )
        case "inner_product":
            # Its rounding adds under (columns + 16) * 2**-48 to a square that may be near zero.
            metric, error = (
                exact_metric(metrics.InnerProduct, squares),
                math.sqrt(columns + 16) * 2**-24,
            )
            return Geometry(
                metric, squares, unit_length=True, absolute_error=error, floats=Float32WithStarts
            )
        case "canberra":
            error = columns * ratios.CANBERRA_TERM_ERROR
            return _ratio(ratios.Canberra, ratios.CanberraFloats, columns, error)
        case "braycurtis":
            error = ratios.BRAY_CURTIS_ERROR
            return _ratio(ratios.BrayCurtis, ratios.BrayCurtisFloats, columns, error)
        case "haversine":
            # Past a pole its two terms can cancel, leaving the root of float64's rounding.
            metric, chord = exact_metric(metrics.Haversine, squares), norms.L2(2.0, 3.0)
            return Geometry(
                metric,
                chord,
                transform=_on_sphere,
                absolute_error=1e-7,
                value_range=ValueRange(1e6),
            )
        case "nan_euclidean":
            present = norms.L2WithNaN(2.0, columns)
            metric = exact_metric(metrics.NanEuclidean, present)
            accepted = ValueRange(nan=True)
            return Geometry(
                metric, present, value_range=accepted, floats=Float32WithNaN, has_undefined=True
            )
        case "mahalanobis" if not sp.issparse(rows):
            return mahalanobis(inverse_covariance(params, rows.shape[1]), rows)
    return set_geometry(name, columns)
