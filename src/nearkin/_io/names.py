"""Match column names as people type them."""

import re
import unicodedata
from collections.abc import Sequence

from nearkin._tables.arrow import vector_name
from nearkin._tables.spelling.loose import closest, match_names


def find_column(reference: str, names: Sequence[str]) -> str:
    """Return the column meant by a name or a position (1 is the first, -1 the last)."""
    (at,) = match_names([reference], names)
    if at is not None:
        return names[at]
    if not re.fullmatch(r"-?[0-9]{1,9}", reference):
        raise no_such_column(reference, names, names)
    position = int(reference)
    if not 1 <= abs(position) <= len(names):
        raise ValueError(
            f"there is no column {position}; count from 1 to {len(names)}, or back from -1"
        )
    return names[position - 1 if position > 0 else position]


def find_columns(references: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the columns meant, each once. A reference may also be ``a,b`` or ``FIRST..LAST``."""
    return list(dict.fromkeys(name for each in references for name in _expand(each, names)))


def _expand(reference: str, names: Sequence[str]) -> Sequence[str]:
    if match_names([reference], names) == [None]:
        elements = [name for name in names if vector_name(name) == reference]
        if elements:
            return elements
        if "," in reference:
            return find_columns([part.strip() for part in reference.split(",")], names)
        if ".." in reference:
            ends = [names.index(find_column(end, names)) for end in reference.split("..", 1)]
            return names[min(ends) : max(ends) + 1]
    return [find_column(reference, names)]


def no_such_column(name: str, names: Sequence[str], unused: Sequence[str]) -> ValueError:
    """Return the error for a column that is not there, suggesting one of the `unused` names."""
    close = closest(name, unused)
    if close:
        return ValueError(f'there is no column "{name}"; did you mean "{close[0]}"?')
    shown = ", ".join(f'"{other}"' for other in names[:8]) + (", ..." if len(names) > 8 else "")
    return ValueError(f'there is no column "{name}"; the columns are {shown}')


def numbered_names(count: int) -> list[str]:
    """Return the names given to columns that have none."""
    return distinct_names([""] * count)


def distinct_names(header: Sequence[str]) -> list[str]:
    """Return tidy names: a blank one is numbered, and a repeat gets a suffix."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"column{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
