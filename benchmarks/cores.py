"""Time the search benchmark's workloads with more and more threads, to see what does not scale."""

import argparse
import os
import time

from benchmarks.datasets import Data
from benchmarks.measure import Skipped, format_seconds, hardware, print_header, print_row
from benchmarks.peers import NEARKIN
from benchmarks.workloads import WORKLOADS, Workload

REPEATS = 3
#: A setting is not run again once it has had this long, in seconds.
ENOUGH = 0.5


def seconds(workload: Workload, data: Data, n_threads: int) -> float:
    """Return the least time that a fit and its answers take."""
    os.environ["OMP_NUM_THREADS"] = str(n_threads)  # unlike n_jobs, this reaches the imputer too
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < ENOUGH:
        start = time.perf_counter()
        workload.task.fit(NEARKIN, data, workload.k, **workload.options)(data.queries)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    parser.add_argument("names", nargs="*", help="run the workloads whose name holds one of these")
    words = [name.lower() for name in parser.parse_args().names] or [""]
    cores = len(os.sched_getaffinity(0))
    counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    print(hardware())
    print_header("Workload", "One thread", *(f"Speed-up on {count}" for count in counts[1:]))
    for workload in WORKLOADS:
        if not any(word in workload.name.lower() for word in words):
            continue
        try:
            data = workload.make()
        except Skipped as reason:
            print(f"Skipped {workload.name}: {reason}")
            continue
        seconds(workload, data, cores)  # loads the kernels
        alone, *shared = (seconds(workload, data, count) for count in counts)
        print_row([workload.name, format_seconds(alone), *(f"{alone / t:.1f}" for t in shared)])


if __name__ == "__main__":
    main()
