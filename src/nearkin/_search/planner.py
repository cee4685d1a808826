"""The one place that picks an index. Its choice affects speed, never an answer.

Each option gets a hopeful cost, from the shape and from a trial on a sample of rows. The
cheapest is built and tried on a few real queries. The next is built only if its hopeful cost
beats what that trial showed. Costs are nanoseconds on one core; only their ratios matter. Trials
count work and read no clock, so the choice is repeatable.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nearkin._kernels import integers, norms
from nearkin._kernels.cpu import HAS_AVX2, LANES
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.tree import LEAF
from nearkin._search import projection
from nearkin._search.coding import Coding, byte_coding, floats, word_coding
from nearkin._search.driver import count_work
from nearkin._search.frames import Frame, spread_sample
from nearkin._search.indexes import Scan
from nearkin._search.kdtree import KDTree, kept_share
from nearkin._search.spaces import Space
from nearkin._search.threads import threads_for
from nearkin._search.twins import Distinct
from nearkin._types import Array, Matrix

DenseIndex = Scan | KDTree

#: Rows, queries and neighbours of a trial: more judge better, and cost more.
_TRIAL_ROWS, _TRIAL_QUERIES, _TRIAL_K = 2048, 12, 3
#: Trials are skipped for a job cheaper than this.
_WORTH_TRIALS = 8e6
#: A narrow tree that costs less than this share of a scan is tried in full instead.
_CHEAP_TREE = 0.15
#: Python's share of building any index.
_SET_UP = 4e5
#: Up to this many columns a tree wins without a trial; under this many, bytes are too coarse.
_FEW_COLUMNS, _BYTE_COLUMNS = 6, 8
#: From this size, every leaf of a tree is priced as coming from main memory.
_UNCACHED_BYTES = 40e6
#: Rows on which principal components are fitted.
_PROJECTION_ROWS = 1024
#: Fitting principal components, for each column.
_PROJECTION_FIT = 2e4
#: The time to score one word of one row, by code, with eight lanes.
_WORD_COST = {
    integers.Words: 0.026 if HAS_AVX2 else 0.02,
    integers.DotBytes: 0.02,
    integers.PairedBytes: 0.0145,
    integers.ByteGaps: 0.07,
}
_FLOAT_COST = {norms.Squares: 0.04, norms.Powers: 0.1, norms.PresentSquares: 0.1}


def least_build_cost(space: Space, n_rows: int) -> float:
    """Return the time to plan and build the cheapest index, and to read it once."""
    return _SET_UP + n_rows * 3 * float(space.norm.columns)


def smallest_code_bytes(space: Space) -> int:
    """Return the fewest bytes that a scan needs for one coordinate."""
    if type(space.norm) is norms.Squares:
        return 1 if integers.Bytes and space.norm.columns <= integers.Bytes.MOST_COLUMNS else 2
    return 1 if type(space.norm) is norms.Absolutes and HAS_AVX2 else 4


def _packing_cost(space: Space) -> float:
    return 6 + 1.1 * space.norm.columns


def _pair_cost(coding: Coding) -> float:
    word = _WORD_COST.get(type(coding.code)) or _FLOAT_COST.get(type(coding.code.norm), 0.05)
    return (coding.depth + 1.5) * word * 8 / LANES


class Option(NamedTuple):
    name: str
    build_cost: float
    query_cost: float
    build: Callable[[Distinct, int], DenseIndex]
    #: Whether its cost depends on the data so much that a trial should precede building it.
    is_doubtful: bool = True


@dataclass(frozen=True)
class Plan:
    name: str
    index: DenseIndex


@dataclass
class Planner:
    space: Space
    rows: DenseRows
    distinct: Distinct
    queries: Matrix
    #: The queries that the index is expected to serve, which may be more than those at hand.
    n_queries: int
    k: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        self._frame = Frame.around(self.space, self.rows, self.distinct.rows)

    def choose(self, algorithm: str, current: Plan | None) -> Plan:
        """Return the best index. The current one, if any, costs nothing to build."""
        options = self._options(algorithm)
        scanning = min(map(self._total, options[1:] or options))
        is_small = scanning < _WORTH_TRIALS
        is_narrow = self.space.norm.columns <= _FEW_COLUMNS
        if is_small and len(options) > 1 and not is_narrow:
            options = [option for option in options if not option.is_doubtful]
        needs_trials = not is_small and len(options) > 1
        best = current
        while options:
            options.sort(key=self._total)
            option = options.pop(0)
            if best is not None and self._total(option) >= best.index.query_cost * self.n_queries:
                break
            if needs_trials and option.is_doubtful:
                options.append(self._after_trial(option, scanning)._replace(is_doubtful=False))
            elif current is None or option.name != current.name:
                phases = 3 if option.name == "tree" else 1  # each starts its own threads
                n_threads = threads_for(option.build_cost / phases, self.n_jobs)
                index = option.build(self.distinct, n_threads)
                is_plain = is_small or (is_narrow and not options)
                index.query_cost = option.query_cost if is_plain else self._tried_cost(index)
                if best is None or index.query_cost < best.index.query_cost:
                    best = Plan(option.name, index)
        assert best is not None
        return best

    def _total(self, option: Option) -> float:
        return option.build_cost + self.n_queries * option.query_cost

    def _sample(self, count: int) -> Array:
        return self._frame.points(self.rows, spread_sample(self.distinct.rows, count))

    def _options(self, algorithm: str) -> list[Option]:
        if self.space.allowed.nan or algorithm == "brute":
            return list(self._scans())
        tree = self._tree()
        if algorithm != "auto":
            return [tree]
        scanning = self.n_queries * len(self.distinct.rows) * 0.1
        if self.space.norm.columns <= _FEW_COLUMNS and scanning > 2 * tree.build_cost:
            return [tree]
        return [tree, *self._scans()]

    def _keeping_cost(self, measured: float) -> float:
        """Return the time to shortlist and measure this many rows, each fetched from afar."""
        return 300 + measured * (self.space.measure_cost + 40)

    def _node_cost(self) -> float:
        """A leaf costs more for each column once the tree outgrows the cache, or memory."""
        columns = self.space.norm.columns
        fetching = 0.7 + 4 * min(1.0, len(self.distinct.rows) * columns * 4 / _UNCACHED_BYTES)
        fetching += 20 * (1 - kept_share(self.space, self.rows, self.distinct))
        scoring = LEAF * _pair_cost(Coding(self._frame, floats(self.space.norm)))
        return 16 + scoring + columns * fetching

    def _tree(self) -> Option:
        count = len(self.distinct.rows)
        depth = math.log2(2 + count / LEAF)
        building = count * (2.5 * depth + 2.5 * _packing_cost(self.space))
        searching = (depth + self.k / 4) * self._node_cost() + self._keeping_cost(self.k)
        build = functools.partial(KDTree, self._frame, self.rows)
        return Option("tree", building, searching, build)

    def _scan_cost(self, coding: Coding, measured: float) -> float:
        count = len(self.distinct.rows)
        collecting = 13 * measured * math.log(2 + count / measured)
        return count * _pair_cost(coding) + collecting + self._keeping_cost(measured)

    def _scan(self, name: str, like: Coding, fit: Callable[[], Coding]) -> Option:
        """Price a scan by a coding ``like`` the one that ``fit`` makes if it is ever built."""
        packing = _packing_cost(self.space)
        if not isinstance(like.code, integers.Integers):  # no rounding, but more to write
            packing = 1 + 1.4 * self.space.norm.columns
        if like.projection:
            packing = self.space.norm.columns * (0.4 + like.projection.count * 0.012)
        searching, fitted = packing + self._scan_cost(like, self.k), functools.cache(fit)

        def build(distinct: Distinct, n_threads: int) -> Scan:
            return Scan(fitted(), self.rows, distinct, n_threads)

        is_coarse = like.code.PER_WORD > 1 and type(like.code) is not integers.Words
        building = len(self.distinct.rows) * packing
        return Option(name, building, searching, build, is_coarse or bool(like.projection))

    def _scans(self) -> Iterator[Option]:
        frame, norm = self._frame, self.space.norm
        unscaled = Coding(frame, floats(norm))
        plain = self._scan("floats", unscaled, lambda: unscaled)
        yield plain
        if norm.columns > integers.Integers.MOST_COLUMNS or smallest_code_bytes(self.space) == 4:
            return
        size = max(64, min(512, 2**16 // int(norm.columns), len(self.distinct.rows) // 16))
        sample = functools.cache(lambda: self._sample(size))
        if type(norm) is norms.Absolutes:
            if self._total(plain) > _WORTH_TRIALS:
                like = Coding(frame, integers.ByteGaps(norm))
                yield self._scan(
                    "gaps", like, lambda: byte_coding(frame, sample(), integers.ByteGaps)
                )
            return
        like = Coding(frame, integers.Words(norm))
        words = self._scan("words", like, lambda: word_coding(frame, sample()))
        yield words
        if self._total(words) < 4 * _WORTH_TRIALS:
            return
        if (kind := integers.Bytes) and _BYTE_COLUMNS <= norm.columns <= kind.MOST_COLUMNS:
            like = Coding(frame, kind(norm))
            yield self._scan("bytes", like, lambda: byte_coding(frame, sample(), kind))
        in_range = projection.FEWEST_COLUMNS <= norm.columns <= projection.MOST_COLUMNS
        affordable = self.n_queries * words.query_cost > 4 * _PROJECTION_FIT * norm.columns
        if in_range and affordable and projection.looks_flat(sample()):
            components = projection.fit_projection(
                self._sample(_PROJECTION_ROWS), not self.space.embed
            )
            if components is not None:
                projected = word_coding(frame, sample(), components)
                yield self._scan("projected", projected, lambda: projected)

    def _try(self, index: DenseIndex, k: int) -> tuple[float, float]:
        chosen = spread_sample(range(self.queries.shape[0]), _TRIAL_QUERIES)
        return count_work(index, self.queries[chosen], k)

    def _cost(self, index: DenseIndex, measured: float, scored: float) -> float:
        if isinstance(index, KDTree):
            return scored * self._node_cost() + self._keeping_cost(measured)
        return self._scan_cost(index.coding, measured)

    def _tried_cost(self, index: DenseIndex) -> float:
        return self._cost(index, *self._try(index, self.k))

    def _after_trial(self, option: Option, scanning: float) -> Option:
        """Correct a doubtful option's cost by building it on a sample."""
        count = len(self.distinct.rows)
        if count < 4 * _TRIAL_ROWS:
            return option
        if (
            option.name == "tree"
            and option.build_cost < scanning * _CHEAP_TREE
            and self.space.norm.columns < 16
        ):
            return option
        index = option.build(Distinct(spread_sample(self.distinct.rows, _TRIAL_ROWS)), 1)
        measured, scored = self._try(index, _TRIAL_K)
        # A tree that visits all of the sample's leaves grows linearly; one that visits few, hardly.
        share = min(1.0, scored * LEAF / _TRIAL_ROWS)
        scored *= (count / _TRIAL_ROWS) ** (share * share)
        cost = self._cost(index, measured * self.k / _TRIAL_K, scored)
        return option._replace(query_cost=max(cost, option.query_cost))
