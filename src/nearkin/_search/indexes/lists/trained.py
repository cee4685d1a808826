"""What approximate search learns of some rows, and how that is kept as plain arrays."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from nearkin._kernels.collectors.base import WIDEST_PANEL
from nearkin._search.filters import share_allowed
from nearkin._search.indexes.lists.audit import AuditedLists
from nearkin._search.indexes.lists.calibration import least_effort
from nearkin._search.indexes.lists.clustering import Clustering, cluster, recentred
from nearkin._search.indexes.lists.index import Effort, ListIndex
from nearkin._search.job import Job
from nearkin._search.method import Method
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.store.duplicates import find_distinct
from nearkin._search.store.parts import Segment
from nearkin._search.threads import thread_count
from nearkin._types import Array, BoolArray, IntArray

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
#: Under a mask that allows less than this share, exact search of those rows alone is as quick.
_LEAST_ALLOWED = 0.3


class Goal(NamedTuple):
    """What lists are trained for, and with how many threads."""

    method: Method
    recall: float
    n_neighbors: int
    n_jobs: int | None


class TrainedLists:
    """One segment's lists, and the effort that each k takes. It has none if they gain nothing."""

    def __init__(self, segment: Segment, goal: Goal) -> None:
        self.segment = segment
        self.goal = goal
        self.n_trained = len(segment)
        #: The lists as they are searched, whose centroids have moved away from any removed rows.
        self.index: ListIndex | None = None
        #: The lists as they were made. Efforts are measured on these, and so serve every copy.
        self._calibrated: ListIndex | None = None
        self._efforts: dict[int, Effort] = {}

    def _geometry(self) -> Geometry | None:
        """Return the geometry, if lists may make a search of these rows quicker."""
        method = self.goal.method
        may_gain = (
            self.goal.recall < 1
            and method.traits.may_approximate
            and not self.segment.is_sparse
            and _FEWEST_COLUMNS <= self.segment.values.shape[1] <= _MOST_COLUMNS
        )
        return (
            method.geometry
            if may_gain and method.geometry and method.geometry.norm.p >= 1
            else None
        )

    def train(self) -> None:
        """Make the lists, and keep them if they make the goal's search quicker."""
        geometry = self._geometry()
        if geometry is None:
            return
        values = self.segment.values
        n_jobs = self.goal.n_jobs
        distinct = find_distinct(values, n_jobs)
        members = np.asarray(distinct.rows, np.int32)
        if len(members) < _FEWEST_ROWS:
            return
        rows = geometry.dense(values, n_jobs)
        n_threads = thread_count(n_jobs)
        for per_root in _LISTS_PER_ROOT:
            n_panels = math.ceil(per_root * math.sqrt(len(members)) / WIDEST_PANEL)
            n_lists = min(n_panels * WIDEST_PANEL, _MOST_LISTS)
            clusters = cluster(geometry, rows, members, n_lists, n_threads)
            self.index = ListIndex(geometry, rows, distinct, clusters, None, n_threads)
            self._calibrated = self.index
            self._efforts = {}
            effort = self.effort(self.goal.n_neighbors, n_jobs)
            if effort is None:
                self.index = self._calibrated = None
                return
            n_visited = effort.share * len(members)
            if n_visited * values.shape[1] < _LONG_VISIT or n_lists == _MOST_LISTS:
                return

    def effort(self, k: int, n_jobs: int | None) -> Effort | None:
        """Return how hard to search for k neighbours, or None if exact search is as fast."""
        if self._calibrated is None or k * _ROWS_PER_NEIGHBOUR > len(self._calibrated.members):
            return None
        if k not in self._efforts:
            self._efforts[k] = least_effort(self._calibrated, k, self.goal.recall, n_jobs)
        return self._efforts[k] if self._efforts[k].share <= _MOST_VISITED else None

    def measured_recall(self) -> float:
        effort = self.effort(self.goal.n_neighbors, self.goal.n_jobs)
        return 1.0 if effort is None else effort.recall

    def index_for(self, job: Job) -> AuditedLists | None:
        """Return the index for a job, or None if exact search is as fast."""
        mask = job.where.allowed
        if self.index is None or job.where.same_group:
            return None
        if len(mask) and share_allowed(mask) < _LEAST_ALLOWED:
            return None
        effort = self.effort(job.k - job.n_own, job.n_jobs)
        return None if effort is None else AuditedLists(self.index, effort, self.goal.recall)

    def recentred(self, remaining: BoolArray, gone: IntArray) -> Self:
        """Return lists whose centroids show nothing of some rows that were just removed."""
        if self.index is None:
            return self
        index = self.index
        centroids = recentred(index.geometry, self.segment.values, index.clusters, remaining, gone)
        other = copy.copy(self)
        other.index = index.with_centroids(centroids)
        return other

    def state(self) -> dict[str, Array]:
        state: dict[str, Array] = {"n_trained": np.array([self.n_trained], np.int64)}
        if self.index is not None:
            efforts = [(k, *effort) for k, effort in dict(self._efforts).items()]
            state |= self.index.clusters._asdict() | {"scaling": self.index.scaling}
            state["efforts"] = np.array(efforts, np.float64).reshape(-1, _EFFORT_COLUMNS)
        return state

    def restore(self, state: dict[str, Array]) -> None:
        """Rebuild the lists. The arrays may come from a file, and kernels will trust them.

        Given only the centroids and the homes, it measures recall again when first searched.
        """
        if "n_trained" in state:
            self.n_trained = int(_checked(state, "n_trained", np.int64, (1,))[0])
        geometry = self._geometry()
        if "homes" not in state or geometry is None:
            return
        values = self.segment.values
        n_jobs = self.goal.n_jobs
        n_rows, n_columns = values.shape
        centroids = _checked(state, "centroids", np.float64, (None, n_columns))
        homes = _checked(state, "homes", np.uint16, (n_rows,))
        _require(homes.max() < len(centroids) <= 2**16, "homes")
        scaling = None
        if "efforts" in state:
            efforts = _checked(state, "efforts", np.float64, (None, _EFFORT_COLUMNS))
            _require((efforts[:, :4] > 0).all() and (efforts[:, :2] < 2**31).all(), "efforts")
            self._efforts = {int(k): Effort(int(n), *rest) for k, n, *rest in efforts.tolist()}
            scaling = _checked(state, "scaling", np.float64, (3 + n_columns,))
            _require(scaling[1] > 0, "scaling")
        rows = geometry.dense(values, n_jobs)
        distinct = find_distinct(values, n_jobs)
        clusters = Clustering(centroids, homes)
        self.index = ListIndex(geometry, rows, distinct, clusters, scaling, thread_count(n_jobs))
        self._calibrated = self.index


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
