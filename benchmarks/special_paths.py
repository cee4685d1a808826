"""Time each special path of the search on the job that it exists for, with it and without it."""

import argparse
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.datasets import Data, gaussian
from benchmarks.measure import best_of, format_seconds, hardware, print_header, print_row
from nearkin._search import Filter, Searcher

#: A path that saves less than this share of its job's time is not worth its code.
LEAST_SAVING = 1 / 3
K = 10

#: Makes the data, and returns the work to time.
type SetUp = Callable[[], Callable[[], Any]]


class SpecialPath(NamedTuple):
    name: str
    job: str
    set_up: SetUp
    #: What to replace under ``nearkin._search``, and with what, to do without the path.
    target: str
    replacement: Any


def fit_and_search(
    make: Callable[[], Data], metric: str = "euclidean", k: int = K, **filters: Any
) -> SetUp:
    def set_up() -> Callable[[], Any]:
        rows, queries, _ = make()
        where = Filter(**filters) if filters else None
        return lambda: Searcher(rows, metric).nearest(queries, k, where=where)

    return set_up


def one_by_one(make: Callable[[], Data]) -> SetUp:
    def set_up() -> Callable[[], Any]:
        rows, queries, _ = make()
        searcher = Searcher(rows)
        return lambda: [searcher.nearest(query[None], K) for query in queries]

    return set_up


def with_queries(data: Data, change: Callable[[Any], Any]) -> Data:
    return data._replace(queries=change(data.queries))


def half_zeros(queries: Any) -> Any:
    return queries * (np.arange(len(queries)) % 2)[:, None].astype(queries.dtype)


def as_sparse(data: Data) -> Data:
    return Data(sp.csr_array(data.rows), sp.csr_array(data.queries))


def counts() -> Data:
    rows, queries, _ = datasets.booleans(20_000, 2_000, 2_000, 0.005)
    return Data(rows.astype(np.float32), queries.astype(np.float32))


def copies() -> Data:
    """Rows of which a few are very common, as in logs."""
    random = np.random.default_rng(0)
    kinds = gaussian(20_000, 16, 0).rows
    return Data(*(kinds[random.zipf(1.2, n) % len(kinds)] for n in (100_000, 100_000)))


def after_small_additions() -> Callable[[], Any]:
    rows, queries, _ = gaussian(100_000, 16, 1_000)

    def add_and_search() -> Any:
        searcher = Searcher(rows[:1_000])
        for start in range(1_000, len(rows), 1_000):
            searcher = searcher.extended(rows[start : start + 1_000])
        return [searcher.nearest(query[None], K) for query in queries]

    return add_and_search


def after_odd_queries() -> Callable[[], Any]:
    """A tree suits the first queries, which lie along a line, and none of the later ones."""
    line = np.outer(gaussian(50_000, 1, 0).rows, np.ones(24)) + 9 * np.eye(24)[0]
    rows, usual, _ = gaussian(50_000, 24, 500, np.float64)

    def search() -> None:
        searcher = Searcher(np.vstack([line, rows]))
        for queries in [line, line, *[usual] * 40]:
            searcher.nearest(queries, K)

    return search


def own_rows() -> Callable[[], Any]:
    rows = copies().rows
    return lambda: Searcher(rows).nearest(None, K)


def usual() -> Data:
    return gaussian(100_000, 32, 2_000)


def groups(n_groups: int) -> dict[str, Any]:
    numbers = np.arange(100_000) % n_groups
    return {"groups": numbers, "query_groups": numbers[:2_000], "same_group": True}


def never(*_: Any) -> None:
    return None


def in_place(part: Any, job: Any, kept: Any, sizes: Any, n_asking: Any) -> Any:
    return np.zeros(len(sizes), int)


# fmt: off
PATHS = [
    SpecialPath("One point, in a tree", "200k x 3, one query a call",
                one_by_one(lambda: gaussian(200_000, 3, 2_000)),
                "searcher.nearest_to_point", never),
    SpecialPath("One point, few rows", "300 x 8, one query a call",
                one_by_one(lambda: gaussian(300, 8, 2_000)), "searcher.nearest_to_point", never),
    SpecialPath("No index", "100k x 32, one query",
                fit_and_search(lambda: gaussian(100_000, 32, 1)),
                "plan.cache.SegmentCache.is_better_unindexed", never),
    SpecialPath("Threads share the rows", "300k x 256, one query a call",
                one_by_one(lambda: gaussian(300_000, 256, 50)),
                "indexes.scan.Scan.split_rows", never),
    SpecialPath("Queries in order", "2M x 6, 500k",
                fit_and_search(lambda: gaussian(2_000_000, 6, 500_000)),
                "indexes.kdtree._FEWEST_ORDERED", math.inf),
    SpecialPath("Speculation", "100k x 16, k=1,000",
                fit_and_search(lambda: gaussian(100_000, 16, 1_000), k=1_000),
                "indexes.scan._SPECULATING_ROWS", math.inf),
    SpecialPath("Projection", "MNIST", fit_and_search(lambda: datasets.mnist(np.uint8, 5_000)),
                "plan.chooser._WORTH_PROJECTING", math.inf),
    SpecialPath("Choosing again", "Queries that change in kind", after_odd_queries,
                "plan.cache.SegmentCache._is_due", never),
    SpecialPath("An index for strays", "100k x 32, queries 255 times too large",
                fit_and_search(lambda: with_queries(usual(), lambda queries: 255 * queries)),
                "plan.cache._PATIENCE", math.inf),
    SpecialPath("Queries with no direction", "Cosine, half the queries zero",
                fit_and_search(lambda: with_queries(usual(), half_zeros), "cosine"),
                "metrics.geometry.Geometry.without_direction", lambda *_: ()),
    SpecialPath("Identical queries", "100k x 16, 100k, mostly copies", fit_and_search(copies),
                "plan.route._last_identical", never),
    SpecialPath("Empty queries", "Jaccard, half the queries empty",
                fit_and_search(lambda: with_queries(counts(), half_zeros), "jaccard"),
                "plan.route._last_identical", never),
    SpecialPath("Identical rows", "100k x 16, 100k, mostly copies", fit_and_search(copies),
                "store.duplicates.FEWEST_ROWS", math.inf),
    SpecialPath("Dense rows as sparse", "20k x 2,000, 0.5% set", fit_and_search(counts, "cosine"),
                "plan.forms.quicker_form", never),
    SpecialPath("Sparse rows as dense", "100k x 32, all set",
                fit_and_search(lambda: as_sparse(usual())), "plan.forms.quicker_form", never),
    SpecialPath("Hamming as bits", "50k x 64",
                fit_and_search(lambda: datasets.bits(50_000, 64, 2_000), "hamming"),
                "plan.forms.quicker_form", never),
    SpecialPath("Allowed rows copied", "100k x 32, 2% allowed",
                fit_and_search(usual, allowed=np.arange(100_000) % 50 == 0),
                "plan.subsets._MOST_GATHERED", 0),
    SpecialPath("Groups copied", "100k x 32, 10 groups", fit_and_search(usual, **groups(10)),
                "plan.subsets._ways", in_place),
    SpecialPath("Groups refined", "100k x 32, 1,000 groups", fit_and_search(usual, **groups(1_000)),
                "plan.subsets._ways", in_place),
    SpecialPath("Own row found and dropped", "100k x 16, mostly copies, X=None", own_rows,
                "filters.Filter.own_rows", never),
    SpecialPath("Added rows joined", "100 additions, then one query a call", after_small_additions,
                "store.store.Store.joined_from", lambda store, _: store),
]
# fmt: on


def seconds(path: SpecialPath, is_used: bool) -> float:
    target = f"nearkin._search.{path.target}"
    with nullcontext() if is_used else mock.patch(target, path.replacement):
        work = path.set_up()
        first = best_of(1, work).seconds
        return best_of(5 if first < 1 else 1, work).seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.special_paths", description=__doc__)
    parser.add_argument("names", nargs="*", help="time the paths whose name holds one of these")
    words = [name.lower() for name in parser.parse_args().names] or [""]
    print(hardware())
    print_header("Path", "Job", "With", "Without", "Saves")
    for path in PATHS:
        if any(word in path.name.lower() for word in words):
            times = seconds(path, True), seconds(path, False)
            saving = 1 - times[0] / times[1]
            verdict = f"{saving:.0%}" + " !" * (saving < LEAST_SAVING)
            print_row([path.name, path.job, *map(format_seconds, times), verdict])


if __name__ == "__main__":
    main()
