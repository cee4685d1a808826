"""Threads made for one call: safe after a fork, under concurrent calls, and on Ctrl-C."""

import _thread
import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

#: Work that starting and joining one more thread must save, in nanoseconds.
_WORTH_A_THREAD = 250e3
#: The part of a call through an index that holds the GIL, in nanoseconds.
_CALL_IN_PYTHON = 100e3
#: How long Ctrl-C waits for workers to notice it, in seconds.
_GRACE = 0.3


@functools.cache
def _cores(_process: int) -> int:
    import joblib

    return int(joblib.cpu_count())


def core_count() -> int:
    return _cores(os.getpid())


class ProcessLock:
    """A lock held at a fork would never be released in the child, so each process has its own."""

    def __init__(self) -> None:
        self.locks: dict[int, _thread.LockType] = {}

    def __call__(self) -> _thread.LockType:
        return self.locks.setdefault(os.getpid(), _thread.allocate_lock())


_limiting = _thread.allocate_lock()


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads would compete with ours, and go on spinning for some time after a call.

    The limit is process-wide, so of several concurrent callers only one sets and lifts it.
    """
    with contextlib.ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


def thread_count(n_jobs: int | None) -> int:
    """Return how many threads ``n_jobs`` means. None is every core that limits allow."""
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; use None for every core")
    if n_jobs is None:
        from joblib.parallel import get_active_backend

        n_jobs = get_active_backend()[1]
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = core_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdigit() and int(limit) > 0:
        cores = min(cores, int(limit))
    return cores if n_jobs is None else max(1, cores + 1 + n_jobs)


def threads_for(nanoseconds: float, n_jobs: int | None) -> int:
    """Return how many threads a job of about this size can keep busy."""
    worthwhile = int(nanoseconds / _WORTH_A_THREAD)
    return min(worthwhile, thread_count(n_jobs)) if worthwhile > 1 else 1


def threads_for_calls(nanoseconds: float, n_jobs: int | None) -> int:
    """Return the threads for a job in which each must first spend some time holding the GIL."""
    best = math.sqrt(nanoseconds / _CALL_IN_PYTHON)  # as n threads take n calls and 1/n of the job
    return threads_for(min(nanoseconds / 2, best * _WORTH_A_THREAD), n_jobs)


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices of ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    interrupt: Callable[[], None] | None = None,
) -> list[Result]:
    """Return ``[function(item) for item in items]``.

    Python handles Ctrl-C only between kernel calls of the main thread. If one item may take
    long, pass ``interrupt``, which must make it return soon: this thread then only waits.
    """
    if interrupt is None and min(n_threads, len(items)) <= 1:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    failures: list[BaseException] = []
    turns = iter(range(len(items)))

    def work(busy: _thread.LockType | None = None) -> None:
        try:
            while not failures and (turn := next(turns, None)) is not None:
                results[turn] = function(items[turn])
        except BaseException as failure:
            failures.append(failure)
        finally:
            if busy:
                busy.release()

    workers: list[_thread.LockType] = []
    try:
        for _ in range(min(n_threads, len(items)) - (interrupt is None)):
            (busy := _thread.allocate_lock()).acquire()
            _thread.start_new_thread(work, (busy,))  # threading would wait for each to start
            workers.append(busy)
        if interrupt is None:
            work()
        while workers:
            if workers[-1].acquire(timeout=0.1):  # on Windows, Ctrl-C does not end an endless wait
                workers.pop()
    except BaseException as failure:
        failures.append(failure)
        if interrupt is not None:
            interrupt()
        for busy in workers:
            busy.acquire(timeout=_GRACE / len(workers))
        raise
    if failures:
        raise failures[0]
    return [results[turn] for turn in range(len(items))]
