"""The one place that chooses between exact and approximate search."""

from collections.abc import Mapping
from typing import Any

from nearkin._search.searcher import Searcher
from nearkin._types import Array, Matrix


def make_searcher(
    rows: Matrix,
    metric: Any = "euclidean",
    params: Mapping[str, Any] | None = None,
    *,
    algorithm: str = "auto",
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
    if algorithm != "approximate":
        return Searcher(rows, metric, params, algorithm=algorithm, copy=copy, n_jobs=n_jobs)
    from nearkin._search.approximate import ApproximateSearcher

    return ApproximateSearcher(
        rows, metric, params, recall, copy=copy, n_neighbors=n_neighbors, n_jobs=n_jobs, state=state
    )
