"""What the self-tuning estimators return."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from nearkin._estimators.explanation import Explanation
from nearkin._types import Array, BoolArray, FloatArray, IntArray


class KCurve(NamedTuple):
    """The mean score over the splits against k, with the winner's other settings."""

    n_neighbors: IntArray
    score: FloatArray
    std: FloatArray


class Answer(NamedTuple):
    """Everything that one search says about each query."""

    prediction: Array
    #: As from `predict_proba`; None from a regressor.
    proba: Any
    #: As from `predict_interval`; None from a classifier.
    interval: FloatArray | None
    #: Whether the query is unlike the training data.
    far: BoolArray
    #: One column per neighbour, nearest first.
    distances: FloatArray
    rows: IntArray
    shares: FloatArray


@dataclass(frozen=True, eq=False)
class TableExplanation(Explanation):
    """An `Explanation` in the terms of the original table.

    Attributes
    ----------
    far : ndarray of bool, shape (n_queries,)
        Whether the query is unlike the training data.
    neighbours : dict or ndarray
        The neighbours in original units: an (n_queries, n_neighbors) array for each column of a
        table, or one (n_queries, n_neighbors, n_features) array. From a sparse matrix, a list
        that holds a sparse matrix per query.
    columns : dict
        Each used column's share of the distance, heaviest first.
    """

    far: BoolArray
    neighbours: Any
    columns: dict[str, float]
