"""Let the threads that change one estimator do so one at a time, in the order that they asked."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A plain lock is not fair: a thread that makes many small changes could keep taking it back.
_changed = threading.Condition()
#: The threads that are changing an object or waiting to, by its `id`.
_queues: dict[int, list[int]] = {}


def _forget_other_threads() -> None:
    """They do not exist in a forked child, where they would keep their turns for ever."""
    global _changed, _queues
    _changed = threading.Condition()
    _queues = {}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


@contextmanager
def turn_at(owner: object) -> Iterator[None]:
    """Wait for every thread that asked for a turn at `owner` earlier.

    A signal handler that interrupts this thread's own turn does not wait, as it would for ever.
    """
    changed = _changed
    queues = _queues
    ticket = threading.get_ident()
    if ticket in queues.get(id(owner), ()):
        yield
        return
    queue: list[int] = []
    try:
        with changed:
            queue = queues.setdefault(id(owner), [])
            queue.append(ticket)
            changed.wait_for(lambda: queue[0] == ticket)
        yield
    finally:
        with changed:
            if ticket in queue:
                queue.remove(ticket)
            if not queues.get(id(owner), True):
                del queues[id(owner)]
            changed.notify_all()
