"""The 15-neighbour graph of all rows, as UMAP and scanpy want it, against a warm pynndescent."""

import itertools
from importlib.util import find_spec

import numpy as np

import nearkin
from benchmarks import datasets
from benchmarks.measure import Process, Skipped, format_seconds, measure, print_header, print_row
from benchmarks.scale.approximate import recall_of
from nearkin._types import Array

K, RECALL, TARGET = 15, 0.95, 3
N_ROWS, N_COLUMNS, N_WARM_UP, CHECK_EVERY = 500_000, 50, 20_000, 250


def _shifted_digits() -> Array:
    """MNIST's images, each also moved by a pixel in eight directions, on their principal axes."""
    pictures = datasets.mnist(np.float32).rows
    axes = np.linalg.eigh(np.cov(pictures[::6].T))[1][:, -N_COLUMNS:].astype(np.float32)
    moved = (
        np.roll(pictures, 28 * down + right, axis=1) @ axes
        for down, right in itertools.product((-1, 0, 1), repeat=2)
    )
    return np.random.default_rng(0).permutation(np.vstack(list(moved)))[:N_ROWS]


DATA = {
    "shifted-digits": _shifted_digits,
    "synthetic": lambda: datasets.embeddings(N_ROWS, N_COLUMNS, 0).rows,
}


def _nearkin(rows: Array) -> Array:
    model = nearkin.NearestNeighbors(n_neighbors=K, algorithm="approximate", recall=RECALL)
    return model.fit(rows).kneighbors()[1]


def _pynndescent(rows: Array) -> Array:
    from pynndescent import NNDescent

    return NNDescent(rows, n_neighbors=K + 1, n_jobs=-1).neighbor_graph[0][:, 1:]


def _warm(peer: bool, rows: Array) -> tuple[Array, float]:
    build = _pynndescent if peer else _nearkin
    build(rows[:N_WARM_UP])
    graph, seconds, _ = measure(build, rows)
    return graph[::CHECK_EVERY], seconds


def print_heading() -> None:
    print(f"\nFit + graph, k={K}, asked for a recall of {RECALL}. ! marks a ratio under {TARGET}.")
    print_header("Data", "nearkin", "Recall", "pynndescent", "Recall", "Ratio")


def run(name: str) -> None:
    if not find_spec("pynndescent"):
        raise Skipped("needs pynndescent, from the bench extra")
    rows = DATA[name]()
    truth = nearkin.NearestNeighbors().fit(rows).kneighbors(rows[::CHECK_EVERY], K + 1)[1][:, 1:]
    with Process() as process:
        runs = [process.call(_warm, peer, rows) for peer in (False, True)]
    cells = [(format_seconds(seconds), f"{recall_of(found, truth):.3f}") for found, seconds in runs]
    ratio = runs[1][1] / runs[0][1]
    label = f"{name} {len(rows):,} x {N_COLUMNS}"
    print_row([label, *cells[0], *cells[1], f"**{ratio:.2f}**" + " !" * (ratio < TARGET)])
