"""What every benchmark shares: separate processes, clocks, peak memory and printed tables."""

import ctypes
import gc
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Self

MB = 1e6
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


class Skipped(Exception):
    """A benchmark cannot run here; the message says why."""


class Failed(Exception):
    """A measured process raised, died or ran out of time."""


class Measured(NamedTuple):
    """What a call returned, its wall time, and its peak memory (None off Linux)."""

    value: Any
    seconds: float
    peak_bytes: int | None


def shared(relative: str) -> Path:
    """Return a path under ../shared/data, or raise Skipped."""
    path = SHARED_DATA / relative
    if not path.exists():
        raise Skipped(f"needs ../shared/data/{relative}, which is not part of the repository")
    return path


def memory_in_use(field: str) -> int:
    """Return one of Linux's counters for this process, such as VmRSS, in bytes."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


def measure(function: Callable[..., Any], *args: Any) -> Measured:
    """Call a function here. Its peak memory is counted above what was in use before."""
    gc.collect()
    before = _reset_peak() if sys.platform == "linux" else None
    start = time.perf_counter()
    value = function(*args)
    seconds = time.perf_counter() - start
    return Measured(value, seconds, None if before is None else memory_in_use("VmHWM") - before)


def _reset_peak() -> int:
    # Freed pages that the allocator kept would otherwise be reused without being counted.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return memory_in_use("VmRSS")


def best_of(repeats: int, function: Callable[..., Any], *args: Any) -> Measured:
    """Return the fastest of several calls."""
    return min((measure(function, *args) for _ in range(repeats)), key=lambda run: run.seconds)


# A child's peak memory starts at its parent's, so a command is started from a tiny parent.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - start
print(f"\\n{seconds}", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, end="")
sys.exit(status)
"""


def measure_command(command: Sequence[Any], env: Mapping[str, str] | None = None) -> Measured:
    """Run a whole process, with ``env`` added to the environment. The value is its stdout."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Failed(done.stderr.strip())
    output, _, figures = done.stdout.rpartition("\n")
    seconds, peak = figures.split()
    return Measured(output, float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024))


class Process:
    """A fresh interpreter that runs module-level functions, so that libraries never meet.

    It starts at the first call, and again after one that died or ran out of time.
    """

    def __init__(self) -> None:
        self._child: Any = None

    def call(self, function: Callable[..., Any], *args: Any, timeout: float | None = None) -> Any:
        """Return ``function(*args)`` as computed by the child, or raise Failed."""
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._child = context.Process(target=_serve, args=(far_end,))
            self._child.start()
            far_end.close()
        self._pipe.send((function, args))
        if not self._pipe.poll(timeout):
            self.close()
            raise Failed(f"stopped after {timeout:.0f} s")
        try:
            error, value = self._pipe.recv()
        except EOFError:
            self.close()
            raise Failed("crashed") from None
        if error:
            raise Failed(error)
        return value

    def close(self) -> None:
        """End the child."""
        if self._child is not None:
            self._child.kill()
            self._child.join()
            self._child = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _serve(pipe: Connection) -> None:
    while True:
        function, args = pipe.recv()
        try:
            pipe.send((None, function(*args)))
        except Exception as error:
            traceback.print_exc()
            pipe.send((f"{type(error).__name__}: {error}".splitlines()[0], None))


def hardware() -> str:
    """Describe this machine in a line."""
    processor = platform.processor() or platform.machine()
    if sys.platform != "linux":
        return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0))
    return f"{next(names, processor)}, {cores} cores, Python {platform.python_version()}"


def print_row(cells: Iterable[object]) -> None:
    """Print one row of a Markdown table as soon as it is known."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(names)
    print("|" + "---|" * len(names))


def median_seconds(calls: Sequence[Callable[[int], Any]], n_calls: int) -> list[float]:
    """Let functions take turns, in rounds of 50 calls, and return the median time of each."""
    times: list[list[float]] = [[] for _ in calls]
    for first in range(0, n_calls, 50):
        for call, own in zip(calls, times, strict=True):
            for number in range(first, min(first + 50, n_calls)):
                start = time.perf_counter()
                call(number)
                own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def format_seconds(seconds: float) -> str:
    """Write a time to three significant figures, with its unit."""
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"
