"""The estimators. They keep only parameters, classes and handles to the shards."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial, reduce
from operator import attrgetter
from typing import Any, Self

import dask
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.labels import append_labels
from nearkin._estimators.parameters import check_parameters
from nearkin._types import Array
from nearkin._voting import Weights, neighbours_needed
from nearkin.dask import graph, shards
from nearkin.dask.graph import Block, Output


@dataclass(eq=False, repr=False)
class Sharded(BaseEstimator):
    """The parameters of a shard's local model, and the search over all shards."""

    n_neighbors: int = 5
    _: KW_ONLY
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    recall: float = 0.95

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows, sorted by distance and then by row.

        Parameters
        ----------
        X : Dask array or array-like of shape (n_queries, n_features), default=None
            The queries. With None, each training row asks for the others.
        n_neighbors : int, default=None
            How many to find; by default the estimator's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances, indices : arrays of shape (n_queries, n_neighbors)
            Lazy Dask arrays if `X` is a Dask collection or None, and NumPy arrays otherwise.
        """
        k = self._checked_k(X, n_neighbors)
        indices = Output(attrgetter("rows"), (k,), np.intp)
        if not return_distance:
            return self._answer(X, k, indices)[0]
        return tuple(self._answer(X, k, Output(attrgetter("distances"), (k,), float), indices))

    def _fit(self, X: Any, y: Any) -> Self:
        check_parameters(self.get_params(deep=False), type(self).__name__)
        if self.metric == "precomputed":
            raise ValueError("nearkin.dask cannot shard precomputed distances: pass the rows.")
        rows = graph.as_dask_array(X, "X", graph.rows_per_shard)
        blocks = graph.row_blocks(rows)
        self._shards: list[Block] = []
        targets, encode = self._learn_targets(y, tuple(block.n_rows for block in blocks))
        options = {field.name: getattr(self, field.name) for field in fields(Sharded)}
        build = dask.delayed(partial(shards.build_shard, options, encode))
        built, first_row = [], 0
        for (task, n_rows), target in zip(blocks, targets, strict=True):
            built.append(Block(build(first_row, task, target), n_rows))
            first_row += n_rows
        self._shards = graph.keep_on_workers(built)
        self._columns = list(getattr(X, "columns", ()))
        self.n_samples_fit_, self.n_features_in_ = map(int, rows.shape)
        return self

    def _learn_targets(self, y: Any, lengths: tuple[int, ...]) -> tuple[list[Any], Any]:
        """Return each shard's delayed targets, and the function that prepares them."""
        return [None] * len(lengths), None

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "_shards", None))

    def _available(self, X: Any) -> int:
        check_is_fitted(self)
        return self.n_samples_fit_ - (X is None)

    def _checked_k(self, X: Any, k: int | None) -> int:
        k, available = self.n_neighbors if k is None else k, self._available(X)
        check_parameters({"n_neighbors": k}, type(self).__name__)
        if k is None or k > available:
            raise ValueError(f"Expected n_neighbors from 1 to {available}, but n_neighbors = {k}.")
        return int(k)

    def _query_blocks(self, X: Any) -> list[Block]:
        queries = graph.as_dask_array(X, "X", graph.rows_per_query_block)
        if queries.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {queries.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if self._columns and list(getattr(X, "columns", self._columns)) != self._columns:
            raise ValueError(f"X must have the columns seen in fit, in order: {self._columns}.")
        return graph.row_blocks(queries)

    def _answer(self, X: Any, k: int, *outputs: Output) -> list[Any]:
        found = graph.search(self._shards, None if X is None else self._query_blocks(X), k)
        arrays = [graph.assemble(found, output) for output in outputs]
        if X is None or dask.is_dask_collection(X):
            return arrays
        return list(graph.current_client().compute(arrays, sync=True))


class NearestNeighbors(Sharded):
    """Find the k nearest rows of a Dask array.

    Takes the parameters of :class:`nearkin.NearestNeighbors`, except `radius`. `n_jobs` counts
    the threads of one task.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build a shard on the workers from each row chunk of `X`.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        return self._fit(X, None)


@dataclass(eq=False, repr=False, kw_only=True)
class Polled(Sharded):
    """Predicts from the targets of the neighbours."""

    weights: Weights = "uniform"
    temperature: float = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Build a shard on the workers from each row chunk of `X` and its targets.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
        y : Dask array or array-like of shape (n_samples,) or (n_samples, n_outputs)
            Its chunks need not match those of `X`.

        Returns
        -------
        self
        """
        return self._fit(X, y)

    def predict(self, X: Any) -> Any:
        """Predict the target of each query.

        Parameters
        ----------
        X : Dask array or array-like of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.

        Returns
        -------
        array of shape (n_queries,) or (n_queries, n_outputs)
            A lazy Dask array if `X` is a Dask collection or None, and a NumPy array otherwise.
        """
        return self._count(X, lambda poll: [self._prediction(poll)])[0]

    def _prediction(self, poll: shards.Poll) -> Output:
        raise NotImplementedError

    def _count(self, X: Any, outputs: Callable[[shards.Poll], list[Output]]) -> list[Any]:
        poll = shards.Poll(self._checked_k(X, None), self.weights, self.temperature)
        wanted = neighbours_needed(poll.k, self.weights, self._available(X))
        return self._answer(X, wanted, *outputs(poll))

    def _target_tasks(self, y: Any, lengths: tuple[int, ...]) -> list[Any]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but y is None.")
        targets = graph.as_dask_array(y, "y", graph.rows_per_shard)
        if len(targets) != sum(lengths):
            raise ValueError(f"X has {sum(lengths)} rows, but y has {len(targets)}.")
        self._target_shape: tuple[int, ...] = targets.shape[1:]
        return [block.task for block in graph.row_blocks(targets.rechunk({0: lengths}))]


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsClassifier(ClassifierMixin, Polled):
    """Predict the label that wins a vote among the k nearest rows of a Dask array.

    Takes the parameters of :class:`nearkin.KNeighborsClassifier`, except `class_weight`.
    """

    tie_break: str = "smallest"

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, in the order of `classes_`.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        array of shape (n_queries, n_classes), or a list with one for each output
        """
        shares = self._count(X, self._shares)
        return shares if self.outputs_2d_ else shares[0]

    def _learn_targets(self, y: Any, lengths: tuple[int, ...]) -> tuple[list[Any], Any]:
        tasks = self._target_tasks(y, lengths)
        listing = [dask.delayed(shards.classes_in)(task) for task in tasks]
        self._labels = reduce(append_labels, graph.current_client().compute(listing, sync=True))
        self.classes_, self.outputs_2d_ = self._labels.classes, self._labels.codes.ndim == 2
        return tasks, partial(shards.label_codes, self.classes_)

    def _prediction(self, poll: shards.Poll) -> Output:
        vote = partial(shards.winning_labels, poll, self.classes_, self.tie_break)
        no_rows: Array = self._labels.of(np.empty(0, np.intp))
        return Output(vote, no_rows.shape[1:], no_rows.dtype)

    def _shares(self, poll: shards.Poll) -> list[Output]:
        return [
            Output(partial(shards.label_shares, poll, self.classes_, at), (len(classes),), float)
            for at, (classes, _) in enumerate(self._labels.outputs())
        ]


class KNeighborsRegressor(RegressorMixin, Polled):
    """Predict the mean target of the k nearest rows of a Dask array.

    Takes the parameters of :class:`nearkin.KNeighborsRegressor`.
    """

    def _learn_targets(self, y: Any, lengths: tuple[int, ...]) -> tuple[list[Any], Any]:
        return self._target_tasks(y, lengths), shards.target_numbers

    def _prediction(self, poll: shards.Poll) -> Output:
        return Output(partial(shards.mean_target, poll), self._target_shape, float)
