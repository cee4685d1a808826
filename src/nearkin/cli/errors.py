"""Show every mistake of the user's as one line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click


def printable(text: object) -> str:
    """Return text on one line, with whatever a terminal would obey written as an escape."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
        raise  # click ends quietly on the first, and prints the help on the second
    except click.UsageError as error:
        raise click.UsageError(_one_line(error.format_message())) from None
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("NEARKIN_TRACEBACK"):
            raise
        raise click.ClickException(_one_line(_cause(error))) from None


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "out of memory; use fewer rows or columns"
    return str(error)


def _one_line(message: str) -> str:
    return printable(" ".join(line.strip() for line in message.split("\n")))


class Commands(click.Group):
    """A group that lists its commands in the order of use, and prints no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)
