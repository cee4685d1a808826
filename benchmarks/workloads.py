"""The workloads, each with the speed-up over its fastest peer that nearkin aims for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks import datasets, tasks
from benchmarks.datasets import Data, gaussian, labelled, mnist, table
from benchmarks.peers import Entrant

SCANS, TREES, BOTH, DEFAULTS = ("scan",), ("tree",), ("scan", "tree"), ("default",)
SPARSE = ("sparse",)


@dataclass
class Workload:
    name: str
    target: float
    make: Callable[[], Data]
    #: The kinds of peer worth running.
    kinds: tuple[str, ...] = SCANS
    task: tasks.Task = tasks.SEARCH
    k: int = 10
    options: dict[str, Any] = field(default_factory=dict)
    #: The libraries that the target is set against; all of them if none is named.
    libraries: tuple[str, ...] = ()

    def admits(self, peer: Entrant) -> bool:
        return peer.kind in self.kinds and peer.library in (self.libraries or [peer.library])


def _drop_in(*args: Any, **fields: Any) -> Workload:
    return Workload(*args, libraries=("scikit-learn",), **fields)


def _embeddings(name: str, target: float, metric: str, allowed: float | None = None) -> Workload:
    return Workload(
        f"Sentences 100k x 384, 5k, {name}",
        target,
        lambda: datasets.sentence_embeddings(allowed),
        task=tasks.SEARCH if allowed is None else tasks.ALLOWED,
        options={"metric": metric},
        libraries=("faiss",),
    )


def _own_queries(n_rows: int, n_columns: int) -> Data:
    rows = gaussian(n_rows, n_columns, 0).rows
    return Data(rows, rows)


_COSINE = {"metric": "cosine"}

# Names give rows x columns, then queries.
# fmt: off
WORKLOADS = [
    Workload("Gaussian 1M x 3, 500k", 2.5, lambda: gaussian(1_000_000, 3, 500_000), TREES),
    Workload("Gaussian 200k x 8, 20k", 2, lambda: gaussian(200_000, 8, 20_000), BOTH),
    Workload("Gaussian 100k x 16, 10k", 2.5, lambda: gaussian(100_000, 16, 10_000)),
    Workload("Gaussian 100k x 32, 10k", 2, lambda: gaussian(100_000, 32, 10_000)),
    Workload("Gaussian 100k x 128, 5k", 2, lambda: gaussian(100_000, 128, 5_000)),
    Workload("Gaussian 50k x 768, 2k", 2, lambda: gaussian(50_000, 768, 2_000)),
    Workload("pandas float64 200k x 4, 100k", 2,
             lambda: datasets.frames(200_000, 4, 100_000), TREES),
    Workload("pandas float64 100k x 32, 5k", 2, lambda: datasets.frames(100_000, 32, 5_000)),
    Workload("letter 15k x 16, 5k", 2, lambda: table("letter", "lettr", 5_000), BOTH),
    Workload("magic 14k x 10, 5k", 2, lambda: table("magic", "class", 5_000), BOTH),
    Workload("california 16k x 7, 5k", 2,
             lambda: table("california_housing", "median_house_value", 5_000), BOTH),
    Workload("covertype 15k x 54, 5k", 2,
             lambda: table("covertype_20k", "Cover_Type", 5_000), BOTH),
    Workload("skin (duplicates) 195k x 3, 50k", 2, lambda: table("skin", "skin", 50_000), TREES),
    Workload("kddcup (duplicates) 489k x 38, 5k", 2,
             lambda: table("kddcup99_10pct", "label", 5_000), BOTH),
    Workload("Sorted rows 100k x 32, 5k", 2,
             lambda: datasets.sorted_rows(100_000, 32, 5_000), SCANS),
    Workload("Grid 512k x 3, 200k", 2, lambda: datasets.grid(80, 200_000), TREES),
    Workload("MNIST uint8 60k x 784, 10k", 5, lambda: mnist(np.uint8)),
    Workload("MNIST float32 60k x 784, 10k", 5, lambda: mnist(np.float32)),
    Workload("Cosine GloVe 55k x 50, 5k", 2, lambda: datasets.glove(5_000), options=_COSINE),
    Workload("Cosine Gaussian 50k x 384, 4k, k=20", 2,
             lambda: gaussian(50_000, 384, 4_000), k=20, options=_COSINE),
    Workload("Manhattan 50k x 32, 4k", 4,
             lambda: gaussian(50_000, 32, 4_000), options={"metric": "manhattan"}),
    Workload("k=200 100k x 32, 5k", 2, lambda: gaussian(100_000, 32, 5_000), k=200),
    Workload("One row a call, MNIST, first 100 calls", 10,
             lambda: mnist(np.float32, 100), task=tasks.ROW_BY_ROW),
    Workload("One row a call, MNIST, first 500 calls", 10,
             lambda: mnist(np.float32, 500), task=tasks.ROW_BY_ROW),
    Workload("One row a call, Fashion-MNIST, first 100 calls", 10,
             lambda: datasets.fashion(np.float32, 100), task=tasks.ROW_BY_ROW),
    Workload("One row a call, 50k colour patches of 16 x 16, first 100 calls", 10,
             lambda: datasets.split(datasets.patches(50_100, 16).astype(np.float32), 100),
             task=tasks.ROW_BY_ROW),
    Workload("One point a call, 200k x 3, first 5k calls", 1,
             lambda: gaussian(200_000, 3, 5_000, np.float64), TREES, tasks.POINT_BY_POINT,
             libraries=("SciPy",)),
    _embeddings("cosine", 2, "cosine"),
    _embeddings("cosine, 50% allowed", 2, "cosine", 0.5),
    _embeddings("cosine, 1% allowed", 2, "cosine", 0.01),
    _embeddings("inner product", 3, "inner_product"),
    Workload("Short texts, TF-IDF cosine 85k, 20k", 1.5,
             lambda: datasets.short_texts(20_000, stop_words="english"), SPARSE, options=_COSINE),
    Workload("Short texts, TF-IDF Euclidean 100k, 5k", 1.5,
             lambda: datasets.short_texts(5_000, stop_words="english"), SPARSE),
    Workload("Short texts, 3-grams cosine 100k, 5k", 1.5,
             lambda: datasets.short_texts(5_000, analyzer="char", ngram_range=(3, 3)), SPARSE,
             options=_COSINE),
    Workload("Jaccard 50k x 2,048 booleans, 500", 2,
             lambda: datasets.booleans(50_000, 2_048, 500, 0.025), ("bits",),
             options={"metric": "jaccard"}),
    Workload("Hamming 200k x 256 booleans, 2k", 2,
             lambda: datasets.booleans(200_000, 256, 2_000, 0.5), ("bits", "hamming"),
             options={"metric": "hamming"}),
    Workload("Bray-Curtis 30k x 16, 2k", 2, lambda: datasets.uniform(30_000, 16, 2_000),
             options={"metric": "braycurtis"}, libraries=("faiss", "scikit-learn")),
    Workload("Canberra 30k x 16, 2k", 2, lambda: datasets.uniform(30_000, 16, 2_000),
             options={"metric": "canberra"}, libraries=("faiss", "scikit-learn")),
    _drop_in("Haversine 150k places, 80k", 50,
             lambda: datasets.places(150_000, 80_000), TREES, options={"metric": "haversine"}),
    _drop_in("Sparse TF-IDF cosine 40k, 2k", 5,
             lambda: datasets.documents(40_000, 2_000), options=_COSINE),
    _drop_in("predict 50k x 32, 10k", 3, lambda: labelled(50_000, 32, 10_000), task=tasks.PREDICT),
    _drop_in("predict_proba 50k x 32, 10k", 3,
             lambda: labelled(50_000, 32, 10_000), task=tasks.PREDICT_PROBA),
    _drop_in("Radius 100k x 8, 10k", 3,
             lambda: gaussian(100_000, 8, 10_000), BOTH, tasks.RADIUS, options={"radius": 1.2}),
    _drop_in("Graph 25k x 16", 3, lambda: _own_queries(25_000, 16), task=tasks.GRAPH),
    _drop_in("LOF 25k x 16", 3, lambda: _own_queries(25_000, 16), task=tasks.OUTLIERS),
    _drop_in("Hamming 50k x 64, 1k", 3,
             lambda: datasets.bits(50_000, 64, 1_000), options={"metric": "hamming"}),
    _drop_in("Minkowski p=3 20k x 16, 1k", 3,
             lambda: gaussian(20_000, 16, 1_000), options={"metric": "minkowski", "p": 3}),
    _drop_in("KNNImputer 20k x 20", 10, lambda: datasets.gaps(20_000, 20), task=tasks.IMPUTE),
    _drop_in("Iris fit + predict", 2, lambda: datasets.bundled("iris"), DEFAULTS, tasks.PREDICT),
    _drop_in("Digits fit + predict", 2,
             lambda: datasets.bundled("digits"), DEFAULTS, tasks.PREDICT),
]
# fmt: on
