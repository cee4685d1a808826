"""Decide what each column holds, and read its cells as that."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io import spellings
from nearkin._io.names import find_columns, fold, shown
from nearkin._io.records import Kind, Log, ReadOptions
from nearkin._io.spellings import DATE, Column, null_where, try_cast

#: Cells that a file's decimal mark is guessed from: surer guesses against time.
_SAMPLE_CELLS = 50_000
#: A column of numbers with up to this many different words in it has typing mistakes, and is
#: refused. With more, such as ticket codes, it is text.
_MAX_STRAY_WORDS = 5
#: Up to this many different numbers beside a repeated word are categories: 0, 1, 2, 3+.
_MAX_NUMBERED_CATEGORIES = 10

_NO_VALUES = pa.array(sorted(spellings.NOT_A_NUMBER))


def stand_ins(
    missing: Sequence[str], names: Sequence[str], *, strict: bool
) -> dict[str, list[str]]:
    """Return each column's stand-ins for missing. Only `strict` minds unknown columns."""
    values: dict[str, list[str]] = {name: [] for name in names}
    for entry in missing:
        reference, _, value = entry.rpartition("=")
        try:
            columns = find_columns([reference], names) if reference else names
        except ValueError:
            if strict:
                raise
            continue
        for name in columns:
            values[name].append(value.strip())
    return values


def as_numbers(column: Column, decimal: str = ".") -> Column | None:
    """Return a column of text as float64, or None unless every cell is a number or missing."""
    if not pa.types.is_string(column.type):
        return try_cast(column, pa.float64()) if _is_numeric(column.type) else None
    cells = _without_blanks(column)
    bare = spellings.bare_numbers(cells)
    numbers = spellings.parse_numbers(bare, spellings.decimal_mark(bare) or decimal)
    return numbers if numbers.null_count == cells.null_count else None


class CellReader:
    """Reads the columns of one file, keeping what earlier blocks showed of its spellings."""

    def __init__(
        self,
        options: ReadOptions,
        missing: Mapping[str, list[str]],
        log: Log,
        categories: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        self._options, self._missing, self._log = options, missing, log
        self._categories = categories or {}
        self._decimal = options.decimal
        self._marks: dict[str, str] = {}
        self._date_order = options.date_order
        # Semicolons come from countries where 1.234 may be over a thousand.
        self._separator = options.separator or log.guesses.get("separator")
        self._rows_done = 0

    def table(
        self, columns: Mapping[str, Column], kinds: Mapping[str, Kind | None], text: Sequence[str]
    ) -> tuple[pa.Table, dict[str, Kind]]:
        """Read one block. A kind of None is guessed, among the text kinds for `text` columns."""
        self._guess_decimal(list(columns.values()))
        read, found = {}, {}
        for name, column in columns.items():
            column = self._without_stand_ins(name, column)
            if kind := kinds.get(name):
                read[name] = self._read_as(name, column, kind)
            else:
                read[name], kind = (
                    _guess_text(column) if name in text else self._guess(name, column)
                )
                if kind == "text" and (twins := _twin_spellings(read[name])):
                    self._log.note(
                        f'Column "{name}" has both {twins}; respell one if they are the same.'
                    )
            found[name] = kind
        table = pa.table(read)
        self._rows_done += len(table)
        return table, found

    def _guess_decimal(self, columns: list[Column]) -> None:
        texts = [column for column in columns if pa.types.is_string(column.type)]
        if self._decimal is None and texts:
            rows = max(1, _SAMPLE_CELLS // len(texts))
            sample = pa.chunked_array(
                [c for text in texts for c in text[:rows].chunks], pa.string()
            )
            cells = pc.utf8_trim_whitespace(pc.unique(sample))
            self._decimal = spellings.decimal_mark(spellings.bare_numbers(cells))
            if self._decimal:
                self._log.guesses["decimal"] = self._decimal

    def _without_stand_ins(self, name: str, column: Column) -> Column:
        if not (words := self._missing.get(name)):
            return column
        if pa.types.is_string(column.type):
            column = null_where(column, pc.is_in(pc.utf8_trim_whitespace(column), pa.array(words)))
        # 0 also stands for 0.0, and -200 for -200,0.
        numbers = _loose_numbers(pa.array(words), ".").drop_null()
        if len(numbers) and (pa.types.is_string(column.type) or _is_numeric(column.type)):
            values = _loose_numbers(column, self._decimal or ".")
            column = null_where(column, pc.is_in(values, numbers))
        return column

    def _guess(self, name: str, column: Column) -> tuple[Column, Kind]:
        if not pa.types.is_string(column.type):
            kind: Kind = "date" if column.type == DATE else "number"
            return self._read_as(name, column, kind), kind
        cells, numbers = self._numbers(name, column)
        if self._is_mostly(name, cells, numbers, "number"):
            return self._finite(name, numbers), "number"
        dates = self._dates(name, cells)
        if self._is_mostly(name, cells, dates, "date"):
            return dates, "date"
        return _guess_text(column)

    def _read_as(self, name: str, column: Column, kind: Kind) -> Column:
        if kind == "date" and column.type == DATE:
            return column
        if kind == "number" and _is_numeric(column.type):
            return self._finite(name, pc.cast(column, pa.float64(), safe=False))
        if kind in ("text", "code"):
            return _read_text(_tidy(column), kind, self._categories.get(name, ()))
        column = pc.cast(column, pa.string())
        if kind == "number":
            cells, values = self._numbers(name, column)
        else:
            cells = _without_blanks(column)
            values = self._dates(name, cells)
        if values.null_count > cells.null_count:
            raise self._stray(name, cells, values, kind)
        return self._finite(name, values) if kind == "number" else values

    def _numbers(self, name: str, column: Column) -> tuple[Column, Column]:
        """Return the cells with null for missing, and their numbers with null for anything else."""
        mark = self._marks.get(name, self._decimal)
        has_points = mark == "." or (mark is None and self._separator != ";")
        if has_points and (numbers := try_cast(column, pa.float64())) is not None:
            return column, numbers
        cells = _without_blanks(column)
        if has_points or not pc.any(pc.match_substring(cells, ".")).as_py():
            plain = pc.replace_substring(cells, ",", ".") if mark == "," else cells
            if (numbers := try_cast(plain, pa.float64())) is not None:
                return cells, numbers
        distinct = pc.unique(cells)
        return cells, self._spelled_numbers(name, distinct).take(pc.index_in(cells, distinct))

    def _spelled_numbers(self, name: str, cells: Column) -> Column:
        if pc.all(spellings.matches(cells, "(?i)true|false")).as_py():
            return pc.cast(pc.cast(cells, pa.bool_()), pa.float64())
        cells, unit = spellings.split_unit(cells)
        bare = spellings.bare_numbers(cells)
        mark = self._options.decimal or self._marks.get(name) or spellings.decimal_mark(bare)
        if mark := mark or self._decimal:
            self._marks[name] = mark
        numbers = spellings.parse_numbers(bare, mark or ".")
        if numbers.null_count == cells.null_count:
            if unit:
                self._log.note(f'Read column "{name}" as numbers, without the unit "{unit}".')
            if mark is None and self._separator != ",":
                differs = pc.not_equal(numbers, spellings.parse_numbers(bare, ","))
                _refuse_any(name, cells, differs, 'pass --decimal "." or --decimal ","')
        return numbers

    def _dates(self, name: str, cells: Column) -> Column:
        if (dates := try_cast(cells, DATE)) is not None:
            return dates
        distinct = pc.unique(cells)
        orders = [self._date_order] if self._date_order else ["dmy", "mdy"]
        readings = {order: spellings.parse_dates(distinct, order) for order in orders}
        order = min(orders, key=lambda order: readings[order].null_count)
        first, last = readings[orders[0]], readings[orders[-1]]
        if first.null_count != last.null_count:
            self._date_order = self._log.guesses["date_order"] = order
        elif (first.null_count - distinct.null_count) * 2 < len(distinct):
            advice = "pass --date-order dmy or --date-order mdy"
            _refuse_any(name, distinct, pc.not_equal(first, last), advice)
        return readings[order].take(pc.index_in(cells, distinct))

    def _is_mostly(self, name: str, cells: Column, values: Column, kind: Kind) -> bool:
        """Whether all cells were read. A few that were not are mistakes, and are refused."""
        strays = values.null_count - cells.null_count
        if strays == 0 or strays * 2 >= len(cells) - cells.null_count:
            return strays == 0
        words = pc.count_distinct(cells.filter(values.is_null())).as_py()
        are_categories = (
            strays > words and pc.count_distinct(values).as_py() <= _MAX_NUMBERED_CATEGORIES
        )
        if words <= _MAX_STRAY_WORDS and words * 4 <= len(cells) and not are_categories:
            raise self._stray(name, cells, values, kind, ", or --text to keep the column as text")
        example = shown(cells.filter(values.is_null()).drop_null()[0].as_py())
        self._log.note(
            f'Read column "{name}" as text: {strays:,} cells like {example} are not {kind}s.'
        )
        return False

    def _finite(self, name: str, numbers: Column) -> Column:
        if pc.all(pc.is_finite(numbers)).as_py() is False:
            numbers = null_where(numbers, pc.is_nan(numbers))
            if pc.any(infinite := pc.is_inf(numbers)).as_py():
                cells = pc.cast(numbers, pa.string())
                raise self._stray(name, cells, null_where(numbers, infinite), "finite number")
        return numbers

    def _stray(
        self, name: str, cells: Column, values: Column, kind: str, more: str = ""
    ) -> ValueError:
        at = pc.index(pc.and_(cells.is_valid(), values.is_null()), True).as_py()
        cell = shown(cells[at].as_py())
        return ValueError(
            f'column "{name}", row {self._rows_done + at + 1}: {cell} is not a {kind}; '
            f"pass --missing {cell} to read it as missing{more}"
        )


def _refuse_any(name: str, cells: Column, ambiguous: Column, advice: str) -> None:
    if pc.any(ambiguous).as_py():
        cell = shown(cells.filter(ambiguous)[0].as_py())
        raise ValueError(f'column "{name}": {cell} can be read in two ways; {advice}')


def _is_numeric(type: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(check(type) for check in checks)


def _loose_numbers(column: Column, mark: str) -> Column:
    """Return whatever cells are numbers, with -0 as 0."""
    if _is_numeric(column.type):
        numbers = pc.cast(column, pa.float64(), safe=False)
    elif mark != "." or (numbers := try_cast(column, pa.float64())) is None:
        bare = spellings.bare_numbers(pc.utf8_trim_whitespace(column))
        numbers = spellings.parse_numbers(bare, mark)
    return pc.add(numbers, 0.0)


def _without_blanks(column: Column) -> Column:
    cells = pc.utf8_trim_whitespace(column)
    return null_where(cells, pc.is_in(pc.ascii_lower(cells), _NO_VALUES))


def _tidy(column: Column) -> Column:
    """Return text without the differences that cannot be seen."""
    cells = pc.utf8_trim_whitespace(pc.cast(column, pa.string()))
    if pc.all(pc.string_is_ascii(cells)).as_py() is False:
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFC"), "\xa0", " ")
    return cells


def _read_text(cells: Column, kind: Kind, categories: Collection[str] = ()) -> Column:
    """Read the words for missing as that, except those known to be categories."""
    words = set(spellings.NOT_TEXT).difference(categories, ["NA"] if kind == "code" else [])
    return null_where(cells, pc.is_in(cells, pa.array(words, pa.string())))


def _twin_spellings(cells: Column) -> str | None:
    """Return two categories that differ only in case, width or a final period."""
    distinct = pc.unique(cells).drop_null()
    if len(distinct) * 2 > len(cells):
        return None
    seen: dict[str, str] = {}
    for word in distinct.to_pylist():
        if (first := seen.setdefault(fold(word).removesuffix("."), word)) != word:
            return f"{shown(first)} and {shown(word)}"
    return None


def _guess_text(column: Column) -> tuple[Column, Kind]:
    """Read text, in which NA is a value if the others are codes for countries or regions."""
    cells = _tidy(column)
    others = _read_text(pc.unique(cells), "text").drop_null()
    codes = pc.sum(spellings.matches(others, "[A-Z]{2}|EMEA|APAC|LATAM")).as_py() or 0
    kind: Kind = "code" if codes * 2 > len(others) else "text"
    return _read_text(cells, kind), kind
