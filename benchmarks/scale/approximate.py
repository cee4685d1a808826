"""Approximate search against faiss's IndexHNSWFlat(d, 32), on fresh queries at equal recall."""

from typing import NamedTuple

import numpy as np

import nearkin
from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.measure import Process, best_of, format_seconds, measure, print_header, print_row
from benchmarks.peers import faiss_vectors
from nearkin._types import IntArray

K, REPEATS, RECALLS = 10, 3, (0.9, 0.95, 0.99)
DATA = {
    "mnist": (lambda: datasets.mnist(np.float32), "euclidean"),
    "glove": (lambda: datasets.glove(10_000), "cosine"),
    "million": (lambda: datasets.embeddings(1_000_000, 96, 10_000), "euclidean"),
}
EF_SEARCHES = (2, 4, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128, 192, 256, 512)


class Run(NamedTuple):
    build_seconds: float
    search_seconds: float
    recall: float


def _recall(found: IntArray, truth: IntArray) -> float:
    return float((found[:, :, None] == truth[:, None]).any(axis=1).mean())


def _exact(data: Data, metric: str) -> tuple[IntArray, float]:
    model = nearkin.NearestNeighbors(n_neighbors=K, metric=metric).fit(data.rows)
    truth = model.kneighbors(data.queries)[1]
    return truth, measure(model.kneighbors, data.queries).seconds


def _nearkin(data: Data, metric: str, recall: float, truth: IntArray) -> tuple[Run, float]:
    model = nearkin.NearestNeighbors(
        n_neighbors=K, metric=metric, algorithm="approximate", recall=recall
    )
    if recall == RECALLS[0]:
        model.fit(data.rows[:20_000])  # Loads faiss and the kernels, outside the timed build.
    build = measure(model.fit, data.rows).seconds
    (_, found), seconds, _ = best_of(REPEATS, model.kneighbors, data.queries)
    return Run(build, seconds, _recall(found, truth)), model.recall_


def _hnsw(data: Data, metric: str, truth: IntArray, enough: float) -> list[Run]:
    """Return HNSW's runs with ever larger efSearch, until its recall is `enough`."""
    import faiss

    index = faiss.IndexHNSWFlat(data.rows.shape[1], 32)
    build = measure(index.add, faiss_vectors(data.rows, metric)).seconds
    queries, runs = faiss_vectors(data.queries, metric), []
    for ef_search in EF_SEARCHES:
        index.hnsw.efSearch = ef_search
        (_, found), seconds, _ = best_of(REPEATS, index.search, queries, K)
        runs.append(Run(build, seconds, _recall(found, truth)))
        if runs[-1].recall >= enough:
            break
    return runs


def print_heading() -> None:
    print("\nk=10, 10,000 fresh queries. HNSW's speed is interpolated to nearkin's fresh recall.")
    names = "Data", "Asked", "`recall_`", "Fresh recall", "Queries/s", "HNSW", "Ratio", "Exact"
    print_header(*names, "Build", "HNSW build")


def run(name: str) -> None:
    make, metric = DATA[name]
    data = make()
    with Process() as process:
        truth, exact_seconds = process.call(_exact, data, metric)
        ours = [process.call(_nearkin, data, metric, recall, truth) for recall in RECALLS]
    with Process() as process:
        theirs = process.call(_hnsw, data, metric, truth, max(run.recall for run, _ in ours))
    builds, times, recalls = np.transpose(theirs)
    for asked, (run, promised) in zip(RECALLS, ours, strict=True):
        equal_seconds = float(np.interp(run.recall, recalls, times))
        ours_rate, hnsw_rate, exact_rate = (
            f"{len(truth) / seconds:,.0f}"
            for seconds in (run.search_seconds, equal_seconds, exact_seconds)
        )
        label = f"{name} {len(data.rows):,} x {data.rows.shape[1]}"
        fresh = f"{run.recall:.3f}" + " !" * (run.recall < asked - 0.01)
        ratio = f"**{equal_seconds / run.search_seconds:.2f}**"
        speeds = ours_rate, hnsw_rate, ratio, exact_rate
        build_times = map(format_seconds, (run.build_seconds, builds[0]))
        print_row([label, asked, f"{promised:.3f}", fresh, *speeds, *build_times])
