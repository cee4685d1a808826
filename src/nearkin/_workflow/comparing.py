"""What similar, link, outliers and fill share: opening tables, and choosing what is compared."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._io.read import read
from nearkin._io.records import Data, ReadOptions
from nearkin._records.fields import Choices, Field, Job, choose_fields, only_place
from nearkin._records.table import Series, Table, read_table
from nearkin._tables import Column
from nearkin._tables.arrow import vector_name
from nearkin._tables.inputs import open_input
from nearkin._tables.spelling.spellings import Values, matches
from nearkin._types import IntArray
from nearkin._workflow.loading.inputs import Columns, as_table, guess_sentences, rows_of
from nearkin._workflow.output.progress import Progress

#: A path, "-" for standard input, a data frame or an array.
type TableSource = Any
#: Spellings that a number would lose: leading zeros, a plus sign, or digits past the fifteenth.
_CODE = r"\s*(?:0\d+|\+\d+|\d{16,})\s*"
#: Fields that are named to the user.
MAX_TOLD = 40


def is_path(source: TableSource) -> bool:
    return isinstance(source, str | os.PathLike)


@dataclass
class Opened:
    """The rows of a file, a data frame or an array."""

    data: Data
    progress: Progress
    #: The columns of the table that this one is compared with.
    like: Sequence[Column] = ()
    #: The caller's data frame, if that is what it is.
    frame: Any = None
    #: How a file was read: the user's options, and what was guessed.
    read_as: ReadOptions | None = None

    @property
    def is_array(self) -> bool:
        return isinstance(self.data.values, np.ndarray)

    @cached_property
    def table(self) -> Table:
        note = self.progress.note
        if self.frame is not None:
            return read_table(self.frame, note, like=self.like)
        rows = rows_of(self.data)
        numeric = [column.name for column in self.like if column.is_numeric]
        rows = as_table(rows, numeric if len(numeric) == rows.shape[1] else None)
        return read_table(rows, note, written=self.data.written)

    @cached_property
    def cells(self) -> Columns:
        """The columns as results show them. Vectors and pixels would tell the reader nothing."""
        if self.data.files:
            return [("file", pa.array(self.data.files))]
        series = {} if self.is_array else self.table.series
        return [(name, self.shown(each)) for name, each in series.items() if not vector_name(name)]

    def shown(self, series: Series) -> Values:
        """Return a column in its own type, or in the one that a text file's was read as."""
        if self.frame is not None or series.given.type != pa.string():
            return series.given
        if series.column.kind != "number":
            return series.values
        if matches(series.given, _CODE).true_count:
            return series.strings()
        whole = series.whole_numbers()
        return series.values if whole is None else whole

    def show(self, rows: IntArray, prefix: str = "") -> Columns:
        """Return the cells of some rows."""
        return [(prefix + name, values.take(rows)) for name, values in self.cells]


def sparing(options: ReadOptions, choices: Choices) -> ReadOptions:
    """Return options under which a column that is ignored, or said to be text, is never refused."""
    spelled = ("text", "category", "ignore")
    names = [str(name) for name, kind in choices.kinds.items() if kind in spelled]
    return replace(options, text_if_present=tuple(names))


def open_table(
    source: TableSource, options: ReadOptions, progress: Progress, like: Sequence[Column] = ()
) -> Opened:
    """Read a table. `like` has the columns of one that it will be compared with."""
    progress.update("Reading")
    if is_path(source):
        data = read(source, options, like=like, keep_written=True)
        for sentence in guess_sentences(data):
            progress.inform(sentence)
        progress.tell(data.notes)
        guesses: dict[str, Any] = data.guesses
        return Opened(data, progress, like, read_as=replace(options, **guesses))
    if sp.issparse(source):
        raise ValueError("a sparse matrix has no records to compare; NearestNeighbors searches one")
    if not hasattr(source, "shape") and not isinstance(source, list):
        raise ValueError(
            f"expected a data frame, an array or a path, not a {type(source).__name__}"
        )
    matrix = open_input(source).matrix
    if matrix is not None:
        return Opened(Data(matrix), progress, like)
    return Opened(Data(pa.table({})), progress, like, source)


def open_second(source: TableSource, first: Opened, options: ReadOptions) -> Opened:
    """Read a table whose columns follow the spellings of their namesakes in the first."""
    return open_table(source, replace(options, text=()), first.progress, first.table.columns)


def fields_of(
    opened: list[Opened], choices: Choices, job: Job, *, place_only: bool = False
) -> list[Field]:
    """Choose what is compared, and tell the user."""
    progress = opened[0].progress
    tables = [each.table for each in opened]
    progress.update("Choosing what to compare")
    fields = choose_fields(tables, choices, job, progress.note)
    if place_only:
        fields = [only_place(fields)]
    listed = ", ".join(map(str, fields[:MAX_TOLD]))
    listed += f" and {len(fields) - MAX_TOLD:,} more" * (len(fields) > MAX_TOLD)
    options = " and ".join(map(choices.option, ["kind", "weight"]))
    progress.inform(f"Comparing {listed}. {options} change that.")
    return fields
