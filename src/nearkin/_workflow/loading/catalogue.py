"""Make the rows of a model, an array or a table ready to be searched and shown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._io.read import read_lines
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Model
from nearkin._model.filters import make_filter
from nearkin._persist import is_model_file
from nearkin._records.distance import fit_distance
from nearkin._records.fields import Choices, Field
from nearkin._records.index import PlaceIndex, RecordIndex, coordinates
from nearkin._tables import Column, fit_encoder
from nearkin._types import IntArray, Matrix, Neighbours
from nearkin._workflow.comparing import (
    Opened,
    TableSource,
    fields_of,
    is_path,
    open_second,
    open_table,
    sparing,
)
from nearkin._workflow.loading.inputs import (
    Columns,
    chosen_columns,
    keeping_text,
    named_columns,
    readable,
    rows_of,
    take,
)
from nearkin._workflow.loading.models import load_model, reader_of
from nearkin._workflow.loading.queries import QueryReader, origin_of
from nearkin._workflow.output.paths import Source, source_name
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import RawRows
from nearkin._workflow.output.showing import id_table, show

#: Takes queries, k and the keywords of a filter.
type Search = Callable[..., Neighbours]


@dataclass(frozen=True)
class Likeness:
    """What "similar" means among the rows of a data file. A model has settled that already."""

    #: Arguments for ``NearestNeighbors``.
    settings: Mapping[str, Any] = field(default_factory=dict)
    scaling: str | None = None
    choices: Choices = field(default_factory=Choices)
    ids: Sequence[str] = ()
    #: A file with a name for each row, one a line.
    names: Source | None = None


class ShownQueries(NamedTuple):
    """Some queries."""

    #: As the catalogue's search takes them.
    encoded: Any
    #: The columns that name them in the output, and those that show their cells.
    labels: Columns
    cells: Columns
    #: Their values in the ``--same`` columns.
    same: pa.Table | None
    #: Their positions, if they are the catalogue's own rows.
    own: IntArray | None = None


class Catalogue(NamedTuple):
    """Rows that can be searched and shown."""

    nearest: Search
    #: What the commands call each row, and how many rows a search can find.
    numbers: IntArray
    n_searchable: int
    reader: QueryReader
    #: Returns some of the rows as the search takes its queries.
    own: Callable[[IntArray], Any]
    #: Yields the other table's rows, given the names of the ``--same`` columns.
    others: Callable[[Sequence[str]], Iterator[ShownQueries]]
    #: The columns that show some rows, starting with their place in the file.
    show: Callable[[IntArray], Columns]
    #: Returns the columns by which a user can call each row, if there are any.
    names: Callable[[], pa.Table | None]
    #: Like `show`, with the values as they were read, for conditions to be tested on.
    values: Callable[[IntArray], Columns]


def open_catalogue(
    source: TableSource,
    queries: TableSource | None,
    likeness: Likeness,
    options: ReadOptions,
    progress: Progress,
) -> Catalogue:
    """Read a model or some data, for a search by the rows of `queries` or by its own."""
    progress.update("Reading")
    if is_path(source) and source != "-" and is_model_file(source):
        if likeness != Likeness():
            raise ValueError("a model has its own columns and distance; give the data to set them")
        model = load_model(source, to_predict=False).with_duplicates_apart()
        others = partial(_streamed, queries, reader_of(model), lambda rows: rows, options, progress)
        return _model_catalogue(model, reader_of(model), others)
    options = sparing(options, likeness.choices)
    opened = open_table(source, keeping_text(options, *likeness.ids), progress)
    is_plain = not likeness.ids and likeness.choices == Choices()
    if opened.is_array and is_plain and likeness.settings.get("metric") != "haversine":
        return _array_catalogue(opened.data, queries, likeness, options, progress)
    second = None if queries is None else open_second(queries, opened, options)
    return _table_catalogue(opened, second, likeness, options)


def _model_catalogue(model: Model, reader: QueryReader, others: Any) -> Catalogue:
    return Catalogue(
        nearest=model.nearest,
        numbers=model.rows.numbers_at(np.arange(model.n_rows)),
        n_searchable=model.n_searchable,
        reader=reader,
        own=model.training_rows,
        others=others,
        show=partial(show, model),
        names=partial(id_table, model),
        values=partial(show, model),
    )


def _array_catalogue(
    data: Data,
    queries: TableSource | None,
    likeness: Likeness,
    options: ReadOptions,
    progress: Progress,
) -> Catalogue:
    X = rows_of(data)
    names = _row_names(data, len(X), likeness.names)
    # Scaling the elements of an embedding would only distort it.
    encoder = fit_encoder(X, likeness.scaling or "none")
    model = _fit_model(encoder.encode(X), likeness.settings)
    reader = QueryReader(origin_of(data, options), encoder.columns, False, len(X), partial(take, X))

    def show_rows(rows: IntArray) -> Columns:
        return [("row", rows), *(named_columns(names.take(rows)) if names else [])]

    others = partial(_streamed, queries, reader, encoder.encode, options, progress)
    catalogue = _model_catalogue(model, reader, others)
    return catalogue._replace(show=show_rows, values=show_rows, names=lambda: names)


def _fit_model(points: Matrix, settings: Mapping[str, Any]) -> Model:
    from nearkin._estimators import NearestNeighbors, model_of  # Other searches do without.

    if settings.get("metric") == "mahalanobis":
        if sp.issparse(points):
            raise ValueError("the Mahalanobis distance is not for texts; ignore those columns")
        inverse = np.linalg.pinv(np.atleast_2d(np.cov(points.T, bias=len(points) < 2)))
        settings = {**settings, "metric_params": {"VI": inverse}}
    return model_of(NearestNeighbors(**settings).fit(points))


def _streamed(
    source: TableSource,
    reader: QueryReader,
    encode: Callable[[RawRows], Any],
    options: ReadOptions,
    progress: Progress,
    same: Sequence[str],
) -> Iterator[ShownQueries]:
    """Yield queries that must have the columns of a model or an array."""
    if not is_path(source):
        opened = open_table(source, options, progress, reader.columns)
        rows = rows_of(opened.data) if opened.is_array else opened.table.as_arrow()
        labels: Columns = [("query", pa.array(np.arange(len(rows))))]
        yield ShownQueries(encode(rows), labels, opened.cells, chosen_columns(rows, same))
        return
    used = {column.name for column in reader.columns}
    more = [Column(name, "category") for name in same if name not in used]
    done = 0
    for batch in reader.batches(source, options, progress, more):
        rows = reader.features(batch)
        labels = [("query", pa.array(batch.files or np.arange(done, done + len(rows))))]
        yield ShownQueries(encode(rows), labels, readable(rows), chosen_columns(batch.values, same))
        done += len(rows)


def _table_catalogue(
    first: Opened, second: Opened | None, likeness: Likeness, options: ReadOptions
) -> Catalogue:
    table = first.table.as_arrow()
    n_rows = len(table)
    names = _row_names(first.data, n_rows, likeness.names)
    withheld = list(likeness.ids)
    if first.data.guesses.get("format", options.format) == "word2vec":
        withheld.append("word")  # Words are alike by their vectors, however they are spelled.
    kinds = {**dict.fromkeys(withheld, "ignore"), **likeness.choices.kinds}
    opened = [first] if second is None else [first, second]
    choices = replace(likeness.choices, kinds=kinds)
    place_only = likeness.settings.get("metric") == "haversine"
    fields = fields_of(opened, choices, "similar", place_only=place_only)
    scaling = likeness.scaling or ("none" if first.is_array else None)
    strings = [each.name for each in table.schema if each.type == pa.string()]
    ids = names or chosen_columns(table, likeness.ids) or table.select(strings)

    def with_names(columns: Columns, rows: IntArray) -> Columns:
        naming = named_columns(names.take(rows)) if names and not first.data.files else []
        return [("row", rows), *naming, *columns]

    def others(same: Sequence[str]) -> Iterator[ShownQueries]:
        assert second is not None
        rows = np.arange(second.table.n_rows)
        paired = {each.name: each.columns[-1][0] for each in fields}
        values = chosen_columns(second.table.as_arrow(), [paired.get(name, name) for name in same])
        labels = pa.array(second.data.files or rows)
        yield ShownQueries(n_rows + rows, [("query", labels)], second.cells, values)

    origin = replace(origin_of(first.data, options), names=table.column_names)
    return Catalogue(
        nearest=_table_search(fields, n_rows, likeness.settings, scaling, first.progress),
        numbers=np.arange(n_rows),
        n_searchable=n_rows,
        reader=QueryReader(origin, first.table.columns, True, n_rows, table.take),
        own=lambda rows: rows,
        others=others,
        show=lambda rows: with_names(first.show(rows), rows),
        names=lambda: ids,
        values=lambda rows: with_names(readable(table.take(rows)), rows),
    )


def _table_search(
    fields: list[Field],
    n_rows: int,
    settings: Mapping[str, Any],
    scaling: str | None,
    progress: Progress,
) -> Search:
    """Return a search among the first rows, whose queries are the numbers of any rows."""
    rows = np.arange(n_rows)
    metric = settings.get("metric")
    if "p" in settings or metric not in (None, "haversine"):
        distance = fit_distance(fields, scaling)
        model = _fit_model(coordinates(distance, rows), settings)
        return lambda queries, k, **how: model.nearest(coordinates(distance, queries), k, **how)
    options = dict(settings)
    options.pop("metric", None)
    index: RecordIndex
    if [each.kind for each in fields] == ["place"]:
        progress.inform("Distances are in kilometres, from latitudes and longitudes in degrees.")
        index = PlaceIndex(fields[0], rows, options)
    else:
        index = RecordIndex(fit_distance(fields, scaling), rows, options)
    return lambda queries, k, **how: index.nearest(
        queries, k, make_filter(len(queries), n_rows, **how)
    )


def _row_names(data: Data, n_rows: int, source: Source | None) -> pa.Table | None:
    if source is None:
        return pa.table({"file": data.files}) if data.files else None
    names = read_lines(source)
    if len(names) != n_rows:
        raise ValueError(
            f"{source_name(source)} has {len(names):,} names but the data has "
            f"{n_rows:,} rows; give one name a line"
        )
    return pa.table({"name": names})
