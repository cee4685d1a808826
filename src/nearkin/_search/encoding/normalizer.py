"""Where float32 points have their origin and unit. That affects speed, never an answer."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin._kernels import norms
from nearkin._kernels.points import FARTHEST, STRIP, Axes, place
from nearkin._kernels.rows import DenseRows
from nearkin._search.memory import allocate
from nearkin._search.spaces import Space, plain_rows
from nearkin._search.storage import from_kernels
from nearkin._search.threads import map_threads, spans
from nearkin._types import Array, FloatArray

#: Covers float32 numbers and squares that underflow.
UNDERFLOW = 2.0**-60
#: Numbers embedded at a time, few enough to stay in the cache.
_EMBEDDED_VALUES = 2**15
NO_SIZES = np.empty(0)


def spread_sample(which: Array | range, count: int) -> Array:
    """Pick ``count`` entries, one from each equal stretch, with no regular step between them."""
    turn = np.arange(min(count, len(which)))
    jitter = (turn * turn * 2654435761 >> 7) % (len(which) // len(turn))
    places = turn * len(which) // len(turn) + jitter
    return places.astype(np.int32) if isinstance(which, range) else which[places]


def point_slack(sizes: FloatArray, blur: float) -> FloatArray:
    """Bound what placing adds to a distance from queries whose points have these 1-norms.

    A point is off by at most e|x| (e = POINT_ERROR), and a row within r of the query has
    |x| <= |q| + r. So the points are within r(1 + e) + 2e|q|. A clipped query gets no bound.
    """
    slack = sizes * (2 * norms.POINT_ERROR) + (blur + UNDERFLOW)
    slack[sizes >= FARTHEST] = np.inf
    return slack


def as_rows(panels: Array) -> Array:
    return np.ascontiguousarray(panels.transpose(0, 2, 1)).reshape(-1, panels.shape[1])


def as_tiles(rows: Array, height: int) -> Array:
    return np.ascontiguousarray(rows.reshape(-1, height, rows.shape[1]).transpose(0, 2, 1))


def _middles(space: Space, sample: Array) -> Array | int:
    """Return where each sorted column has its median, given that NaN sorts last."""
    return (np.count_nonzero(sample == sample, axis=0) if space.allowed.nan else len(sample)) // 2


@dataclass(frozen=True)
class Frame:
    space: Space
    axes: Axes
    #: The points' units to one of the space's. The axes' scales include it.
    scale: float

    @classmethod
    def at(cls, space: Space, centre: FloatArray, scale: float) -> "Frame":
        scales = np.full(len(centre), scale) * space.scales
        return cls(space, Axes(np.arange(len(centre)), centre, scales), scale)

    @classmethod
    def around(cls, space: Space, rows: DenseRows, which: Array | range) -> "Frame":
        """Centre on a sample's medians, and scale its typical row to about 1."""
        sample = space.mapped(rows, spread_sample(which, min(96, 16 + len(which) // 64)))
        centre = np.sort(sample, axis=0)[_middles(space, sample), np.arange(sample.shape[1])]
        centre[np.isnan(centre) | (space.embed is not None)] = 0.0
        sizes = np.sort(np.fmax.reduce(abs(sample - centre) * space.scales, axis=1))
        sizes = sizes[sizes > 0]
        has_unit = len(sizes) and not isinstance(space.norm, norms.Mismatches)  # a count has none
        typical = float(sizes[len(sizes) // 2]) if has_unit else 1.0
        return cls.at(space, centre, 1 / min(max(typical, 2.0**-500), 2.0**500))

    def zoomed(self, factor: float) -> "Frame":
        return Frame.at(self.space, self.axes.centre, self.scale * factor)

    def along(self, columns: Array) -> "Frame":
        """Keep only some columns, which never moves two points apart."""
        return replace(self, axes=Axes(*(part[columns] for part in self.axes)))

    def embedded(
        self, rows: DenseRows, which: Array | range, n_threads: int
    ) -> tuple["Frame", DenseRows]:
        """Apply the space's function to some rows. Return the frame that does the rest, too."""
        embed, values = self.space.embed, from_kernels(rows.values)
        assert embed is not None
        out = allocate((len(which), len(self.axes.columns)), float, brief=True)

        def fill(run: slice) -> None:
            out[run] = embed(values[run] if isinstance(which, range) else values[which[run]])

        map_threads(fill, spans(len(which), 1 + _EMBEDDED_VALUES // out.shape[1]), n_threads)
        return replace(self, space=replace(self.space, embed=None)), plain_rows(out)

    def place(
        self, rows: DenseRows, which: Array, out: Array, sizes: FloatArray = NO_SIZES
    ) -> Array:
        """Fill panels with the chosen rows as points, the last repeated as padding."""
        if self.space.embed is not None:
            rows = plain_rows(self.space.mapped(rows, which))
            which = np.arange(len(which), dtype=np.int32)
        place(rows, which, self.axes, out, sizes)
        return out

    def points(self, rows: DenseRows, which: Array) -> Array:
        """Return the chosen rows as points, one to a row."""
        panels = np.empty((-(-len(which) // STRIP), len(self.axes.columns), STRIP), np.float32)
        return as_rows(self.place(rows, which, panels))[: len(which)]
