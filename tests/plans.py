"""Watch the plans that searches follow, as a user can: through the logger."""

import logging
from contextlib import contextmanager

from nearkin._search.plan.step import Step


class _Recorder(logging.Handler):
    def __init__(self):
        super().__init__()
        self.steps = []

    def emit(self, record):
        self.steps += [each for each in record.args if isinstance(each, Step)]


@contextmanager
def recorded():
    """Give a list, to which each step that any search takes is added."""
    logger = logging.getLogger("nearkin")
    level = logger.level
    recorder = _Recorder()
    logger.setLevel(logging.DEBUG)
    logger.addHandler(recorder)
    try:
        yield recorder.steps
    finally:
        logger.removeHandler(recorder)
        logger.setLevel(level)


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
