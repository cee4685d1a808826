"""Excel and OpenDocument workbooks."""

from typing import Any, BinaryIO
from zipfile import BadZipFile

import pyarrow as pa

from nearkin._io.layout import HEAD_ROWS, block_of
from nearkin._io.limits import check_workbook
from nearkin._io.records import Grid, Log, ReadOptions
from nearkin._tables.spelling.loose import match_names
from nearkin._tables.spelling.spellings import bare_numbers, decimal_mark

#: Spreadsheets keep 15 digits of a number. Far larger numbers are quantities, and not codes.
_ROUNDED_CODES = (1e15, 1e22)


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
    _note_rounded(cells, log)
    left = sheet.start[1] if sheet.start else 0
    columns = list(zip(*cells, strict=True))[left:]
    # Typed numbers are spelled with the decimal mark of any that are stored as text.
    words = pa.array({cell for row in cells for cell in row if isinstance(cell, str)}, pa.string())
    decimal = options.decimal or decimal_mark(bare_numbers(words)) or "."
    rows = [[_cell_text(cell, decimal) for cell in row[left:]] for row in cells]
    strings = frozenset(at for at, each in enumerate(columns) if set(map(type, each)) == {str})
    if len(strings) == len(columns):  # Some programs export every number as text.
        strings = frozenset()
    split = HEAD_ROWS + (options.skip_rows or 0)
    return Grid(rows[:split], lambda width: iter([block_of(rows[split:], width)]), strings, decimal)


def _choose_sheet(book: Any, wanted: str | None, log: Log) -> Any:
    from python_calamine import SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        (at,) = match_names([wanted], names)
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


def _note_rounded(cells: list[list[Any]], log: Log) -> None:
    """Point out long codes that were saved as numbers, since their last digits are lost."""
    low, high = _ROUNDED_CODES
    for number, row in enumerate(cells, 1):
        for cell in row:
            if isinstance(cell, float) and low <= cell < high:
                log.note(
                    f"Row {number:,} of the sheet has {cell:.15g}, and workbooks round numbers of "
                    "over 15 digits; if these are codes, export them again as text."
                )
                return


def _cell_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
