"""The one place that picks an index for dense rows. Its choice affects speed, never an answer.

Each option gets an optimistic cost (see ``costs``), from the shape and from a trial on a sample of
rows. The cheapest is built and tried on a few real queries. The next is built only if its
optimistic cost beats what that showed. Trials count work and read no clock, so the choice repeats.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import norms
from nearkin._kernels.ir.cpu import HAS_AVX2
from nearkin._kernels.quantizers import integers
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.tree import LEAF_SIZE
from nearkin._search.encoding import projection
from nearkin._search.encoding.encoder import Encoder, byte_encoder, float32_encoder, int16_encoder
from nearkin._search.encoding.normalizer import Normalizer, spread_sample
from nearkin._search.indexes import costs
from nearkin._search.indexes.base import exact_queries
from nearkin._search.indexes.kdtree import KDTree, kept_share
from nearkin._search.indexes.scan import Scan
from nearkin._search.job import Job
from nearkin._search.metrics.geometry import Geometry, plain_rows
from nearkin._search.store.arrays import from_kernels
from nearkin._search.store.duplicates import Distinct, as_slots
from nearkin._search.threads import threads_for
from nearkin._types import Array, Matrix

DenseIndex = Scan | KDTree

#: Rows, queries and neighbours of a trial: more judge better, and cost more.
_TRIAL_ROWS, TRIAL_QUERIES, _TRIAL_K = 2048, 12, 3
#: An index with fewer rows than this is built in full, which costs little more than a trial.
_WORTH_SAMPLING = 4 * _TRIAL_ROWS
#: Trials are skipped for a job cheaper than the first, and int8 and projection for the second.
_WORTH_TRIALS, _WORTH_COARSE_CODES = 8e6, 32e6
#: So is a tree of fewer columns than this, if it costs less than this share of a scan.
_CHEAP_TREE_COLUMNS, _CHEAP_TREE = 16, 0.15
#: Up to this many columns a tree wins without a trial; under this many, int8 is too coarse.
_FEW_COLUMNS, _INT8_COLUMNS = 6, 8
#: From this many columns, a tree's trial often promises far more than the tree then gives.
_WIDE_COLUMNS = 256
#: With so few columns, scans are not even priced once the tree costs less than this for each pair.
_NARROW_PAIR = 0.05
#: A tree's query visits about one more leaf for every so many neighbours.
_NEIGHBOURS_PER_LEAF = 4
#: A tree is built in this many phases, each of which starts its own threads.
_TREE_PHASES = 3
#: The fewest and the most rows that set a quantizer's scale, and the most numbers in all of them.
_SCALE_ROWS, _SCALE_VALUES = (64, 512), 2**16
#: Rows on which principal components are fitted, and the job, for each column, that repays it.
_PROJECTION_ROWS, _WORTH_PROJECTING = 1024, 8e4


def smallest_code_bytes(geometry: Geometry) -> int:
    """Return the fewest bytes that a scan needs for one coordinate."""
    if type(geometry.norm) is norms.L2:
        return 1 if integers.Int8 and geometry.norm.columns <= integers.Int8.MOST_COLUMNS else 2
    return 1 if type(geometry.norm) is norms.L1 and HAS_AVX2 else 4


class IndexOption(NamedTuple):
    """An index that could be built, with its costs so far as they are known."""

    name: str
    build_cost: float
    query_cost: float
    build: Callable[[Distinct, int], DenseIndex]
    #: Whether its cost depends on the data so much that a trial should precede building it.
    needs_trial: bool = True
    is_tree: bool = False


@dataclass
class IndexChooser:
    geometry: Geometry
    rows: DenseRows
    distinct: Distinct
    job: Job
    #: The queries that the index is expected to serve, which may be more than those at hand.
    n_queries: int
    #: Whether the codes' range must hold the queries too, and not just the rows.
    for_strays: bool = False

    def __post_init__(self) -> None:
        self._normalizer = Normalizer.around(self.geometry, self.rows, self.distinct.rows)
        self._n_rows, self._columns = len(self.distinct.rows), int(self.geometry.norm.columns)

    def choose(self, algorithm: str, current: Any) -> DenseIndex:
        """Return the best index. The current one, if any, costs nothing to build."""
        options = self.options(algorithm)
        scanning = min(map(self._total, options[1:] or options))
        is_small, is_narrow = scanning < _WORTH_TRIALS, self._columns <= _FEW_COLUMNS
        if is_small and len(options) > 1 and not is_narrow:
            options = [option for option in options if not option.needs_trial]
        if current is None and self.job.n_queries < TRIAL_QUERIES and len(options) > 1:
            # A wide tree is slow to build and seldom wins, so it waits for more queries.
            options = [o for o in options if not o.is_tree or self._columns < _WIDE_COLUMNS]
        runs_trials, best = not is_small and len(options) > 1, current
        if current and runs_trials:  # the queries may no longer be like those it was chosen for
            current.query_cost = self.cost(current, *self._try(current, self.job.k))
        while options:
            options.sort(key=self._total)
            option = options.pop(0)
            if best is not None and self._total(option) >= best.query_cost * self.n_queries:
                break
            if runs_trials and option.needs_trial:
                options.append(self._after_trial(option, scanning)._replace(needs_trial=False))
            elif current is None or option.name != current.name:
                phase_cost = option.build_cost / (_TREE_PHASES if option.is_tree else 1)
                index = option.build(self.distinct, threads_for(phase_cost, self.job.n_jobs))
                index.name = option.name
                index.query_cost = option.query_cost
                if not (is_small or (is_narrow and not options)):
                    index.query_cost = self.cost(index, *self._try(index, self.job.k))
                if best is None or index.query_cost < best.query_cost:
                    best = index
        assert best is not None
        return best

    def _total(self, option: IndexOption) -> float:
        return option.build_cost + self.n_queries * option.query_cost

    def _sample(self, count: int) -> Array:
        return self._normalizer.points(self.rows, spread_sample(self.distinct.rows, count))

    def _scale_sample(self) -> Array:
        if self.for_strays and type(self.geometry.norm) is norms.L1:
            # If no row is clipped, a query's excess is the same for all, however far it lies.
            values = from_kernels(self.rows.values)
            corners = plain_rows(np.array([values.min(axis=0), values.max(axis=0)]))
            widest = abs(self._normalizer.points(corners, as_slots(range(2)))).max()
            return np.full((1, self._columns), widest)
        fitting = min(_SCALE_ROWS[1], _SCALE_VALUES // self._columns, self._n_rows // 16)
        sample = self._sample(max(_SCALE_ROWS[0], fitting))
        if not self.for_strays:
            return sample
        chosen = np.resize(spread_sample(range(self.job.n_queries), len(sample)), len(sample))
        queries = exact_queries(self.geometry, self.job.queries[chosen])
        return np.vstack([sample, self._normalizer.points(queries, as_slots(range(len(chosen))))])

    def options(self, algorithm: str) -> list[IndexOption]:
        """Return the indexes worth considering, the tree first."""
        if algorithm == "brute" or not self.geometry.floats.SERVES_TREE:
            return list(self._scans())
        tree, n_pairs = self._tree(), self.n_queries * self._n_rows
        is_plain = self._columns <= _FEW_COLUMNS and tree.build_cost < n_pairs * _NARROW_PAIR
        return [tree] if algorithm != "auto" or is_plain else [tree, *self._scans()]

    def _tree_cost(self, n_refined: float, n_nodes: float) -> float:
        kept = kept_share(self.geometry, self.rows, self.distinct)
        node = costs.tree_node(float32_encoder(self._normalizer), self._n_rows, kept)
        return n_nodes * node + costs.refining(self.geometry, n_refined)

    def _scan_cost(self, encoder: Encoder, n_refined: float) -> float:
        return costs.scan_query(encoder, self._n_rows, n_refined, self.job.n_queries)

    def _tree(self) -> IndexOption:
        n_nodes = costs.tree_depth(self._n_rows) + self.job.k / _NEIGHBOURS_PER_LEAF
        building = costs.tree_build(self.geometry, self._n_rows)
        build = functools.partial(KDTree, self._normalizer, self.rows)
        return IndexOption(
            KDTree.name, building, self._tree_cost(self.job.k, n_nodes), build, is_tree=True
        )

    def _scan(self, name: str, like: Encoder, fit: Callable[[], Encoder]) -> IndexOption:
        """Price a scan by an encoder ``like`` the one that ``fit`` makes if it is ever built."""
        encoding, fitted = costs.encoding(like), functools.cache(fit)
        searching = encoding + self._scan_cost(like, self.job.k)

        def build(distinct: Distinct, n_threads: int) -> Scan:
            return Scan(fitted(), self.rows, distinct, n_threads)

        is_coarse = like.is_integer and type(like.quantizer) is not integers.Int16
        needs_trial = is_coarse or like.projection is not None
        return IndexOption(name, self._n_rows * encoding, searching, build, needs_trial)

    def _scans(self) -> Iterator[IndexOption]:
        """Yield the scans that the norm allows and the job is large enough for, finest first."""
        normalizer, norm, columns = self._normalizer, self.geometry.norm, self._columns
        floats = self._scan("float32 scan", plain := float32_encoder(normalizer), lambda: plain)
        yield floats
        too_wide = columns > integers.IntegerQuantizer.MOST_COLUMNS
        if too_wide or smallest_code_bytes(self.geometry) == 4:
            return
        sample = functools.cache(self._scale_sample)

        def in_bytes(name: str, kind: type) -> IndexOption:
            like = Encoder(normalizer, kind(norm))
            return self._scan(name, like, lambda: byte_encoder(normalizer, sample(), kind))

        if type(norm) is norms.L1:
            if self._total(floats) > _WORTH_TRIALS:
                yield in_bytes("uint8 scan", integers.ManhattanBytes)
            return
        like = Encoder(normalizer, integers.Int16(norm))
        int16 = self._scan("int16 scan", like, lambda: int16_encoder(normalizer, sample()))
        yield int16
        if self._total(int16) < _WORTH_COARSE_CODES:
            return
        if integers.Int8 and _INT8_COLUMNS <= columns <= integers.Int8.MOST_COLUMNS:
            yield in_bytes("int8 scan", integers.Int8)
        in_range = projection.FEWEST_COLUMNS <= columns <= projection.MOST_COLUMNS
        affordable = self.n_queries * int16.query_cost > _WORTH_PROJECTING * columns
        if in_range and affordable and not self.for_strays and projection.looks_flat(sample()):
            may_drop = self.geometry.transform is None
            if components := projection.fit_projection(self._sample(_PROJECTION_ROWS), may_drop):
                projected = int16_encoder(normalizer, sample(), components)
                yield self._scan("projected scan", projected, lambda: projected)

    @functools.cached_property
    def _trial_queries(self) -> Matrix:
        """A few queries. If there are too few to stand for those expected, rows stand in too."""
        some = self.job.queries[spread_sample(range(self.job.n_queries), TRIAL_QUERIES)]
        n_lacking = min(TRIAL_QUERIES, self.n_queries, self._n_rows - 1) - some.shape[0]
        if n_lacking <= 0 or self.for_strays or sp.issparse(some):
            return some
        chosen = spread_sample(range(self._n_rows - 1), n_lacking) + 1  # not the trial's rows
        return np.vstack([some, from_kernels(self.rows.values[chosen])], dtype=float)

    def _try(self, index: DenseIndex, k: int) -> tuple[float, float]:
        """Count the work of a few queries. If most are strays, they will get another index."""
        some = self._trial_queries
        work = index.count_work(some, k, may_leave=not self.for_strays)
        if 0 < 2 * work.n_strays <= some.shape[0]:
            work = index.count_work(some, k)
        return work.n_refined, work.n_nodes

    def cost(self, index: DenseIndex, n_refined: float, n_nodes: float) -> float:
        """Return one query's time in an index, given the work that it takes."""
        if isinstance(index, KDTree):
            return self._tree_cost(n_refined, n_nodes)
        return self._scan_cost(index.encoder, n_refined)

    def _after_trial(self, option: IndexOption, scanning: float) -> IndexOption:
        """Correct an option's cost by building it on a sample."""
        is_narrow_tree = option.is_tree and self._columns < _CHEAP_TREE_COLUMNS
        is_cheap = is_narrow_tree and option.build_cost < scanning * _CHEAP_TREE
        if is_cheap or self._n_rows < _WORTH_SAMPLING:
            return option
        index = option.build(Distinct(spread_sample(self.distinct.rows, _TRIAL_ROWS)), 1)
        n_refined, n_nodes = self._try(index, _TRIAL_K)
        # A tree that visits all of the sample's leaves grows linearly; one that visits few, hardly.
        visited = min(1.0, n_nodes * LEAF_SIZE / _TRIAL_ROWS)
        n_nodes *= (self._n_rows / _TRIAL_ROWS) ** (visited * visited)
        cost = self.cost(index, n_refined * self.job.k / _TRIAL_K, n_nodes)
        return option._replace(query_cost=max(cost, option.query_cost))
