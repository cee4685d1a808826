"""Watch the plans that searches follow."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from nearkin._search import run


@contextmanager
def recorded():
    """Give a list, to which each step that any search takes is added."""
    steps = []
    log = SimpleNamespace(before=steps.append, after=lambda: None)
    with mock.patch.object(run, "_new_log", lambda: log):
        yield steps


def steps_of(search, *given, **options):
    """Return the steps that a call takes. The short cut for one point takes none."""
    with recorded() as steps:
        search(*given, **options)
    return steps


def names(steps):
    return [step.index.name for step in steps]


def index_of(search, *given, **options):
    """Return the index of the first step that a call takes."""
    return steps_of(search, *given, **options)[0].index
