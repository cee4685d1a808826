"""Make the rows of a model file or of a data file ready to be searched and shown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from nearkin._io.read import read, read_lines
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Model
from nearkin._persist import is_model_file
from nearkin._tables import fit_encoder
from nearkin._tables.arrow import vector_name
from nearkin._types import IntArray
from nearkin._workflow.inputs import (
    Columns,
    as_table,
    chosen_columns,
    guess_sentences,
    keeping_columns,
    keeping_text,
    named_columns,
    readable,
    rows_of,
    take,
    without_columns,
)
from nearkin._workflow.models import load_model, reader_of
from nearkin._workflow.paths import Source, source_name
from nearkin._workflow.progress import Progress
from nearkin._workflow.queries import QueryReader, origin_of
from nearkin._workflow.records import Rows
from nearkin._workflow.showing import id_table, show


@dataclass(frozen=True)
class Likeness:
    """What "similar" means among the rows of a data file. A model has settled that already."""

    #: Arguments for ``NearestNeighbors``.
    settings: Mapping[str, Any] = field(default_factory=dict)
    scaling: str | None = None
    ignore: Sequence[str] = ()
    ids: Sequence[str] = ()
    #: A file with a name for each row, one a line.
    names: Source | None = None
    keep: Sequence[str] = ()


class Catalogue(NamedTuple):
    """Rows that can be searched and shown."""

    model: Model
    #: Turns what the reader gives into queries for the model.
    encode: Callable[[Rows], Any]
    reader: QueryReader
    #: The columns that show some rows, starting with their place in the file.
    show: Callable[[IntArray], Columns]
    #: Returns the columns by which a user can call each row, if there are any.
    names: Callable[[], pa.Table | None]


def open_catalogue(
    source: Source, likeness: Likeness, options: ReadOptions, progress: Progress
) -> Catalogue:
    """Read a model or a data file."""
    progress.update("Reading")
    if source == "-" or not is_model_file(source):
        return _data_catalogue(source, likeness, options, progress)
    if likeness != Likeness():
        raise ValueError("a model has its own columns and distance; give the data to set them")
    model = load_model(source, to_predict=False).with_duplicates_apart()
    names = partial(id_table, model)
    return Catalogue(model, lambda rows: rows, reader_of(model), partial(show, model), names)


def _data_catalogue(
    source: Source, likeness: Likeness, options: ReadOptions, progress: Progress
) -> Catalogue:
    from nearkin._estimators import NearestNeighbors, model_of  # A model file does without.

    withheld = [*likeness.ignore, *likeness.ids]
    data = read(source, keeping_text(options, *withheld))
    progress.tell([*guess_sentences(data), *data.notes])
    everything = X = rows_of(data)
    names = _row_names(data, likeness.names)
    ids = names
    if data.guesses.get("format", options.format) == "word2vec" and not withheld:
        withheld = ["word"]  # Words are alike by their vectors, however they are spelled.
    if withheld:
        everything = as_table(everything)
        X = without_columns(everything, withheld)
        ids = names or chosen_columns(everything, likeness.ids)
    named = isinstance(X, pa.Table)
    # Scaling the elements of an embedding would only distort it.
    is_plain = not named or all(map(vector_name, X.column_names))
    scaling = likeness.scaling or ("none" if is_plain else "standard")
    X = keeping_columns(X, likeness.keep)
    encoder = fit_encoder(X, scaling, compare_names=True)
    progress.tell(f'Not comparing "{name}": {why}.' for name, why in encoder.set_aside.items())
    index = NearestNeighbors(**likeness.settings).fit(encoder.encode(X))
    if named and not likeness.ids and names is None:
        ids = everything.select([c.name for c in everything.schema if c.type == pa.string()])

    def show_rows(rows: IntArray) -> Columns:
        naming = named_columns(names.take(rows)) if names else []
        return [("row", rows), *naming, *readable(take(everything, rows))]

    origin = origin_of(data, options)
    reader = QueryReader(origin, encoder.columns, named, len(X), partial(take, X))
    return Catalogue(model_of(index), encoder.encode, reader, show_rows, lambda: ids)


def _row_names(data: Data, source: Source | None) -> pa.Table | None:
    if source is None:
        return pa.table({"file": data.files}) if data.files else None
    names = read_lines(source)
    if len(names) != len(data.values):
        raise ValueError(
            f"{source_name(source)} has {len(names):,} names but the data has "
            f"{len(data.values):,} rows; give one name a line"
        )
    return pa.table({"name": names})
