"""Guess how a column is best compared, from its cells. Its name is only a hint."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._records.table import Series
from nearkin._sampling import evenly_spaced
from nearkin._tables import aside
from nearkin._tables.columns import Column
from nearkin._tables.spelling.spellings import Values, any_numbers, matches, try_cast
from nearkin._tables.spelling.words import words_of

KINDS = ("text", "category", "number", "date", "latitude", "longitude")
#: The degrees that each coordinate may have, and the words that hint at it.
DEGREES = {"latitude": 90, "longitude": 360}
_COORDINATE_WORDS = {
    "latitude": {"lat", "latitude"},
    "longitude": {"lon", "lng", "long", "longitude"},
}
_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "code", "id", "phone", "tel", "telephone"}

#: Strings that repeat are categories up to this many. With more, such as surnames, slips matter.
MAX_CATEGORIES = 50
#: Whole numbers are codes if this share of them have one length, which is at least so many digits,
#: or at least the second number if the column's name hints at a code.
MIN_SAME_LENGTH = 0.9
MIN_CODE_DIGITS = 7
MIN_HINTED_DIGITS = 3
#: A column is still one of amounts with up to this share of cells such as "on request".
MAX_STRAY_SHARE = 0.1
#: Amounts are often rounded. Codes end in 0 less often than this.
MAX_ROUND_SHARE = 0.5


def guess_kind(series: Series) -> str:
    """Return one of `KINDS`."""
    if series.column.kind == "date":
        return "date"
    if series.column.kind == "number":
        return _coordinate(series) or ("text" if _are_codes(series) else "number")
    distinct = pc.unique(series.values).drop_null()
    is_declared = pa.types.is_dictionary(series.given.type)
    is_few = len(distinct) <= MAX_CATEGORIES and (is_declared or repeats(series.values))
    return "category" if is_few and terms_of(distinct) != "tags" else "text"


def as_amounts(columns: list[Series]) -> list[Series] | None:
    """Return columns as numbers if nearly all their cells are amounts, and the rest are strays."""
    samples = [each.sample(aside.SAMPLE_TEXTS).strings().drop_null() for each in columns]
    sample = pa.concat_arrays(samples)
    if not len(sample):
        return None
    most = MAX_STRAY_SHARE * len(sample)
    # Words are far quicker to spot than the many spellings of a number.
    if (
        matches(sample, ".*[A-Za-z].*").true_count > most
        or any_numbers(sample, None).null_count > most
    ):
        return None
    amounts = [
        each
        if each.column.kind == "number"
        else Series(
            Column(each.column.name, "number"), any_numbers(each.strings(), None), each.given
        )
        for each in columns
    ]
    pairs = list(zip(columns, amounts, strict=True))
    has_strays = any(new.values.null_count > old.values.null_count for old, new in pairs)
    is_numeric = any(each.column.kind == "number" for each in columns)
    return amounts if (has_strays or is_numeric) and not _are_codes(amounts[0]) else None


def repeats(values: Values) -> bool:
    """Whether the rows share their values, as they do a category's."""
    n_present = len(values) - values.null_count
    return pc.count_distinct(values).as_py() <= aside.MAX_DISTINCT_SHARE * n_present


def may_be_labels(strings: Values) -> bool:
    """Whether strings repeat, or in a tiny table begin to."""
    counts = np.asarray(pc.value_counts(strings.drop_null()).field("counts"))
    return repeats(strings) or (len(counts) < aside.MIN_IDS and counts.max() > 1)


def sample_of(strings: Values) -> list[str]:
    """Return a few of the cells that are not blank."""
    present = strings.drop_null()
    return present.take(evenly_spaced(len(present), aside.SAMPLE_TEXTS)).to_pylist()


def terms_of(strings: Values) -> str:
    """Return what texts are split into: "tags", "words" or "letters"."""
    return aside.terms_of(list(dict.fromkeys(sample_of(strings))))


def _coordinate(series: Series) -> str | None:
    words = set(words_of(series.column.name))
    for kind, limit in DEGREES.items():
        if words & _COORDINATE_WORDS[kind] and not (abs(series.numbers()) > limit).any():
            return kind
    return None


def _are_codes(series: Series) -> bool:
    """Whether numbers are spelled like phone numbers or postcodes."""
    numbers = series.numbers()
    numbers = numbers[~np.isnan(numbers)]
    if series.column.unit or not len(numbers) or (numbers % 1).any() or numbers.min() < 0:
        return False
    digits = pa.array(sample_of(series.strings()), pa.string())
    lengths = np.bincount(np.asarray(pc.binary_length(digits)))
    if lengths.max() < MIN_SAME_LENGTH * len(digits):
        return False
    is_hinted = _CODE_WORDS & {*words_of(series.column.name)}
    if is_hinted or matches(digits, r"0\d+").true_count:
        return bool(lengths.argmax() >= MIN_HINTED_DIGITS)
    return bool(
        lengths.argmax() >= MIN_CODE_DIGITS and np.mean(numbers % 10 == 0) < MAX_ROUND_SHARE
    )


def counts_rows(series: Series) -> bool:
    """Whether a column numbers its rows, as 1, 2, 3 or as A1, A2, A3."""
    values = series.values
    if series.column.kind == "date" or values.null_count or len(values) < aside.MIN_IDS:
        return False
    if series.column.kind != "number":
        pattern = r"^\D{0,12}(?P<number>\d{1,15})$"
        if pc.extract_regex(values[: aside.MIN_IDS], pattern).null_count:
            return False
        values = try_cast(pc.struct_field(pc.extract_regex(values, pattern), 0), pa.float64())
    numbers = np.asarray(values)
    if (numbers % 1).any() or not aside.is_counter(series.column.name, numbers):
        return False
    return len(np.unique(numbers)) == len(numbers)
