"""Who runs: nearkin, and each peer at the settings under which it can be fastest."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from nearkin._types import Array

#: Takes queries; returns a tuple of arrays, the last of which holds the neighbours' rows.
Search = Callable[[Any], tuple[Array, ...]]


_FAISS_METRICS = {
    "euclidean": "L2",
    "manhattan": "L1",
    "cosine": "INNER_PRODUCT",
    "inner_product": "INNER_PRODUCT",
    "braycurtis": "BrayCurtis",
    "canberra": "Canberra",
}


class Entrant(NamedTuple):
    """One library at one setting. `fit` takes the entrant, the rows, k and the metric's options."""

    library: str
    #: "scan", "tree", "default" or a specialty: workloads leave out the kinds that have no hope.
    kind: str
    module: str
    fit: Callable[..., Search]
    settings: dict[str, Any]

    def installed(self) -> bool:
        return find_spec(self.module.partition(".")[0]) is not None

    def load(self) -> Any:
        return import_module(self.module)


def _fit_estimator(entrant: Entrant, rows: Any, k: int, **options: Any) -> Search:
    model = entrant.load().NearestNeighbors(n_neighbors=k, **options, **entrant.settings)
    return model.fit(rows).kneighbors


def _fit_on_floats(entrant: Entrant, rows: Any, k: int, **options: Any) -> Search:
    """Convert bytes first, since scikit-learn's fast paths take only floats."""
    if options.get("metric") == "haversine":
        entrant = entrant._replace(settings=entrant.settings | {"algorithm": "ball_tree"})
    if getattr(rows, "dtype", None) != np.uint8:
        return _fit_estimator(entrant, rows, k, **options)
    search = _fit_estimator(entrant, rows.astype(np.float32), k, **options)
    return lambda queries: search(queries.astype(np.float32))


def _fit_faiss(entrant: Entrant, rows: Any, k: int, metric: str = "euclidean") -> Search:
    faiss = entrant.load()
    default = vars(faiss).setdefault("usual_threshold", faiss.cvar.distance_compute_blas_threshold)
    faiss.cvar.distance_compute_blas_threshold = entrant.settings.get("blas_threshold", default)
    kind = _FAISS_METRICS[metric]
    stored = faiss_vectors(rows, metric)
    return lambda queries: faiss.knn(
        faiss_vectors(queries, metric), stored, k, getattr(faiss, f"METRIC_{kind}")
    )


def faiss_vectors(rows: Any, metric: str) -> Array:
    """Return rows as faiss wants them: float32, and of unit length for cosine."""
    if metric != "cosine":
        return np.ascontiguousarray(rows, np.float32)
    rows = np.array(rows, np.float32)
    import_module("faiss").normalize_L2(rows)
    return rows


def _fit_faiss_binary(entrant: Entrant, rows: Any, k: int, metric: str) -> Search:
    index = entrant.load().IndexBinaryFlat(rows.shape[1])
    index.add(np.packbits(rows, axis=1))
    return lambda queries: index.search(np.packbits(queries, axis=1), k)


def _fit_usearch(entrant: Entrant, rows: Any, k: int, metric: str) -> Search:
    usearch, stored = entrant.load(), np.packbits(rows, axis=1)
    kind = getattr(usearch.MetricKind, {"jaccard": "Tanimoto", "hamming": "Hamming"}[metric])
    return lambda queries: (
        usearch.search(stored, np.packbits(queries, axis=1), k, kind, exact=True).keys,
    )


def _fit_top_n(entrant: Entrant, rows: Any, k: int, metric: str = "euclidean") -> Search:
    """It wants rows of unit length, as TF-IDF's are, and leaves out those that share no column."""
    import joblib

    multiply, columns = entrant.load().sp_matmul_topn, rows.T.tocsr()

    def search(queries: Any) -> tuple[Array, ...]:
        top = multiply(queries, columns, k, sort=True, n_threads=joblib.cpu_count())
        found = np.zeros((top.shape[0], k), np.intp)
        found[np.arange(k) < np.diff(top.indptr)[:, None]] = top.indices
        return (found,)

    return search


def _fit_pykdtree(entrant: Entrant, rows: Any, k: int) -> Search:
    tree = entrant.load().KDTree(np.ascontiguousarray(rows))
    return lambda queries: tree.query(np.ascontiguousarray(queries), k)


def _fit_nanoflann(entrant: Entrant, rows: Any, k: int) -> Search:
    import joblib

    tree = entrant.load().KDTree(n_neighbors=k, leaf_size=16)
    tree.fit(np.ascontiguousarray(rows))
    return lambda queries: tree.kneighbors(np.ascontiguousarray(queries), n_jobs=joblib.cpu_count())


def _fit_scipy(entrant: Entrant, rows: Any, k: int) -> Search:
    return partial(entrant.load().KDTree(rows, **entrant.settings).query, k=k, workers=-1)


NEARKIN = Entrant("nearkin", "default", "nearkin", _fit_estimator, {})

_INTELEX, _SKLEARN = "sklearnex.neighbors", "sklearn.neighbors"
_BRUTE, _TREE = {"algorithm": "brute", "n_jobs": -1}, {"algorithm": "kd_tree", "n_jobs": -1}
#: The usual winners come first, so that the others can be stopped early.
PEERS = [
    Entrant("scikit-learn-intelex", "scan", _INTELEX, _fit_on_floats, _BRUTE),
    Entrant("pykdtree", "tree", "pykdtree.kdtree", _fit_pykdtree, {}),
    Entrant("scikit-learn-intelex", "tree", _INTELEX, _fit_on_floats, _TREE),
    Entrant("faiss", "scan", "faiss", _fit_faiss, {}),
    Entrant("faiss", "scan", "faiss", _fit_faiss, {"blas_threshold": 0}),
    Entrant("pynanoflann", "tree", "pynanoflann", _fit_nanoflann, {}),
    Entrant("SciPy", "tree", "scipy.spatial", _fit_scipy, {"balanced_tree": False}),
    Entrant("USearch", "bits", "usearch.index", _fit_usearch, {}),
    Entrant("faiss", "hamming", "faiss", _fit_faiss_binary, {}),
    Entrant("sparse-dot-topn", "sparse", "sparse_dot_topn", _fit_top_n, {}),
    Entrant("scikit-learn", "scan", _SKLEARN, _fit_on_floats, _BRUTE),
    Entrant("scikit-learn", "tree", _SKLEARN, _fit_on_floats, _TREE),
    Entrant("scikit-learn", "default", _SKLEARN, _fit_on_floats, {}),
]
LIBRARIES = list(dict.fromkeys(peer.library for peer in PEERS))
