"""Estimate a row's blank numbers from its others, by least squares."""

from dataclasses import replace

import numpy as np

from nearkin._records.distance import Distance
from nearkin._sampling import random_rows
from nearkin._search.threads import spans
from nearkin._types import FloatArray

#: Rows that the covariances come from, and rows that are solved for at a time.
N_FITTED = 50_000
BLOCK_ROWS = 1024
#: Added to the variances of standardised numbers, so that nearly equal columns give steady slopes.
RIDGE = 0.02


def completed(distance: Distance, cells: FloatArray | None) -> tuple[Distance, FloatArray]:
    """Return the distance in which no number is blank, and each row's estimate of `cells`.

    The estimates are less their mean. They, and the numbers that replace blanks, do not depend on
    the row's own value in `cells`.
    """
    parts = list(distance.parts)
    places = [at for at, part in enumerate(parts) if part.fields[0].kind in ("number", "date")]
    cells = np.zeros(distance.n_rows) if cells is None else cells
    X = np.column_stack([*(parts[at].points - parts[at].centre for at in places), cells])
    has = np.column_stack([*(parts[at].present for at in places), ~np.isnan(cells)])
    X[:, -1] = np.nan_to_num(cells - np.nanmean(cells))
    fitted = random_rows(len(X), N_FITTED)
    covariances = _covariances(X[fitted], has[fitted].astype(float))
    has[:, -1] = False
    for block in spans(len(X), BLOCK_ROWS):
        patterns, which = np.unique(has[block], axis=0, return_inverse=True)
        systems = covariances * patterns[:, None] * patterns[:, :, None]
        inverses = np.linalg.inv(systems + RIDGE * np.eye(X.shape[1]))[which.ravel()]
        factors = np.einsum("ijk,ik->ij", inverses, X[block] * has[block])
        X[block] = np.where(has[block], X[block], factors @ covariances)
    for column, at in enumerate(places):
        parts[at] = replace(parts[at], points=X[:, [column]], present=np.ones(len(X), bool))
    return Distance(parts), X[:, -1]


def _covariances(values: FloatArray, has: FloatArray) -> FloatArray:
    """Return a valid covariance matrix of centred columns, in which a blank is 0."""
    squares = np.square(values).T @ has
    correlations = values.T @ values / np.sqrt(squares * squares.T).clip(1e-300)
    sizes, axes = np.linalg.eigh(correlations)
    spreads = np.sqrt(squares.diagonal() / has.sum(axis=0).clip(1))
    return (axes * sizes.clip(0)) @ axes.T * np.outer(spreads, spreads)
