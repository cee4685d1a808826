"""Time ``device="cuda"`` against PyTorch's matmul and topk, and check it against the CPU's bits."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import nearkin
from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.measure import Skipped, best_of, format_seconds, hardware, print_header, print_row
from nearkin._search.indexes.cuda import memory
from nearkin._search.indexes.cuda.support import require_gpu

TARGET = 2
REPEATS = 3
#: Queries whose neighbours the CPU finds too.
CHECKED_QUERIES = 500
#: Scores that the peer holds at a time. It keeps whichever is quickest.
PEER_CHUNKS = (2**28, 2**31)
LEGEND = """
Times are of fit and search. Ratio is the peer's time over nearkin's; ! marks a missed target.
From the host, arrays go in and come out. On the GPU, the rows and queries are tensors already.
Wrong is the share of queries for which the peer's float32 gives other rows or another order."""


class Workload(NamedTuple):
    name: str
    make: Callable[[], Data]
    metric: str = "euclidean"


def gaussian(n_rows: int, n_columns: int) -> Data:
    """Like ``datasets.gaussian``, which takes far longer to draw so many numbers."""
    seeded = torch.Generator("cuda").manual_seed(0)
    draws = (torch.randn((n, n_columns), generator=seeded, device="cuda") for n in (n_rows, 10_000))
    return Data(*(draw.cpu().numpy() for draw in draws))


WORKLOADS = [
    Workload("MNIST uint8", partial(datasets.mnist, np.uint8)),
    Workload("MNIST float32", partial(datasets.mnist, np.float32)),
    Workload("Gaussian 1M x 128", partial(gaussian, 1_000_000, 128)),
    Workload("Gaussian 1M x 768", partial(gaussian, 1_000_000, 768)),
    Workload("Cosine 1M x 384", partial(datasets.embeddings, 1_000_000, 384, 10_000), "cosine"),
    Workload("Inner product 1M x 128", partial(gaussian, 1_000_000, 128), "inner_product"),
]


def with_nearkin(data: Data, k: int, metric: str, device: str = "cuda") -> Any:
    model = nearkin.NearestNeighbors(n_neighbors=k, metric=metric, device=device)
    return model.fit(data.rows).kneighbors(data.queries)


def with_torch(data: Data, k: int, metric: str, chunk: int, send: Callable[[Any], Any]) -> Any:
    """Search in full float32: PyTorch's default, and the most exact of its quick products."""
    rows, queries = (send(part).float() for part in data[:2])
    if metric == "cosine":
        rows = torch.nn.functional.normalize(rows)
    halved_squares = torch.linalg.vector_norm(rows, dim=1).square() / -2
    found = []
    for some in queries.split(max(1, chunk // len(rows))):
        if metric == "euclidean":
            scores = torch.addmm(halved_squares, some, rows.T)
        else:
            scores = some @ rows.T
        found.append(scores.topk(k))
    return [torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True)]


def as_tensor(values: Any) -> torch.Tensor:
    return torch.as_tensor(values, device="cuda")


def race(data: Data, k: int, metric: str) -> tuple[list[str], Any, Any]:
    """Return the cells for one kind of input, with nearkin's answer and the peer's."""
    # The peer may borrow nearkin's way of sending arrays, which is quicker than PyTorch's own.
    send = as_tensor if torch.is_tensor(data.rows) else partial(memory.upload, n_jobs=None)
    ours = best_of(REPEATS + 1, with_nearkin, data, k, metric)
    runs = [best_of(REPEATS, with_torch, data, k, metric, chunk, send) for chunk in PEER_CHUNKS]
    theirs = min(runs, key=lambda run: run.seconds)
    ratio = theirs.seconds / ours.seconds
    times = [format_seconds(run.seconds) for run in (ours, theirs)]
    return [*times, f"**{ratio:.1f}**" + " !" * (ratio < TARGET)], ours.value, theirs.value


def run(workload: Workload) -> bool:
    """Print a workload's rows, and say whether the GPU gave the CPU's bits."""
    data = workload.make()
    tensors = Data(as_tensor(data.rows), as_tensor(data.queries))
    some = data._replace(queries=data.queries[:CHECKED_QUERIES])
    is_right = True
    for k in (10, 100):
        from_host, ours, theirs = race(data, k, workload.metric)
        on_gpu, again, _ = race(tensors, k, workload.metric)
        on_cpu = with_nearkin(some, k, workload.metric, "cpu")
        for found, from_tensors, expected in zip(ours, again, on_cpu, strict=True):
            is_right &= found.tobytes() == from_tensors.tobytes()
            is_right &= found[:CHECKED_QUERIES].tobytes() == expected.tobytes()
        wrong = (ours[1] != theirs[1]).any(axis=1).mean()
        print_row([workload.name, k, *from_host, *on_gpu, f"{wrong:.2%}"])
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help="run the workloads whose name holds one of these")
    words = [name.lower() for name in parser.parse_args().names] or [""]
    require_gpu()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; {hardware()}")
    sides = ("PyTorch", "Ratio")
    print_header("Rows, 10k queries", "k", "From the host", *sides, "On the GPU", *sides, "Wrong")
    wrong = []
    for workload in WORKLOADS:
        try:
            if any(word in workload.name.lower() for word in words) and not run(workload):
                wrong.append(workload.name)
        except Skipped as reason:
            print(f"Skipped {workload.name}: {reason}")
    print(LEGEND)
    if wrong:
        sys.exit(f"The GPU and the CPU differ on: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
