"""The estimators. They keep only parameters, classes and handles to the shards."""

from dataclasses import KW_ONLY, dataclass, fields
from functools import partial, reduce
from operator import attrgetter
from typing import Any, Self

import dask
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.declaration import estimator
from nearkin._estimators.parameters import check_parameters
from nearkin._model import Classes, Numbers, Vote, Weights
from nearkin._model.model import one_or_list
from nearkin.dask import graph, shards
from nearkin.dask.graph import Block, Output


@dataclass(eq=False, repr=False)
class Sharded(BaseEstimator):
    """The parameters of a shard's local model, and the search over all shards.

    Parameters
    ----------
    n_jobs : int, default=None
        The threads of one task. None follows the worker's limit, which is usually one.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    """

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
        targets, kind = self._target_blocks(y, tuple(block.n_rows for block in blocks))
        options = {field.name: getattr(self, field.name) for field in fields(Sharded)}
        build = dask.delayed(partial(shards.build_shard, options, kind))
        built = []
        first_row = 0
        for (task, n_rows), target in zip(blocks, targets, strict=True):
            built.append(Block(build(first_row, task, target), n_rows))
            first_row += n_rows
        self._shards = graph.keep_on_workers(built)
        self._kind = kind
        self._columns = list(getattr(X, "columns", ()))
        self.n_samples_fit_, self.n_features_in_ = map(int, rows.shape)
        return self

    def _target_blocks(self, y: Any, lengths: tuple[int, ...]) -> tuple[list[Any], Any]:
        """Return each shard's delayed targets, and their kind: `Targets` that have no rows."""
        return [None] * len(lengths), None

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "_shards", None))

    def _available(self, X: Any) -> int:
        check_is_fitted(self)
        return self.n_samples_fit_ - (X is None)

    def _checked_k(self, X: Any, k: int | None) -> int:
        k = self.n_neighbors if k is None else k
        available = self._available(X)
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


@estimator
class NearestNeighbors(Sharded):
    """Find the k nearest rows of a Dask array.

    Examples
    --------
    >>> from nearkin.dask import NearestNeighbors
    >>> NearestNeighbors(2).fit([[0], [3], [4]]).kneighbors([[5]])[1].tolist()
    [[2, 1]]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build a shard on the workers from each row chunk of `X`.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        return self._fit(X, None)


@dataclass(eq=False, repr=False, kw_only=True)
class ShardedSupervised(Sharded):
    """Predicts from the targets of the neighbours."""

    weights: Weights = "uniform"
    temperature: float = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Build a shard on the workers from each row chunk of `X` and its targets.

        Parameters
        ----------
        X : Dask array or data frame of shape (n_samples, n_features)
            The training rows.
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
        return self._count(X, [None])[0]

    def _count(self, X: Any, outputs: list[Any]) -> list[Any]:
        """Return the class shares of each of `outputs`, or for None the predictions."""
        k = self._checked_k(X, None)
        tie_break = getattr(self, "tie_break", "smallest")
        vote = Vote(k, self.weights, temperature=self.temperature, tie_break=tie_break)
        arrays = []
        no_rows = self._kind.as_y(self._kind.values)
        for at in outputs:
            like = no_rows if at is None else np.empty((0, len(self._kind.classes[at])))
            count = partial(shards.count, vote, self._kind, at)
            arrays.append(Output(count, like.shape[1:], like.dtype))
        return self._answer(X, vote.n_needed(self._available(X)), *arrays)

    def _target_blocks(self, y: Any, lengths: tuple[int, ...]) -> tuple[list[Any], Any]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but y is None.")
        targets = graph.as_dask_array(y, "y", graph.rows_per_shard)
        if len(targets) != sum(lengths):
            raise ValueError(f"X has {sum(lengths)} rows, but y has {len(targets)}.")
        tasks = [block.task for block in graph.row_blocks(targets.rechunk({0: lengths}))]
        if not is_classifier(self):
            return tasks, Numbers(np.empty((0, targets.size // len(targets))), targets.ndim == 1)
        listing = [dask.delayed(shards.classes_in)(task) for task in tasks]
        kinds = graph.current_client().compute(listing, sync=True)
        return tasks, reduce(Classes.with_classes_of, kinds)


@estimator
class KNeighborsClassifier(ClassifierMixin, ShardedSupervised):
    """Predict the label that wins a vote among the k nearest rows of a Dask array.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each output
        The labels, sorted.

    Examples
    --------
    >>> from nearkin.dask import KNeighborsClassifier
    >>> KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"]).predict([[8]]).tolist()
    ['high']
    """

    _: KW_ONLY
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
        check_is_fitted(self)
        return one_or_list(self._count(X, list(range(len(self._kind.classes)))))

    @property
    def classes_(self) -> Any:
        return one_or_list(self._kind.classes)

    @property
    def outputs_2d_(self) -> bool:
        return len(self._kind.classes) > 1


@estimator
class KNeighborsRegressor(RegressorMixin, ShardedSupervised):
    """Predict the mean target of the k nearest rows of a Dask array.

    Examples
    --------
    >>> from nearkin.dask import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]]).tolist()
    [15.0]
    """
