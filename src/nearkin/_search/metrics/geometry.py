"""What a metric means to the search: its exact distance, and the norm by which indexes bound it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import bits, metrics, norms, ratios
from nearkin._kernels.ir.intrinsics import PARTIAL_SUMS
from nearkin._kernels.quantizers.base import Float32
from nearkin._kernels.rows import DenseRows, DirectedRows
from nearkin._kernels.sparse_rows import SparseRows, find_sparse_lengths
from nearkin._search.memory import allocate
from nearkin._search.results import mark_undefined
from nearkin._search.store.arrays import ValueRange, for_kernels, from_kernels
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, Matrix, Neighbours

#: Coordinates that one task measures or packs: fewer stay in the cache, more hide Python's share.
_BLOCK_VALUES = 2**20
#: The products of a shorter row would underflow.
_SHORTEST_DIRECTION = 1e-150


def plain_rows(values: Array) -> DenseRows:
    return DenseRows(for_kernels(values))


@dataclass(frozen=True)
class Geometry:
    """An exact metric, and a map of rows under which ``norm`` bounds it from below.

    For the mapped rows, ``norm(x - q) <= metric.norm_distance(distance) * (1 + rounding) +
    absolute_error``.
    """

    metric: Any
    norm: Any
    #: The map: an optional function, then optional scaling to unit length, then column scales.
    transform: Callable[[Array], FloatArray] | None = None
    unit_length: bool = False
    centred: bool = False
    scales: FloatArray | float = 1.0
    absolute_error: float = 0.0
    #: The most by which the norm understates a distance, as a factor. Only estimates rest on it.
    looseness: float = 1.0
    value_range: ValueRange = ValueRange()  # noqa: RUF009
    #: The quantizer that scores float32 points.
    floats: Any = Float32
    #: Whether the metric returns infinity where it is undefined, for users to see as NaN.
    has_undefined: bool = False
    #: Whether the bound holds only for the rows that the geometry was made for.
    is_local: bool = False

    @property
    def is_of_sets(self) -> bool:
        return isinstance(self.metric, bits.SetMetric)

    @property
    def is_ratio(self) -> bool:
        """Whether scaling all rows changes no distance. Such points are not centred or scaled."""
        return isinstance(self.metric, ratios.Canberra)

    def for_bits(self) -> "Geometry | None":
        """Return a quicker geometry that gives the same distances between rows of 0 and 1."""
        is_hamming = isinstance(self.metric, metrics.Hamming)
        return set_geometry("hamming", self.norm.columns) if is_hamming else None

    @property
    def is_inner_product(self) -> bool:
        return isinstance(self.metric, metrics.InnerProduct)

    @property
    def rounding(self) -> float:
        """Bound the float64 distance's relative error: a sum, and 1 - cosine's four lost bits."""
        return (self.metric.norm.columns + 16) * 2.0**-46 / min(self.metric.norm.p, 1)

    @cached_property
    def refine_cost(self) -> float:
        """About how long one float64 distance takes, in nanoseconds."""
        per_column = 15 if isinstance(self.metric.norm, norms.Lp) else 0.25
        if self.is_of_sets or self.is_ratio:
            per_column = 1.0 if self.is_ratio else 0.01
        if isinstance(self.metric, metrics.Mahalanobis):
            per_column *= 2 * self.norm.columns
        return 10 + per_column * min(self.norm.columns, 2**20) + 30 * (self.transform is not None)

    def dense(self, values: Array, n_jobs: int | None = 1) -> DenseRows:
        """Return C-contiguous rows in the kernels' form."""
        if self.is_of_sets:
            return _packed(values, n_jobs)
        values = for_kernels(values)
        is_spherical = isinstance(self.metric, metrics.Haversine)
        if not (self.unit_length or is_spherical):
            return DenseRows(values)
        directions = allocate((len(values), 2), float)

        def find(run: slice) -> None:
            if is_spherical:
                metrics.find_latitude_cosines(values[run], directions[run])
            else:
                metrics.find_directions(self.metric, values[run], self.centred, directions[run])
                check_lengths(directions[run, 1])

        runs = spans(len(values), 1 + _BLOCK_VALUES // (values.shape[1] + 32))
        map_threads(find, runs, threads_for(values.size / 2 + 10 * len(values), n_jobs))
        return DirectedRows(values, directions)

    def check_directions(self, rows: Matrix) -> None:
        """Refuse now the rows that a search would refuse, for being too short."""
        if self.unit_length:
            (self.sparse if sp.issparse(rows) else self.dense)(rows)

    def finish(self, found: Neighbours, queries: Matrix) -> None:
        """Turn the infinite distances that stand for undefined ones into NaN, in place."""
        if isinstance(self.metric, ratios.BrayCurtis):
            # Only a query of zeros has those. A row and its negative are truly infinitely far.
            far = np.flatnonzero(np.isinf(found.distances[:, -1]))
            zero = far[np.ravel(abs(queries[far]).sum(axis=1)) == 0]
            theirs = Neighbours(found.distances[zero], found.rows[zero])
            found.distances[zero] = mark_undefined(theirs).distances
        elif self.has_undefined:
            mark_undefined(found)
        elif self.metric.norm.p < 1 and np.isinf(found.distances[found.rows >= 0]).any():
            raise ValueError("A distance overflows float64 with so small a p. Use a larger p.")

    def without_direction(self, queries: Matrix) -> Array:
        """Return the numbers of the queries that are zero, or constant if rows are centred."""
        if not self.unit_length:
            return np.empty(0, np.intp)
        if sp.issparse(queries):
            return np.flatnonzero(np.diff(queries.indptr) == 0)
        levels = queries[:, 0] if self.centred else np.zeros(len(queries))
        likely = np.flatnonzero(queries[:, -1] == levels)
        if not len(likely):
            return likely
        return likely[(queries[likely] == levels[likely, None]).all(axis=1)]

    def mapped(self, rows: DenseRows, which: Array) -> FloatArray:
        """Return some rows under the map, short of its column scales."""
        values = from_kernels(rows.values.take(which, axis=0)).astype(float, copy=False)
        if self.unit_length:
            shifts, lengths = rows.directions[which].T[:, :, None]
            return (values - shifts) / np.where(lengths > 0, lengths, np.inf)
        return values if self.transform is None else self.transform(values)

    def sparse(self, matrix: Matrix, partner: int = 0, n_jobs: int | None = 1) -> SparseRows:
        """Return canonical CSR rows, with room to pair one with a row of ``partner`` entries."""
        if self.is_of_sets:
            matrix = matrix.astype(bool).astype(np.float64)
            matrix.eliminate_zeros()
        longest = int(np.diff(matrix.indptr).max()) + partner
        index = np.int32 if matrix.shape[1] < 2**31 else np.int64
        rows = SparseRows(
            for_kernels(matrix.data),
            for_kernels(matrix.indices.astype(index, copy=False)),
            matrix.indptr.astype(np.int64),
            np.ones(matrix.shape[0]),
            np.empty((2, PARTIAL_SUMS * (longest + 2))),
        )
        if self.is_of_sets:
            rows.lengths[:] = np.diff(rows.starts)
        if self.unit_length:

            def find(run: slice) -> None:
                find_sparse_lengths(self.metric, rows.run(run))

            runs = spans(matrix.shape[0], 1 + matrix.shape[0] * 2**18 // (1 + matrix.nnz))
            map_threads(find, runs, threads_for(10 * matrix.nnz, n_jobs))
            check_lengths(rows.lengths)
        return rows


def _packed(values: Array, n_jobs: int | None) -> bits.BitRows:
    words = allocate((len(values), -(-values.shape[1] // bits.Bits.PER_WORD)), np.uint32)
    counts = np.empty(len(values), np.int32)

    def pack(run: slice) -> None:
        words[run, -1] = 0
        packed = np.packbits(values[run].astype(bool, copy=False), axis=1)
        words[run].view(np.uint8)[:, : packed.shape[1]] = packed
        np.einsum("ij->i", np.bitwise_count(words[run]), dtype=np.int32, out=counts[run])

    runs = spans(len(values), 1 + _BLOCK_VALUES // values.shape[1])
    map_threads(pack, runs, threads_for(values.size / 8, n_jobs))
    return bits.BitRows(for_kernels(words.view(np.int32)), counts)


def to_one_length(lengths: FloatArray) -> tuple[float, FloatArray]:
    """Return the longest length, and the squares that bring the others up to it, in its units."""
    longest = float(lengths.max()) or 1.0
    return longest, 1 - np.square(lengths / longest)


def query_units(lengths: FloatArray, longest: float) -> FloatArray:
    """Return ``InnerProduct``'s units. Any serves for a zero query, whose distances are all 0."""
    return np.where(lengths > 0, lengths, 1.0) * longest


def check_lengths(lengths: FloatArray) -> None:
    """Refuse rows too short to have a direction."""
    if ((lengths > 0) & (lengths < _SHORTEST_DIRECTION)).any():
        raise ValueError(
            f"Input X has a row shorter than {_SHORTEST_DIRECTION}, whose products would "
            "underflow. Rescale the data."
        )


def exact_metric(kind: type, norm: Any, weights: FloatArray | None = None) -> Any:
    return kind(norm, norms.LInfinity(math.inf, norm.columns), weights)


def set_geometry(name: str, columns: float) -> Geometry | None:
    norm = bits.set_norm(name, columns)
    if norm is None or columns > bits.MOST_COLUMNS:
        return None
    metric = exact_metric(bits.SetMetric, norm)
    return Geometry(metric, norm, value_range=ValueRange(math.inf), has_undefined=True)
