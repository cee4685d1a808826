"""Find the pairs of records that are worth comparing, without looking at all pairs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin._records.blocking import blocking_keys
from nearkin._records.distance import Distance
from nearkin._records.index import RecordIndex
from nearkin._search import Filter, Searcher
from nearkin._search.threads import spans
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours

#: Hears the name of a stage, how much of it is done, and how much there is.
type Update = Callable[[str, float, float], object]
type Search = Callable[[IntArray, int, Filter | None], Neighbours]
type Builder = Callable[[IntArray], Search]

#: Texts are searched exactly up to this many pairs of rows, and beyond it by their blocking keys.
#: Most rows share some run of letters, so the exact search takes time for every pair.
MAX_EXACT_PAIRS = 400_000_000
#: Queries that are searched between two reports of progress.
BLOCK_QUERIES = 50_000


class Task(NamedTuple):
    """Some queries, and the rows that they look among: the same ones, or the other table's."""

    queries: IntArray
    rows: IntArray


class Pairs(NamedTuple):
    """Pairs of rows, the lower number first."""

    left: Array
    right: Array
    #: Their squared distance, as a share of that between strangers.
    unlikeness: Array

    def take(self, which: Array) -> "Pairs":
        return Pairs(*(each[which] for each in self))


class Links(NamedTuple):
    """Pairs of rows, with the probability that each is one thing."""

    left: Array
    right: Array
    probabilities: Array

    def take(self, which: Array) -> "Links":
        return Links(*(each[which] for each in self))

    def followed_by(self, other: "Links") -> "Links":
        return Links(*map(np.append, self, other))


class Ranked(NamedTuple):
    """Each row's pairs, nearest first."""

    #: (row, rank): their unlikeness, padded with that of strangers.
    nearest: FloatArray
    #: The worst rank that each pair has, from 0.
    ranks: IntArray


def find_pairs(distance: Distance, tasks: list[Task], k: int, update: Update) -> Pairs:
    """Pair each query with its k nearest rows, other than itself."""
    searches = _searches(distance, tasks)
    total = sum(len(task.queries) for task, _ in searches)
    done = 0
    codes = [np.zeros(0, np.intp)]
    for (queries, rows), build in searches:
        search = build(rows)
        for block in spans(len(queries), BLOCK_QUERIES):
            update("Finding candidates", done, total)
            where = None
            if queries[0] == rows[0]:
                where = Filter().without_own(np.arange(block.start, block.stop), len(rows))
            found = search(queries[block], min(k, len(rows)), where).rows
            asking = queries[block][np.nonzero(found >= 0)[0]]
            found = rows[found[found >= 0]]
            codes.append(np.minimum(asking, found) * distance.n_rows + np.maximum(asking, found))
            done += block.stop - block.start
    update("Comparing candidates", 0, 1)
    ordered = np.sort(np.concatenate(codes))
    left, right = np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], distance.n_rows)
    return Pairs(left, right, distance.squares(left, right) / (distance.typical or 1))


def _searches(distance: Distance, tasks: list[Task]) -> list[tuple[Task, Builder]]:
    """Return the tasks, less their blank rows, each with what builds its search."""
    queries, rows = tasks[0]
    if not distance.has_text or len(queries) * len(rows) <= MAX_EXACT_PAIRS:
        builders = [(distance.has_cells(), partial(_exact_search, distance))]
    else:
        n_left = None if queries[0] == rows[0] else int(max(queries[0], rows[0]))
        keys = blocking_keys(distance.fields, n_left)
        builders = [(np.diff(keys.indptr) > 0, partial(_key_search, keys))]
        builders += [  # Places and vectors are seldom equal, so they make no keys.
            (part.present, partial(_exact_search, Distance([part])))
            for part in distance.parts
            if part.fields[0].kind in ("place", "vector")
        ]
    searches = [
        (Task(*(side[usable[side]] for side in task)), build)
        for usable, build in builders
        for task in tasks
    ]
    return [(task, build) for task, build in searches if all(map(len, task))]


def _exact_search(distance: Distance, rows: IntArray) -> Search:
    return RecordIndex(distance, rows).nearest


def _key_search(keys: Matrix, rows: IntArray) -> Search:
    searcher = Searcher(keys[rows], "inner_product", copy=False)

    def search(queries: IntArray, k: int, where: Filter | None) -> Neighbours:
        found = searcher.nearest(keys[queries], k, where=where)
        found.rows[found.distances >= 0] = -1  # They share no key.
        return found

    return search


def rank_pairs(pairs: Pairs, ends: list[IntArray], n_rows: int, k: int) -> Ranked:
    """Sort the pairs of each row in `ends`, which has the pairs' left rows, right rows or both."""
    n_pairs = len(pairs.left)
    order = np.argsort(pairs.unlikeness, kind="stable")
    # One sort of whole numbers groups the pairs by row, and keeps each row's in order.
    codes = np.concatenate([rows[order] * n_pairs + np.arange(n_pairs) for rows in ends])
    rows, places = np.divmod(np.sort(codes), n_pairs or 1)
    counts = np.bincount(rows, minlength=n_rows)
    ranks = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    which = order[places]
    is_kept = ranks < k
    nearest = np.ones((n_rows, k))
    nearest[rows[is_kept], ranks[is_kept]] = pairs.unlikeness[which[is_kept]]
    worst = np.zeros(n_pairs, np.intp)
    np.maximum.at(worst, which, ranks)
    return Ranked(nearest, worst)
