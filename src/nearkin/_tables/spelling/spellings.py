"""Numbers as people spell them. Each function takes a whole column of strings."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: An Arrow array, chunked or not.
type Values = Any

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

#: The units that convert to one another, each with its size.
_SIZES = (
    {"ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "day": 86_400},
    {"mg": 1e-3, "g": 1, "kg": 1000, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1000, "in": 0.0254, "ft": 0.3048, "mi": 1609.344},
    {"month": 1, "year": 12, "yr": 12},
    *({"$": 1, "USD": 1}, {"€": 1, "EUR": 1}, {"£": 1, "GBP": 1}),
)
_DURATION = (
    r"(?i)^(?:(?P<day>-?\d+) days?,? \+?)?(?P<hour>\d+):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?$"
)
_GROUP_MARKS = {".": ",", ",": "."}


def try_cast(cells: Values, type: pa.DataType) -> Values | None:
    """Return the cells in another type, or None if a cell does not fit."""
    try:
        # A failed cast words an error for every cell, so fail on a few first.
        pc.cast(cells[:64], type)
        return pc.cast(cells, type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def matches(cells: Values, pattern: str) -> Values:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def null_where(cells: Values, mask: Values) -> Values:
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if pc.any(mask).as_py() else cells


def bare_numbers(cells: Values) -> Values:
    """Drop currency signs, mark spaced digit groups, put signs first and turn % into e-2."""
    cells = pc.utf8_normalize(cells, "NFKC")
    if not pc.any(pc.match_substring_regex(cells, r"[^-\d.,]|\d-$")).as_py():
        return cells
    for pattern, replacement in (
        (r"[\x{2212}\x{2013}]", "-"),
        (r"\s*\p{Sc}\s*", ""),
        (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
        (r"[ '\x{2019}](\d{3})", r"_\1"),
        (r"(\d) ?%$", r"\1e-2"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _number_pattern(mark: str) -> str:
    group = f"[_{_GROUP_MARKS[mark]}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def decimal_mark(bare: Values) -> str | None:
    """Return the mark that more cells make sense with: 1,234 shows nothing, and 1,23 a comma."""
    point, comma = (pc.sum(matches(bare, _number_pattern(mark))).as_py() for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def parse_numbers(bare: Values, mark: str) -> Values:
    """Return float64 numbers, with null where a cell is not one."""
    digits = null_where(bare, pc.invert(matches(bare, _number_pattern(mark))))
    for old, new in (("_", ""), (_GROUP_MARKS[mark], ""), (mark, ".")):
        digits = pc.replace_substring(digits, old, new)
    return pc.cast(digits, pa.float64())


def split_units(cells: Values) -> tuple[Values, Values]:
    """Return the cells without their units, and each one's unit or currency, if it has one."""
    # Matching is many times quicker than extracting, and few columns have a unit.
    no_unit = pc.invert(pc.match_substring_regex(cells, rf"\d ?(?:{UNITS})$"))
    parts = pc.extract_regex(null_where(cells, no_unit), rf"^(?P<number>.*\d) ?(?P<unit>{UNITS})$")
    units = pc.replace_substring_regex(pc.struct_field(parts, "unit"), "^(..+)s$", r"\1")
    currencies = pc.struct_field(pc.extract_regex(cells, r"(?P<sign>\p{Sc})"), "sign")
    return pc.coalesce(pc.struct_field(parts, "number"), cells), pc.coalesce(units, currencies)


def unit_factor(given: str, wanted: str) -> float | None:
    """Return what converts one unit to another, or None if nothing does."""
    factors = (each[given] / each[wanted] for each in _SIZES if given in each and wanted in each)
    return 1.0 if given == wanted else next(factors, None)


def parse_durations(cells: Values) -> Values:
    """Return 12:30, 1:05 pm or 2 days 04:00:00 as seconds, with null for anything else."""
    parts = pc.extract_regex(cells, _DURATION)
    seconds = part_number(parts, "day") * 86_400 + clock_seconds(parts)
    return pa.array(seconds, mask=np.asarray(parts.is_null()))


def part_number(parts: Values, name: str) -> Any:
    """Return a group that a regular expression found as numbers, with 0 where it is absent."""
    digits = pc.utf8_lpad(pc.struct_field(parts, name).fill_null(""), 1, "0")
    return np.asarray(pc.cast(digits, pa.float64()))


def clock_seconds(parts: Values) -> Any:
    """Return the seconds in the groups hour, minute, second and half (am or pm)."""
    half = pc.ascii_lower(pc.struct_field(parts, "half"))
    hour = part_number(parts, "hour")
    am, pm = (np.asarray(pc.equal(half, each).fill_null(False)) for each in ("am", "pm"))
    hour = hour + 12 * (pm & (hour < 12)) - 12 * (am & (hour == 12))
    return (hour * 60 + part_number(parts, "minute")) * 60 + part_number(parts, "second")


def without_blanks(strings: Values) -> Values:
    """Return strings trimmed, with null for the words that mean missing among numbers."""
    cells = pc.utf8_trim_whitespace(strings)
    return null_where(cells, pc.is_in(pc.ascii_lower(cells), pa.array(NOT_A_NUMBER)))


def any_numbers(values: Values, mark: str | None) -> Values:
    """Return whichever values are numbers, with -0 as 0. With no decimal `mark`, guess it."""
    if values.type != pa.string():
        numbers = pc.cast(values, pa.float64(), safe=False)
    elif mark != "." or (numbers := try_cast(values, pa.float64())) is None:
        bare = bare_numbers(pc.utf8_trim_whitespace(values))
        numbers = parse_numbers(bare, mark or decimal_mark(bare) or ".")
    return pc.add(numbers, 0.0)


def as_numbers(strings: Values, decimal: str = ".") -> Values | None:
    """Return strings as float64, or None unless every one is a number or missing."""
    cells = without_blanks(strings)
    bare = bare_numbers(cells)
    numbers = parse_numbers(bare, decimal_mark(bare) or decimal)
    return numbers if numbers.null_count == cells.null_count else None
