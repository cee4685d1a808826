"""The one place that chooses between exact and approximate search, and moves one to a GPU."""

import warnings
from collections.abc import Mapping
from typing import Any

from nearkin._search.cuda import require_gpu
from nearkin._search.searcher import Searcher
from nearkin._types import Array, Matrix


def check_device(device: str, algorithm: str) -> None:
    """Refuse a device that this machine lacks, or that cannot search in this way."""
    if device == "cpu":
        return
    if algorithm == "approximate":
        raise ValueError(
            'The GPU searches only exactly: use either device="cuda" or algorithm="approximate".'
        )
    require_gpu()


def on_device(searcher: Searcher, device: str) -> Searcher:
    """Return a searcher of the same rows that runs on this device."""
    if searcher.device == device:
        return searcher
    options: dict[str, Any] = {"algorithm": searcher.algorithm, "device": device, "copy": False}
    return make_searcher(searcher.rows, searcher.metric, searcher.params, **options)


def make_searcher(
    rows: Matrix,
    metric: Any = "euclidean",
    params: Mapping[str, Any] | None = None,
    *,
    algorithm: str = "auto",
    device: str = "cpu",
    recall: float = 0.95,
    n_neighbors: int = 10,
    n_jobs: int | None = None,
    copy: bool = True,
    state: dict[str, Array] | None = None,
) -> Searcher:
    """Return a searcher over the rows: approximate if ``algorithm`` says so, otherwise exact.

    ``recall`` and ``n_neighbors`` are what approximate search is calibrated for. Given the
    ``state()`` of a searcher over the same rows, it trains nothing.
    """
    check_device(device, algorithm)
    if algorithm != "approximate":
        searcher = Searcher(
            rows, metric, params, algorithm=algorithm, device=device, copy=copy, n_jobs=n_jobs
        )
        if searcher.gpu_obstacle:
            warnings.warn(
                f"The GPU does not serve {searcher.gpu_obstacle}, so the CPU searches this model. "
                "The answers are the same.",
                stacklevel=2,
            )
        return searcher
    from nearkin._search.approximate import ApproximateSearcher

    return ApproximateSearcher(
        rows, metric, params, recall, copy=copy, n_neighbors=n_neighbors, n_jobs=n_jobs, state=state
    )
