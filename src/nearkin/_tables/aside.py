"""Recognise the columns that cannot say which rows are alike."""

import re

import numpy as np

from nearkin._types import FloatArray

EMPTY = "every value is missing"
CONSTANT = "every value is the same"
IDENTIFIER = "it looks like an ID"
FREE_TEXT = "it looks like free text"

# With fewer distinct values than this, a column may be all distinct by chance.
MIN_IDS = 20
# Text is an ID or prose once this share of its values is distinct. Lower would lose real
# categories of small tables; higher would keep IDs that a few rows share.
MAX_DISTINCT_SHARE = 0.5
# A column named as an ID needs less evidence, so that it is still caught when rows repeat.
MIN_NAMED_SHARE = 0.25
# A row counter with rows held out or deleted spans up to this many times its length.
MAX_COUNTER_SPAN = 2
MIN_PROSE_WORDS = 3

_ID_WORDS = {"id", "uid", "uuid", "pid", "key", "rowid", "unnamed"}
_TIME_WORDS = {"t", "time", "step", "second", "minute", "hour", "day", "week", "month", "year"}


def reason_for_numbers(name: str, values: FloatArray, *, may_be_id: bool) -> str | None:
    """Return why a column of numbers or dates should be set aside, if it should."""
    present = values[~np.isnan(values)]
    if not len(present):
        return EMPTY
    span = present.max() - present.min()
    if span == 0:
        return CONSTANT if len(present) == len(values) else None
    if not may_be_id or span < MIN_IDS or (present % 1).any():
        return None
    words = _words(name)
    if words & _ID_WORDS:
        enough = max(MIN_IDS, MIN_NAMED_SHARE * len(values))
    elif len(values) - 1 <= span <= MAX_COUNTER_SPAN * len(values) and not words & _TIME_WORDS:
        enough = max(MIN_IDS, len(values))
    else:
        return None
    return IDENTIFIER if len(np.unique(present)) >= enough else None


def reason_for_text(name: str, distinct: list[str], n_present: int, n_rows: int) -> str | None:
    """Return why a text column should be set aside, if it should."""
    if not distinct:
        return EMPTY
    if len(distinct) == 1:
        return CONSTANT if n_present == n_rows else None
    share = MIN_NAMED_SHARE if _words(name) & _ID_WORDS else MAX_DISTINCT_SHARE
    if len(distinct) < MIN_IDS or len(distinct) <= share * n_present:
        return None
    n_words = np.mean([len(text.split()) for text in distinct[:100]])
    return FREE_TEXT if n_words >= MIN_PROSE_WORDS else IDENTIFIER


def _words(name: str) -> set[str]:
    """Split PassengerId, customer_id and "Individual ID" alike, and drop plurals."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return {word.lower().removesuffix("s") for word in words}
