"""Read a file of any supported format, whole or in batches."""

import lzma
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io import arrays, sheets
from nearkin._io.cells import CellReader, as_numbers, stand_ins
from nearkin._io.delimited import delimited_grid
from nearkin._io.layout import find_table
from nearkin._io.names import find_columns, match_columns, no_such_column, numbered_names
from nearkin._io.records import Data, Kind, Log, ReadOptions, Sheet
from nearkin._io.source import open_source, open_text

PathLike: TypeAlias = str | os.PathLike[str]
_GUESS = ReadOptions()


def read(source: PathLike, options: ReadOptions = _GUESS) -> Data:
    """Read all of a file, a folder of pictures, or standard input (``"-"``)."""
    log = Log()
    with _reading(source) as stack:
        content = _open(source, options, log, stack, whole=True)
        if isinstance(content, Sheet):
            data = _whole_table(content, options, log)
        else:
            data = joined(_masked(batch, options) for batch in content)
    return replace(data, guesses=log.guesses, notes=log.notes)


def read_batches(
    source: PathLike,
    options: ReadOptions,
    kinds: Mapping[str, Kind] | None,
    *,
    order: Sequence[str] | None = None,
    targets: Collection[str] = (),
    categories: Mapping[str, Collection[str]] | None = None,
    image_shape: tuple[int, ...] | None = None,
) -> Iterator[Data]:
    """Yield a file's rows in constant memory, as the columns that a model was trained on.

    Parameters
    ----------
    kinds : the columns wanted; those in ``options.text`` follow them. None wants all, as numbers
    order : all the columns of the training file, which name those of a file with no header
    targets : those among them that such a file may leave out
    categories : each column's known values, which are never taken for a word for missing
    image_shape : the shape that pictures must have
    """
    log, told = Log(), 0
    order = list(order or kinds or ())
    with _reading(source) as stack:
        content = _open(source, options, log, stack, expected=order, image_shape=image_shape)
        if isinstance(content, Sheet):
            batches = _table_batches(content, options, log, kinds, order, targets, categories)
        else:
            batches = (_masked(batch, options) for batch in content)
        for batch in batches:
            yield replace(batch, guesses=dict(log.guesses), notes=log.notes[told:])
            told = len(log.notes)


def read_labels(source: PathLike, count: int) -> list[str | None]:
    """Read one label for each of `count` rows, spelled as given. One line more is a header."""
    options = ReadOptions(separator="none", header=False, skip_rows=0, skip_footer=0, text=("1",))
    data = read(source, options)
    values = data.values
    if len(values.shape) > 1 and values.shape[1] > 1:
        raise ValueError(f"{source}: labels must be one column, not {values.shape[1]}")
    column = (
        values[0] if isinstance(values, pa.Table) else pa.array(values.ravel(), from_pandas=True)
    )
    labels = pc.cast(column, pa.string()).to_pylist()
    first = pa.array(labels[:20], pa.string())
    if pc.all(pc.match_substring_regex(first, "[,;\t]")).as_py() and as_numbers(first) is None:
        raise ValueError(f"{source}: labels must be one column; save them without an index or IDs")
    has_header = data.guesses["format"] in ("csv", "excel") and len(labels) == count + 1
    if has_header and labels[0] not in labels[1:]:
        del labels[0]
    if len(labels) != count:
        raise ValueError(f"{source}: there are {len(labels):,} labels for {count:,} rows")
    return labels


def read_lines(source: PathLike) -> list[str]:
    """Read the lines of a text file exactly as they are spelled."""
    with _reading(source) as stack:
        text = open_text(open_source(os.fspath(source), stack, whole=True), None).read()
    return text.removeprefix("\ufeff").rstrip("\n").split("\n")


@contextmanager
def _reading(source: PathLike) -> Iterator[ExitStack]:
    """Close what was opened, and give every error the name of the file."""
    name = "standard input" if source == "-" else os.fspath(source)
    try:
        with ExitStack() as stack:
            yield stack
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "that encoding")
        raise ValueError(
            f"{name}: the text is not all {encoding}; pass --encoding, such as cp1252"
        ) from None
    except (EOFError, OSError, lzma.LZMAError, zlib.error, pa.ArrowException) as error:
        if getattr(error, "errno", None):  # the system's complaint, and not a decoder's
            raise
        cause = " ".join(str(error).split())
        raise ValueError(f"{name}: the file is damaged or cut short ({cause})") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _open(
    source: PathLike,
    options: ReadOptions,
    log: Log,
    stack: ExitStack,
    *,
    whole: bool = False,
    expected: Sequence[str] = (),
    image_shape: tuple[int, ...] | None = None,
) -> Sheet | Iterator[Data]:
    path = os.fspath(source)
    if path != "-" and Path(path).is_dir():
        log.guesses["format"] = "images"
        files, labels = arrays.find_pictures(Path(path), log)
        return arrays.picture_batches({f: Path(path, f) for f in files}, labels, image_shape)
    opened = open_source(path, stack, whole=whole)
    format = options.format or opened.format()
    if options.format is None:
        log.guesses["format"] = format
    if format == "images":
        return arrays.picture_batches({Path(path).name: opened.seekable()}, None, image_shape)
    if format in ("npy", "idx"):
        header = (arrays.npy_header if format == "npy" else arrays.idx_header)(opened.stream)
        return arrays.array_batches(opened.stream, header, whole=whole)
    if format == "parquet":
        return sheets.parquet_sheet(opened.seekable())
    if format == "excel":
        _refuse_other_archives(opened.head)
        return find_table(
            sheets.workbook_grid(opened.seekable(), options, log), options, log, expected
        )
    text = open_text(opened, options.encoding)
    if options.encoding is None:
        log.guesses["encoding"] = text.encoding
    if format == "arff":
        return sheets.arff_sheet(text)
    return find_table(delimited_grid(text, options, log), options, log, expected)


def _refuse_other_archives(head: bytes) -> None:
    """Name the zip files that are most often given as data, by their first member."""
    first = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    if first == b"nearkin.json":
        raise ValueError("this is a model, where data is needed")
    if first.endswith(b".npy"):
        raise ValueError("this is an .npz archive; save each array by itself with numpy.save")


def _whole_table(sheet: Sheet, options: ReadOptions, log: Log) -> Data:
    table = pa.concat_tables(_filled_blocks(sheet))
    empty = {at for at in sheet.unnamed if _is_padding(sheet, table, at)}
    if empty:
        log.note(f"Set aside {len(empty)} empty column{'s' * (len(empty) > 1)} with no name.")
    columns = {name: table[at] for at, name in enumerate(sheet.names) if at not in empty}
    if len(sheet.unnamed) == len(sheet.names):
        columns = dict(zip(numbered_names(len(columns)), columns.values(), strict=True))
    names = list(columns)
    text = [*find_columns(options.text, names), *sheet.categories]
    reader = CellReader(options, stand_ins(options.missing, names, strict=True), log)
    return Data(*reader.table(columns, {}, text))


def _is_padding(sheet: Sheet, table: pa.Table, at: int) -> bool:
    """Whether a column has neither a name nor a cell, as after a trailing separator."""
    if at not in sheet.unnamed:
        return False
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(table[at]), "")).as_py()


def _table_batches(
    sheet: Sheet,
    options: ReadOptions,
    log: Log,
    kinds: Mapping[str, Kind] | None,
    order: Sequence[str],
    targets: Collection[str],
    categories: Mapping[str, Collection[str]] | None,
) -> Iterator[Data]:
    blocks = _filled_blocks(sheet)
    block: pa.Table | None = next(blocks)
    if kinds is None:
        names = sheet.names
        text = find_columns(options.text, names)
        used = [n for at, n in enumerate(names) if not _is_padding(sheet, block, at)]
        kinds = dict.fromkeys((name for name in used if name not in text), "number")
    else:
        inputs = [name for name in order if name not in targets]
        wanted = [name for name in order if name in kinds]
        names = _names_in_file(sheet, block, [order, inputs, wanted], kinds)
    places = dict(zip(kinds, match_columns(list(kinds), names), strict=True))
    found = {name: at for name, at in places.items() if at is not None}
    if absent := [name for name in kinds if name not in found]:
        others = [name for at, name in enumerate(names) if at not in found.values()]
        raise no_such_column(absent[0], names, others)
    for name in find_columns(options.text, names):
        if names.index(name) not in found.values():
            found[name] = names.index(name)
    known = list(dict.fromkeys(order or found))
    missing = stand_ins(options.missing, known, strict=False)
    reader = CellReader(options, missing, log, categories)
    while block is not None:
        columns = {name: block[at] for name, at in found.items()}
        yield Data(*reader.table(columns, kinds, list(found)))
        block = next(blocks, None)


def _filled_blocks(sheet: Sheet) -> Iterator[pa.Table]:
    blocks = (block for block in sheet.blocks if len(block))
    if (first := next(blocks, None)) is None:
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


def _masked(data: Data, options: ReadOptions) -> Data:
    """Replace an array's stand-ins for missing by NaN."""
    if not options.missing or data.values.ndim != 2 or data.values.dtype.kind not in "iuf":
        return data
    values = data.values.astype(np.result_type(data.values.dtype, np.float32))
    missing = stand_ins(options.missing, numbered_names(values.shape[1]), strict=True)
    for column, words in zip(values.T, missing.values(), strict=True):
        column[np.isin(column, np.array(words, values.dtype))] = np.nan
    return replace(data, values=values)


def joined(batches: Iterable[Data]) -> Data:
    """Return batches as one."""
    parts = list(batches)
    last = parts[-1]
    if len(parts) == 1:
        return last
    join = pa.concat_tables if isinstance(last.values, pa.Table) else np.concatenate
    return replace(
        last,
        values=join([part.values for part in parts]),
        labels=last.labels and [label for part in parts for label in part.labels or ()],
        files=last.files and [file for part in parts for file in part.files or ()],
        notes=[note for part in parts for note in part.notes],
    )
