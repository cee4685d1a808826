"""Decide what each column holds, and read its values as that, for files and frames alike."""

from collections.abc import Callable, Collection
from dataclasses import replace
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from nearkin._tables.arrow import ARROW_REFUSALS, as_tags, is_numeric, merges_whole_numbers
from nearkin._tables.columns import Column
from nearkin._tables.spelling import dates, spellings
from nearkin._tables.spelling.dates import DATE
from nearkin._tables.spelling.loose import look_alikes, shown
from nearkin._tables.spelling.spellings import Values, matches, null_where, try_cast

#: A column, completed by what its values showed, and those values as float64, ``timestamp[us]``
#: or strings, with null for missing.
type Reading = tuple[Column, Values]

#: A column of numbers with up to this many different words in it has typing mistakes, and is
#: refused. With more, such as ticket codes, it is text.
_MAX_STRAY_WORDS = 5
#: Up to this many different numbers beside a repeated word are categories: 0, 1, 2, 3+.
_MAX_NUMBERED_CATEGORIES = 10
#: Cells that a table's spellings are guessed from: surer guesses against time.
_SAMPLE_CELLS = 50_000
#: Strings that are longer than this on average are prose, on which the patterns would be slow.
_MAX_VALUE_LENGTH = 48
#: How NumPy, PyTorch and Polars print a long vector.
_ABRIDGED_VECTOR = r"\[[-+\d.e,\s]+\s(\.\.\.|…)[-+\d.e,\s]+\]"


class ColumnReader:
    """Reads the columns of one table, keeping what earlier blocks showed of its spellings.

    `decimal` and `date_order` are the user's word, which overrides all else. `separator` is that
    of a text file. With `is_file`, errors name flags and count rows from 1.
    """

    def __init__(
        self,
        note: Callable[[str], object],
        *,
        is_file: bool = False,
        decimal: str | None = None,
        date_order: str | None = None,
        separator: str | None = ",",
    ) -> None:
        self._note = note
        self._is_file = is_file
        self._separator = separator
        self._given_mark = decimal
        self._marks = dict[str, str]()
        self._given_order = date_order
        self._orders = dict[str, str]()
        #: What holds for the table as a whole, as far as is known.
        self.decimal = decimal
        self.date_order = date_order
        #: The number by which errors call the block's first row.
        self.first_row = int(is_file)

    def survey(self, columns: Collection[Values]) -> None:
        """Take the decimal mark and the order of day and month from a sample of all columns."""
        strings = [values for values in columns if values.type == pa.string()]
        if not strings:
            return
        rows = max(1, _SAMPLE_CELLS // len(strings))
        sample = pa.chunked_array([pc.unique(values[:rows]) for values in strings])
        cells = pc.utf8_trim_whitespace(pc.unique(sample))
        cells = cells.filter(pc.less(pc.binary_length(cells), _MAX_VALUE_LENGTH))
        self.decimal = self.decimal or spellings.decimal_mark(spellings.bare_numbers(cells))
        self.date_order = self.date_order or dates.evident_order(cells)

    def read(self, column: Column, values: Values, *, are_strings: bool = False) -> Reading:
        """Read values as the column's kind, or guess the kind if it has none.

        `are_strings` says that the source has types and chose strings, so that 007 may be a code.
        """
        is_declared = types.is_dictionary(values.type)
        values = as_tags(pc.cast(values, values.type.value_type) if is_declared else values)
        try:
            values = self._without_stand_ins(column, values)
            if column.is_numeric:
                return self._read_as(column, values)
            if column.kind or is_declared:
                column = replace(column, kind=column.kind or "category")
                return column, _strings(column, values, is_declared)
            if values.type == pa.string():
                return self._guess(column, values, are_strings)
            is_date = types.is_timestamp(values.type) or types.is_date(values.type)
            kind = "date" if is_date else "number"
            found, read = self._read_as(replace(column, kind=kind), values)
            if is_numeric(values.type) and merges_whole_numbers(values, read):
                return self._as_codes(column, values)
            return found, read
        except ARROW_REFUSALS as error:
            raise ValueError(
                f'column "{column.name}" holds {values.type}, which cannot be read as a '
                f"{column.kind or 'number, a date or text'} ({error})"
            ) from None

    def _without_stand_ins(self, column: Column, values: Values) -> Values:
        if not column.missing:
            return values
        words = pa.array(column.missing)
        if values.type == pa.string():
            values = null_where(values, pc.is_in(pc.utf8_trim_whitespace(values), words))
        elif types.is_temporal(values.type):
            days = dates.parse_dates(words, column.date_order, column.first_year).clock.drop_null()
            if len(days) and (times := try_cast(values, DATE)) is not None:
                values = null_where(values, pc.is_in(times, days))
        elif types.is_integer(values.type) or types.is_decimal(values.type):
            values = null_where(values, pc.is_in(pc.cast(values, pa.string()), words))
        if not types.is_floating(values.type):
            # As a float, a long whole number would stand for its neighbours too.
            words = words.filter(pc.invert(matches(words, r"-?\d{16,}")))
        # 0 also stands for 0.0, and -200 for -200,0.
        numbers = spellings.any_numbers(words, ".").drop_null()
        if len(numbers) and (values.type == pa.string() or is_numeric(values.type)):
            if values.type == pa.float32():
                numbers = numbers.cast(pa.float32(), safe=False).cast(pa.float64())
            given = spellings.any_numbers(values, self.decimal or column.decimal or ".")
            values = null_where(values, pc.is_in(given, numbers))
        return values

    def _guess(self, column: Column, strings: Values, are_strings: bool) -> Reading:
        if (pc.mean(pc.binary_length(strings)).as_py() or 0) < _MAX_VALUE_LENGTH:
            found, cells, numbers = self._numbers(column, strings)
            if self._is_mostly(column, cells, numbers, "number"):
                if merges_whole_numbers(cells, numbers):
                    return self._as_codes(column, cells)
                if not (are_strings and _are_codes(strings, cells, numbers)):
                    return replace(found, kind="number"), self._finite(column, numbers)
            else:
                found, times = self._dates(column, cells)
                if self._is_mostly(column, cells, times, "date"):
                    return self._read_as(replace(found, kind="date"), times)
        values = _strings(column, strings)
        if pc.any(pc.match_substring_regex(values[:64], _ABRIDGED_VECTOR)).as_py():
            self._note(
                f'Read column "{column.name}" as text: its vectors were cut short with "...". '
                "Save them in full, as lists or in Parquet."
            )
        distinct = pc.unique(values).drop_null()
        if len(distinct) * 2 <= len(values) and (pair := look_alikes(distinct.to_pylist())):
            both = " and ".join(map(shown, pair))
            self._note(f'Column "{column.name}" has both {both}; respell one if they are the same.')
        return replace(column, kind="category"), values

    def _as_codes(self, column: Column, values: Values) -> Reading:
        self._note(
            f'Read column "{column.name}" as codes: its whole numbers are too long to tell apart '
            "as quantities."
        )
        return replace(column, kind="category"), _strings(column, values)

    def _read_as(self, column: Column, values: Values) -> Reading:
        """Read a column that is known to hold numbers or dates."""
        type = values.type
        cells = values
        if column.kind == "date":
            if types.is_timestamp(type) and type.tz:
                column = self._with_zone(column, type.tz)
                values = dates.local_clock(values, column.zone)
            elif types.is_timestamp(type) or types.is_date(type):
                values = pc.cast(values, DATE, safe=False)
            else:
                cells = spellings.without_blanks(pc.cast(values, pa.string()))
                column, values = self._dates(column, cells)
            if column.first_year is None:
                column = replace(column, first_year=dates.first_year_around(values))
        elif is_numeric(type):
            values = pc.cast(values, pa.float64(), safe=False)
        elif types.is_duration(type) or types.is_time(type):
            ticks = pc.cast(values, pa.int64() if type.bit_width == 64 else pa.int32())
            per_second = 1000.0 ** ("s", "ms", "us", "ns").index(type.unit)
            seconds = pc.divide(pc.cast(ticks, pa.float64(), safe=False), per_second)
            column, values = self.in_own_unit(column, seconds, "s")
        else:
            column, cells, values = self._numbers(column, pc.cast(values, pa.string()))
        if values.null_count > cells.null_count:
            raise self._stray(column, cells, values, column.kind)
        return column, self._finite(column, values) if column.kind == "number" else values

    def _numbers(self, column: Column, strings: Values) -> tuple[Column, Values, Values]:
        """Return the cells with null for missing, and their numbers with null for anything else."""
        mark = self._marks.get(column.name, self.decimal)
        # Semicolons come from countries where 1.234 may be over a thousand.
        may_group = self._separator == ";" or (column.decimal == "," and not self._is_file)
        has_points = mark == "." or (mark is None and not may_group)
        found = self._with_mark(column, mark)
        if has_points and (numbers := try_cast(strings, pa.float64())) is not None:
            return found, strings, numbers
        cells = spellings.without_blanks(strings)
        if has_points or not pc.any(pc.match_substring(cells, ".")).as_py():
            plain = pc.replace_substring(cells, ",", ".") if mark == "," else cells
            numbers = try_cast(plain, pa.float64())
            if numbers is not None:
                return found, cells, numbers
        distinct = pc.unique(cells)
        found, numbers = self._spelled_numbers(column, distinct)
        return found, cells, numbers.take(pc.index_in(cells, distinct))

    def _spelled_numbers(self, column: Column, cells: Values) -> Reading:
        if pc.all(matches(cells, "(?i)true|false")).as_py():
            return column, pc.cast(pc.cast(cells, pa.bool_()), pa.float64())
        if pc.all(pc.match_substring(cells, ":")).as_py():
            return self.in_own_unit(column, spellings.parse_durations(cells), "s")
        bare, units = spellings.split_units(cells)
        used = pc.unique(units).drop_null().to_pylist()
        if not column.unit and (len(used) > 1 or units.null_count > cells.null_count):
            # Only a unit that all cells share is the column's. Currency signs may still be dropped.
            bare = cells
            used = []
        bare = spellings.bare_numbers(bare)
        name = column.name
        mark = self._given_mark or self._marks.get(name) or spellings.decimal_mark(bare)
        mark = mark or self.decimal or column.decimal
        if mark:
            self._marks[name] = mark
        numbers = spellings.parse_numbers(bare, mark or ".")
        if numbers.null_count > cells.null_count:
            return column, numbers
        if not mark and self._separator != ",":
            differs = pc.not_equal(numbers, spellings.parse_numbers(bare, ","))
            self._refuse_any(column, cells, differs, '--decimal "." or --decimal ","')
        if mark and not self._given_mark and column.decimal not in ("", mark):
            as_trained = spellings.parse_numbers(bare, column.decimal)
            self._note_other_reading(column, cells, pc.not_equal(numbers, as_trained))
        for unit in used:
            if not column.unit:
                self._note(f'Read column "{name}" as numbers, without the unit "{unit}".')
            column, converted = self.in_own_unit(column, numbers, unit)
            numbers = pc.if_else(pc.equal(units, unit).fill_null(False), converted, numbers)
        return self._with_mark(column, mark), numbers

    def _with_mark(self, column: Column, mark: str | None) -> Column:
        """Remember a decimal mark. Points between commas say nothing of a file with semicolons."""
        is_telling = mark and not column.kind and (mark, self._separator) != (".", ",")
        return replace(column, decimal=str(mark)) if is_telling else column

    def in_own_unit(self, column: Column, numbers: Values, unit: str) -> Reading:
        """Convert numbers from `unit` to the column's, which it becomes if there is none."""
        factor = spellings.unit_factor(unit, column.unit or unit)
        if factor is None:
            raise ValueError(
                f'column "{column.name}" is in "{unit}" but was in "{column.unit}" in training; '
                "convert it"
            )
        return replace(column, unit=column.unit or unit), pc.multiply(numbers, factor)

    def _dates(self, column: Column, cells: Values) -> Reading:
        times = try_cast(cells, DATE)
        if times is not None:
            return column, times
        distinct = pc.unique(cells)
        settled = self._given_order or self._orders.get(column.name)
        orders = [settled] if settled else ["dmy", "mdy"]
        readings = {each: dates.parse_dates(distinct, each, column.first_year) for each in orders}
        order = min(orders, key=lambda order: readings[order].clock.null_count)
        first = readings[orders[0]].clock
        last = readings[orders[-1]].clock
        mostly = (readings[order].clock.null_count - distinct.null_count) * 2 < len(distinct)
        if first.null_count != last.null_count:
            self.date_order = self._orders[column.name] = order
        elif mostly and pc.any(differs := pc.not_equal(first, last)).as_py():
            known = self.date_order or column.date_order
            if not known:
                self._refuse_any(column, distinct, differs, "--date-order dmy or --date-order mdy")
            order = self._orders[column.name] = known
        if len(orders) == 2 and column.date_order not in ("", order):
            self._note_other_reading(column, distinct, pc.not_equal(first, last))
        known = settled or self._orders.get(column.name, "")
        column = replace(column, date_order=column.date_order or known)
        zone = readings[order].zone()
        if zone:
            column = self._with_zone(column, zone)
        times = readings[order].in_zone(column.zone)
        if column.kind or mostly:
            times = pc.coalesce(times, dates.from_excel(spellings.any_numbers(distinct, None)))
        return column, times.take(pc.index_in(cells, distinct))

    def _with_zone(self, column: Column, zone: str) -> Column:
        if not column.zone and column.first_year is not None:
            self._note(
                f'Column "{column.name}" has a time zone but had none in training; its times were '
                "taken as their own clock shows them."
            )
        return replace(column, zone=column.zone or dates.current_name(zone))

    def _is_mostly(self, column: Column, cells: Values, values: Values, kind: str) -> bool:
        """Whether all cells were read. A few that were not are mistakes, and are refused."""
        n_unread = values.null_count - cells.null_count
        if n_unread == 0 or n_unread * 2 >= len(cells) - cells.null_count:
            return n_unread == 0
        words = pc.count_distinct(cells.filter(values.is_null())).as_py()
        are_categories = (
            n_unread > words and pc.count_distinct(values).as_py() <= _MAX_NUMBERED_CATEGORIES
        )
        if words <= _MAX_STRAY_WORDS and words * 4 <= len(cells) and not are_categories:
            raise self._stray(column, cells, values, kind)
        example = shown(cells.filter(values.is_null()).drop_null()[0].as_py())
        self._note(
            f'Read column "{column.name}" as text: {n_unread:,} cells like {example} are not '
            f"{kind}s."
        )
        return False

    def _finite(self, column: Column, numbers: Values) -> Values:
        if pc.all(pc.is_finite(numbers)).as_py() is False:
            numbers = null_where(numbers, pc.is_nan(numbers))
            if self._is_file and pc.any(infinite := pc.is_inf(numbers)).as_py():
                raise self._stray(column, numbers, null_where(numbers, infinite), "finite number")
        return numbers

    def _stray(self, column: Column, cells: Values, values: Values, kind: str) -> ValueError:
        at = pc.index(pc.and_(cells.is_valid(), values.is_null()), True).as_py()
        cell = shown(str(cells[at].as_py()))
        otherwise = "" if column.kind else ", or --text to keep the column as text"
        flags = f"pass --missing {cell} to read it as missing{otherwise}"
        return ValueError(
            f'column "{column.name}", row {self.first_row + at}: {cell} is not a {kind}; '
            + (flags if self._is_file else "mend it, or make it a missing value")
        )

    def _note_other_reading(self, column: Column, cells: Values, differs: Values) -> None:
        if pc.any(differs).as_py():
            cell = shown(cells.filter(differs)[0].as_py())
            self._note(
                f'Column "{column.name}": {cell} was not read as it would have been in training, '
                "because other new cells are written another way."
            )

    def _refuse_any(self, column: Column, cells: Values, ambiguous: Values, flags: str) -> None:
        if pc.any(ambiguous).as_py():
            cell = shown(cells.filter(ambiguous)[0].as_py())
            advice = f"pass {flags}" if self._is_file else "convert the column first"
            raise ValueError(f'column "{column.name}": {cell} can be read in two ways; {advice}')


def _are_codes(strings: Values, cells: Values, numbers: Values) -> bool:
    """Whether strings that spell numbers were meant as strings, as postcodes and versions are."""
    if pc.any(pc.and_(cells.is_null(), pc.not_equal(strings, ""))).as_py():
        return False  # A word for missing is reason enough for the source to have kept strings.
    n_spellings = pc.count_distinct(cells).as_py()
    if pc.all(matches(cells, r"\d+")).as_py():
        return n_spellings * 2 <= len(cells)
    return pc.count_distinct(numbers).as_py() < n_spellings <= 2 * _MAX_NUMBERED_CATEGORIES


def _strings(column: Column, values: Values, is_declared: bool = False) -> Values:
    """Return tidy strings. A word for missing is a value if it is declared or a known category."""
    if types.is_floating(values.type):
        values = null_where(values, pc.is_nan(values))
    cells = pc.utf8_trim_whitespace(pc.cast(values, pa.string()))
    if pc.all(pc.string_is_ascii(cells)).as_py() is False:
        # Arrow's own normalisation does not compose accents before version 26.
        distinct = pc.unique(cells).drop_null()
        composed = pa.array([normalize("NFC", text) for text in distinct.to_pylist()])
        cells = pc.replace_substring(composed, "\xa0", " ").take(pc.index_in(cells, distinct))
    found = pc.unique(cells.filter(pc.is_in(cells, pa.array(spellings.NOT_TEXT)))).to_pylist()
    words = [word for word in found if word not in column.exact_codes]
    if is_declared and not column.categories:
        words = [""]
    elif "NA" in words and _are_regions(column.categories or pc.unique(cells).to_pylist()):
        words.remove("NA")
    return null_where(cells, pc.is_in(cells, pa.array(words, pa.string()))) if words else cells


def _are_regions(values: Collection[str | None]) -> bool:
    """Whether most values are codes for countries or regions, among which NA is one."""
    others = pa.array([v for v in values if v and v not in spellings.NOT_TEXT], pa.string())
    return matches(others, "[A-Z]{2}|EMEA|APAC|LATAM").true_count * 2 > len(others)
