"""Map rows to short float32 points whose Euclidean distances roughly keep the rows' order."""

from typing import NamedTuple

import numpy as np

from nearkin._types import Array, FloatArray

ANGULAR_METRICS = ("cosine", "correlation")

# More axes rank the candidates better, and take longer to scan.
KEPT_VARIANCE = 0.9
MIN_AXES, MAX_AXES = 64, 512


class Reduction(NamedTuple):
    """The leading principal axes, scaled so that the points' mean squared length is 1."""

    metric: str
    centre: FloatArray
    axes: FloatArray

    def apply(self, rows: Array) -> Array:
        """Return the points of `rows`. A row that cannot be mapped gets NaN or infinity."""
        with np.errstate(all="ignore"):
            rows = _as_euclidean(rows, self.metric)
            centred = rows - self.centre.astype(rows.dtype)
            return (centred @ self.axes.astype(rows.dtype)).astype(np.float32, copy=False)


def fit_reduction(sample: Array, metric: str, random: np.random.Generator) -> Reduction | None:
    """Fit a reduction to `sample`, or return None if its spread is zero or overflows."""
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(_as_euclidean(sample.astype(np.float64), metric), copy=False)
        centre = centred.mean(axis=0)
        centred -= centre
        covariance = centred.T @ centred / len(centred)
    if not np.finfo(np.float64).tiny < covariance.trace() < np.inf:
        return None
    variances, axes = (values[..., ::-1] for values in np.linalg.eigh(covariance))
    needed = int(np.searchsorted(variances.cumsum(), KEPT_VARIANCE * variances.sum())) + 1
    n_axes = min(max(needed, MIN_AXES), MAX_AXES, len(variances))
    # Every axis gets the same four bits, so a random rotation shares the variance out evenly.
    rotation = np.linalg.qr(random.standard_normal((n_axes, n_axes)))[0]
    scale = np.sqrt(variances[:n_axes].sum())
    return Reduction(metric, centre, axes[:, :n_axes] @ rotation / scale)


def _as_euclidean(rows: Array, metric: str) -> Array:
    rows = rows.astype(np.result_type(rows.dtype, np.float32), copy=False)
    if metric not in ANGULAR_METRICS:
        return rows
    if metric == "correlation":
        rows = rows - rows.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / np.where(np.isfinite(lengths), lengths, np.nan)[:, None]
