"""Read a file of any supported format, whole or in batches."""

import lzma
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.layout import find_table
from nearkin._io.names import numbered_names
from nearkin._io.readers import arrays, folders, lines, parquet, pictures
from nearkin._io.readers.arff import arff_sheet
from nearkin._io.readers.delimited import delimited_grid
from nearkin._io.readers.json_records import json_sheet
from nearkin._io.readers.workbooks import workbook_grid
from nearkin._io.records import Data, Log, ReadOptions, Sheet
from nearkin._io.source import open_source, open_text
from nearkin._io.tables import stand_ins, table_batches, whole_table
from nearkin._tables.arrow import FIRST_INEXACT, merges_whole_numbers
from nearkin._tables.columns import Column
from nearkin._tables.spelling.spellings import as_numbers
from nearkin._types import Array

type PathLike = str | os.PathLike[str]
_GUESS = ReadOptions()


def read(
    source: PathLike,
    options: ReadOptions = _GUESS,
    log: Log | None = None,
    *,
    like: Sequence[Column] = (),
    keep_written: bool = False,
) -> Data:
    """Read all of a file, a folder, or standard input (``"-"``).

    `like` has the columns of a related table, which settle what this one leaves in doubt.
    """
    log = log or Log()
    names = [column.name for column in like]
    prose = _lone_text(like)
    with _reading(source) as stack:
        content = _open(source, options, log, stack, whole=True, expected=names, prose=prose)
        if isinstance(content, Sheet):
            data = whole_table(content, options, log, like)
            data.written = data.written if keep_written else None
        else:
            data = joined(_masked(batch, options) for batch in content)
            _note_long_numbers(data.values, log)
    query_ids = log.query_ids if len(log.query_ids) == len(data.values) else None
    return replace(data, query_ids=query_ids, guesses=log.guesses, notes=log.notes)


def read_batches(
    source: PathLike,
    options: ReadOptions,
    columns: Sequence[Column] | None,
    *,
    order: Sequence[str] | None = None,
    targets: Collection[str] = (),
    style: pictures.PictureStyle | None = None,
) -> Iterator[Data]:
    """Yield a file's rows in constant memory, as the columns that a model was trained on.

    Parameters
    ----------
    columns : the columns wanted; those in ``options.text`` follow them. None wants all, as numbers
    order : all the columns of the training file, which name those of a file with no header
    targets : those among them that such a file may leave out
    look : what pictures are to be made like
    """
    log = Log()
    told = 0
    order = list(order or (column.name for column in columns or ()))
    prose = _lone_text(columns or ())
    with _reading(source) as stack:
        content = _open(source, options, log, stack, expected=order, prose=prose, style=style)
        if isinstance(content, Sheet):
            batches = table_batches(content, options, log, columns, order, targets)
        else:
            batches = (_masked(batch, options) for batch in content)
        for batch in batches:
            yield replace(batch, guesses=dict(log.guesses), notes=log.notes[told:])
            told = len(log.notes)


def read_labels(source: PathLike, count: int) -> list[str | None]:
    """Read one label for each of `count` rows, spelled as given. One line more is a header."""
    options = ReadOptions(separator="none", header=False, skip_rows=0, skip_footer=0, text=("1",))
    data = read(source, options, log := Log())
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
    is_text = data.guesses["format"] in ("csv", "excel")
    may_be_header = is_text and labels[0] not in labels[1:]
    if may_be_header and len(labels) == count + 1:
        del labels[0]
    elif is_text and len(labels) > count:  # Blank lines only spaced the labels out.
        labels = [label for label in labels if label is not None]
        is_header = may_be_header and as_numbers(first[:1]) is None
        del labels[: int(is_header)]
    elif may_be_header and log.ends_blank and as_numbers(first[:1]) is None:
        raise ValueError(
            f'{source}: "{labels[0]}" is a label, or a header above labels of which the last is '
            "missing; delete the blank last line, or write NA in it"
        )
    if len(labels) != count:
        raise ValueError(f"{source}: there are {len(labels):,} labels for {count:,} rows")
    return labels


def read_lines(source: PathLike) -> list[str]:
    """Read the lines of a text file exactly as they are spelled."""
    with _reading(source) as stack:
        text = open_text(open_source(os.fspath(source), stack, whole=True), None).read()
    return text.removeprefix("\ufeff").rstrip("\n").split("\n")


def _lone_text(columns: Sequence[Column]) -> str | None:
    """Return the name of the only column, if that is text."""
    return columns[0].name if [column.kind for column in columns] == ["text"] else None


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
    prose: str | None = None,
    style: pictures.PictureStyle | None = None,
) -> Sheet | Iterator[Data]:
    path = os.fspath(source)
    if path != "-" and Path(path).is_dir():
        return _open_folder(Path(path), style, log)
    opened = open_source(path, stack, whole=whole)
    format = options.format or opened.format(path)
    if options.format is None:
        log.guesses["format"] = format
    if format == "images":
        return pictures.picture_batches({Path(path).name: opened.seekable()}, None, style, log)
    if format in ("npy", "idx"):
        header = (arrays.npy_header if format == "npy" else arrays.idx_header)(opened.stream)
        return arrays.array_batches(opened.stream, header, whole=whole)
    if format == "parquet":
        return parquet.parquet_sheet(opened.seekable())
    if format in ("json", "jsonl"):
        return json_sheet(opened.stream, expected, whole=whole, is_lines=format == "jsonl")
    if format == "libsvm":
        return lines.libsvm_sheet(opened.stream, expected, whole, log)
    if format == "word2vec":
        return lines.word2vec_sheet(opened.stream, log)
    if format == "excel":
        _refuse_other_archives(opened.head)
        return find_table(workbook_grid(opened.seekable(), options, log), options, log, expected)
    text = open_text(opened, options.encoding)
    if options.encoding is None:
        log.guesses["encoding"] = text.encoding
    if format == "arff":
        return arff_sheet(text)
    return find_table(delimited_grid(text, options, log, prose), options, log, expected)


def _open_folder(
    folder: Path, style: pictures.PictureStyle | None, log: Log
) -> Sheet | Iterator[Data]:
    format, files = folders.data_files(folder, log)
    log.guesses["format"] = format
    if format == "parquet":
        return parquet.parquet_folder_sheet(folder, files)
    names, labels = folders.picture_names(files, log)
    named = {name: folder / file for name, file in zip(names, files, strict=True)}
    return pictures.picture_batches(named, labels, style, log)


def _refuse_other_archives(head: bytes) -> None:
    """Name the zip files that are most often given as data, by their first member."""
    first = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    if first == b"nearkin.json":
        raise ValueError("this is a model, where data is needed")
    if first.endswith(b".npy"):
        raise ValueError("this is an .npz archive; save each array by itself with numpy.save")


def _masked(data: Data, options: ReadOptions) -> Data:
    """Replace an array's stand-ins for missing by NaN."""
    if not options.missing or data.values.ndim != 2 or data.values.dtype.kind not in "iuf":
        return data
    values = data.values.astype(np.result_type(data.values.dtype, np.float32))
    missing = stand_ins(options.missing, numbered_names(values.shape[1]), strict=True)
    for column, words in zip(values.T, missing.values(), strict=True):
        column[np.isin(column, np.array(words, values.dtype))] = np.nan
    return replace(data, values=values)


def _note_long_numbers(values: Array, log: Log) -> None:
    """Point out an array's whole numbers that are equal as floats, since it cannot hold codes."""
    if values.ndim == 2 and values.dtype in (np.int64, np.uint64):
        for at in np.flatnonzero(np.maximum(values.max(0), -1.0 * values.min(0)) >= FIRST_INEXACT):
            if merges_whole_numbers(pa.array(values[:, at]), values[:, at].astype(np.float64)):
                log.note(
                    f"Column {at + 1} has whole numbers that are too long to tell apart in an "
                    "array; if they are codes, save the table as CSV or Parquet."
                )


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
