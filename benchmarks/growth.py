"""Look for cliffs: more rows, and sweeps in which the automatic choice meets each alternative."""

import argparse
from collections.abc import Iterable
from functools import partial

from benchmarks.datasets import gaussian
from benchmarks.measure import hardware, print_header, print_row
from benchmarks.peers import NEARKIN, PEERS
from benchmarks.race import Track
from benchmarks.search import memory_cell, run_workload, time_cell
from benchmarks.workloads import Workload

#: Rows, columns and queries.
Shape = tuple[int, int, int]

SWEEPS: dict[str, list[Shape]] = {
    "rows": [
        (n_rows * growth, n_columns, n_queries)
        for n_rows, n_columns, n_queries in [(1_000_000, 3, 500_000), (100_000, 128, 2_000)]
        for growth in (1, 10)
    ],
    "columns": [(50_000, n, 2_000) for n in (1, 2, 4, 6, 8, 12, 16, 32, 64, 128, 256, 1_024)],
    "queries": [(50_000, n_columns, 10**power) for n_columns in (3, 32) for power in range(6)],
}
INDEXES = {"scan": "brute", "tree": "kd_tree"}
# These are never the fastest on Gaussian rows, and would double the time that a sweep takes.
LEFT_OUT = ("scikit-learn", "pynanoflann")
# Past these, a tree on Gaussian rows or a scan of few columns is hopeless, and is not run.
MAX_TREE_COLUMNS, MAX_NARROW_SCAN_PAIRS = 16, 1e9
MUCH_SLOWER = 1.5


def _workload(shape: Shape) -> Workload:
    n_rows, n_columns, n_queries = shape
    tree = n_columns <= MAX_TREE_COLUMNS
    scan = not tree or n_rows * n_queries <= MAX_NARROW_SCAN_PAIRS
    name = f"{n_rows:,} x {n_columns:,}, {n_queries:,}"
    return Workload(name, 1, partial(gaussian, *shape), ("scan",) * scan + ("tree",) * tree)


def _sweep(track: Track, shapes: Iterable[Shape]) -> None:
    peers = [peer for peer in PEERS if peer.installed() and peer.library not in LEFT_OUT]
    print_header(
        "Shape",
        "auto",
        *INDEXES.values(),
        "Fastest peer",
        "auto / best index",
        "Ratio",
        "Memory (MB)",
    )
    for workload in map(_workload, shapes):
        row = run_workload(track, workload, peers)
        forced = [NEARKIN._replace(settings={"algorithm": INDEXES[k]}) for k in workload.kinds]
        ours = dict(zip(workload.kinds, map(track.time_nearkin, forced), strict=True))
        regret = row.ours.seconds / min(result.seconds for result in ours.values())
        library = min(row.peers, key=lambda name: row.peers[name].seconds, default="")
        times = map(time_cell, [row.ours, *map(ours.get, INDEXES)])
        peer = f"{library} {time_cell(row.peers.get(library))}"
        regret_cell = f"{regret:.2f}" + " !" * (regret > MUCH_SLOWER)
        ratio = f"{row.ratio:.2f}" + " !" * (row.ratio < 1)
        print_row([row.name, *times, peer, regret_cell, ratio, memory_cell(row)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("sweeps", nargs="*", help=f"any of {', '.join(SWEEPS)}; by default all")
    parser.add_argument("--repeats", type=int, default=2, help="runs to take the best of")
    arguments = parser.parse_args()
    if unknown := set(arguments.sweeps) - set(SWEEPS):
        parser.error(f"unknown sweeps {sorted(unknown)}")
    print(hardware(), "\nShapes are Gaussian rows x columns, queries. Times are fit + search.")
    with Track(arguments.repeats) as track:
        for name in arguments.sweeps or SWEEPS:
            _sweep(track, SWEEPS[name])


if __name__ == "__main__":
    main()
