"""Fits over a query's neighbours, as weighted votes.

Each fit, read off at the query, is linear in the neighbours' targets. So it only changes each
neighbour's share of the vote. The new shares still add to 1, though some may be negative. They
serve any number of targets or classes, and explain the prediction as a plain vote does.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from nearkin._model.voting.weights import nearest_ballots
from nearkin._types import Array, FloatArray, Matrix, Neighbours

LOCAL_FITS = ("local_linear", "kriging")

# How far a trend is followed from the neighbours' centre, in their standard deviations along the
# way. The prediction then stays within as many standard deviations of their mean target.
MAX_REACH = 6.0
# Numbers gathered at a time: staying in cache against the cost of a call.
BLOCK_CELLS = 1 << 17


def fitted_shares(
    name: str,
    found: Neighbours,
    k: int,
    ridges: Sequence[float],
    points: tuple[Matrix, Matrix],
    row_weights: FloatArray | None = None,
) -> FloatArray:
    """Return the shares of the first `k` neighbours, as (ridge, query, neighbour).

    `points` holds the training rows, or their searcher, and the queries. Fits measure Euclidean
    distance among the neighbours, whichever metric found them.
    """
    rows, queries = points
    if sp.issparse(queries) or sp.issparse(rows[found.rows[:0, 0]]):
        raise ValueError(f"weights={name!r} needs dense X.")
    fit, vote = (_linear, "triangular") if name == "local_linear" else (_kriging, "uniform")
    shares = nearest_ballots(found, k, vote, row_weights=row_weights).shares().reshape(-1, k)
    result = np.empty((len(ridges), *shares.shape))
    size = max(1, BLOCK_CELLS // (k * max(k, queries.shape[1])))
    for start in range(0, len(shares), size):
        block = slice(start, start + size)
        near = rows[found.rows[block, :k].ravel()].reshape(-1, k, queries.shape[1])
        offsets = np.subtract(near, queries[block, None], dtype=np.float64)
        reach = found.distances[block, k - 1, None, None]
        offsets /= np.where(reach > 0, reach, 1.0)  # Squares then neither overflow nor underflow.
        result[:, block] = fit(offsets, shares[block], ridges)
    return result


def _linear(offsets: Array, shares: FloatArray, ridges: Sequence[float]) -> list[FloatArray]:
    """Ridge regression. With the neighbours x and the query q centred on the weighted mean of x,

        prediction = sum_i s_i (1 + x_i' (C + ridge I)^-1 q) y_i,      C = sum_i s_i x_i x_i'.

    A ridge is relative to the neighbours' total variance over their number.
    """
    n_queries, k, width = offsets.shape
    centre = shares[:, None, :] @ offsets
    centred = offsets - centre
    # Solve in whichever is smaller, columns or neighbours: X (X' S X + r)^-1 = (X X' S + r)^-1 X.
    weighted = (centred * shares[:, :, None]).mT
    system = weighted @ centred if width <= k else centred @ weighted
    diagonal = system.reshape(n_queries, -1)[:, :: min(k, width) + 1]
    variances = diagonal.copy()
    # The second term keeps rounding error from passing for spread when the neighbours coincide.
    total = variances.sum(axis=1, keepdims=True) + 1e-12 * (centre**2).sum(axis=2)
    unit = np.where(total > 0, total, 1.0) / k
    right = -centre.mT if width <= k else centred @ -centre.mT

    results = []
    for ridge in ridges:
        diagonal[:] = variances + ridge * unit
        solution = np.linalg.solve(system, right)
        tilt = (centred @ solution if width <= k else solution)[:, :, 0]
        tilt -= (shares * tilt).sum(axis=1, keepdims=True)
        reach = np.sqrt((shares * tilt**2).sum(axis=1, keepdims=True))
        results.append(shares * (1 + tilt * (MAX_REACH / np.maximum(reach, MAX_REACH))))
    return results


def _kriging(offsets: Array, shares: FloatArray, ridges: Sequence[float]) -> list[FloatArray]:
    """Ordinary kriging: neighbours that crowd together split a share, and hide those behind them.

    The covariance is Gaussian, as wide as the neighbours' root mean square distance from the query.
    A ridge is the noise in a row of average weight.
    """
    n_queries, k, _ = offsets.shape
    system = offsets @ offsets.mT
    diagonal = system.reshape(n_queries, -1)[:, :: k + 1]
    width = diagonal.mean(axis=1)
    system /= np.where(width > 0, width, 1.0)[:, None, None]
    halves = diagonal / 2
    system -= halves[:, :, None]
    system -= halves[:, None, :]
    np.exp(system, out=system)
    right = np.stack([np.exp(-halves), np.ones_like(halves)], axis=2)

    results = []
    for ridge in ridges:
        diagonal[:] = 1 + ridge / (k * shares)
        near, level = np.moveaxis(np.linalg.solve(system, right), 2, 0)
        results.append(near + level * ((1 - near.sum(axis=1)) / level.sum(axis=1))[:, None])
    return results
