"""Decide between two classes by a threshold on one's probability."""

import numpy as np

from nearkin._types import BoolArray, FloatArray, IntArray
from nearkin._workflow.scoring.score_records import Threshold

#: The first class is the positive one only if it holds less than this share of the rows. Nearer to
#: a half, a few more rows could swap the classes between the tested model and the saved one.
RARER_SHARE = 0.4
#: The table has a threshold that finds each of these shares of the positive rows, and 0.5.
RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9)


def positive_class(counts: IntArray) -> int:
    """Return the clearly rarer of two classes, or else the later: 1 after 0, yes after no."""
    return int(counts[0] >= RARER_SHARE * counts.sum())


def threshold_table(positive: BoolArray, probabilities: FloatArray) -> list[Threshold]:
    """Return a few thresholds of two digits, falling, each of which flags more rows."""
    exact = np.quantile(probabilities[positive], 1 - np.array(RECALLS), method="lower")
    steps = 10 ** (np.floor(np.log10(exact.clip(1e-9))) - 1)
    rounded = {float(f"{value:.2g}") for value in np.floor(exact / steps) * steps}
    table: list[Threshold] = []
    for threshold in sorted((rounded | {0.5}) - {0.0}, reverse=True):
        flags = probabilities >= threshold
        if flags.mean() > (table[-1].flagged if table else 0):
            shares = flags.mean(), positive[flags].mean(), flags[positive].mean()
            table.append(Threshold(threshold, *map(float, shares)))
    return table
