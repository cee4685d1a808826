"""Training rows that are searched on a GPU, and the searches that it can serve."""

import functools
from importlib.util import find_spec
from typing import Any, Self

import scipy.sparse as sp

from nearkin._kernels import metrics, norms
from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search import storage
from nearkin._search.geometry import Geometry
from nearkin._search.segment import Segment
from nearkin._types import FloatArray, Matrix, Neighbours

#: The first generation whose tensor cores Triton supports: Ampere.
_OLDEST_GPU = (8, 0)
_METRICS = (metrics.Minkowski, metrics.SquaredEuclidean, metrics.Cosine, metrics.InnerProduct)
#: Up to here, the bound on a score's error holds.
_MOST_COLUMNS = 2**20


@functools.cache
def require_gpu() -> None:
    """Raise ValueError, with the cause, unless there is a GPU to search on."""
    otherwise = 'or search with device="cpu", which gives the same answers.'
    if not (find_spec("torch") and find_spec("triton")):
        raise ValueError(
            'device="cuda" needs PyTorch and Triton. Install nearkin with its "gpu" extra, '
            f"{otherwise}"
        )
    import torch

    if torch.version.cuda is None or not torch.cuda.is_available():
        raise ValueError(
            'device="cuda" needs an NVIDIA GPU, and PyTorch finds none. Check the driver and '
            f"CUDA_VISIBLE_DEVICES, {otherwise}"
        )
    if torch.cuda.get_device_capability() < _OLDEST_GPU:
        raise ValueError(
            f'device="cuda" needs an Ampere GPU or a later one, not a '
            f"{torch.cuda.get_device_name()}. Use another, {otherwise}"
        )


def why_not_served(geometry: Geometry | None, rows: Matrix, algorithm: str) -> str | None:
    """Say in a few words what keeps a search off the GPU, if anything does."""
    if (
        geometry is None
        or type(geometry.metric) not in _METRICS
        or type(geometry.metric.norm) is not norms.L2
        or geometry.metric.weights is not None
        or geometry.centred
    ):
        return "metrics other than unweighted euclidean, sqeuclidean, cosine and inner_product"
    if sp.issparse(rows):
        return "sparse rows"
    if rows.shape[1] > _MOST_COLUMNS:
        return f"rows of over {_MOST_COLUMNS:,} columns"
    return None if algorithm in ("auto", "brute") else f"algorithm={algorithm!r}"


class CudaSegment(Segment):
    """Its rows lie on the host, on the GPU or on both: each side fetches them when it needs them.

    A radius search, and any query with too many candidates, go to the indexes of the CPU.
    """

    gathers_subsets = False

    def __init__(self, geometry: Geometry, values: Matrix, algorithm: str) -> None:
        super().__init__(geometry, values, algorithm)
        self._on_gpu = values if storage.is_tensor(values) else None
        self._scan: Any = None

    @classmethod
    def owning(
        cls, geometry: Any, rows: Matrix, algorithm: str, copy: bool, n_jobs: int | None
    ) -> Self:
        """Return a segment of checked rows. If they must be copied, the copy is made on the GPU."""
        storage.check_shape(rows)
        if copy:
            require_gpu()
            from nearkin._search.cuda import memory, scan

            if len(rows) <= scan.rows_that_fit(rows):
                values = memory.upload(rows, n_jobs)
                storage.check_tensor(values, geometry.value_range)
                memory.wait()
                return cls(geometry, values, algorithm)
        return cls(geometry, storage.own(rows, geometry.value_range, copy, n_jobs), algorithm)

    def like(self, values: Matrix) -> "CudaSegment":
        return CudaSegment(self.geometry, values, self.algorithm)

    def block_rows(self) -> int | None:
        if self._on_gpu is not None:
            return None
        require_gpu()
        from nearkin._search.cuda import scan

        room = scan.rows_that_fit(self.held)
        return None if len(self) <= room else room

    def _cuda_scan(self, n_jobs: int | None) -> Any:
        require_gpu()
        from nearkin._search.cuda import memory, scan

        with self._lock():
            if self._on_gpu is None:
                self._on_gpu = memory.upload(self.held, n_jobs)
            if self._scan is None:
                self._scan = scan.CudaScan(self.geometry, self._on_gpu)
            self.is_searched = True
            return self._scan

    def nearest(
        self,
        queries: Matrix,
        k: int,
        limits: FloatArray | None,
        where: RowFilter,
        n_jobs: int | None,
    ) -> Neighbours:
        k = min(k, len(self))
        is_tiny = self._on_gpu is None and self.is_quicker_than_a_call(queries.shape[0], k)
        if is_tiny or sp.issparse(queries):
            return super().nearest(storage.on_host(queries), k, limits, where, n_jobs)
        found, left = self._cuda_scan(n_jobs).nearest(queries, k, limits, where, n_jobs)
        if len(left):
            found.distances[left], found.rows[left] = super().nearest(
                storage.on_host(queries[left]),
                k,
                None if limits is None else limits[left],
                where.take(left),
                n_jobs,
            )
        return found
