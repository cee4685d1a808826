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


class Entrant(NamedTuple):
    """One library at one setting. `fit` takes the entrant, the rows, k and the metric's options."""

    library: str
    #: "scan", "tree" or "default": workloads leave out the kinds that have no hope on them.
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
    kind = {"euclidean": "L2", "manhattan": "L1", "cosine": "INNER_PRODUCT"}[metric]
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
    Entrant("scikit-learn", "scan", _SKLEARN, _fit_on_floats, _BRUTE),
    Entrant("scikit-learn", "tree", _SKLEARN, _fit_on_floats, _TREE),
    Entrant("scikit-learn", "default", _SKLEARN, _fit_on_floats, {}),
]
LIBRARIES = list(dict.fromkeys(peer.library for peer in PEERS))
