"""Orange's tables, whose names are followed by a row of types and a row of flags."""

import re

from nearkin._io.head import is_word, looks_like_value
from nearkin._io.records import Row
from nearkin._tables.spelling.spellings import NOT_A_NUMBER

_CONTINUOUS = ("c", "n", "continuous", "numeric")
_DISCRETE = ("d", "discrete", "categorical")
_TYPES = (*_CONTINUOUS, *_DISCRETE, "s", "string", "text", "t", "time")
_FLAGS = re.compile(r"((class|meta|ignore|weight|[cmiw])( |$))*(\S+=.*)?")
_MISSING = NOT_A_NUMBER | {"~"}


def orange_rows(rows: list[Row]) -> list[Row]:
    """Return the rows of types and flags below the first row, or none if it is another table."""
    if len(rows) < 4 or min(map(len, rows[:2])) < 2:
        return []
    types, flags = ([cell.strip() for cell in row] for row in rows[1:3])
    if len(flags) > 1 and all(map(_FLAGS.fullmatch, flags)):
        found = [types, flags]
        # Coded data may be all single letters too.
        is_telling = any(types) and any(len(cell) != 1 for cell in types + flags)
    else:  # Written by hand, the flags may be left out. Then only "c" above numbers tells.
        found = [types]
        is_telling = set(types).issubset(_TYPES) and not set(types).isdisjoint(_CONTINUOUS)
    below = rows[1 + len(found) :]
    columns = ([row[at].strip() for row in below if at < len(row)] for at in range(len(types)))
    return found if is_telling and all(map(_describes, types, columns)) else []


def _describes(type: str, column: list[str]) -> bool:
    """Whether a cell, taken as a type, is true of those below it."""
    cells = [cell for cell in column if cell.lower() not in _MISSING]
    if type in _CONTINUOUS:
        return sum(map(looks_like_value, cells)) >= sum(map(is_word, cells))
    if " " in type:  # The list of a discrete column's values, whose own spaces are escaped.
        listed = {value.replace("\\ ", " ") for value in re.split(r"(?<!\\) ", type)}
        return listed.issuperset(cells)
    return not type or type in _TYPES


def is_discrete(type: str) -> bool:
    return type in _DISCRETE or " " in type
