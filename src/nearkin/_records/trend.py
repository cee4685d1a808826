"""Predict a number from a row's other numbers, whichever of them it has."""

import numpy as np
import scipy.sparse as sp

from nearkin._records.distance import Distance
from nearkin._sampling import random_rows
from nearkin._search.threads import spans
from nearkin._types import FloatArray

#: Rows that the covariances come from, and rows that are solved for at a time.
N_FITTED = 50_000
BLOCK_ROWS = 4096
#: Added to the variances of standardised numbers. Each covariance comes from the rows that have both
#: numbers, so together they may be slightly inconsistent, and nearly equal columns amplify that.
RIDGE = 0.02


def linear_trend(distance: Distance, cells: FloatArray) -> FloatArray:
    """Return each row's least-squares estimate of `cells`, less their mean."""
    parts = [p for p in distance.parts if not sp.issparse(p.points) and p.points.shape[1] == 1]
    if not parts:
        return np.zeros(len(cells))
    X = np.hstack([part.points - part.centre for part in parts])
    has = np.column_stack([part.present for part in parts])
    known = np.flatnonzero(~np.isnan(cells))
    known = known[random_rows(len(known), N_FITTED)]
    covariances = _covariances(
        np.column_stack([X[known], cells[known] - cells[known].mean()]),
        np.column_stack([has[known], np.ones(len(known))]),
    )
    trend = np.empty(len(cells))
    for block in spans(len(cells), BLOCK_ROWS):
        patterns, which = np.unique(has[block], axis=0, return_inverse=True)
        systems = covariances[:-1, :-1] * patterns[:, None] * patterns[:, :, None]
        systems += RIDGE * np.eye(len(parts))
        slopes = np.linalg.solve(systems, (covariances[-1, :-1] * patterns)[:, :, None])[:, :, 0]
        trend[block] = (X[block] * slopes[which.ravel()]).sum(axis=1)
    return trend


def _covariances(values: FloatArray, has: FloatArray) -> FloatArray:
    """Return a valid covariance matrix of centred columns, in which a blank is 0."""
    squares = np.square(values).T @ has
    correlations = values.T @ values / np.sqrt(squares * squares.T).clip(1e-300)
    sizes, axes = np.linalg.eigh(correlations)
    spreads = np.sqrt(squares.diagonal() / has.sum(axis=0).clip(1))
    return (axes * sizes.clip(0)) @ axes.T * np.outer(spreads, spreads)
