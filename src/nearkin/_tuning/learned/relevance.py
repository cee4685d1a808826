"""Quick views of how features bear on the target, from which metric learning starts."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._types import Array, FloatArray, IntArray

# A feature is cut into this many bins, 0.4 standard deviations wide: detail against noise.
N_BINS = 16
PENALTIES = (0.3, 3.0, 30.0, 300.0, 3000.0)
MAX_TRENDS = 4


class Trends(NamedTuple):
    """Linear predictions of the target, scaled so that the first has unit variance."""

    #: (feature, trend)
    directions: FloatArray
    #: (row, trend): what a fit without that row's part predicts for it. Leaving out just the row
    #: would push each value away from the row's own target, by a rule that can be learned.
    held_out: FloatArray


def relevance(features: Array, signal: FloatArray) -> FloatArray:
    """Return the share of the target's variance that each centred feature explains alone."""
    n_rows, width = features.shape
    spreads = features.std(axis=0)
    places = features * (2.5 / np.where(spreads > 0, spreads, 1)) + N_BINS / 2
    bins = places.clip(0, N_BINS - 1).astype(np.int32) + N_BINS * np.arange(width, dtype=np.int32)
    members = sp.csc_array(
        (np.ones(bins.size), bins.ravel(), np.arange(0, bins.size + 1, width)),
        (width * N_BINS, n_rows),
    )
    counts = np.bincount(bins.ravel(), minlength=width * N_BINS).reshape(width, N_BINS)
    squares = ((members @ signal) ** 2).sum(axis=1).reshape(width, N_BINS)
    by_chance = np.count_nonzero(counts, axis=1) - 1
    return np.maximum((squares / np.maximum(counts, 1)).sum(axis=1) - by_chance, 0) / n_rows


def linear_trends(features: Array, signal: FloatArray, parts: IntArray) -> Trends:
    """Fit ridge regression to centred features, with the penalty that leave-one-out prefers.

    `parts` numbers the sets of rows that are left out together.
    """
    n_rows = len(features)
    features = features.astype(np.float64)
    variances, axes = np.linalg.eigh(features.T @ features)
    variances = np.maximum(variances, 0)
    turned = features @ axes
    squares = turned**2
    pulls = turned.T @ signal

    def squared_error(penalty: float) -> float:
        damping = 1 / (variances + penalty)
        slack = np.maximum(1 - 1 / n_rows - squares @ damping, 1e-9)
        return float((((signal - turned @ (pulls * damping[:, None])) / slack[:, None]) ** 2).sum())

    damped = variances + min(PENALTIES, key=squared_error)
    slopes = pulls / damped[:, None]
    _, sizes, mixes = np.linalg.svd(turned @ slopes, full_matrices=False)
    mix = mixes[sizes > 0.05 * sizes[0]][:MAX_TRENDS].T * np.sqrt(n_rows) / (sizes[0] or 1.0)
    held_out = np.empty((n_rows, mix.shape[1]))
    for part in np.unique(parts):
        own = turned[parts == part]
        own_signal = signal[parts == part]
        without = np.linalg.solve(np.diag(damped) - own.T @ own, (pulls - own.T @ own_signal) @ mix)
        held_out[parts == part] = own @ without
    return Trends(axes @ slopes @ mix, held_out)
