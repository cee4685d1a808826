"""Whether a GPU can serve a search, and the way in to the modules that need PyTorch."""

import functools
from importlib.util import find_spec

import scipy.sparse as sp

from nearkin._kernels import norms
from nearkin._search.indexes.base import Index
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.metrics.table import Metric
from nearkin._search.store import arrays
from nearkin._tensors import is_tensor
from nearkin._types import Matrix

#: The first generation whose tensor cores Triton supports: Ampere.
_OLDEST_GPU = (8, 0)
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


def why_not_served(
    traits: Metric, geometry: Geometry | None, rows: Matrix, algorithm: str
) -> str | None:
    """Say in a few words what keeps a search off the GPU, if anything does."""
    is_plain = geometry and type(geometry.norm) is norms.L2 and geometry.metric.weights is None
    if not (traits.has_gpu_kernel and is_plain):
        return "metrics other than unweighted euclidean, sqeuclidean, cosine and inner_product"
    if sp.issparse(rows):
        return "sparse rows"
    if rows.shape[1] > _MOST_COLUMNS:
        return f"rows of over {_MOST_COLUMNS:,} columns"
    return None if algorithm in ("auto", "brute") else f"algorithm={algorithm!r}"


def rows_that_fit(rows: Matrix) -> int:
    """Return how many rows like these the GPU now has room to hold, index and search."""
    require_gpu()
    from nearkin._search.indexes.cuda import scan

    return scan.rows_that_fit(rows)


def copied(rows: Matrix, n_jobs: int | None) -> Matrix | None:
    """Return a copy of the rows on the GPU, or None if it has no room for them."""
    arrays.check_shape(rows)
    if len(rows) > rows_that_fit(rows):
        return None
    from nearkin._search.indexes.cuda import memory

    copy = memory.upload(rows, n_jobs)
    memory.wait()
    return copy


def build(geometry: Geometry, rows: Matrix, n_jobs: int | None) -> Index:
    """Return an index of rows that are on the GPU, or that it has room for."""
    from nearkin._search.indexes.cuda import memory, scan

    return scan.CudaScan(geometry, rows if is_tensor(rows) else memory.upload(rows, n_jobs))
