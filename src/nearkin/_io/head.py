"""Tell names, data and remarks apart in the first rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from nearkin._io.names import numbered_names
from nearkin._io.records import ReadOptions, Row
from nearkin._tables.spelling.loose import fold
from nearkin._tables.spelling.spellings import NOT_A_NUMBER, UNITS

#: Columns that the header is judged by.
_JUDGED_COLUMNS = 2000

_VALUE = re.compile(
    r"[-+(\u2212$€£¥ ]*(\d{1,3}([ '\xa0\u202f]\d{3})+([.,]\d+)?|\d+[.,]?\d*|[.,]\d+"
    r"|\d{1,3}([.,]\d{3})+[.,]\d+)(e[-+]?\d+)?"
    rf"[-)%]?\s?([$€£¥%]|{UNITS})?"
    r"|\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{1,4}([T ]\d\d?:.*)?|\d\d?:\d\d(:\d\d)?|true|false",
    re.I,
)
_UNIT = re.compile(rf"[(\[].*[)\]]|{UNITS}|[-%$€£]|units?", re.I)
#: How a remark differs from a name: "Source: a survey", "* estimated", "(3 rows)".
_REMARK = re.compile(r"^[#*(©]|:")


def looks_like_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a truth value, and so not like a name."""
    return len(cell) < 48 and _VALUE.fullmatch(cell.strip()) is not None


def is_word(cell: str) -> bool:
    return cell.strip().lower() not in NOT_A_NUMBER and not looks_like_value(cell)


def _are_values(cells: list[str]) -> bool:
    others = [cell for cell in cells if not looks_like_value(cell)]
    return len(cells) - len(others) >= max(1, sum(map(is_word, others)))


class Head:
    """The first rows that are not blank, and what they show about the columns."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        # Later rows first, so that a tie goes to the data and not to the title.
        widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
        is_list = widths.total() * 4 < len(rows) and len(rows[-1]) == 1
        self.width = 1 if is_list or not widths else widths.most_common(1)[0][0]
        self.body = [row for row in rows if len(row) == self.width]
        self.fill = float(np.median([sum(map(bool, row)) for row in self.body]))
        full = [row for row in self.body if sum(map(bool, row)) * 2 > self.fill]
        sample = (full[1:] or full)[-24:]
        #: The columns that hold numbers or dates.
        self.valued = [
            at
            for at in range(min(self.width, _JUDGED_COLUMNS))
            if _are_values([row[at] for row in sample])
        ]

    def count(self, row: Row) -> tuple[int, int]:
        """Return how many values and how many words a row has where values belong."""
        cells = [row[at] for at in self.valued if at < len(row)]
        return sum(map(looks_like_value, cells)), sum(map(is_word, cells))

    def is_full(self, row: Row) -> bool:
        return len(row) >= self.width - 1 and sum(map(bool, row)) * 2 > self.fill

    def is_data(self, row: Row) -> bool:
        values, words = self.count(row)
        return self.is_full(row) and (not self.valued or (values > 0 and words == 0))

    def is_remark(self, row: Row) -> bool:
        """Whether a row is a few words of prose, and not a row with most of its cells missing."""
        if len(row) >= self.width and self.is_full(row):
            return False
        filled = tuple(map(bool, row))
        if self.fits_columns(row) and (sum(filled) * 2 == self.fill or filled in self._gaps):
            return False
        if row[0].startswith("#") and is_word(row[0]):
            return True
        values, words = self.count(row)
        cells = [(at, cell) for at, cell in enumerate(row[: self.width]) if is_word(cell)]
        if words or not cells:
            return words >= values and bool(cells)
        return not values and not any(self._is_like_its_column(at, cell) for at, cell in cells)

    @cached_property
    def _records(self) -> list[Row]:
        """The rows from the first to the last that are surely data."""
        sure = [at for at, row in enumerate(self.body) if self.is_data(row)]
        return self.body[sure[0] : sure[-1] + 1] if sure else []

    @cached_property
    def _gaps(self) -> set[tuple[bool, ...]]:
        """Which cells are filled, in each of the ways that the data shows."""
        return {tuple(map(bool, row)) for row in self._records}

    def fits_columns(self, row: Row) -> bool:
        """Whether a row has a cell for each column, and each could be one of that column's."""
        if len(row) < self.width or self.count(row)[1]:
            return False
        return all(self._fits(at, cell) for at, cell in enumerate(row[: self.width]) if cell)

    def _fits(self, at: int, cell: str) -> bool:
        others = [row[at] for row in self._records]
        if _REMARK.search(cell) and not any(map(_REMARK.search, others)):
            return False
        return len(cell.split()) <= 1 + max((len(other.split()) for other in others), default=0)

    def _is_like_its_column(self, at: int, cell: str) -> bool:
        shape = re.sub(r"\d+", "0", cell)
        others = (row[at] for row in self.body if self.is_full(row))
        return any(re.sub(r"\d+", "0", other) == shape for other in others)

    def header(self, options: ReadOptions, expected: Sequence[str]) -> int | None:
        """Return the index of the row of column names, if there is one."""
        if options.header is False:
            return None
        known = set(map(fold, expected))
        matches = [len(known.intersection(map(fold, row))) for row in self.rows[:40] if known]
        if options.skip_rows is None and matches and max(matches) * 2 > min(len(known), self.width):
            at = matches.index(max(matches))
            if any(is_word(cell) for cell in self.rows[at]) or max(matches) == len(known):
                return at
        if expected and not self.valued and list(expected) == numbered_names(len(expected)):
            return 0 if options.header else None  # as in the training file
        full = [at for at, row in enumerate(self.rows) if self.is_full(row)]
        first = 0 if options.skip_rows is not None else full[0]
        data = next((at for at in full if self.is_data(self.rows[at])), first + 1)
        above = [at for at in range(first, data) if self._may_be_names(self.rows[at])]
        if above and self.valued:
            return above[0] if options.skip_rows is not None else max(above, key=self._name_score)
        is_header = options.header or (
            self._counts_up(first) if self.valued else self._stands_alone(first)
        )
        return first if is_header else None

    def _may_be_names(self, row: Row) -> bool:
        cells = [row[at] for at in self.valued if at < len(row)]
        return self.is_full(row) and (any(map(is_word, cells)) or not any(cells))

    def _name_score(self, at: int) -> tuple[bool, int, bool, int]:
        """Names are words, all different, and nearer to the data than titles are."""
        row = self.rows[at]
        values, words = self.count(row)
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in row)
        return words >= values, 2 * len(set(row) - {""}) - units, not values, at

    def _counts_up(self, at: int) -> bool:
        """Whether a row numbers the columns (0, 1, 2 or years) while the next does not."""
        first, *others = (
            [row[column] for column in self.valued if column < len(row) and row[column]]
            for row in self.rows[at : at + 3]
        )
        if not others or not _is_progression(first) or any(map(_is_progression, others)):
            return False
        has_fractions = not all(cell.isdigit() for cell in others[0])
        return len(first) >= 5 or ((first[0] == "0" or len(first[0]) == 4) and has_fractions)

    def _stands_alone(self, at: int) -> bool:
        """Whether no cell of a row comes again in its column, as with names."""
        below = self.rows[at + 1 :]
        repeats = any(
            a == b != ""
            for row in below
            if row != self.rows[at]
            for a, b in zip(self.rows[at], row, strict=False)
        )
        return not repeats

    def first_data_row(self, header: int | None, options: ReadOptions) -> int:
        if header is None:
            if options.skip_rows is not None:
                return 0
            return next((at for at, row in enumerate(self.rows) if not self.is_remark(row)), 0)
        below = self.rows[header + 1] if header + 2 < len(self.rows) else []
        values, words = self.count(below)
        is_rule = bool(below) and all(re.fullmatch(r"(:?[-=+]+:?)?", cell) for cell in below)
        has_units = any(_UNIT.fullmatch(cell) for cell in below)
        return header + 1 + (is_rule or (words > 0 and not values and (has_units or words > 2)))

    def titles(self, header: int) -> Row:
        row = list(self.rows[header])
        if row[0] == "#" and len(row) == self.width + 1:
            del row[0]
        row[0] = row[0].removeprefix("# ")  # as numpy.savetxt writes a header
        if len(row) == self.width - 1 and self.last_used_column() == len(row):
            row.insert(0, "")  # R gives its column of row names no title
        while len(row) > self.width and not row[-1]:
            row.pop()
        return row

    def last_used_column(self) -> int:
        return next(at for at in reversed(range(self.width)) if any(r[at] for r in self.body))


def _is_progression(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0
