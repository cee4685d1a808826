"""Turn rows and queries into one low-precision code, and account for every rounding."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels import codes, norms
from nearkin._kernels.collectors import Gauge
from nearkin._kernels.panels import Draft, Panels, pack
from nearkin._kernels.points import FARTHEST, find_sizes, place
from nearkin._kernels.rows import DenseRows
from nearkin._search.projection import Projection
from nearkin._search.spaces import Space, plain_rows
from nearkin._search.threads import map_threads, spans
from nearkin._types import Array, FloatArray

#: Coordinates placed and packed at a time: fewer stay in the cache, more hide Python's share.
_BLOCK_VALUES = 2**17
#: Covers float32 numbers and squares that underflow.
UNDERFLOW = 2.0**-60
#: Covers rounding a point pulled into a ball back to float32: 2**-23 of at most 2**15, twice.
_PULL_ERROR = 0.01


def spread_sample(which: Array, count: int) -> Array:
    """Pick ``count`` entries, one from each equal stretch, with no regular step between them."""
    step = len(which) // count
    if step <= 1:
        return which[np.arange(min(count, len(which))) * len(which) // min(count, len(which))]
    turn = np.arange(count)
    return which[turn * len(which) // count + (turn * turn * 2654435761 >> 7) % step]


def point_slack(sizes: FloatArray, blur: float) -> FloatArray:
    """Bound what placing adds to a distance from queries whose points have these 1-norms.

    A point is off by at most e|x| (e = POINT_ERROR), and a row within r of the query has
    |x| <= |q| + r. So the points are within r(1 + e) + 2e|q|. A clipped query gets no bound.
    """
    slack = sizes * (2 * norms.POINT_ERROR) + (blur + UNDERFLOW)
    slack[sizes >= FARTHEST] = np.inf
    return slack


def floats(norm: Any) -> codes.Floats:
    kind = codes.FloatsWithGaps if isinstance(norm, norms.PresentSquares) else codes.Floats
    return kind(norm, (1 + 2.0**-23) ** (norm.columns + 16))


def aligned_zeros(shape: tuple[int, ...], dtype: str) -> Array:
    """Return zeros on cache lines of their own: no load straddles two, and no thread shares one."""
    memory = np.zeros(math.prod(shape) * int(dtype[1]) + 192, np.uint8)
    return np.ndarray(shape, dtype, memory, 64 + -memory.__array_interface__["data"][0] % 64)


@dataclass(frozen=True)
class Frame:
    """Where points have their origin and unit. It affects speed, never an answer."""

    space: Space
    centre: FloatArray
    scale: float

    @classmethod
    def around(cls, space: Space, rows: DenseRows, which: Array) -> "Frame":
        """Centre on a sample's medians, and scale its typical row to about 1."""
        chosen = spread_sample(which, 96)
        sample = space.mapped(rows, chosen)
        present = np.count_nonzero(sample == sample, axis=0)
        centre = np.sort(sample, axis=0)[present // 2 - (present == 0), np.arange(len(present))]
        centre[(present == 0) | (space.embed is not None)] = 0.0
        sizes = np.sort(np.fmax.reduce(abs(sample - centre) * space.scales, axis=1))
        sizes = sizes[sizes > 0]
        has_unit = len(sizes) and not isinstance(space.norm, norms.Mismatches)  # a count has none
        typical = float(sizes[len(sizes) // 2]) if has_unit else 1.0
        return cls(space, centre, 1 / min(max(typical, 2.0**-500), 2.0**500))

    def zoomed(self, factor: float) -> "Frame":
        return Frame(self.space, self.centre, self.scale * factor)

    def points(self, rows: DenseRows, which: Array, out: Array | None = None) -> Array:
        """Return the chosen rows as float32 points."""
        if self.space.embed is not None:
            rows = plain_rows(self.space.mapped(rows, which))
            which = np.arange(len(which), dtype=np.int32)
        if out is None:
            out = np.empty((len(which), len(self.centre)), np.float32)
        scales = np.full(len(self.centre), self.scale) * self.space.scales
        place(rows, which, self.centre, scales, out)
        return out

    def in_blocks(self, count: int, task: Callable[[slice], Any], n_threads: int) -> list[Any]:
        """Run a task over cache-sized runs of rows, each a whole number of any code's panels."""
        size = max(1, _BLOCK_VALUES // (96 * (len(self.centre) + 8))) * 96
        return map_threads(task, spans(count, size), n_threads)


class Probes(NamedTuple):
    """Queries in a code, padded to whole tiles, and the gauge that sets their gates."""

    panels: Panels
    gauge: Gauge


@dataclass(frozen=True)
class Coding:
    frame: Frame
    code: Any
    projection: Projection | None = None

    @property
    def depth(self) -> int:
        """Return the number of words in one code."""
        columns = self.projection.columns if self.projection else len(self.frame.centre)
        return -(-columns * int(self.code.NUMBER[1]) // int(self.code.WORD[1]))

    @property
    def relative_error(self) -> float:
        projecting = self.projection.error if self.projection else 0.0
        return self.frame.space.rounding + 2 * norms.POINT_ERROR + projecting

    def _pack(self, points: Array, is_query: bool, out: Panels) -> FloatArray:
        """Write the points' codes and return their residuals."""
        if self.projection:
            points = self.projection.apply(points)
        words = aligned_zeros((2 * self.depth,), self.code.WORD)
        residuals = np.empty(len(points))
        pack(
            self.code, points, is_query, Draft(words.view(self.code.NUMBER), words), out, residuals
        )
        return residuals

    def pack_rows(self, rows: DenseRows, which: Array, n_threads: int) -> tuple[Panels, float]:
        """Return the chosen rows in panels, and the largest residual among them."""
        width = self.code.WIDTH
        count = -(-len(which) // width)
        padded = np.full(count * width, which[-1], np.int32)
        padded[: len(which)] = which
        words = aligned_zeros((count, self.depth, width), self.code.WORD)
        halves = np.empty(len(padded), np.int32)

        def pack_block(block: slice) -> float:
            out = Panels(words[block.start // width :], halves[block])
            return float(self._pack(self.frame.points(rows, padded[block]), False, out).max())

        return Panels(words, halves), max(self.frame.in_blocks(len(padded), pack_block, n_threads))

    def pack_queries(self, queries: DenseRows, row_residual: float) -> Probes:
        count, space = len(queries.values), self.frame.space
        points = self.frame.points(queries, np.arange(count, dtype=np.int32))
        sizes = np.empty(count)
        find_sizes(norms.Absolutes(1.0, space.norm.columns), points, sizes)
        slack = point_slack(sizes, space.blur * self.frame.scale)
        if self.projection:
            slack += self.projection.slack(points)
        spans_of_bytes = -(-self.depth // codes.SPAN_WORDS) * isinstance(self.code, codes.Bytes)
        shape = (-(-count // self.code.HEIGHT), self.depth + spans_of_bytes, self.code.HEIGHT)
        panels = Panels(np.zeros(shape, self.code.WORD), np.empty(count, np.int32))
        residuals = self._pack(points, True, panels)
        if not isinstance(self.code, codes.Floats):
            slack += (residuals + row_residual) * (1 + space.rounding) + _PULL_ERROR
        scale = self.frame.scale * (1 + self.relative_error)
        return Probes(panels, Gauge(self.code, space.metric, scale, slack, panels.half_squares))


def _near_top(values: Array, share: float) -> float:
    """Return the value that this share of the others exceed; the largest if that is zero."""
    at = int((values.size - 1) * (1 - share))
    return float(np.partition(values, at, axis=None)[at] or values.max() or 1.0)


def word_coding(frame: Frame, sample: Array, projection: Projection | None = None) -> Coding:
    """Leave room for all but wild rows: words have precision to spare."""
    squares = np.einsum("ij,ij->i", sample, sample, dtype=np.float64)
    radius = math.sqrt(min(4 * _near_top(squares, 0), 64 * _near_top(squares, 0.02)))
    return Coding(frame.zoomed(codes.WORD_BALL / radius), codes.Words(frame.space.norm), projection)


def byte_coding(frame: Frame, sample: Array) -> Coding:
    """Clip a few coordinates and spans, since each loosens the bound less than coarse steps do."""
    span = 4 * codes.SPAN_WORDS
    squares = np.square(np.pad(sample, ((0, 0), (0, -sample.shape[1] % span))))
    halves = squares.reshape(-1, codes.SPAN_WORDS, 2, 2).sum(axis=(1, 3))
    zoom = min(
        codes.BYTE_BOX / _near_top(abs(sample), 0.0002),
        codes.BYTE_BALL / math.sqrt(_near_top(halves, 0.005)),
    )
    return Coding(frame.zoomed(zoom), codes.Bytes(frame.space.norm))


def gap_coding(frame: Frame, sample: Array) -> Coding:
    zoom = codes.GAP_BOX / _near_top(abs(sample), 0.0005)
    return Coding(frame.zoomed(zoom), codes.ByteGaps(frame.space.norm))
