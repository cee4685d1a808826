"""Hunt for slow corners: every metric, type of input and estimator, on real data.

Each point changes one thing about a plain Euclidean search, and is timed beside scikit-learn with
the same arguments. The data sets are not those of the search benchmark.
"""

import argparse
import functools
import importlib
import statistics
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.measure import (
    Failed,
    Process,
    Skipped,
    format_seconds,
    hardware,
    measure,
    print_header,
    print_row,
    shared,
)

#: Takes the module that has the estimators, and fits and asks one.
Job = Callable[[Any], Any]

N_QUERIES, MOST_ROWS = 1_000, 20_000
#: A point is a cliff if it takes this many times the median of its sweep.
CLIFF = 10
#: A point is run again, up to five times, until it has had this many seconds.
PATIENCE = 0.3
#: scikit-learn is stopped after this many seconds. Then, or if it refuses, the ratio is infinite.
PEER_LIMIT = 2
METRICS = (
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation", "canberra"),
    *("braycurtis", "hamming", "nan_euclidean"),
)
SET_METRICS = ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule", "hamming")


def _numbers(path: str) -> Any:
    """A table as a hurried user gives it: unscaled, one-hot, and with zeros in its gaps."""
    frame = pd.read_csv(shared(path))
    texts = frame.select_dtypes(exclude="number")
    frame = frame.drop(columns=[name for name in texts if texts[name].nunique() > 30])
    return pd.get_dummies(frame).fillna(0).to_numpy(float)


def _messages() -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    lines = shared("text/sms_spam.tsv").read_text("utf-8").splitlines()
    counts = CountVectorizer(max_features=500).fit_transform(line[4:] for line in lines)
    return counts.toarray().astype(float)


DATA: dict[str, Callable[[], Any]] = {
    "pensions": lambda: _numbers("more/pensions.csv.gz"),
    "texas_housing": lambda: _numbers("more/texas_housing.csv.gz"),
    "young_women": lambda: _numbers("more/young_women.csv.gz"),
    "caravan": lambda: _numbers("more/caravan.csv.gz"),
    "messages": _messages,
    "patches": lambda: datasets.patches(MOST_ROWS, 8).astype(float),
}


def _search(rows: Any, queries: Any, k: int = 10, **options: Any) -> Job:
    return lambda lib: lib.NearestNeighbors(n_neighbors=k, **options).fit(rows).kneighbors(queries)


def _metrics(X: Any, Q: Any) -> Iterator[tuple[str, Job]]:
    for name in METRICS:
        yield name, _search(X, Q, metric=name)
    for p in (1.5, 3):
        yield f"minkowski p={p}", _search(X, Q, p=p)
    variances = X.var(axis=0) + 1e-3
    yield "weighted", _search(X, Q, metric_params={"w": 1 / variances})
    yield "seuclidean", _search(X, Q, metric="seuclidean", metric_params={"V": variances})
    if X.shape[1] < 100:  # scikit-learn takes minutes on more
        inverse = {"VI": np.linalg.pinv(np.cov(X.T))}
        yield "mahalanobis", _search(X, Q, metric="mahalanobis", metric_params=inverse)
    middles = np.median(X, axis=0)
    for name in SET_METRICS:
        yield f"{name} on booleans", _search(middles < X, middles < Q, metric=name)


def _inputs(X: Any, Q: Any) -> Iterator[tuple[str, Job]]:
    import polars as pl

    ranks = [(255 * (each - X.min(0)) / (np.ptp(X, 0) + 1e-9)).clip(0, 255) for each in (X, Q)]
    for dtype in ("float64", "float32", "int64", "int32"):
        yield dtype, _search(X.astype(dtype), Q.astype(dtype))
    for dtype in ("float16", "int16", "uint16", "uint8", "bool"):
        yield dtype, _search(*(each.astype(dtype) for each in ranks))
    forms: dict[str, Callable[[Any], Any]] = {
        "column order": np.asfortranarray,
        "lists": np.ndarray.tolist,
        "objects": lambda rows: rows.astype(object),
        "pandas": pd.DataFrame,
        "pandas, nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
        "pandas, Arrow": lambda rows: pd.DataFrame(rows).astype("double[pyarrow]"),
        "polars": lambda rows: pl.DataFrame(rows, orient="row"),
    }
    for name, form in forms.items():
        yield name, _search(form(X), form(Q))
    for metric in ("euclidean", "manhattan", "cosine"):
        yield f"sparse {metric}", _search(sp.csr_array(X), sp.csr_array(Q), metric=metric)


def _queries(X: Any, Q: Any) -> Iterator[tuple[str, Job]]:
    for k in (1, 10, 100):
        yield f"k={k}", _search(X, Q, k)
    for algorithm in ("brute", "kd_tree", "ball_tree"):
        yield algorithm, _search(X, Q, algorithm=algorithm)
    shifted = Q + np.eye(X.shape[1])[0] * 100 * X.std(axis=0).max()
    for metric in ("euclidean", "manhattan", "cosine"):
        yield f"{metric}, one column shifted", _search(X, shifted, metric=metric)
        yield f"{metric}, unscaled", _search((X - X.mean(0)) / (X.std(0) + 1), Q, metric=metric)
    for metric in ("euclidean", "cosine"):
        yield f"{metric}, zeros", _search(X, 0 * Q, metric=metric)
    yield "jaccard, zeros", _search(X > 0, np.zeros(Q.shape, bool), metric="jaccard")


def _estimators(X: Any, Q: Any) -> Iterator[tuple[str, Job]]:
    from sklearn.neighbors import NearestNeighbors

    random = np.random.default_rng(0)
    y = random.integers(5, size=len(X))
    near = {"radius": np.median(NearestNeighbors().fit(X).kneighbors(Q[:100], 10)[0][:, -1])}
    outliers = near | {"outlier_label": "most_frequent"}

    def job(kind: str, method: str, y: Any = y, **options: Any) -> Job:
        return lambda lib: getattr(getattr(lib, kind)(**options).fit(X, y), method)(Q)

    for method in ("predict", "predict_proba"):
        yield method, job("KNeighborsClassifier", method)
        yield f"{method}, weighted", job("KNeighborsClassifier", method, weights="distance")
        yield f"{method}, names", job("KNeighborsClassifier", method, y.astype(str).astype(object))
        many = random.integers(len(X) // 4, size=len(X))
        yield f"{method}, many classes", job("KNeighborsClassifier", method, many)
        labels = random.integers(2, size=(len(X), 20))
        yield f"{method}, 20 labels", job("KNeighborsClassifier", method, labels)
        yield f"{method} by radius", job("RadiusNeighborsClassifier", method, **outliers)
    yield "regression", job("KNeighborsRegressor", "predict", y / 2)
    yield "regression, 20 outputs", job("KNeighborsRegressor", "predict", labels / 2)
    yield "regression by radius", job("RadiusNeighborsRegressor", "predict", y / 2, **near)
    yield "radius_neighbors", job("NearestNeighbors", "radius_neighbors", **near)
    yield "graph", job("KNeighborsTransformer", "transform")
    yield "graph by radius", job("RadiusNeighborsTransformer", "transform", **near)
    yield "outliers", lambda lib: lib.LocalOutlierFactor().fit_predict(X[: 3 * N_QUERIES])
    gaps = np.where(random.random(X[:N_QUERIES].shape) < 0.05, np.nan, X[:N_QUERIES])
    yield "imputer", lambda lib: _imputer(lib).fit_transform(gaps)


def _imputer(lib: Any) -> Any:
    return getattr(lib, "KNNImputer", importlib.import_module("sklearn.impute").KNNImputer)()


SWEEPS = {"metrics": _metrics, "inputs": _inputs, "queries": _queries, "estimators": _estimators}


@functools.lru_cache(1)
def jobs(data: str, sweep: str) -> dict[str, Job]:
    rows, queries, _ = datasets.split(DATA[data]()[:MOST_ROWS], N_QUERIES)
    return dict(SWEEPS[sweep](rows, queries))


def points(data: str, sweep: str) -> list[str]:
    """Load a sweep's data, and return the names of its points."""
    importlib.import_module("sklearn.neighbors")
    return list(jobs(data, sweep))


def seconds(module: str, data: str, sweep: str, point: str) -> float:
    """Return the best time of one point. nearkin's first run may compile, and does not count."""
    warnings.simplefilter("ignore")
    run = functools.partial(jobs(data, sweep)[point], importlib.import_module(module))
    if module == "nearkin":
        run()
    times = [measure(run).seconds]
    while sum(times) < PATIENCE and len(times) < 5:
        times.append(measure(run).seconds)
    return min(times)


def _run(ours: Process, theirs: Process, data: str, sweep: str, shows_all: bool) -> None:
    """Print the sweep's worst ratio and its slowest point, and any other that misses a target."""
    times, ratios = {}, {}
    for point in points(data, sweep):
        times[point] = ours.call(seconds, "nearkin", data, sweep, point)
        try:
            theirs.call(points, data, sweep)
            given = "sklearn.neighbors", data, sweep, point
            ratios[point] = theirs.call(seconds, *given, timeout=PEER_LIMIT) / times[point]
        except Failed:
            ratios[point] = np.inf
    usual = statistics.median(times.values())
    extremes = min(ratios, key=ratios.__getitem__), max(times, key=times.__getitem__)
    for point, time in times.items():
        is_behind, is_cliff = ratios[point] < 1, time > CLIFF * usual
        if shows_all or is_behind or is_cliff or point in extremes:
            ratio = f"{ratios[point]:.2f}" + " !" * is_behind
            steepness = f"{time / usual:.1f}" + " !" * is_cliff
            print_row([data, sweep, point, format_seconds(time), ratio, steepness])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join([*DATA, *SWEEPS])}")
    parser.add_argument("--all", action="store_true", help="print every point")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*DATA, *SWEEPS}:
        parser.error(f"unknown names {sorted(unknown)}")
    chosen = ([n for n in each if n in arguments.names] or list(each) for each in (DATA, SWEEPS))
    all_data, sweeps = chosen
    print(hardware())
    print_header("Data", "Sweep", "Point", "nearkin", "Ratio", "Times the sweep's median")
    with Process() as ours, Process() as theirs:
        for data in all_data:
            try:
                for sweep in sweeps:
                    _run(ours, theirs, data, sweep, arguments.all)
            except Skipped as reason:
                print_row([data, reason, "", "", "", ""])


if __name__ == "__main__":
    main()
