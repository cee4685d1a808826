"""Search a memory map four times larger than a cap on the process's own memory.

The cap is Linux's RLIMIT_DATA. It counts all private writable memory, the interpreter's and the
libraries' included, and not the pages of a read-only map, which the kernel can always drop.
"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np

import nearkin
from benchmarks import oracle
from benchmarks.measure import (
    MB,
    Process,
    Skipped,
    format_seconds,
    measure,
    print_header,
    print_row,
)
from nearkin._types import Array, IntArray

DTYPES = ["float32", "float16", "uint8"]
CAP_BYTES = int(640 * MB)
K, N_COLUMNS, N_QUERIES, CHECKED_QUERIES, BLOCK_ROWS = 10, 256, 200, 4, 20_000


def _write_rows(path: Path, dtype: str) -> Array:
    """Fill `path` with random rows, and return queries of the same kind."""
    random = np.random.default_rng(0)
    values = random.normal(128, 30, 1 << 16).clip(0, 255).astype(dtype)

    def draw(n_rows: int) -> Array:
        return values.take(random.integers(0, len(values), (n_rows, N_COLUMNS), np.uint16))

    n_blocks = math.ceil(4 * CAP_BYTES / (BLOCK_ROWS * N_COLUMNS * values.itemsize))
    rows = np.lib.format.open_memmap(path, "w+", dtype, (n_blocks * BLOCK_ROWS, N_COLUMNS))
    for block in np.split(rows, n_blocks):
        block[:] = draw(BLOCK_ROWS)
    rows.flush()
    return draw(N_QUERIES)


def _search_under_cap(path: Path, queries: Array) -> tuple[IntArray, float]:
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    try:
        np.empty(CAP_BYTES, np.uint8)
    except MemoryError:
        pass
    else:
        raise RuntimeError("this system does not enforce the cap")
    rows, model = np.load(path, mmap_mode="r"), nearkin.NearestNeighbors(n_neighbors=K)
    model.fit(rows[: 10 * BLOCK_ROWS]).kneighbors(queries)
    (_, found), seconds, _ = measure(lambda: model.fit(rows).kneighbors(queries))
    return found, seconds


def print_heading() -> None:
    print(f"\n{N_QUERIES} queries, of which {CHECKED_QUERIES} are checked against the oracle.")
    print_header("Memory map", "File (MB)", "Cap (MB)", "Fit + search", "Exact")


def run(dtype: str) -> None:
    if sys.platform != "linux":
        raise Skipped("the cap on a process's own memory needs Linux")
    with tempfile.TemporaryDirectory() as folder, Process() as process:
        path = Path(folder, "rows.npy")
        queries = _write_rows(path, dtype)
        found, seconds = process.call(_search_under_cap, path, queries)
        rows = np.load(path, mmap_mode="r")
        judge = oracle.judge_nearest(oracle.distances(queries[:CHECKED_QUERIES], rows), K)
    exact = judge(found[:CHECKED_QUERIES])
    sizes = f"{rows.nbytes / MB:,.0f}", f"{CAP_BYTES / MB:,.0f}"
    name = f"{dtype} {len(rows):,} x {N_COLUMNS}"
    print_row([name, *sizes, format_seconds(seconds), "yes" if exact else "NO"])
    if not exact:
        sys.exit(f"nearkin was wrong on the {dtype} memory map")
