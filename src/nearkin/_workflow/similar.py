"""``nearkin similar``: the rows most like some others, with no target needed."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._estimators import NearestNeighbors
from nearkin._io.read import read, read_lines
from nearkin._io.records import Data, ReadOptions
from nearkin._io.write import table_writer
from nearkin._persist import is_model_file
from nearkin._tables import fit_encoder
from nearkin._tables.arrow import vector_name
from nearkin._tables.loose import fold
from nearkin._types import FloatArray, IntArray
from nearkin._workflow.inputs import (
    Columns,
    as_table,
    chosen_columns,
    guess_sentences,
    keeping_columns,
    keeping_text,
    named_columns,
    rows_of,
    table_of,
    take,
    without_columns,
)
from nearkin._workflow.paths import Source, source_name
from nearkin._workflow.progress import Progress
from nearkin._workflow.queries import Origin, QueryReader
from nearkin._workflow.records import Rows
from nearkin._workflow.saved import Saved

#: Result rows built at a time: memory against the cost of a call.
RESULT_BLOCK = 250_000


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


@dataclass(frozen=True)
class Catalogue:
    """Rows that can be searched and shown."""

    #: Where each row sits in its file.
    positions: IntArray
    ids: pa.Table | None
    reader: QueryReader
    search: Callable[[Rows, int], tuple[FloatArray, IntArray]]
    #: The columns that show some rows, starting with their place in the file.
    show: Callable[[IntArray], Columns]


def similar(
    source: Source,
    queries: Source | None = None,
    output: Source | None = None,
    *,
    rows: Sequence[int] = (),
    like: Sequence[str] = (),
    k: int = 5,
    likeness: Likeness | None = None,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the ``k`` nearest rows of a model or data file for each query.

    The queries are the rows of another file, or rows of this one by number or by name.
    """
    likeness, options = likeness or Likeness(), options or ReadOptions()
    progress = progress or Progress()
    progress.update("Reading")
    if source != "-" and is_model_file(source):
        if likeness != Likeness():
            raise ValueError("a model has its own columns and distance; give the data to set them")
        catalogue = _model_catalogue(Saved.load(source, to_predict=False))
    else:
        catalogue = _data_catalogue(source, likeness, options, progress)
    results: Iterable[pa.Table]
    if queries is None:
        results = _among_own_rows(catalogue, rows, like, k, progress)
    else:
        results = _for_file(
            catalogue, catalogue.reader.batches(queries, options, progress), k, progress
        )
    with table_writer(output) as write:
        for table in results:
            write(table)


def _model_catalogue(saved: Saved) -> Catalogue:
    model, origin = saved.model, saved.origin

    def search(queries: Rows, k: int) -> tuple[FloatArray, IntArray]:
        return model.nearest(queries, min(k, model.n_searchable))

    def show(rows: IntArray) -> Columns:
        return saved.identify(rows, with_text=False) + _readable(model.training_rows(rows))

    positions = np.arange(model.n_rows) if origin.positions is None else origin.positions
    return Catalogue(positions, origin.ids, saved.reader, search, show)


def _data_catalogue(
    source: Source, likeness: Likeness, options: ReadOptions, progress: Progress
) -> Catalogue:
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

    def show(rows: IntArray) -> Columns:
        naming = named_columns(names.take(rows)) if names else []
        return [("row", rows), *naming, *_readable(take(everything, rows))]

    return Catalogue(
        positions=np.arange(len(X)),
        ids=ids,
        reader=QueryReader(
            Origin.of(data, options), encoder.columns, named, len(X), partial(take, X)
        ),
        search=lambda queries, k: index.kneighbors(encoder.encode(queries), min(k, len(X))),
        show=show,
    )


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


def _readable(rows: Rows) -> Columns:
    """Return a table's columns. Those of vectors and images would tell the reader nothing."""
    columns = named_columns(rows) if isinstance(rows, pa.Table) else []
    return [(name, values) for name, values in columns if not vector_name(name)]


def _among_own_rows(
    catalogue: Catalogue, numbers: Sequence[int], names: Sequence[str], k: int, progress: Progress
) -> list[pa.Table]:
    """Return the neighbours of some of the catalogue's own rows, each left out of its own list."""
    own = np.array(
        [_numbered(catalogue, number) for number in numbers]
        + [_named(catalogue, name, progress) for name in names]
    )
    distances, rows = catalogue.search(catalogue.reader.fetch(own), k + 1)
    others = np.argsort(rows == own[:, None], axis=1, kind="stable")[:, :-1]
    distances, rows = np.take_along_axis(distances, others, 1), np.take_along_axis(rows, others, 1)
    labels = [*map(str, numbers), *names] if names else numbers
    return [_results(catalogue, pa.array(labels), distances, rows)]


def _numbered(catalogue: Catalogue, number: int) -> int:
    (found,) = np.nonzero(catalogue.positions == number)
    if len(found):
        return int(found[0])
    last = catalogue.positions[-1]
    reason = "it had no target" if 0 <= number < last else f"count from 0 to {last}"
    raise ValueError(f"there is no row {number}; {reason}")


def _named(catalogue: Catalogue, name: str, progress: Progress) -> int:
    """Return the first row with this name, or failing that with this name spelled otherwise."""
    if catalogue.ids is None or not catalogue.ids.num_columns:
        raise ValueError("the rows have no names for --like to find; pass --id or --names")
    columns = [column.cast(pa.string()) for column in catalogue.ids.columns]
    known = [text for column in columns for text in column.unique().drop_null().to_pylist()]
    key = fold(name)
    spellings = pa.array(
        [name] if name in known else [t for t in known if fold(t) == key], "string"
    )
    for column in columns:
        if len(rows := np.flatnonzero(pc.is_in(column, spellings))):
            if len(rows) > 1:
                places = catalogue.positions[rows]
                listed = ", ".join(map(str, places[:5])) + ", ..." * (len(rows) > 5)
                progress.note(
                    f'"{name}" fits {len(rows):,} rows ({listed}). Took the first; --row picks '
                    "another."
                )
            return int(rows[0])
    close = difflib.get_close_matches(name, known, n=1)
    raise ValueError(f'no row is named "{name}"' + "".join(f'; did you mean "{c}"?' for c in close))


def _for_file(
    catalogue: Catalogue, batches: Iterator[Data], k: int, progress: Progress
) -> Iterator[pa.Table]:
    done, step = 0, max(1, RESULT_BLOCK // k)
    for batch in batches:
        queries = catalogue.reader.features(batch)
        labels = pa.array(batch.files or np.arange(done, done + len(queries)))
        for start in range(0, len(queries), step):
            found = catalogue.search(queries[start : start + step], k)
            yield _results(catalogue, labels[start : start + step], *found)
        done += len(queries)
        progress.update("Searching", done)


def _results(
    catalogue: Catalogue, labels: pa.Array, distances: FloatArray, rows: IntArray
) -> pa.Table:
    query, rank = np.indices(rows.shape).reshape(2, -1)
    place, *shown = catalogue.show(rows.ravel())
    head = [("query", labels.take(query)), ("rank", rank + 1), place]
    return table_of([*head, ("distance", distances.ravel()), *shown])
