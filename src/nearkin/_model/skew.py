"""Votes on a target such as a price or a count, which has a long tail and cannot be negative.

Each adjustment only changes the neighbours' shares, so a prediction remains the sum of each
neighbour's share times its target.
"""

import numpy as np

from nearkin._types import FloatArray


def geometric_shares(shares: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the shares whose plain mean is the geometric mean G that `shares` give.

    Both arrays are (query, neighbour). With d = log(y / G), the sum of s d is 0. As y - G equals
    G expm1(d), the new shares are in proportion to s d / expm1(d). A query keeps its shares if
    a neighbour's target has no logarithm, or if negative shares all but cancel the new ones.
    """
    positive = (targets > 0).all(axis=1, keepdims=True)
    logs = np.log(np.where(positive, targets, 1.0))
    logs -= (shares * logs).sum(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        weights = shares * np.divide(logs, np.expm1(logs), out=np.ones_like(logs), where=logs != 0)
    totals = weights.sum(axis=1, keepdims=True)
    sound = totals > 0.01 * np.abs(weights).sum(axis=1, keepdims=True)
    return np.divide(weights, totals, out=shares.copy(), where=sound)


def lifted_shares(shares: FloatArray, targets: FloatArray, lift: float) -> FloatArray:
    """Move some of the vote to the dearer neighbours, until the mean is `lift` times as large.

    Each share changes in proportion to its size and to its target's distance from the middle, so
    they still add up to 1. The move stops short where a share would otherwise change its sign.
    """
    if lift == 1:
        return shares
    sizes = np.abs(shares)
    middle = (sizes * targets).sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    offsets = targets - middle
    wanted = (lift - 1) * (shares * targets).sum(axis=1, keepdims=True).clip(0)
    variance = (sizes * offsets**2).sum(axis=1, keepdims=True)
    worst = (-np.sign(shares) * offsets).max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        step = np.fmin(wanted / variance, 1 / worst.clip(0))
    is_varied = np.ptp(targets, axis=1, keepdims=True) > 0
    return shares + np.where(is_varied & np.isfinite(step), step, 0) * sizes * offsets


def floored_shares(shares: FloatArray, targets: FloatArray) -> FloatArray:
    """Where negative shares would predict below zero, shrink them until they do not.

    `targets` is (query, neighbour, output). The prediction ends a hair above zero, so that
    rounding cannot take it back.
    """
    plain = np.maximum(shares, 0)
    plain /= plain.sum(axis=1, keepdims=True)
    means, safe = ((each[:, :, None] * targets).sum(axis=1) for each in (shares, plain))
    below = (means < 0) & (safe >= 0)
    pulls = np.divide(1e-9 * safe - means, safe - means, out=np.zeros_like(means), where=below)
    pull = pulls.max(axis=1, keepdims=True)
    return (1 - pull) * shares + pull * plain
