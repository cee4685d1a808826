"""From a metric's name to its exact distance and the norm by which indexes bound it.

To add a metric, define its distance in ``_kernels.metrics`` and name it in ``geometry_of``.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import bits, metrics, norms, ratios
from nearkin._kernels.ir.intrinsics import PARTIAL_SUMS
from nearkin._kernels.quantizers.base import Float32, Float32WithNaN, Float32WithStarts
from nearkin._kernels.quantizers.points import to_unit_vectors
from nearkin._kernels.rows import DenseRows, DirectedRows
from nearkin._kernels.sparse_rows import SparseRows, find_sparse_lengths
from nearkin._search.memory import allocate
from nearkin._search.storage import ValueRange, for_kernels, from_kernels
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, Matrix

_POWERS = {
    **dict.fromkeys(("euclidean", "l2", "seuclidean"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
#: Coordinates that one task measures or packs: fewer stay in the cache, more hide Python's share.
_BLOCK_VALUES = 2**20
#: Past this p, powers leave float32's range and the largest difference is the better bound.
_STEEPEST_POWER = 12
#: Weights and lengths outside (1 / this, this) could overflow or underflow a total.
_WIDEST_WEIGHT, _SHORTEST_DIRECTION = 1e100, 1e-150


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
    #: The quantizer that scores float32 points. A tree serves only the plain one.
    floats: Any = Float32
    #: Whether the metric returns infinity where it is undefined, for users to see as NaN.
    has_undefined: bool = False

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
        return _of_sets("hamming", self.norm.columns) if is_hamming else None

    @property
    def is_inner_product(self) -> bool:
        return isinstance(self.metric, metrics.InnerProduct)

    @property
    def rounding(self) -> float:
        """Bound the float64 distance's relative error: a sum, and 1 - cosine's four lost bits."""
        return (self.metric.norm.columns + 16) * 2.0**-46 / min(self.metric.norm.p, 1)

    @property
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
                _check_lengths(directions[run, 1])

        runs = spans(len(values), 1 + _BLOCK_VALUES // (values.shape[1] + 32))
        map_threads(find, runs, threads_for(values.size / 2 + 10 * len(values), n_jobs))
        return DirectedRows(values, directions)

    def without_direction(self, queries: Matrix) -> Array:
        """Return the numbers of the queries that are zero, or constant if rows are centred."""
        if not self.unit_length:
            return np.empty(0, np.intp)
        if sp.issparse(queries):
            return np.flatnonzero(np.diff(queries.indptr) == 0)
        levels = queries[:, 0] if self.centred else np.zeros(len(queries))
        if not len(likely := np.flatnonzero(queries[:, -1] == levels)):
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
            _check_lengths(rows.lengths)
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


def _check_lengths(lengths: FloatArray) -> None:
    if ((lengths > 0) & (lengths < _SHORTEST_DIRECTION)).any():
        raise ValueError(
            f"Input X has a row shorter than {_SHORTEST_DIRECTION}, whose products would "
            "underflow. Rescale the data."
        )


def _exact(kind: type, norm: Any, weights: FloatArray | None = None) -> Any:
    return kind(norm, norms.LInfinity(math.inf, norm.columns), weights)


def _parameter(params: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> FloatArray:
    value = np.array(params[name], dtype=np.float64, order="C")
    if value.shape != shape or not np.isfinite(value).all():
        raise ValueError(f"metric_params[{name!r}] must be finite numbers of shape {shape}.")
    return value


def _weights(name: str, params: Mapping[str, Any], columns: int) -> FloatArray | None:
    if name == "seuclidean":
        with np.errstate(divide="ignore"):
            key, weights = "V", 1 / _parameter(params, "V", (columns,))
    elif "w" in params:
        key, weights = "w", _parameter(params, "w", (columns,))
    else:
        return None
    used = weights[weights != 0]
    if ((used < 1 / _WIDEST_WEIGHT) | (used > _WIDEST_WEIGHT)).any():
        raise ValueError(
            f"metric_params[{key!r}] must lie between {1 / _WIDEST_WEIGHT} and {_WIDEST_WEIGHT}"
            + (", or be 0." if key == "w" else "; drop constant columns.")
        )
    return weights


def _column_scales(weights: FloatArray, p: float) -> FloatArray:
    """A smaller scale still bounds from below, so those that a small p makes extreme are cut."""
    with np.errstate(over="ignore"):
        scales = np.minimum(weights ** (1 / p), _WIDEST_WEIGHT)
    return np.where((weights > 0) & (scales >= 1 / _WIDEST_WEIGHT), scales, 0.0)


def _minkowski(p: float, weights: FloatArray | None, columns: float) -> Geometry:
    if not p > 0:
        raise ValueError(f"Minkowski's p must be greater than 0, got {p}.")
    plain = {1: norms.L1, 2: norms.L2, math.inf: norms.LInfinity}
    norm = plain.get(p, norms.Lp)(p, columns)
    if weights is not None and p == math.inf:
        weights = (weights > 0).astype(np.float64)
    scales = 1.0 if weights is None else _column_scales(weights, p)
    metric = _exact(metrics.Minkowski, norm, weights)
    if p in plain:
        return Geometry(metric, norm, scales=scales)
    if p > _STEEPEST_POWER:
        return Geometry(metric, metric.largest, scales=scales, looseness=columns ** (1 / p))
    # The understated powers lose up to 9% for each unit of p, and 6% more.
    return Geometry(metric, norm, scales=scales, looseness=1.0625 ** (1 + 1 / p))


def _on_sphere(places: Array) -> FloatArray:
    vectors = np.empty((len(places), 3))
    to_unit_vectors(for_kernels(places.reshape(-1)), np.empty((2, 256)), vectors)
    return vectors


def _whiten(centre: FloatArray, factor: FloatArray, values: Array) -> FloatArray:
    return (values - centre) @ factor


def inverse_covariance(params: Mapping[str, Any], columns: int) -> Array:
    if "VI" in params:
        return _parameter(params, "VI", (columns, columns))
    try:
        return np.linalg.inv(_parameter(params, "V", (columns, columns)))
    except np.linalg.LinAlgError:
        raise ValueError(
            "metric_params['V'] is singular; pass its pseudo-inverse as 'VI'."
        ) from None


def _mahalanobis(params: Mapping[str, Any], rows: Array) -> Geometry | None:
    """Whiten by a factor of slightly less than the matrix, if that is far enough from singular.

    Scaled to a unit diagonal, the matrix's rounding (in the distance and in the factor) is below
    ``d**2 * 2**-48``, which is taken off. A least eigenvalue over ``d**3 * 2**-44`` keeps the
    rounding of the whitening itself within the half of POINT_ERROR that float32 leaves.
    """
    d = rows.shape[1]
    inverse = inverse_covariance(params, d)
    if not (np.diag(inverse) > 1 / _WIDEST_WEIGHT).all() or abs(inverse).max() > _WIDEST_WEIGHT:
        return None
    size = np.sqrt(np.diag(inverse))
    unit = inverse / np.outer(size, size)
    if abs(unit).max() > 2:
        return None
    unit = (unit + unit.T) / 2
    least, margin = np.linalg.eigvalsh(unit)[0], d**2 * 2.0**-48
    if least <= d**3 * 2.0**-44:
        return None
    factor = size[:, None] * np.linalg.cholesky(unit - margin * np.eye(d))
    centre = np.median(rows[:: 1 + len(rows) // 64].astype(np.float64), axis=0)
    squares = norms.L2(2.0, float(d))
    return Geometry(
        _exact(metrics.Mahalanobis, squares, inverse),
        squares,
        transform=functools.partial(_whiten, centre, factor),
        looseness=1 + 2 * margin / least,
        value_range=ValueRange(1e100),
    )


def _of_sets(name: str, columns: float) -> Geometry | None:
    if (norm := bits.set_norm(name, columns)) is None or columns > bits.MOST_COLUMNS:
        return None
    metric = _exact(bits.SetMetric, norm)
    return Geometry(metric, norm, value_range=ValueRange(math.inf), has_undefined=True)


def _ratio(kind: type, floats: type, columns: float, error: float) -> Geometry:
    norm = norms.Norm(1.0, columns)
    fields: Any = {"floats": floats, "absolute_error": error, "value_range": ValueRange(1e300)}
    return Geometry(_exact(kind, norm), norm, has_undefined=kind is ratios.BrayCurtis, **fields)


def geometry_of(name: Any, params: Mapping[str, Any], rows: Matrix) -> Geometry | None:
    """Return the metric's geometry, or None if it has no kernel and must be called pair by pair."""
    if not isinstance(name, str):
        return None
    needs = {"seuclidean": {"V"}, "mahalanobis": {"V", "VI"}}.get(name, set())
    if needs and not needs & set(params):
        raise ValueError(f"metric={name!r} needs {' or '.join(sorted(needs))} in metric_params.")
    columns = float(rows.shape[1])
    squares, given = norms.L2(2.0, columns), set(params) - needs - {"p"}
    if (name in _POWERS or name in ("minkowski", "p")) and given <= {"w"}:
        p = _POWERS.get(name) or float(params.get("p", 2))
        return _minkowski(p, _weights(name, params, rows.shape[1]), columns)
    if given and name != "inner_product":
        return None
    if given:
        raise ValueError(f"metric={name!r} takes no metric_params, got {sorted(given)}.")
    match name:
        case "sqeuclidean":
            return Geometry(_exact(metrics.SquaredEuclidean, squares), squares)
        case "hamming":
            mismatches = norms.Mismatches(1.0, columns)
            return Geometry(_exact(metrics.Hamming, mismatches), mismatches)
        case "cosine" | "correlation":
            metric, absolute_error = _exact(metrics.Cosine, squares), (columns + 16) * 2.0**-48
            return Geometry(
                metric,
                squares,
                unit_length=True,
                centred=name != "cosine",
                absolute_error=absolute_error,
            )
        case "inner_product":
            # Its rounding adds under (columns + 16) * 2**-48 to a square that may be near zero.
            metric, error = _exact(metrics.InnerProduct, squares), math.sqrt(columns + 16) * 2**-24
            return Geometry(
                metric, squares, unit_length=True, absolute_error=error, floats=Float32WithStarts
            )
        case "canberra":
            error = columns * ratios.CANBERRA_TERM_ERROR
            return _ratio(ratios.Canberra, ratios.CanberraFloats, columns, error)
        case "braycurtis":
            error = ratios.BRAY_CURTIS_ERROR
            return _ratio(ratios.BrayCurtis, ratios.BrayCurtisFloats, columns, error)
        case "haversine":
            # Past a pole its two terms can cancel, leaving the root of float64's rounding.
            metric, chord = _exact(metrics.Haversine, squares), norms.L2(2.0, 3.0)
            return Geometry(
                metric,
                chord,
                transform=_on_sphere,
                absolute_error=1e-7,
                value_range=ValueRange(1e6),
            )
        case "nan_euclidean":
            present = norms.L2WithNaN(2.0, columns)
            metric = _exact(metrics.NanEuclidean, present)
            accepted = ValueRange(nan=True)
            return Geometry(
                metric, present, value_range=accepted, floats=Float32WithNaN, has_undefined=True
            )
        case "mahalanobis" if not sp.issparse(rows):
            return _mahalanobis(params, rows)
    return _of_sets(name, columns)
