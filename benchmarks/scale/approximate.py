"""Approximate search against SymphonyQG, the quickest graph index, at equal recall."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import nearkin
from benchmarks import datasets, sentences
from benchmarks.datasets import Data
from benchmarks.measure import (
    Process,
    Skipped,
    best_of,
    format_seconds,
    measure,
    print_header,
    print_row,
)
from nearkin._search.threads import core_count
from nearkin._types import Array

K, REPEATS, RECALLS, N_SINGLE = 10, 3, (0.9, 0.95, 0.98, 0.99), 200
#: Queries a second over the peer's, and the peer's build time over ours.
SPEED_TARGET, BUILD_TARGET = 1.5, 3
DATA = {
    "sentences": (lambda: datasets.split(sentences.embeddings(), 5_000), "cosine"),
    "glove": (lambda: datasets.glove(10_000), "cosine"),
    "mnist": (lambda: datasets.mnist(np.float32), "euclidean"),
    "million": (lambda: datasets.embeddings(1_000_000, 96, 10_000), "euclidean"),
}
EF_SEARCHES = (10, 14, 20, 28, 40, 56, 80, 112, 160, 240, 400, 640)
PEER_FEWEST_COLUMNS = 64


class Run(NamedTuple):
    """Seconds to build, for all the queries at once, and for one alone."""

    build: float
    batch: float
    single: float
    recall: float


def recall_of(found: Array, truth: Array) -> float:
    return float((found[:, :, None] == truth[:, None]).any(axis=1).mean())


def _run(build: float, search: Any, queries: Array, truth: Array) -> Run:
    found, batch, _ = best_of(REPEATS, search, queries)
    singly = best_of(REPEATS, lambda: [search(query[None]) for query in queries[:N_SINGLE]])
    return Run(build, batch, singly.seconds / N_SINGLE, recall_of(found, truth))


def _exact(data: Data, metric: str) -> tuple[Array, float]:
    model = nearkin.NearestNeighbors(n_neighbors=K, metric=metric).fit(data.rows)
    truth = model.kneighbors(data.queries)[1]
    return truth, measure(model.kneighbors, data.queries).seconds


def _nearkin(data: Data, metric: str, recall: float, truth: Array) -> tuple[Run, float]:
    model = nearkin.NearestNeighbors(
        n_neighbors=K, metric=metric, algorithm="approximate", recall=recall
    )
    model.fit(data.rows[:20_000])  # Loads the kernels, outside the timed build.
    build = measure(model.fit, data.rows).seconds
    return _run(build, lambda some: model.kneighbors(some)[1], data.queries, truth), model.recall_


def _symphony(data: Data, metric: str, truth: Array, enough: float) -> list[Run]:
    """Return the peer's runs with ever larger ``ef_search``, until its recall is ``enough``."""
    from rabitqlib import SymqgIndex

    padding = (0, 0), (0, max(PEER_FEWEST_COLUMNS - data.rows.shape[1], 0))
    rows, queries = np.pad(data.rows, padding), np.pad(data.queries, padding)
    index = SymqgIndex(rows.shape[1], metric="cosine" if metric == "cosine" else "l2", seed=0)
    build, runs = measure(lambda: index.add(rows, num_threads=core_count())).seconds, []
    for ef_search in EF_SEARCHES:

        def search(some: Array, ef_search: int = ef_search) -> Array:
            return index.search(some, K, ef_search, num_threads=min(len(some), core_count()))[0]

        runs.append(_run(build, search, queries, truth))
        if runs[-1].recall >= enough:
            break
    return runs


def print_heading() -> None:
    print(f"\nk={K}, fresh queries. SymphonyQG's times are interpolated to nearkin's true recall.")
    print(f"! marks a false recall, a ratio under {SPEED_TARGET} or a build under {BUILD_TARGET}x.")
    speeds = "Queries/s", "SymphonyQG", "Ratio", "Exact", "One query", "SymphonyQG"
    print_header("Data", "Asked", "`recall_`", "True recall", *speeds, "Build", "SymphonyQG")


def run(name: str) -> None:
    if not find_spec("rabitqlib"):
        raise Skipped("needs rabitqlib, from the bench extra")
    make, metric = DATA[name]
    data = make()
    with Process() as process:
        truth, exact_seconds = process.call(_exact, data, metric)
        ours = [process.call(_nearkin, data, metric, recall, truth) for recall in RECALLS]
    with Process() as process:
        theirs = np.array(process.call(_symphony, data, metric, truth, ours[-1][0].recall))
    for asked, (run, promised) in zip(RECALLS, ours, strict=True):
        peer = Run(*(float(np.interp(run.recall, theirs[:, -1], each)) for each in theirs.T))
        rates = [f"{len(truth) / each:,.0f}" for each in (run.batch, peer.batch, exact_seconds)]
        ratio = peer.batch / run.batch
        print_row(
            [
                f"{name} {len(data.rows):,} x {data.rows.shape[1]}",
                asked,
                f"{promised:.3f}",
                f"{run.recall:.3f}" + " !" * (run.recall < asked - 0.01),
                *rates[:2],
                f"**{ratio:.2f}**" + " !" * (ratio < SPEED_TARGET),
                rates[2],
                *map(format_seconds, (run.single, peer.single)),
                format_seconds(run.build) + " !" * (peer.build < BUILD_TARGET * run.build),
                format_seconds(peer.build),
            ]
        )
