"""Read a sheet's cells as numbers, dates and strings: all its columns, or those of a model."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.limits import check_cells
from nearkin._io.names import find_columns, no_such_column, numbered_names
from nearkin._io.records import Data, Log, ReadOptions, Sheet
from nearkin._tables.arrow import as_tags, as_vectors, element_names, is_readable, vector_name
from nearkin._tables.columns import Column
from nearkin._tables.reader import ColumnReader
from nearkin._tables.spelling.loose import fold, match_names
from nearkin._tables.spelling.spellings import Values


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


def whole_table(sheet: Sheet, options: ReadOptions, log: Log, like: Sequence[Column] = ()) -> Data:
    """Return a table whose fields say how each column was written."""
    table = pa.concat_tables(_filled_blocks(sheet))
    empty = {at for at in sheet.unnamed if _is_padding(sheet, table, at)}
    if empty:
        log.note(f"Set aside {len(empty)} empty column{'s' * (len(empty) > 1)} with no name.")
    given = {name: table[at] for at, name in enumerate(sheet.names) if at not in empty}
    if len(sheet.unnamed) == len(sheet.names):
        given = dict(zip(numbered_names(len(given)), given.values(), strict=True))
    written = pa.table(given)
    given = {part: as_tags(values) for item in given.items() for part, values in _split(*item)}
    for name in [name for name, values in given.items() if not is_readable(values.type)]:
        log.note(f'Set aside column "{name}", whose type is {given.pop(name).type}.')
    names = list(given)
    kinds = sheet.kinds | dict.fromkeys(find_columns(options.text, names), "category")
    for reference in options.text_if_present:
        with suppress(ValueError):
            kinds |= dict.fromkeys(find_columns([reference], names), "category")
    missing = stand_ins(options.missing, names, strict=not like)
    columns = [Column(name, kinds.get(name, ""), missing=missing[name]) for name in names]
    for known, at in zip(like, match_names([c.name for c in like], names), strict=True):
        if at is not None:
            columns[at] = columns[at].spelled_like(known)
    reader = _reader(sheet, options, log)
    values = _read_block(reader, sheet, columns, list(given.values()), options, log)
    return Data(values, written=written)


def table_batches(
    sheet: Sheet,
    options: ReadOptions,
    log: Log,
    wanted: Sequence[Column] | None,
    order: Sequence[str],
    targets: Collection[str],
) -> Iterator[Data]:
    """Yield the `wanted` columns, in their own units and zones. `read_batches` has the details."""
    blocks = _filled_blocks(sheet)
    first = next(blocks)
    vectors = {fold(stem) for name in order if (stem := vector_name(name))}
    lengths = {
        at: matrix.shape[1]
        for at, name in enumerate(sheet.names)
        if (wanted is None or fold(name) in vectors)
        and (matrix := as_vectors(first[at], check_cells)) is not None
    }
    if wanted is None or lengths:
        names = sheet.names
    else:
        used = dict.fromkeys(column.name for column in wanted)
        inputs = [name for name in order if name not in targets]
        names = _names_in_file(sheet, first, [order, inputs, [n for n in order if n in used]], used)
    # Each name, once vectors are split, has a column of the file and perhaps an element of it.
    homes = {
        part: (at, element)
        for at, name in enumerate(names)
        for element, part in enumerate(
            element_names(name, lengths[at]) if at in lengths else [name]
        )
    }
    text = find_columns(options.text, list(homes))
    if wanted is None:
        filled = [name for name, (at, _) in homes.items() if not _is_padding(sheet, first, at)]
        wanted = [Column(name, "number") for name in filled if name not in text]
    found = _found(wanted, list(homes))
    columns = [*wanted, *(Column(name, "category") for name in text if name not in found)]
    places = [homes[name] for name in (*found, *(name for name in text if name not in found))]
    known = list(dict.fromkeys([*order, *(column.name for column in columns)]))
    missing = stand_ins(options.missing, known, strict=False)
    columns = [replace(c, missing=[*c.missing, *missing[c.name]]) for c in columns]
    reader = _reader(sheet, options, log)
    for block in chain([first], blocks):
        split = {at: _elements(names[at], block[at], length) for at, length in lengths.items()}
        values = [split[at][element] if at in split else block[at] for at, element in places]
        yield Data(_read_block(reader, sheet, columns, values, options, log))
        reader.first_row += len(block)


def _found(wanted: Sequence[Column], names: list[str]) -> list[str]:
    """Return the file's name for each wanted column."""
    places = match_names([column.name for column in wanted], names)
    if None in places:
        others = [name for at, name in enumerate(names) if at not in places]
        raise no_such_column(wanted[places.index(None)].name, names, others)
    return [names[at] for at in places if at is not None]


def _split(name: str, values: Values) -> list[tuple[str, Values]]:
    """Return a column of vectors as one column for each element, and any other as it is."""
    matrix = as_vectors(values, check_cells)
    if matrix is None:
        return [(name, values)]
    return list(zip(element_names(name, matrix.shape[1]), map(pa.array, matrix.T), strict=True))


def _elements(name: str, values: Values, length: int) -> list[Values]:
    if values.null_count == len(values):
        return [pa.nulls(len(values), pa.float64())] * length
    matrix = as_vectors(values, check_cells)
    if matrix is None or matrix.shape[1] != length:
        raise ValueError(f'column "{name}" does not hold {length} numbers in every row')
    return list(map(pa.array, matrix.T))


def _reader(sheet: Sheet, options: ReadOptions, log: Log) -> ColumnReader:
    separator = options.separator or str(log.guesses.get("separator", ","))
    reader = ColumnReader(
        log.note,
        is_file=True,
        decimal=options.decimal,
        date_order=options.date_order,
        separator=separator,
    )
    reader.decimal = reader.decimal or sheet.decimal
    return reader


def _read_block(
    reader: ColumnReader,
    sheet: Sheet,
    columns: list[Column],
    given: list[Values],
    options: ReadOptions,
    log: Log,
) -> pa.Table:
    pairs = list(zip(columns, given, strict=True))
    if reader.first_row == 1 or reader.decimal is None:
        reader.survey([values for column, values in pairs if column.kind != "text"])
    read = [reader.read(c, values, are_strings=c.name in sheet.strings) for c, values in pairs]
    if reader.decimal and not (options.decimal or sheet.decimal == "."):
        log.guesses["decimal"] = reader.decimal
    if reader.date_order and not options.date_order and any(c.date_order for c, _ in read):
        log.guesses["date_order"] = reader.date_order
    fields = [column.as_field() for column, _ in read]
    return pa.table([values for _, values in read], schema=pa.schema(fields))


def _is_padding(sheet: Sheet, table: pa.Table, at: int) -> bool:
    """Whether a column has neither a name nor a cell, as after a trailing separator."""
    if at not in sheet.unnamed:
        return False
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(table[at]), "")).as_py()


def _filled_blocks(sheet: Sheet) -> Iterator[pa.Table]:
    blocks = (block for block in sheet.blocks if len(block))
    first = next(blocks, None)
    if first is None:
        raise ValueError("the table has no rows below its header; if it has none, pass --no-header")
    yield first
    del first
    yield from blocks


def _names_in_file(
    sheet: Sheet, block: pa.Table, layouts: list[Sequence[str]], wanted: Collection[str]
) -> list[str]:
    """Return the file's own names, or those of the known layout that has as many columns."""
    names = sheet.names
    had_no_names = layouts[0] == numbered_names(len(layouts[0]))
    if len(sheet.unnamed) < len(names) and not (had_no_names and set(names).isdisjoint(wanted)):
        return names
    used = max((at + 1 for at in range(len(names)) if not _is_padding(sheet, block, at)), default=0)
    layouts = [layout for layout in layouts if set(wanted) <= set(layout)] or [list(wanted)]
    fitting = [list(layout) for layout in layouts if used <= len(layout) <= len(names)]
    if not fitting:
        counts = " or ".join(map(str, sorted({len(layout) for layout in layouts})))
        raise ValueError(
            f"columns without names go by position, but there are {used}, not {counts}"
        )
    return min(fitting, key=len)
