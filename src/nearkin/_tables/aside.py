"""Recognise free text, and the columns that cannot say which rows are alike."""

import re

import numpy as np

from nearkin._tables.spelling.words import words_of
from nearkin._types import FloatArray

EMPTY = "every value is missing"
CONSTANT = "every value is the same"
IDENTIFIER = "it looks like an ID"
IGNORED = "it was to be ignored"
SUBJECT = "it identifies subjects"
#: The reasons that rest on a guess, which the user may want to override.
GUESSES = (IDENTIFIER, SUBJECT)

# With fewer distinct values than this, a column may be all distinct by chance.
MIN_IDS = 20
# Text is an ID or prose once this share of its values is distinct. Lower would lose real
# categories of small tables; higher would keep IDs that a few rows share.
MAX_DISTINCT_SHARE = 0.5
# A row counter with rows held out or deleted spans up to this many times its length.
MAX_COUNTER_SPAN = 2
# The mean number of words from which mostly distinct strings are text and not IDs: as a rule,
# and when they are few or repeat. Lower would learn from noise.
MIN_TEXT_WORDS, MIN_PROSE_WORDS = 1.8, 3
# Up to this many repeated phrases, such as a survey's answers, are categories.
MAX_PHRASES = 64
# Strings such as a|b are tags if they have this many parts on average, and the parts recur.
MIN_TAGS, MAX_DISTINCT_TAGS = 1.2, 0.9
# Texts up to this mean length are also split into runs of letters, which forgive typing slips
# and endings but take five times the time and memory of words.
MAX_SPELLED_LENGTH = 400
# Distinct strings that are looked at: surer guesses against time.
SAMPLE_TEXTS = 500

# Letters that are not part of a code such as A7 or a.b@c. Scripts without spaces count by sign.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|(?<![\w@./-])[^\W\d_]{2,}(?![\w@/]|[.-]\d)")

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
        enough = max(MIN_IDS, MAX_DISTINCT_SHARE * len(values) + 1)
    elif is_counter(name, values):
        enough = max(MIN_IDS, len(values))
    else:
        return None
    return IDENTIFIER if len(np.unique(present)) >= enough else None


def is_counter(name: str, values: FloatArray) -> bool:
    """Whether numbers fill their range as row numbers do, and are not named as a time."""
    span = np.nanmax(values) - np.nanmin(values)
    is_dense = len(values) - 1 <= span <= MAX_COUNTER_SPAN * len(values)
    return bool(is_dense) and not _words(name) & _TIME_WORDS


def reason_for_strings(distinct: list[str], n_present: int, n_rows: int) -> str | None:
    """Return why a column of categories should be set aside, if it should."""
    if not distinct:
        return EMPTY
    if len(distinct) == 1:
        return CONSTANT if n_present == n_rows else None
    is_id = len(distinct) >= MIN_IDS and len(distinct) > MAX_DISTINCT_SHARE * n_present
    return IDENTIFIER if is_id else None


def is_text(distinct: list[str], n_present: int) -> bool:
    """Whether strings are alike by what they contain, and not just by being equal."""
    if len(distinct) < 2:
        return False
    if terms_of(distinct) == "tags":
        return True
    n_words = mean_words(_sample(distinct))
    if len(distinct) <= MAX_DISTINCT_SHARE * n_present:
        return bool(n_words >= MIN_PROSE_WORDS and len(distinct) > MAX_PHRASES)
    return bool(n_words >= (MIN_TEXT_WORDS if len(distinct) >= MIN_IDS else MIN_PROSE_WORDS))


def mean_words(texts: list[str]) -> float:
    """Return the mean number of words in some texts. Codes, such as A7, are not words."""
    return float(np.mean([len(_WORD.findall(text)) for text in texts]))


def terms_of(distinct: list[str]) -> str:
    """Return what the texts of a column are best split into."""
    sample = _sample(distinct) or [""]
    tags = [tag.strip() for text in sample for tag in text.split("|")]
    if len(tags) >= MIN_TAGS * len(sample) and len(set(tags)) < len(tags) * MAX_DISTINCT_TAGS:
        return "tags"
    return "letters" if np.mean(list(map(len, sample))) <= MAX_SPELLED_LENGTH else "words"


def _sample(distinct: list[str]) -> list[str]:
    return distinct[:: 1 + len(distinct) // SAMPLE_TEXTS]


def _words(name: str) -> set[str]:
    """Return a name's words without their plurals."""
    return {word.removesuffix("s") for word in words_of(name)}
