"""Orange's tables, whose names are followed by a row of types and a row of flags."""

import re

from nearkin._io.head import looks_like_value
from nearkin._io.records import Row

_TYPE = re.compile("[cdnst]|continuous|numeric|discrete|categorical|string|text|time")
_FLAGS = re.compile(r"((class|meta|ignore|weight|[cmiw])( |$))*(\S+=.*)?")


def orange_rows(rows: list[Row]) -> list[Row]:
    """Return the rows of types and flags below the first row, or none if it is another table."""
    if len(rows) < 4 or min(map(len, rows[:2])) < 2:
        return []
    types, flags, first = ([cell.strip() for cell in row] for row in rows[1:4])
    if len(flags) == 1 or not all(map(_FLAGS.fullmatch, flags)):
        # Written by hand, the flags may be left out. Then only "c" above a number tells.
        pairs = zip(types, flags, strict=False)
        has_number = any(t in ("c", "continuous") and looks_like_value(cell) for t, cell in pairs)
        return [types] if has_number and all(map(_TYPE.fullmatch, types)) else []
    are_letters = all(len(cell) == 1 for cell in types + flags)  # as coded data may be
    # A discrete column's type may be the list of its values.
    are_types = all(
        not type
        or _TYPE.fullmatch(type)
        or (" " in type and cell.strip("?") in type.replace("\\", ""))
        for type, cell in zip(types, first, strict=False)
    )
    return [types, flags] if any(types) and are_types and not are_letters else []


def is_discrete(type: str) -> bool:
    return type in ("d", "discrete", "categorical") or " " in type
