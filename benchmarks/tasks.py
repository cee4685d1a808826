"""What a library is asked to do with some data, and how its answer is judged."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import oracle
from benchmarks.datasets import Data
from benchmarks.peers import Entrant

#: Takes queries; returns their answers, or a tuple that ends with the part to judge.
Answer = Callable[[Any], Any]


class Task(NamedTuple):
    """`fit` takes the entrant, the data, k and the workload's options."""

    fit: Callable[..., Answer]
    check: Callable[..., oracle.Judge]
    counts_fit: bool = True


def _search(entrant: Entrant, data: Data, k: int, **options: Any) -> Answer:
    return entrant.fit(entrant, data.rows, k, **options)


def _allowed(entrant: Entrant, data: Data, k: int, **options: Any) -> Answer:
    """Both get the mask with the queries. A peer searches a copy of the allowed rows."""
    if entrant.library == "nearkin":
        return partial(_search(entrant, data, k, **options), allowed=data.labels)

    def search(queries: Any) -> Any:
        numbers = np.flatnonzero(data.labels)
        return numbers[entrant.fit(entrant, data.rows[numbers], k, **options)(queries)[-1]]

    return search


def _row_by_row(entrant: Entrant, data: Data, k: int) -> Answer:
    search = _search(entrant, data, k)
    search(data.queries[:1])
    return lambda queries: np.vstack([search(query[None])[-1] for query in queries])


def _point_by_point(entrant: Entrant, data: Data, k: int) -> Answer:
    """SciPy would start threads for every call, so here it gets one worker."""
    search = _search(entrant, data, k)
    if entrant.library == "SciPy":
        search = partial(search, workers=1)
    for query in data.queries[:3]:
        search(query[None])
    return lambda queries: np.vstack([search(query[None])[-1] for query in queries])


def _classifier(entrant: Entrant, data: Data, k: int) -> Any:
    return entrant.load().KNeighborsClassifier(k, **entrant.settings).fit(data.rows, data.labels)


def _predict(entrant: Entrant, data: Data, k: int) -> Answer:
    return _classifier(entrant, data, k).predict


def _predict_proba(entrant: Entrant, data: Data, k: int) -> Answer:
    return _classifier(entrant, data, k).predict_proba


def _radius(entrant: Entrant, data: Data, k: int, radius: float) -> Answer:
    model = entrant.load().NearestNeighbors(radius=radius, **entrant.settings)
    return model.fit(data.rows).radius_neighbors


def _graph(entrant: Entrant, data: Data, k: int) -> Answer:
    model = entrant.load().NearestNeighbors(n_neighbors=k, **entrant.settings)
    return lambda rows: model.fit(rows).kneighbors_graph(mode="distance")


def _outliers(entrant: Entrant, data: Data, k: int) -> Answer:
    model = entrant.load().LocalOutlierFactor(k, **entrant.settings)
    return lambda rows: model.fit(rows).negative_outlier_factor_


def _impute(entrant: Entrant, data: Data, k: int) -> Answer:
    if entrant.library == "scikit-learn":
        entrant = entrant._replace(module="sklearn.impute")
    return entrant.load().KNNImputer(n_neighbors=k).fit(data.rows).transform


SEARCH = Task(_search, oracle.check_nearest)
ALLOWED = Task(_allowed, oracle.check_allowed, counts_fit=False)
ROW_BY_ROW = Task(_row_by_row, oracle.check_nearest, counts_fit=False)
POINT_BY_POINT = Task(_point_by_point, oracle.check_nearest, counts_fit=False)
PREDICT = Task(_predict, oracle.check_labels)
PREDICT_PROBA = Task(_predict_proba, oracle.check_shares)
RADIUS = Task(_radius, oracle.check_radius)
GRAPH = Task(_graph, oracle.check_graph)
OUTLIERS = Task(_outliers, oracle.check_outlier_factors)
IMPUTE = Task(_impute, oracle.check_imputed)
