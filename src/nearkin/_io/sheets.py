"""Workbooks, Parquet and ARFF."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO, TextIO
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.layout import HEAD_ROWS, block_of
from nearkin._io.limits import check_expansion, check_workbook
from nearkin._io.names import distinct_names, match_columns, shown
from nearkin._io.records import Grid, Log, ReadOptions, Row, Sheet
from nearkin._io.spellings import DATE, Column

#: Cells in one block: fewer calls against the memory of a stream.
BLOCK_CELLS = 1 << 20


def workbook_grid(file: BinaryIO, options: ReadOptions, log: Log) -> Grid:
    """Return the cells of the chosen sheet, or of the first that is not a mere cover."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        check_workbook(file)
        book = CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(book, options.sheet, log)
        cells = sheet.to_python(skip_empty_area=False)
    except (CalamineError, BadZipFile, RuntimeError) as error:  # the last, if it is encrypted
        raise ValueError(
            f"this is not a readable workbook ({error}); if it is a zip, unpack it"
        ) from None
    left = sheet.start[1] if sheet.start else 0
    rows = [[_cell_text(cell, options.decimal) for cell in row[left:]] for row in cells]
    split = HEAD_ROWS + (options.skip_rows or 0)
    return Grid(rows[:split], lambda width: iter([block_of(rows[split:], width)]))


def _choose_sheet(book: Any, wanted: str | None, log: Log) -> Any:
    from python_calamine import SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        (at,) = match_columns([wanted], names)
        if at is None and not (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
            raise ValueError(f'there is no sheet "{wanted}"; the sheets are {", ".join(names)}')
        return book.get_sheet_by_index(
            int(wanted) - 1 if at is None else at, load_merged_cells=False
        )
    visible = [
        each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
    ]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in visible or names]
    if not sheets:
        raise ValueError("the workbook has no sheets")
    largest = max(sheet.height * sheet.width for sheet in sheets)
    chosen = next(sheet for sheet in sheets if sheet.height * sheet.width * 2 >= largest)
    log.guesses["sheet"] = chosen.name
    if len(sheets) > 1:
        log.note(f'Read the sheet "{chosen.name}", one of {len(sheets)}; --sheet picks another.')
    return chosen


def _cell_text(cell: object, decimal: str | None) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def parquet_sheet(file: BinaryIO) -> Sheet:
    """Return a Parquet file's columns. A column of equally long lists becomes several."""
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    check_expansion(_unpacked_bytes(parquet.metadata), file.seek(0, io.SEEK_END))
    stored = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
    first = next(parquet.iter_batches(1, columns=stored), None)
    if first is None or not stored:
        raise ValueError("the file has no rows")
    names = [name for name, _ in _flat_columns(first)]

    def blocks() -> Iterator[pa.Table]:
        for batch in parquet.iter_batches(max(1, BLOCK_CELLS // len(names)), columns=stored):
            columns = list(_flat_columns(batch))
            if [name for name, _ in columns] != names:
                raise ValueError("a column holds lists of different lengths")
            yield pa.table({str(at): column for at, (_, column) in enumerate(columns)})

    return Sheet(distinct_names(names), blocks())


def _unpacked_bytes(metadata: Any) -> int:
    """Return about the least that a Parquet file's cells would take as text."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    return sum(max(2 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)


def _flat_columns(batch: pa.RecordBatch) -> Iterator[tuple[str, Column]]:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if isinstance(column.type, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)):
            lengths = pc.unique(pc.list_value_length(column)).to_pylist()
            if len(lengths) > 1 or None in lengths:
                raise ValueError(f'column "{name}" holds lists of different lengths')
            for at in range(lengths[0]):
                yield f"{name}[{at}]", _plain(name, pc.list_element(column, at))
        else:
            yield name, _plain(name, column)


def _plain(name: str, column: Column) -> Column:
    """Return a column as numbers, truth values, timestamps or strings."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return pc.cast(column, DATE, safe=False)
    if pa.types.is_duration(column.type):
        return pc.divide(pc.cast(column, pa.duration("us"), safe=False).view(pa.int64()), 1e6)
    if pa.types.is_primitive(column.type) and not pa.types.is_time(column.type):
        return column
    try:
        return pc.cast(column, pa.string())
    except pa.ArrowException:
        raise ValueError(
            f'column "{name}" holds {column.type}, not numbers, dates or text'
        ) from None


_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.I)
_ARFF_CELL = re.compile(rf"(?:^|[,\t])\s*+({_QUOTED}|[^,\t]*)")
_SPARSE_CELL = re.compile(rf"(?:^|,)\s*+(\d+)\s+({_QUOTED}|[^,]*)")


def arff_sheet(text: TextIO) -> Sheet:
    """Return the columns of a Weka file, dense or sparse."""
    lines = (line.strip().removeprefix("\ufeff") for line in text)
    content = (line for line in lines if line and not line.startswith("%"))
    titles, levels = [], []
    for line in content:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            if attribute[2].lower().startswith("relational"):
                raise ValueError("relational ARFF attributes cannot be read")
            titles.append(_unquoted(attribute[1]))
            nominal = re.match(r"\{(.*)\}", attribute[2])
            levels.append(list(map(_unquoted, _ARFF_CELL.findall(nominal[1]))) if nominal else [])
    if not titles:
        raise ValueError("the ARFF file declares no attributes")
    names = distinct_names(titles)
    zeros = [values[0] if values else "0" for values in levels]

    def blocks() -> Iterator[pa.Table]:
        while part := list(islice(content, max(1, BLOCK_CELLS // len(names)))):
            yield block_of((_arff_row(line, zeros) for line in part), len(names))

    categories = [n for n, values in zip(names, levels, strict=True) if set(values) - {"0", "1"}]
    return Sheet(names, blocks(), categories=frozenset(categories))


def _arff_row(line: str, zeros: Row) -> Row:
    if line.startswith("{"):
        cells = dict(enumerate(zeros))
        cells.update((int(at), cell) for at, cell in _SPARSE_CELL.findall(line.strip("{}")))
        row = list(cells.values())
    else:
        row = _ARFF_CELL.findall(line.removesuffix(","))
    if len(row) != len(zeros):
        raise ValueError(f"the row {shown(line)} does not have {len(zeros)} cells")
    return list(map(_unquoted, row))


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\""
    return re.sub(r"\\(['\"\\%])", r"\1", cell[1:-1]) if is_quoted else cell
