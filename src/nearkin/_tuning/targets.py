"""What differs between classes and numbers while tuning.

Arrays of means put the target first: (width, ...), where the width spans every class of every
output, or every output of a regression.
"""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from nearkin._types import Array, FloatArray, IntArray

# Features are guided by this many of the commonest classes: detail against memory.
MAX_GUIDE_CLASSES = 32


@dataclass(frozen=True)
class Classes:
    """Class numbers, one column per output."""

    values: IntArray
    sizes: list[int]

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, values=self.values[rows])

    def split(self, means: FloatArray) -> list[FloatArray]:
        """Return each output's class shares."""
        return np.split(means, np.cumsum(self.sizes)[:-1]) if len(self.sizes) > 1 else [means]

    def add(
        self, rows: IntArray, weights: FloatArray | None, bins: IntArray, n_bins: int
    ) -> FloatArray:
        """Tally ballots by bin."""
        tallies = [
            np.bincount((codes * n_bins)[rows] + bins, weights, size * n_bins)
            for codes, size in zip(self.values.T, self.sizes, strict=True)
        ]
        return np.concatenate(tallies, dtype=np.float64).reshape(-1, n_bins)

    def decide(self, means: FloatArray) -> Array:
        """Return the winning class of each output."""
        return np.stack([shares.argmax(axis=0) for shares in self.split(means)])

    def losses(self, means: FloatArray) -> FloatArray:
        """Return Brier scores as (variant, candidate, query): of the shares, and of their cubes.

        A wide vote can pick the right class by a modest lead. Probabilities are calibrated later,
        so a candidate is judged by whichever variant suits it.
        """
        total = np.zeros((2, *means.shape[1:]))
        for shares, codes in zip(self.split(means), self.values.T, strict=True):
            plain = np.maximum(shares, 0, dtype=np.float32)
            for losses, odds in zip(total, (plain, plain * plain * plain), strict=True):
                sums, right = odds.sum(axis=0), odds[codes, :, np.arange(len(codes))].T
                losses += 1 + (np.einsum("ckq,ckq->kq", odds, odds) / sums - 2 * right) / sums
        return total / len(self.sizes)

    def guide(self) -> FloatArray:
        """Return the targets as centred numbers with a total variance of 1."""
        parts = []
        for codes in self.values.T:
            counts = np.bincount(codes)
            common = np.argsort(-counts, kind="stable")[:MAX_GUIDE_CLASSES]
            parts.append(codes[:, None] == common[: 1 if len(counts) == 2 else None])
        return _normalised(np.hstack(parts).astype(np.float64))


@dataclass(frozen=True)
class Numbers:
    """Regression targets, one column per output."""

    values: FloatArray
    #: A typical deviation of each output, which puts their errors on one scale.
    spreads: FloatArray

    @classmethod
    def of(cls, values: FloatArray) -> Self:
        span = np.ptp(values, axis=0)
        span[span == 0] = 1.0
        spreads = ((values - values[0]) / span).std(axis=0) * span
        return cls(values, np.where(spreads > 0, spreads, 1.0))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, values=self.values[rows])

    def add(
        self, rows: IntArray, weights: FloatArray | None, bins: IntArray, n_bins: int
    ) -> FloatArray:
        """Sum the ballots' targets by bin."""
        factors = 1.0 if weights is None else weights
        return np.array([np.bincount(bins, y[rows] * factors, n_bins) for y in self.values.T])

    def decide(self, means: FloatArray) -> Array:
        """Return the prediction of each output."""
        return means

    def losses(self, means: FloatArray) -> FloatArray:
        """Return squared errors, relative to the variance, as (1, candidate, query)."""
        errors = (means - self.values.T[:, None]) / self.spreads[:, None, None]
        return (errors**2).mean(axis=0, keepdims=True)

    def guide(self) -> FloatArray:
        """Return the targets as centred numbers with a total variance of 1."""
        return _normalised(self.values / self.spreads)


Targets: TypeAlias = Classes | Numbers


def _normalised(values: FloatArray) -> FloatArray:
    centred = values - values.mean(axis=0)
    return centred / (np.sqrt((centred**2).sum() / len(values)) or 1.0)
