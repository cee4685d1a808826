"""Time several entrants on one workload, spending little on those that cannot win.

Every library has its own process and runs alone. Each entrant warms up on a slice. If there are
several, each then fits all rows and answers some of the queries. Those whose time, scaled up, is
near the best run in full; the others keep that estimate. The fastest then takes turns with nearkin.
"""

import functools
import math
import pickle
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from benchmarks.datasets import Data
from benchmarks.measure import Failed, Process, measure
from benchmarks.peers import NEARKIN, Entrant
from benchmarks.tasks import Task
from benchmarks.workloads import Workload
from nearkin._types import IntArray

CHECKED_QUERIES = 16
WARM_UP_ROWS, WARM_UP_QUERIES = 1_000, 50
# An estimate takes ever more of the queries, until they last long enough to outweigh fixed costs.
PROBE_STRIDES, PROBE_SECONDS = (10, 3, 1), 0.15
# Estimates err on the slow side, so those this near the best, or this short, still run in full.
CONTENDER, SHORT_SECONDS = 1.5, 0.15
# A run is stopped once it takes this many times the best so far, but never within a few seconds.
HOPELESS, PATIENCE_SECONDS = 2, 2.0
# An entrant is not run again once it has had this long: the bigger the job, the less the noise.
REPEAT_SECONDS = 2.5
# nearkin and the fastest peer then take turns for at most this long.
DUEL_SECONDS = 8
# A run shorter than this is repeated within its process until it has taken this long.
MIN_RUN_SECONDS = 0.05
# Lets the threads of the previous library stop spinning.
SETTLE_SECONDS = 0.03


class Job(NamedTuple):
    """A workload as a child process needs it."""

    path: Path
    task: Task
    k: int
    options: dict[str, Any]
    sample: IntArray


class Result(NamedTuple):
    """An entrant's best time. It is infinite, with a note, if the entrant failed."""

    seconds: float
    estimated: bool = False
    right: bool | None = None
    extra_bytes: int | None = None
    note: str = ""


def _best_of(runs: list[Result]) -> Result:
    wrong = [run for run in runs if run.right is False]
    return min(wrong or runs, key=lambda run: run.seconds)


class Track:
    """The libraries' processes, kept from one workload to the next, and the current workload."""

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._processes: dict[str, Process] = defaultdict(Process)
        self._folder = tempfile.TemporaryDirectory()
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self._processes.values():
            process.close()
        self._folder.cleanup()

    def set_up(self, workload: Workload) -> None:
        """Make the data once, for all entrants, and work out the right answers."""
        data = workload.make()
        if self._count:
            self._job.path.unlink()
        self._count += 1
        path = Path(self._folder.name, f"{self._count}.pickle")
        with path.open("wb") as file:
            pickle.dump(data, file, protocol=5)
        n_queries = data.queries.shape[0]
        sample = np.random.default_rng(0).permutation(n_queries)[:CHECKED_QUERIES]
        self._job: Job = Job(path, workload.task, workload.k, workload.options, sample)
        self._judge = workload.task.check(data, sample, workload.k, **workload.options)
        self.training_bytes = _size(data.rows)

    def time_nearkin(self, entrant: Entrant = NEARKIN) -> Result:
        """Time nearkin, after one whole run: a slice may not load every kernel that it needs."""
        rehearsal = self._run(entrant)
        return rehearsal if rehearsal.note else self._best_run(entrant)

    def race(self, entrants: list[Entrant]) -> list[Result]:
        """Return a result for each entrant."""
        if len(entrants) == 1:
            return [self._best_run(entrants[0])]
        results: list[Result] = []
        for entrant in entrants:
            best = min((result.seconds for result in results), default=math.inf)
            results.append(self._probe(entrant, best))
        best = math.inf
        for at in sorted(range(len(entrants)), key=lambda at: results[at].seconds):
            if not results[at].note and results[at].seconds <= max(CONTENDER * best, SHORT_SECONDS):
                results[at] = self._best_run(entrants[at], best)
                best = min(best, results[at].seconds)
        return results

    def duel(self, entrants: list[Entrant], results: list[Result]) -> list[Result]:
        """Run entrants again in turns, so that a slow spell of the machine falls on them alike."""
        lap = sum(result.seconds for result in results)
        for _ in range(min(2 * self._repeats, int(DUEL_SECONDS / lap))):
            again = map(self._run, entrants)
            results = [_best_of(list(pair)) for pair in zip(results, again, strict=True)]
        return results

    def _probe(self, entrant: Entrant, best: float) -> Result:
        try:
            return Result(self._call(entrant, _estimate, best), estimated=True)
        except Failed as failure:
            return Result(math.inf, note=str(failure))

    def _best_run(self, entrant: Entrant, best: float = math.inf) -> Result:
        runs = [self._run(entrant, best)]
        while len(runs) < self._repeats and sum(run.seconds for run in runs) < REPEAT_SECONDS:
            if runs[0].seconds > math.sqrt(CONTENDER) * best:
                break
            runs.append(self._run(entrant, best))
        return _best_of(runs)

    def _run(self, entrant: Entrant, best: float = math.inf) -> Result:
        try:
            seconds, extra_bytes, answers = self._call(entrant, _run, best)
        except Failed as failure:
            return Result(math.inf, note=str(failure))
        return Result(seconds, right=bool(self._judge(answers)), extra_bytes=extra_bytes)

    def _call(self, entrant: Entrant, function: Any, best: float = math.inf) -> Any:
        process = self._processes[entrant.library]
        time.sleep(SETTLE_SECONDS)
        process.call(_warm_up, entrant, self._job)
        timeout = None if best == math.inf else max(PATIENCE_SECONDS, HOPELESS * best)
        return process.call(function, entrant, self._job, timeout=timeout)


# The rest runs in the libraries' processes.


@functools.lru_cache(maxsize=1)
def _load(path: Path) -> Data:
    with path.open("rb") as file:
        return pickle.load(file)


def _attempt(entrant: Entrant, job: Job, data: Data) -> tuple[float, float, Any]:
    """Return the seconds spent fitting and answering, and the answers."""
    start = time.perf_counter()
    answer = job.task.fit(entrant, data, job.k, **job.options)
    fitted = time.perf_counter()
    answers = answer(data.queries)
    return (fitted - start) * job.task.counts_fit, time.perf_counter() - fitted, answers


def _warm_up(entrant: Entrant, job: Job) -> None:
    warnings.simplefilter("ignore")
    rows, queries, labels = _load(job.path)
    labels = None if labels is None else labels[:WARM_UP_ROWS]
    _attempt(entrant, job, Data(rows[:WARM_UP_ROWS], queries[:WARM_UP_QUERIES], labels))


def _estimate(entrant: Entrant, job: Job) -> float:
    data = _load(job.path)
    start = time.perf_counter()
    answer = job.task.fit(entrant, data, job.k, **job.options)
    fitting = (time.perf_counter() - start) * job.task.counts_fit
    for stride in PROBE_STRIDES:
        some = data.queries[::stride].copy()
        start = time.perf_counter()
        answer(some)
        answering = time.perf_counter() - start
        if answering > PROBE_SECONDS:
            break
    return fitting + answering * data.queries.shape[0] / some.shape[0]


def _run(entrant: Entrant, job: Job) -> tuple[float, int | None, Any]:
    """Return the time, the peak memory beyond inputs and result, and the sample's answers."""
    data = _load(job.path)
    (*first, answers), spent, peak = measure(_attempt, entrant, job, data)
    times = [sum(first)]
    while spent < MIN_RUN_SECONDS:
        times.append(sum(_attempt(entrant, job, data)[:2]))
        spent += times[-1]
    extra_bytes = None if peak is None else max(0, peak - _size(answers))
    judged = answers[-1] if isinstance(answers, tuple) else answers
    return min(times), extra_bytes, judged[job.sample]


def _size(value: Any) -> int:
    if sp.issparse(value):
        value = value.data, value.indices, value.indptr
    if isinstance(value, tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return sum(map(_size, value))
    return np.asarray(value).nbytes
