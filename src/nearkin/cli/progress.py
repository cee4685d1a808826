"""Notes and progress bars, on standard error."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from nearkin._workflow.output.progress import Progress
from nearkin.cli.errors import printable


class PrintedProgress(Progress):
    """Prints each note as it comes."""

    def note(self, sentence: str) -> None:
        super().note(sentence)
        self.show(printable(sentence))

    def show(self, line: str) -> None:
        click.echo(line, err=True)


class ProgressBar(PrintedProgress):
    """Also keeps a bar for the current stage below the notes."""

    def __init__(self, bars: Any) -> None:
        super().__init__()
        self._bars = bars
        self._stage = ""

    def show(self, line: str) -> None:
        self._bars.console.out(line, style="dim", highlight=False)

    def update(self, stage: str, done: float = 0, total: float | None = None) -> None:
        if stage != self._stage:
            for finished in self._bars.task_ids:
                self._bars.remove_task(finished)
            self._stage, self._task = stage, self._bars.add_task(stage, total=None)
        rows = f": {done:,.0f} rows" if done and total is None else ""
        self._bars.update(self._task, description=stage + rows, completed=done, total=total)


class _SaidOnce(logging.Handler):
    """Shows what the library logs, such as a wait for the compiler. No report keeps it."""

    def __init__(self, progress: PrintedProgress) -> None:
        super().__init__()
        self._progress = progress
        self._said = set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg not in self._said:
            self._said.add(record.msg)
            self._progress.show(record.getMessage())


@contextmanager
def showing_progress(*, streams_to_stdout: bool = False) -> Iterator[Progress]:
    """Give a `Progress` that also takes the libraries' warnings as notes."""
    from nearkin._tables import TableWarning

    with printed_progress(streams_to_stdout) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", TableWarning)  # The commands say these once, as notes.
        warnings.showwarning = lambda message, *_, **__: progress.tell([f"Warning: {message}"])
        logger = logging.getLogger("nearkin")
        logger.setLevel(logging.INFO)
        logger.addHandler(handler := _SaidOnce(progress))
        try:
            yield progress
        finally:
            logger.removeHandler(handler)


@contextmanager
def printed_progress(streams_to_stdout: bool) -> Iterator[PrintedProgress]:
    """Give a `Progress`, with a bar if there is a terminal where results will not run over it."""
    if not (sys.stderr and sys.stderr.isatty()) or (streams_to_stdout and sys.stdout.isatty()):
        yield PrintedProgress()
        return
    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TimeElapsedColumn

    parts = (*Bars.get_default_columns()[:3], TimeElapsedColumn())
    console = Console(stderr=True)
    with Bars(*parts, console=console, transient=True, redirect_stdout=False) as bars:
        progress = ProgressBar(bars)
        progress.update("Starting")
        yield progress
