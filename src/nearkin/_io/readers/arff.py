"""Weka's ARFF files. SciPy's reader lacks strings and sparse rows, and liac-arff lacks dates."""

import re
from collections.abc import Iterable, Iterator
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.layout import block_of
from nearkin._io.limits import SPARSE_ADVICE, check_cells
from nearkin._io.names import distinct_names
from nearkin._io.records import Row, Sheet
from nearkin._tables.spelling.dates import strptime
from nearkin._tables.spelling.loose import shown
from nearkin._tables.spelling.spellings import Values, null_where

#: Characters parsed at once: fewer calls against the memory of a stream.
_BLOCK_CHARS = 1 << 22
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.I)
_ARFF_CELL = re.compile(rf"(?:^|[,\t])\s*+({_QUOTED}|[^,\t]*)")
_SPARSE_CELL = re.compile(rf"(?:^|,)\s*+(\d+)\s+({_QUOTED}|[^,]*)")
#: A line up to its comment, and the weight that may end a row.
_CONTENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
_WEIGHT = re.compile(r",\s*\{[-+\d.e\s]+\}$")
#: Java's date patterns, as strptime spells them.
_DATE_PARTS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "mm": "%M",
    "ss": "%S",
    "a": "%p",
}


def arff_sheet(text: TextIO) -> Sheet:
    """Return the columns of a Weka file, dense or sparse."""
    titles = []
    types = []
    levels = []
    for line in _content(text):
        if line.lower().startswith("@data"):
            break
        attribute = _ATTRIBUTE.match(line)
        if attribute:
            if attribute[2].lower().startswith("relational"):
                raise ValueError("relational ARFF attributes cannot be read")
            titles.append(_unquoted(attribute[1]))
            types.append(attribute[2])
            nominal = re.match(r"\{(.*)\}", attribute[2])
            levels.append(list(map(_unquoted, _ARFF_CELL.findall(nominal[1]))) if nominal else [])
    if not titles:
        raise ValueError("the ARFF file declares no attributes")
    names = distinct_names(titles)
    zeros = [values[0] if values else "0" for values in levels]

    def blocks() -> Iterator[pa.Table]:
        n_rows = n_filled = 0
        while lines := text.readlines(_BLOCK_CHARS):
            part = list(_content(lines))
            n_rows += len(part)
            n_filled += sum(line.count(",") + line.count("\t") + 1 for line in part)
            check_cells(n_rows, len(names), n_filled, SPARSE_ADVICE)
            block = block_of([_arff_row(line, zeros) for line in part], len(names))
            yield pa.table(list(map(_typed, block.columns, types, levels)), block.column_names)

    strings = [name for name, type in zip(names, types, strict=True) if type.lower() == "string"]
    return Sheet(names, blocks(), strings=frozenset(strings), decimal=".")


def _content(lines: Iterable[str]) -> Iterator[str]:
    """Yield the lines that are not blank, without their comments."""
    bare = (_CONTENT.findall(line)[0] if "%" in line else line for line in lines)
    return filter(None, (line.removeprefix("\ufeff").strip() for line in bare))


def _typed(cells: Values, type: str, levels: Row) -> Values:
    """Return declared categories as a dictionary, and dates in their declared format."""
    cells = null_where(cells, pc.equal(cells, "?"))
    if set(levels) - {"0", "1"}:
        return cells.dictionary_encode()
    pattern = _unquoted(type[4:]) if type.lower().startswith("date") else ""
    parts = [part[0] for part in re.finditer(r"'[^']*'|(.)\1*", pattern)]
    if not parts or any(part.isalpha() and part not in _DATE_PARTS for part in parts):
        return cells
    format = "".join(_DATE_PARTS.get(part, part.strip("'")) for part in parts)
    dates = strptime(cells, format)
    undated = cells.filter(dates.is_null()).drop_null()[:1].to_pylist()
    if undated:
        raise ValueError(f'{shown(undated[0])} is not a date in the declared format "{pattern}"')
    return dates


def _arff_row(line: str, zeros: Row) -> Row:
    line = _WEIGHT.sub("", line) if line.endswith("}") else line
    if line.startswith("{"):
        given = {int(at): _unquoted(cell) for at, cell in _SPARSE_CELL.findall(line.strip("{}"))}
        row = list((dict(enumerate(zeros)) | given).values())
    else:
        row = list(map(_unquoted, _ARFF_CELL.findall(line.removesuffix(","))))
    if len(row) != len(zeros):
        raise ValueError(f"the row {shown(line)} does not have {len(zeros)} cells")
    return row


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\""
    return re.sub(r"\\(['\"\\%])", r"\1", cell[1:-1]) if is_quoted else cell
