"""Pick some rows of many, the same ones every time."""

import numpy as np

from nearkin._types import IntArray


def evenly_spaced(n_rows: int, limit: int) -> IntArray:
    """Return at most `limit` row numbers, evenly spread."""
    count = min(n_rows, limit)
    return np.arange(count) * n_rows // count


def random_rows(n_rows: int, limit: int, seed: int = 0) -> IntArray:
    """Return at most `limit` row numbers, drawn at random, in order."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, limit, replace=False))
