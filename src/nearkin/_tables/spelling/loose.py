"""Match names, categories and labels however people and programs respell them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from nearkin._text import brief

#: Just three zeros after a mark may be thousands.
_PADDED_INTEGER = re.compile(r"(-?)0*(\d+)(?:[.,](?!000$)0+)?")


def fold(text: str) -> str:
    """Return text without its case, spaces, underscores, Unicode variants or final full stop.

    A whole number also loses its zeros: 007 and 7.0 are both 7.
    """
    text = unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")
    number = _PADDED_INTEGER.fullmatch(text)
    if number:
        return number[1] + number[2]
    return re.sub(r"[\s_]+", "", text)


def folded_places(known: Iterable[str]) -> dict[str, int | None]:
    """Return where each folded spelling is in `known`, or None if it fits several."""
    places: dict[str, int | None] = {}
    for at, key in enumerate(map(fold, known)):
        places[key] = None if key in places else at
    return places


def match_names(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Return where each wanted name is. An exact match wins; a loose one must be the only one."""
    exact = {name: at for at, name in enumerate(names)}
    if all(name in exact for name in wanted):
        return [exact[name] for name in wanted]
    taken = set(wanted)
    free = [name for name in names if name not in taken]
    loose = {key: exact[free[at]] for key, at in folded_places(free).items() if at is not None}
    return [exact.get(name, loose.get(fold(name))) for name in wanted]


def closest(text: str, known: Sequence[str], cutoff: float = 0.6) -> list[str]:
    """Return the one of some texts that a user most likely meant, if any is close."""
    folded = {fold(other): other for other in known}
    return [folded[key] for key in difflib.get_close_matches(fold(text), folded, 1, cutoff)]


def look_alikes(texts: Iterable[str]) -> list[str]:
    """Return the first two of some different texts that fold alike, if any do."""
    seen: dict[str, str] = {}
    for text in texts:
        first = seen.setdefault(fold(text), text)
        if first != text:
            return [first, text]
    return []


def shown(text: str) -> str:
    """Return a cell in quotes, short and on one line, for a message."""
    return f'"{brief(text, 43)}"'
