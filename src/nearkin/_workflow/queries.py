"""Read a new file the way that an earlier one was read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.read import read_batches
from nearkin._io.records import Data, Kind, ReadOptions
from nearkin._types import Array, IntArray
from nearkin._workflow.inputs import as_array, as_table, guess_sentences, keeping_text, rows_of
from nearkin._workflow.paths import Source
from nearkin._workflow.progress import Progress
from nearkin._workflow.records import Rows
from nearkin._workflow.wording import listing


@dataclass(frozen=True)
class Origin:
    """What is remembered of a training file. A model saved from Python has the defaults."""

    targets: Sequence[str] = ()
    #: How each column was read, in the file's order, which names those of a headerless file.
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    missing: Sequence[str] = ()
    date_order: str | None = None
    image_shape: tuple[int, ...] | None = None
    #: The columns of a table that were given to the model as the pixels of an image.
    pixels: Sequence[str] = ()
    #: Where each of the model's rows sits in the file, if some were left out.
    positions: IntArray | None = None
    #: The columns that name each of the model's rows.
    ids: pa.Table | None = None

    @classmethod
    def of(cls, data: Data, options: ReadOptions, **more: Any) -> Self:
        """Remember how a file was read."""
        return cls(
            kinds=data.kinds,
            missing=options.missing,
            date_order=options.date_order,
            image_shape=data.image_shape,
            **more,
        )


@dataclass(frozen=True)
class QueryReader:
    """Reads the columns that a model or an encoder uses."""

    origin: Origin
    #: The used columns, each with a name, a kind and any categories.
    columns: Sequence[Any]
    #: Whether they came from a table, and so are known by name.
    named: bool

    def batches(
        self,
        source: Source,
        options: ReadOptions,
        progress: Progress,
        answers: Mapping[str, Kind] | None = None,
        labels: Collection[str] = (),
    ) -> Iterator[Data]:
        """Yield a file's rows: the used columns, the ``answers`` and those in ``options.text``.

        Among the answers, the model's ``labels`` are never taken for missing.
        """
        origin, answers, kinds = self.origin, answers or {}, None
        options = replace(
            options,
            missing=(*origin.missing, *options.missing),
            date_order=options.date_order or origin.date_order,
        )
        if self.named:
            kinds = {c.name: origin.kinds.get(c.name, c.kind) for c in self.columns} | {**answers}
        else:
            options = keeping_text(options, *answers)
        order = list(origin.kinds) or None
        categories = {c.name: c.categories for c in self.columns if c.categories}
        familiar = {name: pa.array(values) for name, values in categories.items()}
        for batch in read_batches(
            source,
            options,
            kinds,
            order=order,
            targets=origin.targets,
            categories={**categories, **dict.fromkeys(answers, labels)},
            image_shape=origin.image_shape,
        ):
            progress.tell([*guess_sentences(batch), *batch.notes])
            if len(self.columns) > 1 and batch.values.shape == (len(self.columns),):
                batch.values = batch.values[None]  # a lone vector is one row
            if kinds is not None and not isinstance(batch.values, pa.Table):
                batch.values = self._with_names(rows_of(batch), kinds)
            _point_out_new_values(batch.values, familiar, progress)
            yield batch

    def features(self, batch: Data) -> Rows:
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
        order = list(self.origin.kinds)
        inputs = [name for name in order if name not in self.origin.targets]
        for names in (order, inputs, list(wanted)):
            if len(names) == rows.shape[1] and set(wanted) <= set(names):
                return as_table(rows, names)
        raise _wrong_width(rows, len(wanted))


def _point_out_new_values(rows: Rows, familiar: dict[str, pa.Array], progress: Progress) -> None:
    """Name the categories that training never met, and stop watching the columns that have any."""
    for name, known in list(familiar.items()):
        values = rows[name].unique().drop_null().cast(pa.string())
        if new := values.filter(pc.invert(pc.is_in(values, known))).to_pylist():
            progress.note(
                f'Column "{name}" has values that have not been seen before: {listing(new, 3)}.'
            )
            del familiar[name]


def _wrong_width(rows: Array, expected: int) -> ValueError:
    return ValueError(f"the data has {rows.shape[1]:,} columns but the model needs {expected:,}")
