"""Carry out a plan, and tell the ``nearkin`` logger of each step."""

import logging
import time

import numpy as np

from nearkin._kernels.collectors.order import merge
from nearkin._search import results
from nearkin._search.job import Job
from nearkin._search.plan.step import Plan, Step
from nearkin._types import Neighbourhoods, Neighbours

LOGGER = logging.getLogger("nearkin")


def run_nearest(plan: Plan, job: Job) -> Neighbours:
    """Return each query's k nearest among the rows of all steps, filled up with (infinity, -1)."""
    best: Neighbours | None = None
    log = _new_log()
    plans = [plan]
    while plans:
        step = next(plans[-1], None)
        if step is None:
            plans.pop()
            continue
        if log:
            log.before(step)
        found, unanswered = step.index.nearest(_asked(step, best), step.retry is not None)
        if len(unanswered):
            found.distances[unanswered] = np.inf
            found.rows[unanswered] = -1
        step.part.renumber(found.rows)
        answered = step.job
        if step.copies is not None:
            answered = step.copies.job
            found, unanswered = step.copies.spread(found, unanswered)
        best = _merged(best, found, answered, job)
        if log:
            log.after()
        if step.retry is not None and len(unanswered):
            plans.append(step.retry(answered.take(unanswered)))
        del step  # A block's index is freed before the next one is built.
    return best or results.no_neighbours(job.n_queries, job.k)


def run_within(plan: Plan, job: Job, with_distances: bool) -> Neighbourhoods:
    """Return the rows within each query's radius, in row order."""
    each = []
    log = _new_log()
    for step in plan:
        if log:
            log.before(step)
        found = step.index.within(_asked(step, None), with_distances)
        step.part.renumber(found.rows)
        each.append(found)
        if log:
            log.after()
        del step
    return results.side_by_side(each, job.n_queries)


def _asked(step: Step, best: Neighbours | None) -> Job:
    """Return the job as the step's index sees it. It need not look past the k-th row so far."""
    job = step.job
    where = step.part.row_filter(job.where)
    if best is not None:
        farthest = best.distances[:, -1]
        limits = farthest.copy() if job.places is None else farthest[job.places]
        return job._replace(where=where, limits=limits)
    return job if where is job.where else job._replace(where=where)


def _merged(best: Neighbours | None, found: Neighbours, answered: Job, whole: Job) -> Neighbours:
    places = answered.places
    if best is None:
        if places is None and found.rows.shape[1] == whole.k:
            return found
        best = results.no_neighbours(whole.n_queries, whole.k)
    if places is None:
        merge(found, best)
    else:
        theirs = Neighbours(best.distances[places], best.rows[places])
        merge(found, theirs)
        best.distances[places] = theirs.distances
        best.rows[places] = theirs.rows
    return best


class _Log:
    """Tells of each step before it runs, and of its times after."""

    def __init__(self) -> None:
        self._start = self._planned = time.perf_counter()

    def before(self, step: Step) -> None:
        self._planned = time.perf_counter()
        LOGGER.debug("%s", str(step))  # A handler that kept the step would keep its index.

    def after(self) -> None:
        done = time.perf_counter()
        times = 1000 * (self._planned - self._start), 1000 * (done - self._planned)
        LOGGER.debug("  %.2f ms to choose and build the index, %.2f ms to search", *times)
        self._start = done


def _new_log() -> _Log | None:
    return _Log() if LOGGER.isEnabledFor(logging.DEBUG) else None
