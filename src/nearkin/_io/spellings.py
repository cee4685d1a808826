"""Numbers and dates as people spell them. Each function takes a whole column of strings."""

from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

#: An Arrow array, chunked or not.
Column: TypeAlias = Any
DATE = pa.timestamp("us")

#: Missing in a column of text. "None" and "unknown" are often categories.
NOT_TEXT = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A", "<NA>", "\\N")
#: Missing in a column of numbers or dates, in any case.
NOT_A_NUMBER = frozenset(word.lower() for word in NOT_TEXT) | {
    *("n.a.", "none", "nil", "nat", "missing", "unknown", "-nan", ".", "..", "-", "--"),
    *("\u2013", "\u2014", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"),
}
UNITS = (
    "[kmµμ]?g|[kcmµμn]?m[23²³]?|[md]?[lL]|lbs?|oz|ft|in|mi|mph|km/h|m/s|°[CF]?|m?s|sec|min|h|hrs?"
    "|days?|months?|years?|yrs?|k?Wh?|V|[kMG]?Hz|[kKMGT]B|[hk]?Pa|mmHg|mg/d[lL]|ppm|bpm|kcal|pcs"
    "|USD|EUR|GBP|CHF"
)

_GROUP_MARKS = {".": ",", ",": "."}


def try_cast(column: Column, type: pa.DataType) -> Column | None:
    """Return the column in another type, or None if a cell does not fit."""
    try:
        # A failed cast words an error for every cell, so fail on a few first.
        pc.cast(column[:64], type)
        return pc.cast(column, type)
    except pa.ArrowInvalid:
        return None


def matches(column: Column, pattern: str) -> Column:
    return pc.match_substring_regex(column, f"^(?:{pattern})$")


def null_where(column: Column, mask: Column) -> Column:
    return (
        pc.if_else(mask, pa.scalar(None, column.type), column) if pc.any(mask).as_py() else column
    )


def bare_numbers(column: Column) -> Column:
    """Drop currency signs, mark spaced digit groups, put signs first and turn % into e-2."""
    column = pc.utf8_normalize(column, "NFKC")
    if not pc.any(pc.match_substring_regex(column, r"[^-\d.,]|\d-$")).as_py():
        return column
    for pattern, replacement in (
        (r"[\x{2212}\x{2013}]", "-"),
        (r"\s*\p{Sc}\s*", ""),
        (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
        (r"[ '\x{2019}](\d{3})", r"_\1"),
        (r"(\d) ?%$", r"\1e-2"),
    ):
        column = pc.replace_substring_regex(column, pattern, replacement)
    return column


def _number_pattern(mark: str) -> str:
    group = f"[_{_GROUP_MARKS[mark]}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def decimal_mark(bare: Column) -> str | None:
    """Return the mark that more cells make sense with: 1,234 shows nothing, and 1,23 a comma."""
    point, comma = (pc.sum(matches(bare, _number_pattern(mark))).as_py() for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def parse_numbers(bare: Column, mark: str) -> Column:
    """Return float64 numbers, with null where a cell is not one."""
    digits = null_where(bare, pc.invert(matches(bare, _number_pattern(mark))))
    for old, new in (("_", ""), (_GROUP_MARKS[mark], ""), (mark, ".")):
        digits = pc.replace_substring(digits, old, new)
    return pc.cast(digits, pa.float64())


def split_unit(column: Column) -> tuple[Column, str | None]:
    """Return the cells without their unit, if they all have the same one."""
    pattern = rf"^(?P<number>.*\d) ?(?P<unit>{UNITS})$"
    first = column.drop_null()[:1]
    if not pc.any(pc.match_substring_regex(first, pattern)).as_py():
        return column, None
    parts = pc.extract_regex(column, pattern)
    units = pc.unique(pc.struct_field(parts, "unit")).drop_null()
    if parts.null_count > column.null_count or len(units) > 1:
        return column, None
    return pc.struct_field(parts, "number"), units[0].as_py()


_MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\d{1,4}[-/. ]+(?:\d\d?|[a-z]{3,9})[-/., ]+\d{1,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"(?:(?:T|,? +)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT|(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)


def parse_dates(column: Column, order: str) -> Column:
    """Return timestamps, in UTC if they name a zone, with null where a cell is not a date.

    `order` settles 01/02/2024. The day comes first in 01.02.2024 whatever it is.
    """
    parts = pc.extract_regex(column, _MOMENT)
    if parts.null_count == len(parts):
        return pa.nulls(len(column), DATE)
    written = pc.struct_field(parts, "day")
    day = pc.replace_substring_regex(written, r"[-/., ]+", "-")
    numeric = "%d-%m" if order == "dmy" else "%m-%d"
    formats = {
        r"\d{4}\D+\d+\D+\d+": "%Y-%m-%d",
        r"\d\d?[-/]\d+[-/]\d{4}": f"{numeric}-%Y",
        r"\d\d?/\d+/\d\d|\d\d-\d\d-\d\d": f"{numeric}-%y",
        r"\d\d?\. ?\d+\. ?\d{4}": "%d-%m-%Y",
        r"\d\d\.\d\d\.\d\d": "%d-%m-%y",
        r"\d\d?\W+\pL+\W+\d{4}": "%d-%b-%Y",
        r"\d\d?\W+\pL+\W+\d\d": "%d-%b-%y",
        r"\pL.*": "%b-%d-%Y",
    }
    days = pa.nulls(len(column), DATE)
    for pattern, format in formats.items():
        if pc.any(fits := matches(written, pattern)).as_py():
            days = pc.if_else(fits, pc.strptime(day, format, "us", error_is_null=True), days)
    return pc.add(days, _time_of_day(parts))


def _time_of_day(parts: Column) -> Column:
    def number(name: str) -> Any:
        digits = pc.utf8_lpad(pc.struct_field(parts, name).fill_null(""), 1, "0")
        return pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False)

    def equals(name: str, text: str) -> Any:
        lower = pc.ascii_lower(pc.struct_field(parts, name).fill_null(""))
        return pc.equal(lower, text).to_numpy(zero_copy_only=False)

    hour = number("hour")
    hour = (
        hour
        + 12 * (equals("half", "pm") & (hour < 12))
        - 12 * (equals("half", "am") & (hour == 12))
    )
    zone = (number("zone_hour") * 60 + number("zone_minute")) * (1 - 2 * equals("sign", "-"))
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    return pa.array((seconds * 1e6).round().astype("int64"), pa.duration("us"))
