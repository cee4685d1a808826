"""Nearest neighbours in plain NumPy, for tests to compare with."""

import numpy as np


def total(terms):
    """Add the last axis in nearkin's documented order: eight partial sums, then the rest."""
    grouped = terms.shape[-1] // 8 * 8
    sums = np.zeros((*terms.shape[:-1], 8))
    for start in range(0, grouped, 8):
        sums = sums + terms[..., start : start + 8]
    for half in (4, 2, 1):
        sums = sums[..., :half] + sums[..., half:]
    result = sums[..., 0]
    for column in range(grouped, terms.shape[-1]):
        result = result + terms[..., column]
    return result


def _units(rows, centred):
    rows = rows.astype(np.longdouble)
    if centred:
        rows = rows - rows[:, :1]
        rows = rows - rows.mean(axis=1, keepdims=True)
    lengths = np.sqrt((rows * rows).sum(axis=1, keepdims=True))
    return rows / np.where(lengths > 0, lengths, 1), lengths[:, 0] > 0


def distances(rows, queries, metric="euclidean", p=2, w=1.0, V=None, VI=None):
    """Return the queries x rows matrix."""
    rows, queries = np.asarray(rows, float), np.asarray(queries, float)
    gaps = abs(rows[None] - queries[:, None])
    if metric in ("cosine", "correlation"):
        (x, x_ok), (q, q_ok) = (_units(a, metric != "cosine") for a in (rows, queries))
        halves = ((x[None] - q[:, None]) ** 2).sum(axis=2) / 2
        return np.where(x_ok[None] & q_ok[:, None], halves, 1).astype(float)
    if metric == "haversine":
        north, east = np.sin(gaps / 2).transpose(2, 0, 1) ** 2
        square = north + np.cos(rows[None, :, 0]) * np.cos(queries[:, None, 0]) * east
        return 2 * np.arcsin(np.sqrt(square.clip(0, 1)))
    if metric == "mahalanobis":
        signed = rows[None] - queries[:, None]
        return np.sqrt(np.einsum("qni,ij,qnj->qn", signed, VI, signed))
    if metric == "nan_euclidean":
        with np.errstate(invalid="ignore"):
            shared = (gaps == gaps).sum(axis=2)
            return np.sqrt(total(np.nan_to_num(gaps) ** 2) * rows.shape[1] / shared)
    if metric == "minkowski":
        unit = gaps.max(axis=2, keepdims=True)
        return unit[..., 0] * total(w * (gaps / np.where(unit, unit, 1)) ** p) ** (1 / p)
    return {
        "euclidean": lambda: np.sqrt(total(gaps * gaps)),
        "inner_product": lambda: 0.0 - total(rows[None] * queries[:, None]),
        "sqeuclidean": lambda: total(gaps * gaps),
        "seuclidean": lambda: np.sqrt(total(gaps * gaps / V)),
        "manhattan": lambda: total(gaps),
        "chebyshev": lambda: gaps.max(axis=2),
        "hamming": lambda: (gaps != 0).sum(axis=2) / rows.shape[1],
    }[metric]()


def nearest(matrix, k):
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows


def within(matrix, radii):
    inside = matrix <= np.reshape(radii, (-1, 1))
    return matrix[inside], np.nonzero(inside)[1], np.append(0, inside.sum(axis=1).cumsum())


def assert_same(found, expected):
    """Bit for bit, rows first."""
    for ours, theirs in zip(reversed(found), reversed(expected), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
