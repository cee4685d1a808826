"""What any fitted model can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from nearkin._model.explanation import Explanation
from nearkin._model.filters import make_filter
from nearkin._model.origin import Origin
from nearkin._model.references import ReferenceSet, Search
from nearkin._model.table.ids import Ids
from nearkin._model.table.rows import Rows
from nearkin._model.table.targets import Classes
from nearkin._model.voting.ballots import Ballots
from nearkin._model.voting.votes import Vote
from nearkin._model.voting.weights import split_by_query
from nearkin._search import Filter
from nearkin._search.results import padded_with_nearest, starts_of
from nearkin._search.threads import spans
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours, PicklesFields

if TYPE_CHECKING:
    from nearkin._tables import Schema

#: Ballots counted at a time, at about 80 bytes each: memory against the cost of starting a search.
BATCH_BALLOTS = 1 << 19
#: The first batch of a radius vote, which shows how many rows a radius holds, and how much larger
#: each batch may be than all before it: more searches against a surprise in memory.
FIRST_RADIUS_BATCH, RADIUS_BATCH_GROWTH = 16, 64
EVERY_QUERY = slice(None)

#: Turns a model and the ballots of some queries into arrays that each have an entry per query.
type Reader = Callable[[Any, Ballots], list[Array]]


class Queries(NamedTuple):
    """The cells of the queries, or None for the training rows; and a filter on training rows."""

    cells: Matrix | None
    n_queries: int
    where: Filter | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(PicklesFields, ABC):
    """A reference set, which holds the training rows, and a way to vote.

    A method's `X` holds the queries, as a table or a matrix. None stands for the training rows,
    each of which is then left out of its own neighbours. Its `filters` are the keywords of
    `make_filter`.

    *Cells* are rows as numbers in their original units, and *points* are rows as they are searched.
    Methods take and return rows by position.
    """

    references: ReferenceSet
    vote: Vote
    n_jobs: int | None = None
    origin: Origin = field(default_factory=Origin)

    if TYPE_CHECKING:  # Each kind of model stores these or works them out.

        @property
        def schema(self) -> "Schema":
            """The columns that the model uses."""

        @property
        def cells(self) -> Matrix:
            """All training rows."""

        @property
        def column_weights(self) -> dict[str, float]:
            """Each used column's share of the distance."""

        @property
        def params(self) -> dict[str, Any]:
            """The settings in use, under the names of the estimators' parameters."""

    def __getstate__(self) -> dict[str, Any]:
        return PicklesFields.__getstate__(self.compacted())

    @property
    def rows(self) -> Rows:
        return self.references.rows

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def n_searchable(self) -> int:
        """How many rows `nearest` can return."""
        return self.n_rows

    @property
    def classes(self) -> list[Array] | None:
        """The sorted labels of each output; None unless the model classifies."""
        targets = self.rows.targets
        return targets.classes if isinstance(targets, Classes) else None

    @property
    def n_outputs(self) -> int:
        """How many values the model predicts for a row."""
        return 0 if self.rows.targets is None else self.rows.targets.values.shape[1]

    @property
    def target_names(self) -> list[str]:
        """The names of what the model predicts."""
        numbered = [f"target{number + 1}" for number in range(self.n_outputs)]
        return list(self.origin.targets or (["target"] if self.n_outputs == 1 else numbered))

    @cached_property
    def ids(self) -> Array | None:
        """Each row's ID, if they have any."""
        if self.rows.ids is None:
            return None
        ids = self.rows.ids.shown(self.rows.slots()).view()
        ids.flags.writeable = False
        return ids

    def with_rows(self, rows: Rows) -> Self:
        """Return the same model, whose rows have other IDs or numbers."""
        return replace(self, references=replace(self.references, rows=rows))

    def with_k(self, k: int) -> Self:
        """Return the same model with another number of neighbours."""
        return replace(self, vote=self.vote._replace(k=k))

    def with_duplicates_apart(self) -> Self:
        """Return the same model, in which each of several identical rows is found and votes."""
        return replace(self, references=self.references.apart())

    def y(self, rows: Any = None) -> Array:
        """Return the targets of some or all training rows; no columns if the model has none."""
        targets = self.rows.targets
        slots = self.rows.slots(None if rows is None else self._as_numpy_would(rows))
        if targets is None:
            return np.empty((self.rows.n_slots, 0))[slots]
        return targets.as_y(np.array(targets.values[slots]))

    def training_rows(self, rows: Any = None) -> Any:
        """Return some or all training rows in original units: an Arrow table, or a matrix."""
        if rows is None:
            return self.schema.restore(self.cells)
        return self.schema.restore(self.cells_of(self._as_numpy_would(np.ravel(rows))))

    def _as_numpy_would(self, index: Any) -> IntArray:
        """Return the positions that an index picks from an array with an entry for each row."""
        are_numbers = isinstance(index, np.ndarray) and index.dtype == np.intp and index.size
        if are_numbers and 0 <= index.min() <= index.max() < self.n_rows:
            return index
        return np.arange(self.n_rows)[index]

    def embed(self, X: Any) -> Matrix:
        """Return the points of `X`."""
        return self._points(self.cells if X is None else self._read(X))

    def nearest(self, X: Any, k: int | None = None, **filters: Any) -> Neighbours:
        """Return the `k` nearest training rows, by default as many as vote; or (infinity, -1)."""
        queries = self._queries(X, filters)
        k = self._checked_k(self.vote.k if k is None else k, queries, self.n_searchable)
        return self._nearest(self._search(queries, EVERY_QUERY), k)

    def predict(self, X: Any, **filters: Any) -> Array:
        """Return the predictions, shaped like y."""
        return self.count(X, lambda model, ballots: [model.decide(ballots)], filters)[0]

    def probabilities(self, X: Any, **filters: Any) -> Any:
        """Return (query, class), or a list with one for each output."""
        return one_or_list(self.count(X, type(self)._probabilities, filters))

    def explain(self, X: Any, *, probabilities: bool = False, **filters: Any) -> Explanation:
        """Return the predictions with their neighbours, and if asked with their probabilities."""
        uncertainty = type(self)._probabilities if probabilities else None
        return self._explain(self._queries(X, filters), uncertainty)

    def named(self, why: Explanation) -> Explanation:
        """Return an explanation with its neighbours' IDs, if the rows have any."""
        ids = self.rows.ids
        rows = why.indices
        if ids is None:
            return why
        if self.vote.radius is None:
            return replace(why, ids=ids.shown(self.rows.slots(padded_with_nearest(rows))))
        each = ids.shown(self.rows.slots(np.concatenate(rows)))
        return replace(why, ids=split_by_query(each, starts_of(np.array([*map(len, rows)]))))

    def positions_of(self, ids: Ids) -> tuple[IntArray, IntArray]:
        """Return each pair of a place among `ids` and the position of a row that has that ID."""
        if self.rows.ids is None:
            raise ValueError("The model's rows have no IDs: pass ids to fit first.")
        places, slots = self.rows.with_ids(ids)
        return places, self.rows.positions(slots)

    @abstractmethod
    def extended(self, X: Any, more: Rows) -> Self:
        """Return the model that has these rows after its own, whatever their IDs.

        `more` holds what they have besides cells.
        """

    def replacing(self, X: Any, more: Rows) -> Self:
        """Return the model `extended` by these rows, less those that had their IDs before."""
        if more.ids is None:
            return self.extended(X, more)
        _, outdated = self.positions_of(more.ids)
        return self.extended(X, more).without(outdated)

    def without(self, positions: IntArray) -> Self:
        """Return the model that lacks some rows. Later rows move up."""
        positions = np.unique(positions)
        if len(positions) == self.n_rows:
            raise ValueError("Cannot remove every training row.")
        if not len(positions):
            return self
        model = self._without(positions)
        return model.compacted() if model.rows.is_hollow else model

    def compacted(self) -> Self:
        """Return the same model, holding nothing of any removed row.

        The searcher is the exception: it drops them when its rows are read, as saving does.
        """
        if not self.rows.removed.n_removed:
            return self
        return replace(self, references=self.references.compacted())

    def decide(self, ballots: Ballots) -> Array:
        """Return the prediction that each query's ballots make."""
        return self._targets.predict(ballots, self.vote.tie_break)

    def count(self, X: Any, read: Reader, filters: dict[str, Any]) -> list[Array]:
        """Return the arrays that `read` makes of the ballots, a batch of queries at a time."""
        return self._count(self._queries(X, filters), read, sort=False)

    def _queries(self, X: Any, filters: dict[str, Any]) -> Queries:
        cells = None if X is None else self._read(X)
        count = self.n_rows if cells is None else cells.shape[0]
        where = make_filter(count, self.n_rows, **filters) if filters else None
        return Queries(cells, count, where)

    def _search(self, queries: Queries, batch: Any) -> Search:
        """Return the search for some of the queries."""
        cells, n_queries, where = queries
        if batch is not EVERY_QUERY:
            cells = None if cells is None else cells[batch]
            where = where and where.take(batch)
        if cells is not None:
            return Search(self._points(cells), where, self.n_jobs)
        own = np.arange(n_queries)[batch]
        return Search(self._points(self.cells_of(own)), where, self.n_jobs, own)

    def _count(self, queries: Queries, read: Reader, *, sort: bool) -> list[Array]:
        results: list[Array] = []
        n_ballots: list[int] = []
        for batch in self._batches(queries, n_ballots):
            ballots = self._ballots(queries, batch, sort)
            n_ballots.append(len(ballots.rows))
            if queries.where is not None and self.vote.radius is None:
                barred = ballots.rows[ballots.starts[:-1]] < 0
                if barred.any():
                    query = np.arange(queries.n_queries)[batch][barred.argmax()]
                    raise ValueError(f"The filter leaves query {query} no row to predict from.")
            parts = read(self, ballots)
            if batch is EVERY_QUERY:
                return parts
            shapes = ((queries.n_queries, *part.shape[1:]) for part in parts)
            results = results or [np.empty(s, p.dtype) for s, p in zip(shapes, parts, strict=True)]
            for result, part in zip(results, parts, strict=True):
                result[batch] = part
        return results

    def _batches(self, queries: Queries, n_ballots: list[int]) -> Iterator[Any]:
        """Yield some of the queries, as an index, until all have voted.

        The caller adds to `n_ballots` the number that each batch has cast.
        """
        n_queries = queries.n_queries
        most_voters = self.references.n_voters
        if self.vote.radius is None:
            most_voters = self._checked_k(self.vote.k, queries, most_voters)
        size = max(1, BATCH_BALLOTS // most_voters)
        if n_queries <= size:
            yield EVERY_QUERY
        elif self.vote.radius is None:
            yield from spans(n_queries, size)
        else:
            # In a random order, the ballots of the queries so far tell how many the next will get.
            order = np.random.default_rng(0).permutation(n_queries)
            size = max(size, FIRST_RADIUS_BATCH)
            done = 0
            while done < n_queries:
                yield np.sort(order[done : done + size])
                done += size
                fitting = BATCH_BALLOTS * done // (1 + sum(n_ballots))
                size = max(1, min(fitting, RADIUS_BATCH_GROWTH * done))

    def _ballots(self, queries: Queries, batch: Any, sort: bool) -> Ballots:
        return self.references.ballots(self._search(queries, batch), self.vote, sort)

    def _checked_k(self, k: Any, queries: Queries, n_rows: int) -> int:
        """Return `k`, if each query can have that many neighbours among `n_rows`."""
        if k is None or k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if not isinstance(k, (int, Integral)):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if int(k) > n_rows - (self.references.most_left_out() if queries.cells is None else 0):
            note = " (rows that have no vote of their own do not count)" * (n_rows < self.n_rows)
            raise ValueError(
                f"Expected n_neighbors {'<' if queries.cells is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_rows}, "
                f"n_samples = {queries.n_queries}{note}"
            )
        return int(k)

    def _explain(self, queries: Queries, uncertainty: Reader | None) -> Explanation:
        """`uncertainty` reads a classifier's probabilities, or a regression's intervals."""

        def read(_: Any, ballots: Ballots) -> list[Array]:
            rows = self.rows.positions(ballots.rows)
            targets = self._targets.as_y(self._targets.values[ballots.real_rows])
            columns = rows, ballots.distances, targets, ballots.shares()
            by_query = [self._by_query(column, ballots) for column in columns]
            return [
                self.decide(ballots),
                *by_query,
                *(uncertainty(self, ballots) if uncertainty else ()),
            ]

        predictions, rows, distances, targets, shares, *rest = self._count(queries, read, sort=True)
        extra = {"proba" if self.classes else "interval": one_or_list(rest)} if rest else {}
        return Explanation(predictions, rows, distances, targets, shares, **extra)

    def _by_query(self, values: Array, ballots: Ballots) -> Array:
        """Group one value per ballot by query."""
        if self.vote.radius is not None:
            return split_by_query(values, ballots.starts)
        return values.reshape(ballots.n_queries, -1, *values.shape[1:])

    @property
    def _targets(self) -> Any:
        """The targets by slot, which is how a ballot names its row."""
        return self.rows.targets

    def _without(self, positions: IntArray) -> Self:
        """Remove the rows at positions that are sorted and distinct."""
        return replace(self, references=self.references.without(positions))

    @abstractmethod
    def cells_of(self, positions: IntArray) -> Matrix:
        """Return the cells of some training rows."""

    @abstractmethod
    def _read(self, X: Any) -> Matrix:
        """Return the cells of some queries."""

    @abstractmethod
    def _points(self, cells: Matrix) -> Matrix:
        """Return the points of some cells."""

    @abstractmethod
    def _nearest(self, search: Search, k: int) -> Neighbours:
        """Return the `k` nearest of the rows that can be found."""

    @abstractmethod
    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        """Return (query, class) for each output."""


def one_or_list(outputs: list[Any]) -> Any:
    """Return the only output by itself, or several as a list, as scikit-learn does."""
    return outputs[0] if len(outputs) == 1 else outputs
