"""Turn rows and queries into one low-precision code, and account for every rounding."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels import codes, integers, norms
from nearkin._kernels.codes import NO_STARTS, Panels
from nearkin._kernels.collectors import Gauge
from nearkin._kernels.rows import DenseRows
from nearkin._search.frames import NO_SIZES, Frame, as_rows, as_tiles, point_slack
from nearkin._search.memory import allocate
from nearkin._search.projection import Projection
from nearkin._search.threads import map_threads, spans
from nearkin._types import Array, FloatArray

#: Coordinates placed and packed at a time: fewer stay in the cache, more hide Python's share.
_BLOCK_VALUES = 2**17
#: A row this many times as large as nearly all others is clipped, and sets no scale.
_WILD = 4
#: Covers rounding a point pulled into a ball back to float32: 2**-23 of at most 2**15, twice.
_PULL_ERROR = 0.01


def panels_in_a_block(n_columns: int, width: int) -> int:
    return max(1, _BLOCK_VALUES // (width * n_columns))


def floats(norm: Any) -> Any:
    kind = codes.FloatsWithGaps if isinstance(norm, norms.PresentSquares) else codes.Floats
    return kind.of(norm, norm.columns)


class Probes(NamedTuple):
    """Queries in a code, padded to whole tiles, and the gauge that sets their gates."""

    words: Array
    gauge: Gauge


@dataclass(frozen=True)
class Coding:
    frame: Frame
    code: Any
    projection: Projection | None = None

    @property
    def depth(self) -> int:
        """Return the number of words in one code."""
        columns = self.projection.count if self.projection else len(self.frame.axes.columns)
        return int(-(-columns // self.code.PER_WORD))

    @property
    def relative_error(self) -> float:
        projecting = self.projection.error if self.projection else 0.0
        return self.frame.space.rounding + 2 * norms.POINT_ERROR + projecting

    def _points(self, rows: DenseRows, which: Array, sizes: FloatArray = NO_SIZES) -> Array:
        """Return panels of points, with zeros in any columns that pad the last word."""
        columns, width = len(self.frame.axes.columns), self.code.WIDTH
        padding = -columns % self.code.PER_WORD * (self.projection is None)
        points = allocate((-(-len(which) // width), columns + padding, width), "f4", brief=True)
        points[:, columns:] = 0
        return self.frame.place(rows, which, points, sizes)

    def _quantise(self, points: Array, words: Array, totals: Array, halves: Array) -> None:
        points = self.projection.apply(points) if self.projection else points
        integers.quantise(self.code, points, words, totals, halves)

    def _residuals(self, totals: Array) -> FloatArray:
        """Bound the lengths whose terms add up, in float32, to these totals."""
        excess = codes.Floats.of(self.code.norm, self.depth * self.code.PER_WORD).excess
        return (totals * np.float64(excess)) ** (1 / self.code.norm.p)

    def pack_rows(self, rows: DenseRows, which: Array, n_threads: int) -> tuple[Panels, float]:
        """Return the chosen rows in panels, and the largest residual among them."""
        code, is_whole = self.code, isinstance(self.code, integers.Integers)
        count = -(-len(which) // code.WIDTH)
        words = allocate((count, self.depth, code.WIDTH), code.WORD)
        totals, halves = (np.empty((count * is_whole, code.WIDTH), kind) for kind in ("f4", "i4"))

        def pack(run: slice) -> None:
            some = which[run.start * code.WIDTH : run.stop * code.WIDTH]
            if is_whole:
                self._quantise(self._points(rows, some), words[run], totals[run], halves[run])
            else:
                self.frame.place(rows, some, words[run])

        size = panels_in_a_block(len(self.frame.axes.columns), code.WIDTH)
        map_threads(pack, spans(count, size), n_threads)
        if not is_whole:
            return Panels(words, NO_STARTS), 0.0
        starts = allocate((halves.size,), code.SCORE)
        starts[:] = code.row_starts(halves.ravel())
        return Panels(words, starts), float(self._residuals(totals.max()))

    def pack_queries(self, queries: DenseRows, row_residual: float) -> Probes:
        count, space, code = len(queries.values), self.frame.space, self.code
        padded = count + -count % code.HEIGHT
        sizes = np.empty(padded + -padded % code.WIDTH)
        which = np.minimum(np.arange(padded, dtype=np.int32), count - 1)
        words = points = self._points(queries, which, sizes)
        slack = point_slack(sizes[:count], space.blur * self.frame.scale)
        halves = np.zeros((len(points), code.WIDTH), np.int32)
        if self.projection:
            slack += self.projection.slack(points)[:count]
        if isinstance(code, integers.Integers):
            words = np.empty((len(points), self.depth, code.WIDTH), code.WORD)
            self._quantise(points, words, totals := np.empty(halves.shape, np.float32), halves)
            residuals = self._residuals(totals.ravel()[:count])
            slack += (residuals + row_residual) * (1 + space.rounding) + _PULL_ERROR
        scale = self.frame.scale * (1 + self.relative_error)
        gauge = Gauge(code, space.metric, scale, slack, halves.ravel())
        return Probes(as_tiles(code.as_queries(as_rows(words)[:padded]), code.HEIGHT), gauge)


def _near_top(values: Array, share: float) -> float:
    """Return the value that this share of the others exceed; the largest if that is zero."""
    at = int((values.size - 1) * (1 - share))
    return float(np.partition(values, at, axis=None)[at] or values.max() or 1.0)


def word_coding(frame: Frame, sample: Array, projection: Projection | None = None) -> Coding:
    """Leave room for all but wild rows: words have precision to spare."""
    squares = np.einsum("ij,ij->i", sample, sample, dtype=np.float64)
    radius = math.sqrt(min(4 * _near_top(squares, 0), 64 * _near_top(squares, 0.02)))
    frame = frame.zoomed(integers.Words.BALL / radius)
    if projection:
        frame = frame.along(projection.columns)
    return Coding(frame, integers.Words(frame.space.norm), projection)


def byte_coding(frame: Frame, sample: Array, kind: Any) -> Coding:
    """Clip a few coordinates and spans, since each loosens the bound less than coarse steps do."""
    sizes = abs(sample).max(axis=1)
    sample = sample[sizes <= _WILD * _near_top(sizes, 0.02)]
    starts = np.arange(0, sample.shape[1], kind.SPAN * kind.PER_WORD)
    squares = np.add.reduceat(np.square(sample), starts, axis=1)
    zoom = min(
        kind.BOX / _near_top(abs(sample), 0.0002),
        kind.BALL / math.sqrt(_near_top(squares, 0.005)),
    )
    return Coding(frame.zoomed(zoom), kind.of(frame.space.norm, sample.shape[1]))
