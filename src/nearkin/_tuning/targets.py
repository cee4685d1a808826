"""What tuning needs of the targets, besides the counting of votes.

Arrays of means put the target first, as in `_model.table.targets`: (width, ...).
"""

import numpy as np

from nearkin._model import Classes, Targets
from nearkin._types import Array, FloatArray

# Features are guided by this many of the commonest classes: detail against memory.
MAX_GUIDE_CLASSES = 32


def spreads_of(targets: Targets) -> FloatArray:
    """Return a typical deviation of each numeric output, which puts their errors on one scale."""
    if isinstance(targets, Classes):
        return np.empty(0)
    span = np.ptp(targets.values, axis=0)
    span[span == 0] = 1.0
    spreads = ((targets.values - targets.values[0]) / span).std(axis=0) * span
    return np.where(spreads > 0, spreads, 1.0)


def decisions(targets: Targets, means: FloatArray) -> Array:
    """Return (output, ...): the number of the class with the highest mean, or the mean itself."""
    if isinstance(targets, Classes):
        return np.stack([shares.argmax(axis=0) for shares in targets.split(means)])
    return means


def losses(truth: Targets, spreads: FloatArray, means: FloatArray) -> FloatArray:
    """Return (variant, candidate, query): relative squared errors, or two kinds of Brier score.

    Those are of the shares, and of their cubes. A wide vote can pick the right class by a modest
    lead. Probabilities are calibrated later, so a candidate is judged by whichever suits it.
    """
    if not isinstance(truth, Classes):
        errors = (means - truth.values.T[:, None]) / spreads[:, None, None]
        return (errors**2).mean(axis=0, keepdims=True)
    total = np.zeros((2, *means.shape[1:]))
    for shares, codes in zip(truth.split(means), truth.values.T, strict=True):
        plain = np.maximum(shares, 0, dtype=np.float32)
        for brier, odds in zip(total, (plain, plain * plain * plain), strict=True):
            sums = odds.sum(axis=0)
            right = odds[codes, :, np.arange(len(codes))].T
            brier += 1 + (np.einsum("ckq,ckq->kq", odds, odds) / sums - 2 * right) / sums
    return total / len(truth.classes)


def signal(targets: Targets, spreads: FloatArray) -> FloatArray:
    """Return the targets as centred numbers with a total variance of 1, for features to follow."""
    if isinstance(targets, Classes):
        values = np.hstack(list(map(_common_classes, targets.values.T))).astype(np.float64)
    else:
        values = targets.values / spreads
    centred = values - values.mean(axis=0)
    return centred / (np.sqrt((centred**2).sum() / len(values)) or 1.0)


def main_directions(signal: Array, limit: int = 6) -> Array:
    """Return (direction, row): a `signal`, reduced if it has many columns."""
    if signal.shape[1] > limit:
        signal = signal @ np.linalg.eigh(signal.T @ signal)[1][:, -limit:]
    return np.ascontiguousarray(signal.T, np.float32)


def _common_classes(codes: Array) -> Array:
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:MAX_GUIDE_CLASSES]
    return codes[:, None] == common[: 1 if len(counts) == 2 else None]
