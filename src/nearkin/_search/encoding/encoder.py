"""Turn rows and queries into codes, and account for every rounding."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels import norms
from nearkin._kernels.collectors.base import ErrorBound
from nearkin._kernels.quantizers import integers
from nearkin._kernels.quantizers.base import (
    NO_STARTS,
    Float32,
    Panels,
)
from nearkin._kernels.rows import DenseRows
from nearkin._search.encoding.normalizer import NO_SIZES, Normalizer, as_rows, as_tiles, point_slack
from nearkin._search.encoding.projection import Projection
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry, query_units, to_one_length
from nearkin._search.threads import map_threads, spans
from nearkin._types import Array, FloatArray

#: Coordinates encoded at a time: fewer stay in the cache, more hide Python's share.
_BLOCK_VALUES = 2**17
#: Outliers set no scale, and are clipped. They are the rows over so many times as large as all but
#: this share of the sample: for bytes, and for int16, which has precision to spare.
_OUTLIER_SHARE, _BYTE_OUTLIER, _INT16_OUTLIER = 0.02, 4, 8
#: int16 leaves room for rows this many times as long as the sample's longest.
_HEADROOM = 2
#: Bytes clip this share of the coordinates and of the spans. Each loosens the bound less than the
#: coarser steps that would hold them all.
_CLIPPED_COORDINATES, _CLIPPED_SPANS = 0.0002, 0.005
#: Covers rounding a point pulled into a ball back to float32: 2**-23 of at most 2**15, twice.
_PULL_ERROR = 0.01
#: Offsets are int32, and are added to scores.
_LARGEST_OFFSET = 2**30


def panels_in_a_block(n_columns: int, width: int) -> int:
    return max(1, _BLOCK_VALUES // (width * n_columns))


class EncodedRows(NamedTuple):
    panels: Panels
    #: The farthest that quantizing moved any row.
    residual: float = 0.0
    #: For the inner product, the length that the rows were divided by.
    longest: float | None = None
    #: The farthest that clipping moved any row.
    clipped: float = 0.0


@dataclass(frozen=True)
class Encoder:
    normalizer: Normalizer
    quantizer: Any
    projection: Projection | None = None

    @property
    def geometry(self) -> Geometry:
        return self.normalizer.geometry

    @property
    def depth(self) -> int:
        """Return the number of words in one code."""
        columns = self.projection.count if self.projection else len(self.normalizer.axes.columns)
        return int(-(-columns // self.quantizer.PER_WORD))

    @property
    def is_integer(self) -> bool:
        return isinstance(self.quantizer, integers.IntegerQuantizer)

    @property
    def relative_error(self) -> float:
        projecting = self.projection.error if self.projection else 0.0
        return self.geometry.rounding + 2 * norms.POINT_ERROR + projecting

    def _points(self, rows: DenseRows, which: Array, sizes: FloatArray = NO_SIZES) -> Array:
        """Return panels of points, with zeros in any columns that pad the last word."""
        columns, width = len(self.normalizer.axes.columns), self.quantizer.WIDTH
        padding = -columns % self.quantizer.PER_WORD * (self.projection is None)
        points = allocate((-(-len(which) // width), columns + padding, width), "f4", brief=True)
        points[:, columns:] = 0
        return self.normalizer.normalize(rows, which, points, sizes)

    def _quantize(self, points: Array, words: Array, totals: Array, halves: Array) -> None:
        points = self.projection.apply(points) if self.projection else points
        integers.quantize(self.quantizer, points, words, totals, halves)

    def _lengths(self, totals: Array, sign: int = 1) -> FloatArray:
        """Bound the lengths whose terms add up, in float32, to these totals: above, or below."""
        sum_error = Float32.of(self.quantizer.norm, self.depth * self.quantizer.PER_WORD).sum_error
        return (totals * np.float64(sum_error**sign)) ** (1 / self.quantizer.norm.p)

    def encode_rows(
        self, rows: DenseRows, which: Array, n_threads: int, store: Any = allocate
    ) -> EncodedRows:
        """Return the codes of some rows, in an array made by ``store(shape, dtype)``."""
        quantizer, is_integer, longest = self.quantizer, self.is_integer, None
        if self.geometry.is_inner_product:
            longest, extras = to_one_length(rows.directions[:, 1])
            rows = rows._replace(directions=np.tile([0, longest], (len(extras), 1)))
            extras = np.pad(extras[which], (0, -len(which) % quantizer.WIDTH))
            extras *= self.normalizer.scale**2
        count = -(-len(which) // quantizer.WIDTH)
        words = store((count, self.depth, quantizer.WIDTH), quantizer.WORD)
        totals = np.empty((count * is_integer, 2, quantizer.WIDTH), np.float32)
        halves = np.empty((len(totals), quantizer.WIDTH), np.int32)

        def encode(run: slice) -> None:
            some = which[run.start * quantizer.WIDTH : run.stop * quantizer.WIDTH]
            if is_integer:
                self._quantize(self._points(rows, some), words[run], totals[run], halves[run])
            else:
                self.normalizer.normalize(rows, some, words[run])

        size = panels_in_a_block(len(self.normalizer.axes.columns), quantizer.WIDTH)
        map_threads(encode, spans(count, size), n_threads)
        if not is_integer:
            starts = NO_STARTS if longest is None else extras.astype(np.float32)
            return EncodedRows(Panels(words, starts), 0.0, longest)
        halves = halves.ravel()
        if longest is not None:
            room = quantizer.most_half_square(self.depth * quantizer.PER_WORD) - halves
            halves += np.minimum(extras / 2, room).clip(0).astype(np.int32)
        starts = allocate(halves.shape, quantizer.SCORE)
        starts[:] = quantizer.row_starts(halves)
        residual, clipped = self._lengths(np.array([totals[:, 0].max(), totals[:, 1].max()]))
        return EncodedRows(Panels(words, starts), float(residual), longest, float(clipped))

    def encode_queries(self, queries: DenseRows, rows: EncodedRows) -> tuple[Array, ErrorBound]:
        """Return the queries' codes in tiles, the last repeated as padding, and their bound."""
        count, geometry, quantizer = len(queries.values), self.geometry, self.quantizer
        padded = count + -count % quantizer.HEIGHT
        sizes = np.empty(padded + -padded % quantizer.WIDTH)
        which = np.minimum(np.arange(padded, dtype=np.int32), count - 1)
        words = points = self._points(queries, which, sizes)
        slack = point_slack(sizes[:count], geometry.absolute_error * self.normalizer.scale)
        if geometry.is_ratio:  # whose error does not grow with the query
            slack[slack < np.inf] = geometry.absolute_error
        halves, shares, units = np.zeros((len(points), quantizer.WIDTH), np.int32), None, None
        if self.projection:
            slack += self.projection.slack(points)[:count]
        if self.is_integer:
            words = np.empty((len(points), self.depth, quantizer.WIDTH), quantizer.WORD)
            totals = np.empty((len(points), 2, quantizer.WIDTH), np.float32)
            self._quantize(points, words, totals, halves)
            residuals, clipped = totals.transpose(1, 0, 2).reshape(2, -1)[:, :count]
            slack += (self._lengths(residuals) + rows.residual) * (
                1 + geometry.rounding
            ) + _PULL_ERROR
            if isinstance(quantizer, integers.ManhattanBytes):
                excess = self._lengths(clipped, -1) - rows.clipped
                halves.ravel()[:count] = excess.clip(0, _LARGEST_OFFSET)
                clipped = np.minimum(clipped, rows.clipped)  # all that the offset leaves out
            shares = clipped ** (1 / quantizer.norm.p) / min(quantizer.BOX, quantizer.BALL)
        if rows.longest is not None:
            units = query_units(queries.directions[:, 1], rows.longest)
        scale = self.normalizer.scale * (1 + self.relative_error)
        bound = ErrorBound(quantizer, geometry.metric, scale, slack, halves.ravel(), units, shares)
        return as_tiles(quantizer.as_queries(as_rows(words)[:padded]), quantizer.HEIGHT), bound


def float32_encoder(normalizer: Normalizer) -> Encoder:
    norm = normalizer.geometry.norm
    return Encoder(normalizer, normalizer.geometry.floats.of(norm, norm.columns))


def _near_top(values: Array, share: float) -> float:
    """Return the value that this share of the others exceed; the largest if that is zero."""
    at = int((values.size - 1) * (1 - share))
    return float(np.partition(values, at, axis=None)[at] or values.max() or 1.0)


def int16_encoder(
    normalizer: Normalizer, sample: Array, projection: Projection | None = None
) -> Encoder:
    """Return the encoder whose scale suits a sample of points."""
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample, dtype=np.float64))
    longest, typical = _near_top(lengths, 0), _near_top(lengths, _OUTLIER_SHARE)
    radius = min(_HEADROOM * longest, _INT16_OUTLIER * typical)
    normalizer = normalizer.zoomed(integers.Int16.BALL / radius)
    if projection:
        normalizer = normalizer.along(projection.columns)
    return Encoder(normalizer, integers.Int16(normalizer.geometry.norm), projection)


def byte_encoder(normalizer: Normalizer, sample: Array, kind: Any) -> Encoder:
    """Return the encoder, for this kind of one-byte quantizer, that suits a sample of points."""
    sizes = abs(sample).max(axis=1)
    sample = sample[sizes <= _BYTE_OUTLIER * _near_top(sizes, _OUTLIER_SHARE)]
    starts = np.arange(0, sample.shape[1], kind.SPAN * kind.PER_WORD)
    squares = np.add.reduceat(np.square(sample), starts, axis=1)
    zoom = min(
        kind.BOX / _near_top(abs(sample), _CLIPPED_COORDINATES),
        kind.BALL / math.sqrt(_near_top(squares, _CLIPPED_SPANS)),
    )
    return Encoder(normalizer.zoomed(zoom), kind.of(normalizer.geometry.norm, sample.shape[1]))
