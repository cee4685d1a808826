"""Counts and lists for messages."""

from collections.abc import Sequence


def listing(values: Sequence[object], limit: int = 4) -> str:
    """Return the first few values in quotes."""
    shown = ", ".join(f'"{value}"' for value in values[:limit])
    return shown + (f" and {len(values) - limit:,} more" if len(values) > limit else "")


def count(number: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
