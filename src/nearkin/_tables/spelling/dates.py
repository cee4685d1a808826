"""Dates as people spell them, and time zones. A date is kept as the time on its local clock."""

import re
from importlib import resources
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._tables.spelling.spellings import (
    Values,
    clock_seconds,
    matches,
    null_where,
    part_number,
)

DATE = pa.timestamp("us")
#: The numbers that are taken for Excel's count of days, 1927 to 2119. Smaller ones may be years.
EXCEL_DAYS = (10_000, 80_000)
#: Excel's count of days on 1 January 1970.
_EXCEL_EPOCH = 25_569
#: Zones with summer time, one of which may explain why a column's offsets change.
_ZONES = (
    *("Europe/Brussels", "Europe/London", "Europe/Athens", "Asia/Jerusalem", "Pacific/Auckland"),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Halifax")),
    *("America/Anchorage", "America/Santiago", "Australia/Sydney", "Australia/Adelaide"),
)
_MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\d{1,4}[-/. ]+(?:\d\d?|[a-z]{3,9})[-/., ]+\d{1,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"(?:(?:T|,? +)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|[-+](?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_SHORT_YEAR = r"\d\d?/\d+/\d\d|\d\d-\d\d-\d\d|\d\d\.\d\d\.\d\d|\d\d?\W+\pL+\W+\d\d"
#: Months, quarters and weeks, each with the spelling of its first day.
_PERIODS = {
    r"^([12]\d{3}-(?:0[1-9]|1[0-2]))$": r"\1-01",
    r"^(\pL{3,9})[- ](\d{4})$": r"1 \1 \2",
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": r"\1",
    **{rf"^(\d{{4}})[- ]?Q{at + 1}$": rf"\1-{3 * at + 1}-1" for at in range(4)},
}


class Moments(NamedTuple):
    """Times as written, and how far ahead of UTC each is. Either may be null."""

    clock: Values
    offsets: Values

    def in_zone(self, zone: str) -> Values:
        """Return the times on a zone's clock. Those with no offset are taken to be on it."""
        if not zone or self.offsets.null_count == len(self.offsets):
            return self.clock
        return pc.coalesce(local_clock(pc.subtract(self.clock, self.offsets), zone), self.clock)

    def zone(self) -> str:
        """Return the zone in which the times were written; UTC if they fit none, "" if unsaid."""
        offsets = [int(each.total_seconds()) // 60 for each in _distinct(self.offsets)]
        if len(offsets) == 1 and offsets[0]:
            return "{}{:02}:{:02}".format("+-"[offsets[0] < 0], *divmod(abs(offsets[0]), 60))
        fitting = (zone for zone in _ZONES * (len(offsets) == 2) if self._is_local_in(zone))
        return next(fitting, "UTC") if offsets else ""

    def _is_local_in(self, zone: str) -> bool:
        return pc.all(pc.equal(self.in_zone(zone), self.clock)).as_py()


def _distinct(values: Values) -> list:
    return pc.unique(values).drop_null().to_pylist()


def current_name(zone: str) -> str:
    """Return a name that Arrow can find. Debian 13 lacks old ones, such as CET and US/Eastern."""
    try:
        pc.local_timestamp(pa.array([0], pa.timestamp("us", zone)))
    except pa.ArrowInvalid:
        rules = resources.files("tzdata").joinpath("zoneinfo/tzdata.zi").read_text("utf-8")
        link = re.search(rf"(?m)^L (\S+) {re.escape(zone)}$", rules)
        return link[1] if link else zone
    return zone


def local_clock(instants: Values, zone: str) -> Values:
    """Return times in UTC, or with any zone, as the clocks of `zone` show them."""
    return pc.local_timestamp(pc.cast(instants, pa.timestamp("us", current_name(zone)), safe=False))


def strptime(cells: Values, format: str) -> Values:
    """Return the dates that strings spell in a format, with null for any that does not exist."""
    days = pc.strptime(cells, format, "us", error_is_null=True)
    if "%d" not in format:
        return days
    # Arrow before 27 takes 30 February for 2 March. Read as seconds, the day stays as written.
    day_as_seconds = format.replace("%S", "%M").replace("%d", "%S")
    written = pc.second(pc.strptime(cells, day_as_seconds, "us", error_is_null=True))
    return null_where(days, pc.not_equal(pc.day(days), written))


def parse_dates(cells: Values, order: str, first_year: int | None) -> Moments:
    """Read strings, giving null for those that are not dates.

    `order` settles 01/02/2024; the day comes first in 01.02.2024 whatever it is. Two-digit years
    lie in the century from `first_year`, or else in the one that keeps them together.
    """
    if pc.all(pc.match_substring_regex(cells, "|".join(_PERIODS))).as_py():
        for pattern, first_day in _PERIODS.items():
            cells = pc.replace_substring_regex(cells, pattern, first_day)
    parts = pc.extract_regex(cells, _MOMENT)
    days = pa.nulls(len(cells), DATE)
    if parts.null_count == len(parts):
        return Moments(days, days)
    written = _with_centuries(pc.struct_field(parts, "day"), first_year)
    day = pc.replace_substring_regex(written, r"[-/., ]+", "-")
    formats = {
        r"\d{4}\D+\d+\D+\d+": "%Y-%m-%d",
        r"\d\d?[-/]\d+[-/]\d{4}": "%d-%m-%Y" if order == "dmy" else "%m-%d-%Y",
        r"\d\d?\. ?\d+\. ?\d{4}": "%d-%m-%Y",
        r"\d\d?\W+\pL+\W+\d{4}": "%d-%b-%Y",
        r"\pL.*": "%b-%d-%Y",
    }
    for pattern, format in formats.items():
        if pc.any(fits := matches(written, pattern)).as_py():
            days = pc.if_else(fits, strptime(day, format), days)
    zones = pc.struct_field(parts, "zone").fill_null("")
    minutes = part_number(parts, "zone_hour") * 60 + part_number(parts, "zone_minute")
    offsets = _durations(minutes * np.where(np.asarray(pc.starts_with(zones, "-")), -60, 60))
    clock = pc.add(days, _durations(clock_seconds(parts)))
    return Moments(clock, null_where(offsets, pc.equal(zones, "")))


def evident_order(cells: Values) -> str | None:
    """Return "dmy" or "mdy" if cells such as 31/01/2024 fit that order, and none the other."""
    day = r"(1[3-9]|2\d|3[01])[-/]"
    month = r"(0?[1-9]|1[0-2])[-/]"
    year = r"(\d\d){1,2}( .*)?"
    dmy, mdy = (pc.any(matches(cells, each + year)).as_py() for each in (day + month, month + day))
    return None if dmy == mdy else "dmy" if dmy else "mdy"


def _durations(seconds: np.ndarray) -> Values:
    return pa.array((seconds * 1e6).round().astype(np.int64), pa.duration("us"))


def _with_centuries(days: Values, first_year: int | None) -> Values:
    if not pc.any(short := matches(days, _SHORT_YEAR)).as_py():
        return days
    years = np.asarray(pc.if_else(short.fill_null(False), pc.utf8_slice_codeunits(days, -2), "0"))
    years = years.astype(np.int64)
    if first_year is None:
        # The run of years starts after its widest break, and has its middle in 1950 to 2049.
        used = np.unique(years[np.asarray(short.fill_null(False))])
        breaks = np.diff(used, prepend=used[-1] - 100)
        middle = used[breaks.argmax()] + (100 - breaks.max() + 1) // 2
        first_year = 1900 + (middle - 50) % 100
    full = pc.cast(pa.array(first_year + (years - first_year) % 100), pa.string())
    spelled = pc.binary_join_element_wise(pc.utf8_slice_codeunits(days, 0, -2), full, "")
    return pc.if_else(short, spelled, days)


def first_year_around(dates: Values) -> int | None:
    """Return the start of the hundred years that have these dates in their middle."""
    years = pc.min_max(pc.year(dates)).as_py()
    return None if years["min"] is None else (years["min"] + years["max"] + 1) // 2 - 50


def from_excel(numbers: Values) -> Values:
    """Return Excel's counts of days as dates, to the second, with null for other numbers."""
    days = np.asarray(numbers.fill_null(0))
    fits = (days >= EXCEL_DAYS[0]) & (days < EXCEL_DAYS[1])
    seconds = ((np.where(fits, days, 0) - _EXCEL_EPOCH) * 86_400).round().astype(np.int64)
    return pa.array(seconds * 10**6, DATE, mask=~fits)
