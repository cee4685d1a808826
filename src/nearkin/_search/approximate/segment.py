"""Some rows with their lists, and all that was learned about them as plain arrays."""

import math
from typing import Any

import numpy as np

from nearkin._kernels.collectors.base import WIDEST_PANEL
from nearkin._search.approximate.calibration import least_effort
from nearkin._search.approximate.clustering import Clusters, cluster
from nearkin._search.approximate.index import Effort, ListIndex
from nearkin._search.duplicates import find_distinct
from nearkin._search.segment import Segment
from nearkin._search.threads import thread_count
from nearkin._types import Array, Matrix

_POWERS = ("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "minkowski", "p")
_METRICS = (*_POWERS, "cosine", "correlation", "inner_product")
#: With fewer distinct rows or columns exact search is as fast; with more columns bytes overflow.
_FEWEST_ROWS, _FEWEST_COLUMNS, _MOST_COLUMNS = 10_000, 12, 4_096
#: Beyond one neighbour for so many rows, refining them alone costs as much as a scan.
_ROWS_PER_NEIGHBOUR = 100
#: Past this share of the rows, visiting their lists takes as long as scanning them all.
_MOST_VISITED = 0.6
#: Lists for each square root of the rows. More scan fewer rows, but take longer to choose among:
#: so the second figure serves only if, with the first, a query scores more numbers than this.
_LISTS_PER_ROOT, _LONG_VISIT, _MOST_LISTS = (2.2, 4.4), 2.5e6, 2**14
#: A stored effort is a line of numbers, which starts with its k.
_EFFORT_COLUMNS = 1 + len(Effort._fields)


class ListedSegment(Segment):
    """A segment that can also be searched through ``lists``, unless that would gain nothing."""

    def __init__(self, geometry: Any, values: Matrix, recall: float) -> None:
        super().__init__(geometry, values, "auto")
        self.is_searched = True  # so that it is never joined with later rows
        self.recall, self.n_trained = recall, len(self)
        self.lists: ListIndex | None = None
        self._efforts: dict[int, Effort] = {}

    def _may_gain(self, metric: Any) -> bool:
        return (
            self.recall < 1
            and metric in _METRICS
            and self.geometry is not None
            and self.geometry.norm.p >= 1
            and not self.is_sparse
            and _FEWEST_COLUMNS <= self.values.shape[1] <= _MOST_COLUMNS
        )

    def train(self, metric: Any, k: int, n_jobs: int | None) -> None:
        """Make the lists, and keep them if they make a search for k neighbours quicker."""
        if not self._may_gain(metric):
            return
        distinct = find_distinct(self.values, n_jobs)
        if len(members := np.asarray(distinct.rows, np.int32)) < _FEWEST_ROWS:
            return
        rows, n_threads = self._exact_rows(n_jobs), thread_count(n_jobs)
        for per_root in _LISTS_PER_ROOT:
            n_panels = math.ceil(per_root * math.sqrt(len(members)) / WIDEST_PANEL)
            n_lists = min(n_panels * WIDEST_PANEL, _MOST_LISTS)
            clusters = cluster(self.geometry, rows, members, n_lists, n_threads)
            self.lists = ListIndex(self.geometry, rows, distinct, clusters, None, n_threads)
            self._efforts = {}
            if (effort := self.effort(k, n_jobs)) is None:
                self.lists = None
                return
            n_visited = effort.share * len(members)
            if n_visited * rows.values.shape[1] < _LONG_VISIT or n_lists == _MOST_LISTS:
                return

    def effort(self, k: int, n_jobs: int | None) -> Effort | None:
        """Return how hard to search for k neighbours, or None if exact search is as fast."""
        if self.lists is None or k * _ROWS_PER_NEIGHBOUR > len(self.lists.members):
            return None
        if k not in self._efforts:
            self._efforts[k] = least_effort(self.lists, k, self.recall, n_jobs)
        return self._efforts[k] if self._efforts[k].share <= _MOST_VISITED else None

    def state(self) -> dict[str, Array]:
        state: dict[str, Array] = {"n_trained": np.array([self.n_trained], np.int64)}
        if self.lists is not None:
            efforts = [(k, *effort) for k, effort in dict(self._efforts).items()]
            state |= self.lists.clusters._asdict() | {"scaling": self.lists.scaling}
            state["efforts"] = np.array(efforts, np.float64).reshape(-1, _EFFORT_COLUMNS)
        return state

    def restore(self, state: dict[str, Array], metric: Any, n_jobs: int | None) -> None:
        """Rebuild the lists. The arrays may come from a file, and kernels will trust them.

        Given only the centroids and the homes, it measures recall again when first searched.
        """
        n_columns, scaling = self.values.shape[1], None
        if "n_trained" in state:
            self.n_trained = int(_checked(state, "n_trained", np.int64, (1,))[0])
        if "homes" not in state or not self._may_gain(metric):
            return
        centroids = _checked(state, "centroids", np.float64, (None, n_columns))
        homes = _checked(state, "homes", np.uint16, (len(self),))
        _require(homes.max() < len(centroids) <= 2**16, "homes")
        if "efforts" in state:
            efforts = _checked(state, "efforts", np.float64, (None, _EFFORT_COLUMNS))
            _require((efforts[:, :4] > 0).all() and (efforts[:, :2] < 2**31).all(), "efforts")
            self._efforts = {int(k): Effort(int(n), *rest) for k, n, *rest in efforts.tolist()}
            scaling = _checked(state, "scaling", np.float64, (3 + n_columns,))
            _require(scaling[1] > 0, "scaling")
        rows, distinct = self._exact_rows(n_jobs), find_distinct(self.values, n_jobs)
        clusters, n_threads = Clusters(centroids, homes), thread_count(n_jobs)
        self.lists = ListIndex(self.geometry, rows, distinct, clusters, scaling, n_threads)


def _checked(
    state: dict[str, Array], name: str, dtype: type, shape: tuple[int | None, ...]
) -> Array:
    array = np.ascontiguousarray(state.get(name, ()))
    _require(array.dtype == dtype and array.ndim == len(shape), name)
    _require(all(size in (None, got) for size, got in zip(shape, array.shape, strict=True)), name)
    _require(array.dtype.kind != "f" or np.isfinite(array).all(), name)
    return array


def _require(holds: bool | np.bool_, name: str) -> None:
    if not holds:
        raise ValueError(f"The approximate index is damaged: its {name!r} does not fit the rows.")
