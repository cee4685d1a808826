"""One one-thread worker against two on a wide workload, beside what the cost model predicts."""

import sys
from typing import Any, NamedTuple

import numpy as np

import nearkin
from benchmarks.measure import (
    MB,
    Skipped,
    best_of,
    format_seconds,
    memory_in_use,
    print_header,
    print_row,
)
from nearkin._types import Array

N_ROWS, N_COLUMNS, N_QUERIES, N_SHARDS, K, REPEATS = 300_000, 256, 4_000, 2, 10, 3
ROW_BYTES, NEIGHBOUR_BYTES = 4 * N_COLUMNS, 16


class Cost(NamedTuple):
    seconds: float
    moved_bytes: float
    worker_bytes: float


def modelled(n_rows: int, n_shards: int, n_workers: int, n_cores: int, pair_seconds: float) -> Cost:
    """Return the cost model's figures for one search: the formulas of docs/scale.md."""
    return Cost(
        seconds=n_rows * N_QUERIES * pair_seconds / n_cores,
        moved_bytes=N_QUERIES * ((n_workers - 1) * ROW_BYTES + n_shards * K * NEIGHBOUR_BYTES),
        worker_bytes=2.5 * n_rows * ROW_BYTES / n_workers + 100 * MB,
    )


def _rows() -> Any:
    import dask.array as da

    shape, chunks = (N_ROWS, N_COLUMNS), (N_ROWS // N_SHARDS, N_COLUMNS)
    return da.random.default_rng(0).standard_normal(shape, chunks=chunks, dtype=np.float32)


def _pair_seconds(rows: Array, queries: Array) -> float:
    """Return one core's time per (query, row) pair, with no cluster."""
    model = nearkin.NearestNeighbors(n_neighbors=K, n_jobs=1).fit(rows)
    return best_of(REPEATS, model.kneighbors, queries).seconds / len(rows) / len(queries)


def _bytes_sent(dask_worker: Any) -> int:
    return dask_worker.transfer_outgoing_bytes_total


def _on_cluster(n_workers: int, queries: Array) -> tuple[Cost, tuple[Array, Array]]:
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        model = nearkin.dask.NearestNeighbors(K, n_jobs=1)
        model.fit(_rows()[:20_000].rechunk({0: 5_000})).kneighbors(queries)  # Loads the kernels.
        idle = client.run(memory_in_use, "VmRSS")
        model.fit(_rows()).kneighbors(queries)
        sent = sum(client.run(_bytes_sent).values())
        answer, seconds, _ = best_of(REPEATS, model.kneighbors, queries)
        moved = (sum(client.run(_bytes_sent).values()) - sent) / REPEATS
        peaks = client.run(memory_in_use, "VmHWM")
    return Cost(seconds, moved, max(peaks[worker] - idle[worker] for worker in idle)), answer


def _cells(cost: Cost) -> list[str]:
    return [format_seconds(cost.seconds), *(f"{size / MB:,.1f}" for size in cost[1:])]


def print_heading() -> None:
    print(f"\nGaussian {N_ROWS:,} x {N_COLUMNS} in {N_SHARDS} shards, {N_QUERIES:,} queries.")
    print_header("Workers", "Search", "Moved (MB)", "Memory per worker (MB)")


def run(name: str) -> None:
    if sys.platform != "linux":
        raise Skipped("the workers' peak memory is read from Linux")
    queries = np.random.default_rng(1).standard_normal((N_QUERIES, N_COLUMNS), np.float32)
    rows = _rows().compute()
    expected = nearkin.NearestNeighbors(n_neighbors=K).fit(rows).kneighbors(queries)
    pair_seconds, seconds = _pair_seconds(rows[: N_ROWS // 3], queries), []
    for n_workers in (1, 2):
        cost, answer = _on_cluster(n_workers, queries)
        if not all(map(np.array_equal, answer, expected)):
            sys.exit(f"{n_workers} workers' answers differ from those of one process")
        seconds.append(cost.seconds)
        print_row([f"{n_workers}, measured", *_cells(cost)])
        predicted = modelled(N_ROWS, N_SHARDS, n_workers, n_workers, pair_seconds)
        print_row([f"{n_workers}, model", *_cells(predicted)])
    billion = modelled(10**9, 2_000, 64, 64 * 16, pair_seconds)
    print_row(["Estimate: a billion rows, 2,000 shards, 64 workers of 16 cores", *_cells(billion)])
    print(f"\nTwo workers are {seconds[0] / seconds[1]:.2f} times as fast as one (target 1.7).")
    print(f"One core takes {pair_seconds * 1e9:.2f} ns per (query, row) pair.")
