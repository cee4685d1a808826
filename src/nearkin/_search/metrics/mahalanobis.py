"""The geometry of the Mahalanobis distance: Euclidean, once the rows are whitened."""

import functools
import math
from typing import Any

import numpy as np

from nearkin._kernels import metrics, norms
from nearkin._search.metrics.geometry import Geometry, exact_metric
from nearkin._search.store.arrays import ValueRange
from nearkin._search.threads import one_blas_thread
from nearkin._types import Array, FloatArray

#: Matrices and rows within this, and above its inverse, neither overflow nor underflow a product.
_WIDEST = 1e100
#: Under a singular matrix, a query has a bound within this many ranges of each column's middle.
#: More serve farther queries, and loosen the bound for all.
_REACH = 8


@one_blas_thread()
def _whiten(centre: FloatArray, factor: FloatArray, values: Array) -> FloatArray:
    return (values - centre) @ factor


def _whiten_near(
    centre: FloatArray, factor: FloatArray, reach: FloatArray, values: Array
) -> FloatArray:
    """A query out of reach gets a point so far away that it has no bound."""
    points = _whiten(centre, factor, values)
    points[(abs(values - centre) > reach).any(axis=1)] = np.inf
    return points


def _definite(inverse: FloatArray, rows: Array) -> dict[str, Any] | None:
    """Whiten by a factor of slightly less than the matrix, if that is far enough from singular.

    Scaled to a unit diagonal, the matrix's rounding (in the distance and in the factor) is below
    ``d**2 * 2**-48``, which is taken off. A least eigenvalue over ``d**3 * 2**-44`` keeps the
    rounding of the whitening itself within the half of POINT_ERROR that float32 leaves.
    """
    d = rows.shape[1]
    if not (np.diag(inverse) > 1 / _WIDEST).all():
        return None
    size = np.sqrt(np.diag(inverse))
    unit = inverse / np.outer(size, size)
    if abs(unit).max() > 2:
        return None
    unit = (unit + unit.T) / 2
    least, margin = np.linalg.eigvalsh(unit)[0], d**2 * 2.0**-48
    if least <= d**3 * 2.0**-44:
        return None
    factor = size[:, None] * np.linalg.cholesky(unit - margin * np.eye(d))
    centre = np.median(rows[:: 1 + len(rows) // 64].astype(np.float64), axis=0)
    whiten = functools.partial(_whiten, centre, factor)
    return {"transform": whiten, "looseness": 1 + 2 * margin / least}


def _singular(inverse: FloatArray, rows: Array) -> dict[str, Any] | None:
    """Whiten by any near factor F of the matrix M, as for a pseudo-inverse of one-hot columns.

    Rounding is then not relative to the distance, but bounded by how far rows and queries differ.
    In units of each column's range that is under ``_REACH + 1``. So in those units a squared
    distance is off by at most ``(_REACH + 1)**2`` times the sum of ``|M - F F'|`` and of the
    rounding of both M's and F's products, which is under ``(d + 16) * 2**-50`` of their terms.
    """
    low, high = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
    ranges = np.where(high > low, high - low, np.maximum(abs(high), 1.0))
    if not 1 / math.sqrt(_WIDEST) < ranges.min() <= ranges.max() < math.sqrt(_WIDEST):
        return None
    scaled = inverse * np.outer(ranges, ranges)
    symmetric = (scaled + scaled.T) / 2
    values, vectors = np.linalg.eigh(symmetric)
    if not values[-1] > max(1 / _WIDEST, -values[0] / norms.POINT_ERROR):
        return None  # Well below zero, distances are undefined.
    factor = vectors * np.sqrt(values.clip(0))
    terms = abs(scaled).sum() + np.square(abs(factor).sum(axis=0)).sum()
    error = abs(symmetric - factor @ factor.T).sum() + (len(ranges) + 16) * 2.0**-50 * terms
    given = (low + high) / 2, factor / ranges[:, None], _REACH * ranges
    whiten = functools.partial(_whiten_near, *given)
    return {"transform": whiten, "absolute_error": (_REACH + 2) * error**0.5, "is_local": True}


@one_blas_thread()
def mahalanobis(inverse: FloatArray, rows: Array) -> Geometry | None:
    """Return the geometry for an inverse covariance matrix; None if it has no bound."""
    if abs(inverse).max() > _WIDEST or not rows.size:
        return None
    if not (fields := _definite(inverse, rows) or _singular(inverse, rows)):
        return None
    squares = norms.L2(2.0, float(rows.shape[1]))
    metric = exact_metric(metrics.Mahalanobis, squares, inverse)
    return Geometry(metric, squares, value_range=ValueRange(_WIDEST), **fields)
