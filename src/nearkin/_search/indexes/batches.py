"""Cut the queries of one search into batches for its threads. Times are in nanoseconds."""

import itertools

from nearkin._kernels.quantizers.base import QUERIES

#: The most queries in a batch, and the most numbers that it holds as queries or as neighbours.
#: Larger batches spend less time in Python, and more memory.
_MOST_QUERIES, _MOST_VALUES = 8192, 2**19
#: Batches shorter than this spend too much of their time in Python.
_SHORTEST = 1e6
#: How much later each thread reaches its first kernel than the one before, waiting for the GIL.
_HEAD_START = 3e5


def cut_batches(
    count: int, width: int, query_cost: float, fewest: int, n_threads: int
) -> list[slice]:
    """Cut ``count`` queries, each with ``width`` numbers, into batches of ``fewest`` or more.

    Later batches are smaller, so that the threads end together.
    """
    most, cost = min(_MOST_QUERIES, _MOST_VALUES // width), 1 + query_cost
    fewest, edges = max(fewest, int(_SHORTEST / cost)), [0]
    while (left := count - edges[-1]) > 0:
        if count < 2 * fewest * n_threads:  # one batch each, larger for those that start sooner
            later_threads = max(n_threads - len(edges), 0)
            size = left // (later_threads + 1) + int(later_threads * _HEAD_START / cost / 2)
        elif n_threads == 1 or 2 * left < 3 * fewest:
            size = left
        else:
            size = max(left // (2 * n_threads), fewest)
        size = max(1, min(size, most))
        to_fill_last_tile = -size % QUERIES if size > QUERIES else 0
        edges.append(min(edges[-1] + size + to_fill_last_tile, count))
    return [slice(*ends) for ends in itertools.pairwise(edges)]
