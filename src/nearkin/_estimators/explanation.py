"""The record that `explain` returns."""

from dataclasses import dataclass

from nearkin._types import Array


@dataclass(frozen=True, eq=False)
class Explanation:
    """The neighbours behind each prediction, nearest first.

    Entry ``[i][j]`` of every array but `predictions` is about neighbour j of query i. From a
    radius estimator they are object arrays that hold an array per query.

    Attributes
    ----------
    predictions : ndarray
        What `predict` returns.
    indices : ndarray of shape (n_queries, n_neighbors)
        The neighbours' row numbers in the training data.
    distances : ndarray of shape (n_queries, n_neighbors)
    targets : ndarray of shape (n_queries, n_neighbors) or (n_queries, n_neighbors, n_outputs)
        The neighbours' labels or values.
    shares : ndarray of shape (n_queries, n_neighbors)
        Each neighbour's share of the vote. A query's shares add up to 1.
    """

    predictions: Array
    indices: Array
    distances: Array
    targets: Array
    shares: Array
