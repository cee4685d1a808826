"""Turn rows into float32 points. Their origin and unit affect speed, never an answer."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin._kernels import norms
from nearkin._kernels.quantizers.points import MAX_COORDINATE, STRIP, Axes, normalize
from nearkin._kernels.rows import DenseRows
from nearkin._sampling import evenly_spaced
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry, plain_rows
from nearkin._search.store.arrays import from_kernels
from nearkin._search.store.duplicates import as_slots
from nearkin._search.threads import map_threads, spans
from nearkin._types import Array, FloatArray

#: Covers float32 numbers and squares that underflow.
UNDERFLOW = 2.0**-60
#: Numbers transformed at a time, few enough to stay in the cache.
_TRANSFORMED_VALUES = 2**15
#: Knuth's multiplier for hashing.
_SCRAMBLE = 2654435761
#: The most rows whose medians give the origin: more centre better, and slow a small search.
_CENTRE_ROWS = 96
NO_SIZES = np.empty(0)


def spread_sample(which: Array | range, count: int) -> Array:
    """Pick ``count`` entries, evenly spaced but for a jitter, so as to miss no periodic pattern."""
    places = evenly_spaced(len(which), count)
    places += (np.arange(len(places)) ** 2 * _SCRAMBLE >> 7) % (len(which) // len(places))
    return places.astype(np.int32) if isinstance(which, range) else which[places]


def point_slack(sizes: FloatArray, absolute_error: float) -> FloatArray:
    """Bound what float32 adds to a distance from queries whose points have these 1-norms.

    A point is off by at most e|x| (e = POINT_ERROR), and a row within r of the query has
    |x| <= |q| + r. So the points are within r(1 + e) + 2e|q|. A clipped query gets no bound.
    """
    slack = sizes * (2 * norms.POINT_ERROR) + (absolute_error + UNDERFLOW)
    slack[sizes >= MAX_COORDINATE] = np.inf
    return slack


def as_rows(panels: Array) -> Array:
    """Turn [panel, column, row in panel] into [row, column]. ``as_tiles`` does the reverse."""
    return np.ascontiguousarray(panels.transpose(0, 2, 1)).reshape(-1, panels.shape[1])


def as_tiles(rows: Array, height: int) -> Array:
    return np.ascontiguousarray(rows.reshape(-1, height, rows.shape[1]).transpose(0, 2, 1))


@dataclass(frozen=True)
class Normalizer:
    """Applies a geometry's map, then centres and scales the result to suit float32."""

    geometry: Geometry
    axes: Axes
    #: The points' units to one of the geometry's. The axes' scales include it.
    scale: float

    @classmethod
    def at(cls, geometry: Geometry, centre: FloatArray, scale: float) -> "Normalizer":
        scales = np.full(len(centre), scale) * geometry.scales
        return cls(geometry, Axes(np.arange(len(centre)), centre, scales), scale)

    @classmethod
    def around(cls, geometry: Geometry, rows: DenseRows, which: Array | range) -> "Normalizer":
        """Centre on a sample's medians, and scale its typical row to about 1."""
        if geometry.is_ratio:
            return cls.at(geometry, np.zeros(rows.values.shape[1]), 1.0)
        sample = geometry.mapped(
            rows, spread_sample(which, min(_CENTRE_ROWS, 16 + len(which) // 64))
        )
        middles = np.count_nonzero(sample == sample, axis=0) // 2  # NaN sorts last
        centre = np.sort(sample, axis=0)[middles, np.arange(sample.shape[1])]
        centre[np.isnan(centre) | (geometry.transform is not None or geometry.is_inner_product)] = 0
        sizes = np.sort(np.fmax.reduce(abs(sample - centre) * geometry.scales, axis=1))
        sizes = sizes[sizes > 0]
        is_count = isinstance(geometry.norm, norms.Mismatches)  # which scaling would not scale
        typical = float(sizes[len(sizes) // 2]) if len(sizes) and not is_count else 1.0
        return cls.at(geometry, centre, 1 / min(max(typical, 2.0**-500), 2.0**500))

    def zoomed(self, factor: float) -> "Normalizer":
        return Normalizer.at(self.geometry, self.axes.centre, self.scale * factor)

    def along(self, columns: Array) -> "Normalizer":
        """Keep only some columns, which never moves two points apart."""
        return replace(self, axes=Axes(*(part[columns] for part in self.axes)))

    def transformed(
        self, rows: DenseRows, which: Array | range, n_threads: int
    ) -> tuple["Normalizer", DenseRows]:
        """Apply the geometry's transform to some rows. The normalizer returned does the rest."""
        transform, values = self.geometry.transform, from_kernels(rows.values)
        assert transform is not None
        out = allocate((len(which), len(self.axes.columns)), float, brief=True)

        def fill(run: slice) -> None:
            out[run] = transform(values[run] if isinstance(which, range) else values[which[run]])

        map_threads(fill, spans(len(which), 1 + _TRANSFORMED_VALUES // out.shape[1]), n_threads)
        return replace(self, geometry=replace(self.geometry, transform=None)), plain_rows(out)

    def normalize(
        self, rows: DenseRows, which: Array, out: Array, sizes: FloatArray = NO_SIZES
    ) -> Array:
        """Fill panels with the chosen rows as points, the last repeated as padding."""
        if self.geometry.transform is not None:
            rows, which = self.transformed(rows, which, 1)[1], as_slots(range(len(which)))
        normalize(rows, which, self.axes, out, sizes)
        return out

    def points(self, rows: DenseRows, which: Array) -> Array:
        """Return the chosen rows as points, one to a row."""
        panels = np.empty((-(-len(which) // STRIP), len(self.axes.columns), STRIP), np.float32)
        return as_rows(self.normalize(rows, which, panels))[: len(which)]
