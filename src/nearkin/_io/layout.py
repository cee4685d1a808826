"""Find the table in a grid of cells: its header, and the rows around it that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.names import distinct_names, fold, numbered_names, shown
from nearkin._io.records import Grid, Log, ReadOptions, Row, Sheet
from nearkin._io.spellings import NOT_A_NUMBER, UNITS

#: Rows searched for the header: longer preambles against time on wide tables.
HEAD_ROWS = 200
#: Rows of a stream held back because they may be a footer.
TAIL_ROWS = 64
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
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|合计|итого)\b.{0,12}", re.I)


def looks_like_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a truth value, and so not like a name."""
    return len(cell) < 48 and _VALUE.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in NOT_A_NUMBER and not looks_like_value(cell)


def block_of(rows: Iterable[Row], width: int) -> pa.Table:
    """Return rows as columns. A row of another width ends in nulls."""
    fitted = []
    for row in rows:
        kept = row[:1] if any(cell.strip() for cell in row[width:]) else row[:width]
        fitted.append(kept + [None] * (width - len(kept)))
    columns = zip(*fitted, strict=True) if fitted else [()] * width
    return pa.table({str(at): pa.array(cells, pa.string()) for at, cells in enumerate(columns)})


def find_table(grid: Grid, options: ReadOptions, log: Log, expected: Sequence[str] = ()) -> Sheet:
    """Return the table in a grid. `expected` are names that would give its header away."""
    skipped = options.skip_rows or 0
    filled = [at for at, row in enumerate(grid.head) if at >= skipped and "".join(row).strip()]
    if not filled:
        raise ValueError("the file has no rows")
    rows = [[cell.strip() for cell in grid.head[at]] for at in filled]
    head = _Head(rows)
    header = head.header(options, expected)
    start = head.first_data_row(header, options)
    top = start if header is None else header
    if options.header is None:
        log.guesses["header"] = header is not None
    if top:
        log.guesses["skip_rows"] = filled[top]
        _note_rows(log, rows[:top], "above the table", "--skip-rows")
    if header is not None and start > header + 1:
        _note_rows(log, rows[header + 1 : start], "of units below the header")

    titles = [] if header is None else head.titles(header)
    width = max(head.width, len(titles))
    titles += [""] * (width - len(titles))
    named = [at for at, title in enumerate(titles) if title]
    last = named[-1] if named else head.last_used_column()
    below = grid.head[filled[start - 1] + 1 if start else filled[0] :]
    blocks = chain([block_of((row for row in below if row != [""]), width)], grid.rest(width))
    blocks = _without_footer(_without_fillers(blocks, titles, log), head, options, log)
    return Sheet(
        distinct_names(titles) if named else numbered_names(width),
        _checked(blocks, last),
        unnamed=frozenset(range(width)).difference(named),
    )


class _Head:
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
            if sum(looks_like_value(row[at]) for row in sample)
            >= max(1, sum(_is_word(row[at]) for row in sample))
        ]

    def count(self, row: Row) -> tuple[int, int]:
        """Return how many values and how many words a row has where values belong."""
        cells = [row[at] for at in self.valued if at < len(row)]
        return sum(map(looks_like_value, cells)), sum(map(_is_word, cells))

    def is_full(self, row: Row) -> bool:
        return len(row) >= self.width - 1 and sum(map(bool, row)) * 2 > self.fill

    def is_data(self, row: Row) -> bool:
        values, words = self.count(row)
        return self.is_full(row) and (not self.valued or (values > 0 and words == 0))

    def is_remark(self, row: Row) -> bool:
        """Whether a row is a few words of prose, and not a row with most of its cells missing."""
        if len(row) >= self.width and self.is_full(row):
            return False
        if row[0].startswith("#") and _is_word(row[0]):
            return True
        values, words = self.count(row)
        cells = [(at, cell) for at, cell in enumerate(row[: self.width]) if _is_word(cell)]
        if words or not cells:
            return words >= values and bool(cells)
        return not values and not any(self._is_like_its_column(at, cell) for at, cell in cells)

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
            if any(_is_word(cell) for cell in self.rows[at]) or max(matches) == len(known):
                return at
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
        return self.is_full(row) and (self.count(row)[1] > 0 or not self.count(row)[0])

    def _name_score(self, at: int) -> tuple[bool, int, int]:
        """Names are words, all different, and nearer to the data than titles are."""
        row = self.rows[at]
        values, words = self.count(row)
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in row)
        return words >= values, 2 * len(set(row) - {""}) - units, at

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


def _without_fillers(blocks: Iterable[pa.Table], titles: Row, log: Log) -> Iterator[pa.Table]:
    """Drop blank rows, comments and repeats of the header."""
    counts: Counter[str] = Counter()
    for block in blocks:
        fillers = {"blank": _rows_equal_to(block, [""] * len(titles))}
        if any(titles):
            fillers["repeated header"] = _rows_equal_to(block, titles)
        if block.columns[-1].null_count:
            is_comment = pc.and_(pc.starts_with(block[0], "#"), block.columns[-1].is_null())
            fillers["comment"] = np.flatnonzero(is_comment.to_numpy())
        keep = np.ones(len(block), bool)
        for kind, rows in fillers.items():
            keep[rows] = False
            counts[kind] += len(rows)
        yield block if keep.all() else block.filter(keep)
    for kind, count in (+counts).items():
        log.note(f"Set aside {count:,} {kind} row{'s' * (count > 1)}.")


def _rows_equal_to(block: pa.Table, cells: Row) -> np.ndarray:
    rows = np.arange(len(block))
    for column, cell in zip(block.columns, cells, strict=True):
        if not len(rows):
            break
        left = column if len(rows) == len(block) else column.take(rows)
        same = pc.equal(pc.utf8_trim_whitespace(left), cell).fill_null(not cell)
        rows = rows[same.to_numpy()]
    return rows


def _without_footer(
    blocks: Iterable[pa.Table], head: _Head, options: ReadOptions, log: Log
) -> Iterator[pa.Table]:
    held = max(TAIL_ROWS, options.skip_footer or 0)
    waiting = None
    for block in blocks:
        if waiting is not None and len(waiting) > HEAD_ROWS + held:
            yield waiting.slice(0, len(waiting) - held)
            waiting = waiting.slice(len(waiting) - held)
        waiting = block if waiting is None else pa.concat_tables([waiting, block])
    assert waiting is not None
    end = max(len(waiting) - (options.skip_footer or 0), 0)
    footer: list[Row] = []
    while options.skip_footer is None and end > 1 and len(footer) < held:
        row = _cells(waiting, end - 1)
        if not head.is_remark(row) and not _is_total(row, waiting.slice(0, end - 1)):
            break
        footer.insert(0, row)
        end -= 1
    if footer:
        log.guesses["skip_footer"] = len(footer)
        _note_rows(log, footer, "below the table", "--skip-footer")
    yield waiting.slice(0, end)


def _is_total(row: Row, above: pa.Table) -> bool:
    """Whether a row starts with a word for a total that its column does not otherwise use."""
    at, label = next(((at, cell) for at, cell in enumerate(row) if cell), (0, ""))
    if not _TOTAL.fullmatch(label) or any(map(_is_word, row[at + 1 :])):
        return False
    return len(above) > 1 and not pc.any(pc.equal(above[at], label)).as_py()


def _checked(blocks: Iterable[pa.Table], last: int) -> Iterator[pa.Table]:
    """Refuse a row of the wrong width: its cells may have slid into other columns."""
    done = 0
    for block in blocks:
        if block[last].null_count:
            at = pc.index(block[last].is_null(), True).as_py()
            raise ValueError(
                f"row {done + at + 1}, which starts {shown(_cells(block, at)[0])}, does not have "
                f"{last + 1} cells; mend it, or pass --separator, --quote or --skip-footer"
            )
        done += len(block)
        yield block


def _cells(block: pa.Table, at: int) -> Row:
    cells = (column[at].as_py() for column in block.columns)
    return [cell.strip() for cell in cells if cell is not None]


def _note_rows(log: Log, rows: list[Row], place: str, flag: str = "") -> None:
    first = shown(" ".join(filter(None, rows[0])))
    advice = f"; {flag} overrides this" if flag else ""
    log.note(f"Set aside {len(rows)} row{'s' * (len(rows) > 1)} {place}, from {first}{advice}.")
