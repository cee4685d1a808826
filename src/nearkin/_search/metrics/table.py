"""The one table of metrics, at the end of this file, and how each one's geometry is made.

docs/architecture.md has the steps for adding a metric.
"""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import metrics, norms, ratios
from nearkin._kernels.quantizers.base import Float32WithNaN, Float32WithStarts
from nearkin._kernels.quantizers.points import to_unit_vectors
from nearkin._search.metrics.geometry import Geometry, exact_metric, set_geometry
from nearkin._search.metrics.mahalanobis import mahalanobis
from nearkin._search.store.arrays import ValueRange, for_kernels
from nearkin._types import Array, FloatArray, Matrix

type Params = Mapping[str, Any]

#: Past this p, powers leave float32's range and the largest difference is the better bound.
_STEEPEST_POWER = 12
#: Weights outside (1 / this, this) could overflow or underflow a total.
_WIDEST_WEIGHT = 1e100


def _parameter(params: Params, name: str, shape: tuple[int, ...]) -> FloatArray:
    value = np.array(params[name], dtype=np.float64, order="C")
    if value.shape != shape or not np.isfinite(value).all():
        raise ValueError(f"metric_params[{name!r}] must be finite numbers of shape {shape}.")
    return value


def _checked_weights(weights: FloatArray, key: str) -> FloatArray:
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


def inverse_covariance(params: Params, columns: int) -> Array:
    if "VI" in params:
        return _parameter(params, "VI", (columns, columns))
    try:
        return np.linalg.inv(_parameter(params, "V", (columns, columns)))
    except np.linalg.LinAlgError:
        raise ValueError(
            "metric_params['V'] is singular; pass its pseudo-inverse as 'VI'."
        ) from None


def _power(p: float | None, params: Params, rows: Matrix) -> Geometry:
    """Minkowski's distance, with this power or else that of the parameters."""
    p = p or float(params.get("p", 2))
    n_columns = rows.shape[1]
    if "w" not in params:
        return _unweighted(p, n_columns)
    weights = _checked_weights(_parameter(params, "w", (n_columns,)), "w")
    return _minkowski(p, weights, float(n_columns))


@lru_cache(maxsize=16)
def _unweighted(p: float, n_columns: int) -> Geometry:
    """Making a geometry takes a good part of the time of a small fit."""
    return _minkowski(p, None, float(n_columns))


def _standardised(params: Params, rows: Matrix) -> Geometry:
    with np.errstate(divide="ignore"):
        weights = 1 / _parameter(params, "V", (rows.shape[1],))
    return _minkowski(2.0, _checked_weights(weights, "V"), float(rows.shape[1]))


def _squares(rows: Matrix) -> norms.L2:
    return norms.L2(2.0, float(rows.shape[1]))


def _squared_euclidean(params: Params, rows: Matrix) -> Geometry:
    return Geometry(exact_metric(metrics.SquaredEuclidean, _squares(rows)), _squares(rows))


def _hamming(params: Params, rows: Matrix) -> Geometry:
    mismatches = norms.Mismatches(1.0, float(rows.shape[1]))
    return Geometry(exact_metric(metrics.Hamming, mismatches), mismatches)


def _cosine(params: Params, rows: Matrix, centred: bool = False) -> Geometry:
    squares = _squares(rows)
    return Geometry(
        exact_metric(metrics.Cosine, squares),
        squares,
        unit_length=True,
        centred=centred,
        absolute_error=(squares.columns + 16) * 2.0**-48,
    )


def _inner_product(params: Params, rows: Matrix) -> Geometry:
    squares = _squares(rows)
    return Geometry(
        exact_metric(metrics.InnerProduct, squares),
        squares,
        unit_length=True,
        # Its rounding adds under (columns + 16) * 2**-48 to a square that may be near zero.
        absolute_error=math.sqrt(squares.columns + 16) * 2**-24,
        floats=Float32WithStarts,
    )


def _ratio(kind: type, floats: type, rows: Matrix, error: float) -> Geometry:
    norm = norms.Norm(1.0, float(rows.shape[1]))
    return Geometry(
        exact_metric(kind, norm),
        norm,
        has_undefined=kind is ratios.BrayCurtis,
        floats=floats,
        absolute_error=error,
        value_range=ValueRange(1e300),
    )


def _canberra(params: Params, rows: Matrix) -> Geometry:
    error = rows.shape[1] * ratios.CANBERRA_TERM_ERROR
    return _ratio(ratios.Canberra, ratios.CanberraFloats, rows, error)


def _bray_curtis(params: Params, rows: Matrix) -> Geometry:
    return _ratio(ratios.BrayCurtis, ratios.BrayCurtisFloats, rows, ratios.BRAY_CURTIS_ERROR)


def _haversine(params: Params, rows: Matrix) -> Geometry:
    return Geometry(
        exact_metric(metrics.Haversine, _squares(rows)),
        norms.L2(2.0, 3.0),
        transform=_on_sphere,
        # Past a pole its two terms can cancel, leaving the root of float64's rounding.
        absolute_error=1e-7,
        value_range=ValueRange(1e6),
    )


def _nan_euclidean(params: Params, rows: Matrix) -> Geometry:
    present = norms.L2WithNaN(2.0, float(rows.shape[1]))
    return Geometry(
        exact_metric(metrics.NanEuclidean, present),
        present,
        value_range=ValueRange(nan=True),
        floats=Float32WithNaN,
        has_undefined=True,
    )


def _mahalanobis(params: Params, rows: Matrix) -> Geometry | None:
    if sp.issparse(rows):
        return None
    return mahalanobis(inverse_covariance(params, rows.shape[1]), rows)


def _sets(name: str, params: Params, rows: Matrix) -> Geometry | None:
    return set_geometry(name, float(rows.shape[1]))


class Metric(NamedTuple):
    """One line of the table. The default is a metric with no kernel, such as a callable."""

    #: Makes its geometry from its parameters and the training rows. Without one, or if that gives
    #: None, every pair of rows is measured, through SciPy.
    geometry: Callable[[Params, Matrix], Geometry | None] | None = None
    #: The parameters that its kernel takes, and those of which it needs one.
    takes: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    #: What SciPy calls it, if not the same; None if SciPy lacks it.
    scipy_name: str | None = ""
    #: Whether it reads each value as true or false.
    is_of_sets: bool = False
    #: Whether lists may search it, and whether self-tuning may choose it.
    may_approximate: bool = False
    may_tune: bool = True
    #: Whether its distances can be negative.
    is_signed: bool = False
    #: Whether the rows are distances already.
    is_precomputed: bool = False
    #: The number of columns that it needs, and what to say of any other number.
    columns: tuple[int, str] | None = None

    def check_columns(self, n_columns: int) -> None:
        if self.columns and n_columns != self.columns[0]:
            raise ValueError(self.columns[1])


_EUCLIDEAN = Metric(partial(_power, 2.0), ("w",), may_approximate=True)
_MANHATTAN = Metric(partial(_power, 1.0), ("w",), scipy_name="cityblock", may_approximate=True)
_CHEBYSHEV = Metric(partial(_power, math.inf), ("w",))
_MINKOWSKI = Metric(partial(_power, None), ("w",), may_approximate=True)
_PLACES = 2, "Haversine distance only valid in 2 dimensions: latitude and longitude, in radians."

METRICS = {
    "euclidean": _EUCLIDEAN,
    "l2": _EUCLIDEAN,
    "manhattan": _MANHATTAN,
    "cityblock": _MANHATTAN,
    "l1": _MANHATTAN,
    "chebyshev": _CHEBYSHEV,
    "infinity": _CHEBYSHEV,
    "minkowski": _MINKOWSKI,
    "p": _MINKOWSKI,
    "seuclidean": Metric(_standardised, ("w",), ("V",), may_tune=False),
    "sqeuclidean": Metric(_squared_euclidean, may_approximate=True),
    "cosine": Metric(_cosine, may_approximate=True),
    "correlation": Metric(partial(_cosine, centred=True), may_approximate=True),
    "inner_product": Metric(
        _inner_product,
        scipy_name=None,
        may_approximate=True,
        may_tune=False,
        is_signed=True,
    ),
    "hamming": Metric(_hamming),
    "canberra": Metric(_canberra),
    "braycurtis": Metric(_bray_curtis),
    "haversine": Metric(_haversine, columns=_PLACES),
    "nan_euclidean": Metric(_nan_euclidean),
    "mahalanobis": Metric(_mahalanobis, needs=("V", "VI"), may_tune=False),
    **{
        name: Metric(partial(_sets, name), is_of_sets=True)
        for name in ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
    },
    "sokalmichener": Metric(
        partial(_sets, "sokalmichener"), scipy_name="rogerstanimoto", is_of_sets=True
    ),
    "pyfunc": Metric(may_tune=False),
    "precomputed": Metric(may_tune=False, is_precomputed=True),
}
_NO_KERNEL = Metric()


def metric_named(name: Any) -> Metric:
    """Return a metric's line of the table. A callable or an unknown name has no kernel."""
    return METRICS.get(name, _NO_KERNEL) if isinstance(name, str) else _NO_KERNEL


def geometry_of(name: Any, params: Params, rows: Matrix) -> Geometry | None:
    """Return the metric's geometry, or None if it has no kernel and must be called pair by pair."""
    metric = metric_named(name)
    if metric.needs and set(params).isdisjoint(metric.needs):
        raise ValueError(f"metric={name!r} needs {' or '.join(metric.needs)} in metric_params.")
    others = params.keys() - {"p", *metric.takes, *metric.needs}
    if others and metric.scipy_name is None:
        raise ValueError(f"metric={name!r} takes no metric_params, got {sorted(others)}.")
    return None if others or metric.geometry is None else metric.geometry(params, rows)
