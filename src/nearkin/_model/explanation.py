"""The record that `explain` and `consult` return."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin._text import brief
from nearkin._types import Array, BoolArray, FloatArray

# A printed explanation shows this many queries, neighbours, columns and letters of a value.
SHOWN_QUERIES, SHOWN_NEIGHBOURS, SHOWN_COLUMNS, SHOWN_LETTERS = 5, 10, 4, 40
NEGATIVE_SHARES = (
    "A negative share moves the prediction away from that row's target. It arises when a small "
    "model is fitted through the neighbours, as with kriging and local linear votes."
)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Predictions, and the neighbours behind them, nearest first. It prints as a table.

    Entry ``[i][j]`` of `indices`, `distances`, `targets` and `shares` is about neighbour j of
    query i. From a radius estimator they are object arrays that hold an array per query. The
    attributes from `far` on are None unless the model is self-tuning.

    Attributes
    ----------
    predictions : ndarray
        What `predict` returns.
    indices : ndarray of shape (n_queries, n_neighbors)
        The neighbours' row numbers in the training data. If a filter leaves too few, the rest
        are -1, with an infinite distance, no share, and the nearest row's target, ID and values.
    distances : ndarray of shape (n_queries, n_neighbors)
        Their distances from the query.
    targets : ndarray of shape (n_queries, n_neighbors) or (n_queries, n_neighbors, n_outputs)
        Their labels or values.
    shares : ndarray of shape (n_queries, n_neighbors)
        Their shares of the vote, which add up to 1. The "kriging" and "local_linear" votes fit a
        small model through the neighbours, and can give a row a negative share: it then moves the
        prediction away from its own target, as following a trend past the last row must.
    ids : ndarray of shape (n_queries, n_neighbors)
        Their IDs, or None if the training rows have none.
    far : ndarray of bool, shape (n_queries,)
        Whether the query is unlike the training data.
    columns : dict
        Each used column's share of the distance, heaviest first.
    neighbours : dict, ndarray or list
        From `explain`, the neighbours in original units: an (n_queries, n_neighbors) array for
        each column of a table, or one (n_queries, n_neighbors, n_features) array. From a sparse
        matrix, a list that holds a sparse matrix per query.
    proba : ndarray or list
        From a classifier's `consult`, what `predict_proba` returns.
    interval : ndarray
        From a regressor's `consult`, what `predict_interval` returns.

    Examples
    --------
    >>> from nearkin import KNeighborsClassifier
    >>> model = KNeighborsClassifier(2, weights="distance").fit([[0], [4], [9]], ["a", "b", "b"])
    >>> model.explain([[1]])
    Query 0: predicted a
      row  distance  share  target
        0         1  75.0%       a
        1         3  25.0%       b
    """

    predictions: Array
    indices: Array
    distances: Array
    targets: Array
    shares: Array
    far: BoolArray | None = None
    columns: dict[str, float] | None = None
    neighbours: Any = None
    proba: Any = None
    interval: FloatArray | None = None
    ids: Array | None = None

    def __repr__(self) -> str:
        shown = range(min(len(self.predictions), SHOWN_QUERIES))
        parts = [self._describe(query) for query in shown]
        if hidden := len(self.predictions) - len(shown):
            parts.append(f"... and {hidden:,} more queries")
        if any((self.shares[query][:SHOWN_NEIGHBOURS] < 0).any() for query in shown):
            parts.append(NEGATIVE_SHARES)
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _describe(self, query: int) -> str:
        n_real = np.count_nonzero(self.indices[query] >= 0)
        at = slice(min(n_real, SHOWN_NEIGHBOURS))
        table = [
            ["row", *map(str, self.indices[query][at])],
            ["distance", *map(_brief, self.distances[query][at])],
            ["share", *(f"{share:.1%}" for share in self.shares[query][at])],
            ["target", *map(_brief, self.targets[query][at])],
        ]
        if self.ids is not None:
            table.insert(1, ["id", *map(_name, self.ids[query][at])])
        if self.columns and isinstance(self.neighbours, dict):
            names = [name for name in self.columns if name in self.neighbours][:SHOWN_COLUMNS]
            table += [
                list(map(_brief, [name, *self.neighbours[name][query][at]])) for name in names
            ]
        padded = [[cell.rjust(2 + max(map(len, cells))) for cell in cells] for cells in table]
        is_far = self.far is not None and self.far[query]
        title = f"Query {query}: predicted {_brief(self.predictions[query])}"
        lines = [title + " (unlike the training data)" * bool(is_far)]
        lines += map("".join, zip(*padded, strict=True))
        if (hidden := n_real - SHOWN_NEIGHBOURS) > 0:
            rest = self.shares[query][SHOWN_NEIGHBOURS:].sum()
            lines.append(f"  ... and {hidden:,} more rows, with {rest:.1%} of the vote")
        return "\n".join(lines)


def _name(value: Any) -> str:
    """Return an ID with all its digits."""
    return _brief(value if isinstance(value, np.ndarray) else str(value))


def _brief(value: Any) -> str:
    """Return a value on one short line, without anything that a terminal would obey."""
    if isinstance(value, np.ndarray):
        value = " ".join(map(_brief, value[:SHOWN_LETTERS]))
    elif isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, "auto")
    text = f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
    return brief(text, SHOWN_LETTERS)
