"""Find the table in a grid of cells: its header, and the rows around it that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.head import Head, is_word, looks_like_value
from nearkin._io.limits import check_cells
from nearkin._io.names import distinct_names, numbered_names
from nearkin._io.readers.orange import is_discrete, orange_rows
from nearkin._io.records import Grid, Log, ReadOptions, Row, Sheet
from nearkin._tables.spelling.loose import shown
from nearkin._tables.spelling.spellings import as_numbers

#: Rows searched for the header: longer preambles against time on wide tables.
HEAD_ROWS = 200
#: Rows of a stream held back because they may be a footer.
TAIL_ROWS = 64

_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|合计|итого)\b.{0,12}", re.I)


def block_of(rows: list[Row], width: int) -> pa.Table:
    """Return rows as columns. A row of another width ends in nulls."""
    check_cells(len(rows), width, sum(map(len, rows)), "give each row all of its cells")
    fitted = [row if len(row) == width else _fitted(row, width) for row in rows]
    columns = zip(*fitted, strict=True) if fitted else [()] * width
    return pa.table({str(at): pa.array(cells, pa.string()) for at, cells in enumerate(columns)})


def _fitted(row: Row, width: int) -> list[str | None]:
    kept = row[:1] if any(cell.strip() for cell in row[width:]) else row[:width]
    return [*kept, *[None] * (width - len(kept))]


def find_table(grid: Grid, options: ReadOptions, log: Log, expected: Sequence[str] = ()) -> Sheet:
    """Return the table in a grid. `expected` are names that would give its header away."""
    skipped = options.skip_rows or 0
    annotations = [] if options.header is False else orange_rows(grid.head[skipped:])
    del grid.head[skipped + 1 : skipped + 1 + len(annotations)]
    filled = [at for at, row in enumerate(grid.head) if at >= skipped and "".join(row).strip()]
    if not filled:
        raise ValueError("the file has no rows")
    rows = [[cell.strip() for cell in grid.head[at]] for at in filled]
    head = Head(rows)
    header = 0 if annotations else head.header(options, expected)
    start = 1 if annotations else head.first_data_row(header, options)
    top = start if header is None else header
    if options.header is None:
        log.guesses["header"] = header is not None
    if top:
        log.guesses["skip_rows"] = filled[top]
        _note_rows(log, rows[:top], "above the table", "--skip-rows")
    if header is not None and start > header + 1:
        _note_rows(log, rows[header + 1 : start], "of units below the header")
    if annotations:
        _note_rows(log, annotations, "of Orange's types and flags")

    titles = [] if header is None else head.titles(header)
    width = max(head.width, len(titles))
    titles += [""] * (width - len(titles))
    named = [at for at, title in enumerate(titles) if title]
    last = named[-1] if named else head.last_used_column()
    below = grid.head[filled[start - 1] + 1 if start else filled[0] :]
    below = [row for row in below if row != [""] or width == 1]
    cells = chain([block_of(below, width)], grid.rest(width))
    blocks = _without_footer(_without_fillers(cells, titles, log), head, options, log)
    names = distinct_names(titles) if named else numbered_names(width)
    types = zip(names, annotations[0] if annotations else [], strict=False)
    return Sheet(
        names,
        _checked(blocks, last),
        unnamed=frozenset(range(width)).difference(named),
        kinds={name: "category" for name, type in types if is_discrete(type)},
        strings=frozenset(name for at, name in enumerate(names) if at in grid.strings),
        decimal=grid.decimal,
    )


def _without_fillers(blocks: Iterable[pa.Table], titles: Row, log: Log) -> Iterator[pa.Table]:
    """Drop blank rows, comments and repeats of the header. A lone column's blanks are cells."""
    counts: Counter[str] = Counter()
    for block in blocks:
        fillers = {"blank": _rows_equal_to(block, [""] * len(titles))} if titles[1:] else {}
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
    blocks: Iterable[pa.Table], head: Head, options: ReadOptions, log: Log
) -> Iterator[pa.Table]:
    held = max(TAIL_ROWS, options.skip_footer or 0)
    waiting = None
    for block in blocks:
        if waiting is not None and len(waiting) > HEAD_ROWS + held:
            yield waiting.slice(0, len(waiting) - held)
            waiting = waiting.slice(len(waiting) - held)
        waiting = block if waiting is None else pa.concat_tables([waiting, block])
    assert waiting is not None
    end = len(waiting)
    while end and not any(_cells(waiting, end - 1)):
        end = end - 1
        log.ends_blank = True
    end = max(end - (options.skip_footer or 0), 0)
    footer: list[Row] = []
    while options.skip_footer is None and end > 1 and len(footer) < held:
        row = _cells(waiting, end - 1)
        # A lone row that fits the columns may be the start of the remarks below it.
        is_in_table = not footer or _are_alike(row, _cells(waiting, end - 2), head)
        is_data = not head.is_remark(row) or (is_in_table and head.fits_columns(row))
        if any(row) and is_data and not _is_total(row, waiting.slice(0, end - 1)):
            break
        footer.insert(0, row)
        end -= 1
    if footer:
        log.guesses["skip_footer"] = len(footer)
        _note_rows(log, footer, "below the table", "--skip-footer")
    yield waiting.slice(0, end)


def _are_alike(row: Row, other: Row, head: Head) -> bool:
    """Whether another row has the same gaps, and fits the columns."""
    return list(map(bool, row)) == list(map(bool, other)) and head.fits_columns(other)


def _is_total(row: Row, above: pa.Table) -> bool:
    """Whether a row starts with a word for a total that its column does not otherwise use."""
    at, label = next(((at, cell) for at, cell in enumerate(row) if cell), (0, ""))
    if not _TOTAL.fullmatch(label) or any(map(is_word, row[at + 1 :])):
        return False
    if len(above) < 2 or pc.any(pc.equal(above[at], label)).as_py():
        return False
    if not all(row) or looks_like_value(above[at][-1].as_py() or ""):
        return True
    # A full row may be a thing called Total, unless its numbers are as large as sums.
    pairs = zip(row, above.columns, strict=False)
    numbers = [(as_numbers(pa.array([cell])), as_numbers(column)) for cell, column in pairs]
    are_sums = [
        abs(last[0].as_py() or 0) >= 0.99 * abs(pc.sum(column).as_py() or 0)
        for last, column in numbers
        if last is not None and column is not None
    ]
    return sum(are_sums) * 2 > len(are_sums)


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
