"""Find the records that are unlike all others, and the field that makes each so."""

import numpy as np

from nearkin._records.candidates import Update
from nearkin._records.distance import Distance, DistanceTerm
from nearkin._records.index import nearest_others
from nearkin._sampling import random_rows
from nearkin._types import Array, FloatArray, IntArray

#: A row is measured against its nearest few rows, and against the nearest few of a small sample.
#: Odd rows that keep each other company are missed by the first, but seldom get into the sample.
N_NEAREST = 10
N_SAMPLED = 200
#: What the second measure counts for. It is the rougher, and decides only where it is much higher.
SAMPLE_FACTOR = 0.7
#: Neighbours are sought among at most this many rows, so that time grows only as the table does.
MAX_REFERENCES = 50_000


def score_rows(distance: Distance, update: Update) -> tuple[FloatArray, IntArray]:
    """Return how far each row is from its neighbours, where the mean is 1, and the part to blame.

    The part is -1 for a row that differs in nothing.
    """
    if distance.n_rows < 2:
        raise ValueError("odd rows can be found only in a table of two rows or more")
    scores, blamed = _isolation(distance, MAX_REFERENCES, update)
    rough, roughly_blamed = _isolation(distance, N_SAMPLED, update)
    rough *= SAMPLE_FACTOR
    return np.maximum(scores, rough), np.where(rough > scores, roughly_blamed, blamed)


def _isolation(
    distance: Distance, n_references: int, update: Update
) -> tuple[FloatArray, IntArray]:
    n_rows = distance.n_rows
    references = random_rows(n_rows, n_references)
    k = min(N_NEAREST, len(references) // 2)
    terms = np.empty((len(distance.parts), n_rows), np.float32)
    for block, found in nearest_others(distance, np.arange(n_rows), references, k):
        update(f"Comparing with {len(references):,} rows", block[0], n_rows)
        terms[:, block] = [_mean_term(part, block, found.rows) for part in distance.parts]
    excess = np.zeros_like(terms)
    for part, own, above in zip(distance.parts, terms, excess, strict=True):
        usual = np.median(own[part.present])
        own[~part.present] = usual  # A blank is neither odd nor ordinary.
        above[:] = np.where(part.present & (own > 0), own - usual, -np.inf)
    scores = np.sqrt(terms.sum(axis=0, dtype=float))
    blamed = np.where(np.isfinite(excess.max(axis=0)), excess.argmax(axis=0), -1)
    return scores / (scores.mean() or 1), blamed


def _mean_term(part: DistanceTerm, rows: IntArray, neighbours: IntArray) -> Array:
    """Return each row's weighted term, averaged over those of its neighbours that are not blank."""
    squares = part.squares(rows.repeat(neighbours.shape[1]), neighbours.ravel())
    squares = squares.reshape(neighbours.shape)
    counts = (~np.isnan(squares)).sum(axis=1)
    means = np.nansum(squares, axis=1) / counts.clip(1)
    # A wild value is nearest to rows that are blank there, which must not excuse it.
    means[counts == 0] = part.squares_to_strangers(rows[counts == 0])
    return part.weight * means
