"""Read a new file the way that an earlier one was read."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from nearkin._io.read import read_batches
from nearkin._io.readers.pictures import PictureStyle
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Origin
from nearkin._sampling import evenly_spaced
from nearkin._tables import Column
from nearkin._types import Array, IntArray
from nearkin._workflow.loading.inputs import (
    as_array,
    as_table,
    guess_sentences,
    keeping_text,
    rows_of,
)
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import RawRows

#: Training pictures that show what a new one should look like: a steady view against time.
EXAMPLE_PICTURES = 200


def origin_of(data: Data, options: ReadOptions) -> Origin:
    """Remember how a file was read."""
    names = data.values.column_names if isinstance(data.values, pa.Table) else ()
    return Origin(names=names, missing=options.missing, image_shape=data.image_shape)


@dataclass(frozen=True)
class QueryReader:
    """Reads the columns that a model or an encoder uses."""

    origin: Origin
    columns: Sequence[Column]
    #: Whether they came from a table, and so are known by name.
    named: bool
    #: How many training rows there are, and a function that returns some of them.
    n_rows: int
    fetch: Callable[[IntArray], RawRows]

    def batches(
        self,
        source: Source,
        options: ReadOptions,
        progress: Progress,
        answers: Sequence[Column] = (),
    ) -> Iterator[Data]:
        """Yield a file's rows: the used columns, the ``answers`` and those in ``options.text``."""
        origin = self.origin
        wanted = [*self.columns, *answers] if self.named else None
        options = replace(options, missing=(*origin.missing, *options.missing))
        if not self.named:
            options = keeping_text(options, *(column.name for column in answers))
        style = PictureStyle(origin.image_shape, self._examples) if origin.image_shape else None
        batches = read_batches(
            source, options, wanted, order=origin.names, targets=origin.targets, style=style
        )
        unremarked = list(self.columns) if self.named else []
        for batch in batches:
            progress.tell([*guess_sentences(batch), *batch.notes])
            if len(self.columns) > 1 and batch.values.shape == (len(self.columns),):
                batch.values = batch.values[None]  # a lone vector is one row
            if wanted is not None and not isinstance(batch.values, pa.Table):
                batch.values = self._with_names(rows_of(batch), [c.name for c in wanted])
            unremarked = [c for c in unremarked if not _remark_on(c, batch.values, progress)]
            yield batch

    def _examples(self) -> Array:
        rows = self.fetch(evenly_spaced(self.n_rows, EXAMPLE_PICTURES))
        return as_array(rows) if isinstance(rows, pa.Table) else rows

    def features(self, batch: Data) -> RawRows:
        """Return just the used columns of a batch."""
        rows = rows_of(batch)
        if self.named:
            rows = rows.select([column.name for column in self.columns])
            return as_array(rows) if self.origin.pixels else rows
        if isinstance(rows, pa.Table):
            rows = as_array(rows.select([c.name for c in rows.schema if c.type != pa.string()]))
        if rows.shape[1] != len(self.columns):
            raise _wrong_width(rows, len(self.columns))
        return rows

    def _with_names(self, rows: Array, wanted: Collection[str]) -> pa.Table:
        """Name an array's columns as the training file's, with or without its targets."""
        order = list(self.origin.names)
        inputs = [name for name in order if name not in self.origin.targets]
        for names in (order, inputs, list(wanted)):
            if len(names) == rows.shape[1] and set(wanted) <= set(names):
                return as_table(rows, names)
        raise _wrong_width(rows, len(wanted))


def _remark_on(column: Column, rows: pa.Table, progress: Progress) -> bool:
    """Say so if a column is blank or has categories that training never met; return whether."""
    values = rows[column.name]
    is_blank = values.null_count == len(values)
    remark = column.blank_remark(len(values)) if is_blank else column.unseen_remark(values)
    if remark:
        progress.note(remark)
    return bool(remark)


def _wrong_width(rows: Array, expected: int) -> ValueError:
    return ValueError(f"the data has {rows.shape[1]:,} columns but the model needs {expected:,}")
