"""What any fitted model can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from nearkin._model.ballots import Ballots
from nearkin._model.explanation import Explanation
from nearkin._model.filters import make_filter, row_numbers
from nearkin._model.metadata import with_rows_added, with_rows_removed
from nearkin._model.references import ReferenceSet
from nearkin._model.targets import Classes, Targets
from nearkin._model.votes import Vote
from nearkin._model.weights import split_by_query
from nearkin._search import Filter
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

if TYPE_CHECKING:
    from nearkin._tables import Schema

#: Ballots counted at a time, at about 80 bytes each: memory against the cost of starting a search.
BATCH_BALLOTS = 1 << 19
#: The first batch of a radius vote, which shows how many rows a radius holds, and how much larger
#: each batch may be than all before it: more searches against a surprise in memory.
FIRST_RADIUS_BATCH, RADIUS_BATCH_GROWTH = 16, 64
EVERY_QUERY = slice(None)

#: Turns a model and the ballots of some queries into arrays that each have an entry per query.
Reader: TypeAlias = Callable[[Any, Ballots], list[Array]]


class Queries(NamedTuple):
    """The cells of the queries, or None for the training rows; and a filter on training rows."""

    cells: Matrix | None
    n_queries: int
    where: Filter | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """Training rows, the reference set made from them, and a way to vote.

    A method's `X` holds the queries, as a table or a matrix. None stands for the training rows,
    each of which is then left out of its own neighbours. Its `filters` are the keywords of
    `make_filter`.

    *Cells* are rows as numbers in their original units, and *points* are rows as they are searched.
    """

    references: ReferenceSet
    vote: Vote
    #: The targets and sample weights of all training rows, whether or not they vote.
    targets: Targets | None = None
    sample_weights: FloatArray | None = None
    class_weight: Any = None
    n_jobs: int | None = None
    #: What the file that the model was loaded from held beside it.
    metadata: dict[str, Any] = field(default_factory=dict)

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

    @property
    def n_rows(self) -> int:
        return int(self.cells.shape[0])

    @property
    def n_searchable(self) -> int:
        """How many rows a search can return. Tuning may have merged the duplicates."""
        return len(self.references.searcher)

    @property
    def classes(self) -> list[Array] | None:
        """The sorted labels of each output; None unless the model classifies."""
        return self.targets.classes if isinstance(self.targets, Classes) else None

    def with_k(self, k: int) -> Self:
        """Return the same model with another number of neighbours."""
        return replace(self, vote=self.vote._replace(k=k))

    def with_duplicates_apart(self) -> Self:
        """Return the same model, in which each of several identical rows is found and votes."""
        return self

    def y(self, rows: Any = EVERY_QUERY) -> Array:
        """Return the targets of some or all training rows; no columns if the model has none."""
        if self.targets is None:
            return np.empty((self.n_rows, 0))[rows]
        return self.targets.as_y(self.targets.values[rows])

    def training_rows(self, rows: Any = None) -> Any:
        """Return some or all training rows in original units: an Arrow table, or a matrix."""
        return self.schema.restore(self.cells if rows is None else self._cells_of(np.ravel(rows)))

    def embed(self, X: Any) -> Matrix:
        """Return the points of `X`."""
        return self._points(self.cells if X is None else self._read(X))

    def nearest(self, X: Any, k: int | None = None, **filters: Any) -> Neighbours:
        """Return the `k` nearest training rows, by default as many as vote; or (infinity, -1)."""
        model, queries = self._queries(X, filters)
        k = self._checked_k(self.vote.k if k is None else k, queries, self.n_searchable)
        points, where = model._batch(queries, EVERY_QUERY)
        distances, rows = model.references.searcher.nearest(points, k, self.n_jobs, where=where)
        return Neighbours(distances, model._training_row_numbers(rows))

    def within(
        self, X: Any, radius: Any, sort: bool, distances: bool = True, **filters: Any
    ) -> Neighbourhoods:
        """Return the training rows within `radius`: in order, or with `sort` nearest first."""
        model, queries = self._queries(X, filters)
        points, where = model._batch(queries, EVERY_QUERY)
        found = model.references.searcher.within(
            points, radius, self.n_jobs, sort=sort, where=where, distances=distances
        )
        return found._replace(rows=model._training_row_numbers(found.rows))

    def predict(self, X: Any, **filters: Any) -> Array:
        """Return the predictions, shaped like y."""
        return self.count(X, lambda model, ballots: [model.decide(ballots)], filters)[0]

    def probabilities(self, X: Any, **filters: Any) -> Any:
        """Return (query, class), or a list with one for each output."""
        return one_or_list(self.count(X, type(self)._probabilities, filters))

    def explain(self, X: Any, *, probabilities: bool = False, **filters: Any) -> Explanation:
        """Return the predictions with their neighbours, and if asked with their probabilities."""
        model, queries = self._queries(X, filters)
        return model._explain(queries, type(self)._probabilities if probabilities else None)

    def extended(self, X: Any, targets: Any = None, weights: FloatArray | None = None) -> Self:
        """Return the model that has these rows, targets and sample weights after its own."""
        n_new = 0 if targets is None else len(targets.values)
        if self.targets is not None:
            if (new := targets.values.shape[1]) != (old := self.targets.values.shape[1]):
                raise ValueError(f"y has {new} outputs, but earlier rows had {old}.")
            targets = self.targets.extended(targets)
        if weights is not None or self.sample_weights is not None:
            parts = (self.sample_weights, self.n_rows), (weights, n_new)
            weights = np.concatenate([np.ones(n) if given is None else given for given, n in parts])
        model = replace(self, targets=targets, sample_weights=weights)._with_rows_added(X)
        return replace(model, metadata=with_rows_added(self.metadata, self.n_rows, model.n_rows))

    def without(self, rows: Any) -> Self:
        """Return the model that lacks some rows: a mask, or their numbers. Later rows move up."""
        rows = np.unique(row_numbers(rows, self.n_rows, "rows"))
        if len(rows) == self.n_rows:
            raise ValueError("Cannot remove every training row.")
        if not len(rows):
            return self
        targets = None if self.targets is None else self.targets.without(rows)
        weights = None if self.sample_weights is None else np.delete(self.sample_weights, rows)
        model = replace(self, targets=targets, sample_weights=weights)._with_rows_removed(rows)
        return replace(model, metadata=with_rows_removed(self.metadata, self.n_rows, rows))

    def decide(self, ballots: Ballots) -> Array:
        """Return the prediction that each query's ballots make."""
        return self._voter_targets.predict(ballots, self.vote.tie_break)

    def count(self, X: Any, read: Reader, filters: dict[str, Any]) -> list[Array]:
        """Return the arrays that `read` makes of the ballots, a batch of queries at a time."""
        model, queries = self._queries(X, filters)
        return model._count(queries, read, sort=False)

    def _queries(self, X: Any, filters: dict[str, Any]) -> tuple[Self, Queries]:
        """Return the model that can apply the filters, and the queries."""
        cells = None if X is None else self._read(X)
        count = self.n_rows if cells is None else cells.shape[0]
        where = make_filter(count, self.n_rows, **filters) if filters else None
        return self if where is None else self._under(where), Queries(cells, count, where)

    def _count(self, queries: Queries, read: Reader, *, sort: bool) -> list[Array]:
        results: list[Array] = []
        for batch, ballots in self._batches(queries, sort):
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

    def _batches(self, queries: Queries, sort: bool) -> Iterator[tuple[Any, Ballots]]:
        """Yield some of the queries, as an index, with their ballots, until all have voted."""

        def ballots(batch: Any) -> Ballots:
            points, where = self._batch(queries, batch)
            return self.references.ballots(points, self.vote, where, self.n_jobs, sort)

        n_queries, most_voters = queries.n_queries, self.references.voting[1]
        if self.vote.radius is None:
            most_voters = self._checked_k(self.vote.k, queries, most_voters)
        size = max(1, BATCH_BALLOTS // most_voters)
        if n_queries <= size:
            yield EVERY_QUERY, ballots(EVERY_QUERY)
        elif self.vote.radius is None:
            for start in range(0, n_queries, size):
                yield (batch := slice(start, start + size)), ballots(batch)
        else:
            # In a random order, the ballots of the queries so far tell how many the next will get.
            order = np.random.default_rng(0).permutation(n_queries)
            size, done, n_ballots = max(size, FIRST_RADIUS_BATCH), 0, 1
            while done < n_queries:
                rows = np.sort(order[done : done + size])
                yield rows, (cast := ballots(rows))
                done, n_ballots = done + len(rows), n_ballots + len(cast.rows)
                size = max(1, min(BATCH_BALLOTS * done // n_ballots, RADIUS_BATCH_GROWTH * done))

    def _checked_k(self, k: Any, queries: Queries, n_rows: int) -> int:
        """Return `k`, if each query can have that many neighbours among `n_rows`."""
        if k is None or k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        if not isinstance(k, (int, Integral)):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if int(k) > n_rows - (self._most_left_out() if queries.cells is None else 0):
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
            rows, real = map(self._training_row_numbers, (ballots.rows, ballots.real_rows))
            columns = rows, ballots.distances, self.y(real), ballots.shares()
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
    def _voter_targets(self) -> Any:
        return self.references.targets

    def _cells_of(self, rows: IntArray) -> Matrix:
        return self.cells[rows]

    def _under(self, where: Filter) -> Self:
        """Return a model of the same rows, none of whose reference rows `where` splits."""
        return self

    @abstractmethod
    def _read(self, X: Any) -> Matrix:
        """Return the cells of some queries."""

    @abstractmethod
    def _points(self, cells: Matrix) -> Matrix:
        """Return the points of some cells."""

    @abstractmethod
    def _training_row_numbers(self, references: IntArray) -> IntArray:
        """Return the training rows that some rows of the reference set stand for."""

    @abstractmethod
    def _batch(self, queries: Queries, batch: Any) -> tuple[Matrix | None, Filter | None]:
        """Return the points of some of the queries, and their filter on the reference rows."""

    @abstractmethod
    def _with_rows_added(self, X: Any) -> Self:
        """Bring the rows and the reference set up to date with the targets and sample weights."""

    @abstractmethod
    def _with_rows_removed(self, rows: IntArray) -> Self:
        """Likewise, for rows that are sorted and distinct."""

    @abstractmethod
    def _most_left_out(self) -> int:
        """Return the most reference rows that are barred for one training row."""

    @abstractmethod
    def _probabilities(self, ballots: Ballots) -> list[FloatArray]:
        """Return (query, class) for each output."""


def one_or_list(outputs: list[Any]) -> Any:
    """Return the only output by itself, or several as a list, as scikit-learn does."""
    return outputs[0] if len(outputs) == 1 else outputs
