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


def lift_for(means: FloatArray, truth: FloatArray) -> FloatArray:
    """Return the factor, 1 or more, by which geometric means (..., query) reach the true total."""
    return np.maximum(1.0, truth.sum() / means.sum(axis=-1, keepdims=True))


def lifted_shares(shares: FloatArray, targets: FloatArray, lift: float) -> FloatArray:
    """Move some of the vote to the dearer neighbours, until the mean is `lift` times as large.

    A positive share changes in proportion to its size and to its target's distance from the
    middle, so they still add up to 1. The move stops short of a share below zero, and of a mean
    above the dearest target.
    """
    if lift == 1:
        return shares
    sizes = np.maximum(shares, 0)
    middle = (sizes * targets).sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    offsets = targets - middle
    means = (shares * targets).sum(axis=1, keepdims=True)
    wanted = np.maximum(np.minimum(lift * means, targets.max(axis=1, keepdims=True)) - means, 0)
    variance = (sizes * offsets**2).sum(axis=1, keepdims=True)
    worst = np.where(sizes > 0, -offsets, 0).max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        step = np.fmin(wanted / variance, 1 / worst)
    is_varied = worst > 1e-9 * middle  # Equal targets differ from their mean only by rounding.
    return shares + np.where(is_varied & (variance > 0), step, 0) * sizes * offsets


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
