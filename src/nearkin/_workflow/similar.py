"""``nearkin similar``: the rows most like some others, with no target needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._io.records import ReadOptions
from nearkin._io.write import table_writer
from nearkin._tables import Column
from nearkin._tables.loose import closest, fold
from nearkin._types import IntArray
from nearkin._workflow.catalogue import Catalogue, Likeness, open_catalogue
from nearkin._workflow.inputs import Columns, chosen_columns, named_columns, table_of
from nearkin._workflow.matching import Groups, columns_meant, matching_rows
from nearkin._workflow.paths import Source
from nearkin._workflow.progress import Progress
from nearkin._workflow.wording import count

#: Result rows built at a time: memory against the cost of a call.
RESULT_BLOCK = 250_000


@dataclass(frozen=True)
class Request:
    """Which of its own rows ask a catalogue, if no file does, and what each may be given."""

    rows: Sequence[int] = ()
    like: Sequence[str] = ()
    every_row: bool = False
    k: int = 5
    #: Conditions COL=VALUE on the rows found, and columns in which they must equal the query.
    where: Sequence[str] = ()
    same: Sequence[str] = ()
    within: float | None = None


class _Block(NamedTuple):
    """Some queries, as the model takes them."""

    queries: Any
    #: The columns that name them in the output, and their values in the ``--same`` columns.
    labels: Columns
    same: pa.Table | None
    #: Their numbers, if they are the catalogue's own rows.
    own: IntArray | None = None


def similar(
    source: Source,
    queries: Source | None = None,
    output: Source | None = None,
    *,
    request: Request | None = None,
    likeness: Likeness | None = None,
    device: str = "cpu",
    options: ReadOptions | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the nearest rows of a model or data file for each query."""
    request, options = request or Request(), options or ReadOptions()
    progress = progress or Progress()
    catalogue = open_catalogue(source, likeness or Likeness(), options, progress)
    model = catalogue.model.on(device)
    order = catalogue.reader.origin.names
    filters, same = dict[str, Any](), None
    if request.where or request.same:
        known = catalogue.show(np.arange(model.n_rows))
        same = columns_meant(request.same, known, order) if request.same else None
        if request.where:
            filters["allowed"] = matching_rows(known, request.where, catalogue.reader, loosely=True)
    groups = Groups(same) if same else None
    k = min(request.k, model.n_searchable)
    size, done, n_full = max(1, RESULT_BLOCK // k), 0, 0
    blocks = (
        _own_blocks(catalogue, request, same, size, progress)
        if queries is None
        else _file_blocks(catalogue, queries, same, size, options, progress)
    )
    with table_writer(output) as write:
        for block in blocks:
            if groups:
                filters["same_group"] = groups.of_rows, groups.of(block.same)
            if (own := block.own) is not None:
                entries = np.ones(len(own), bool), own, np.arange(len(own) + 1)
                filters["exclude"] = sp.csr_array(entries, (len(own), model.n_rows))
            distances, rows = model.nearest(block.queries, k, **filters)
            listed = rows >= 0 if request.within is None else distances <= request.within
            query, rank = np.nonzero(listed & (rows >= 0))
            place, *shown = catalogue.show(rows[query, rank])
            labels = [(name, values.take(query)) for name, values in block.labels]
            found = [("rank", rank + 1), place, ("distance", distances[query, rank])]
            write(table_of([*labels, *found, *shown]))
            done, n_full = done + len(rows), n_full + int(listed[:, -1].sum())
            progress.update("Searching", done, model.n_rows if request.every_row else None)
    if request.within is not None and n_full:
        progress.note(f"{count(n_full, 'list')} of {k} rows may go on; a larger -k shows more.")


def _own_blocks(
    catalogue: Catalogue, request: Request, same: pa.Table | None, size: int, progress: Progress
) -> Iterator[_Block]:
    if request.every_row:
        own, ids = np.arange(catalogue.model.n_rows), catalogue.names()
        labels: Columns = [("query", catalogue.model.rows.numbers_at(own))]
        labels += [(f"query_{name}", values) for name, values in named_columns(ids or pa.table({}))]
    else:
        numbers, names = request.rows, request.like
        own = np.array(
            [_numbered(catalogue, number) for number in numbers]
            + [_named(catalogue, name, progress) for name in names]
        )
        labels = [("query", pa.array([*map(str, numbers), *names] if names else numbers))]
    for start in range(0, len(own), size):
        rows = own[part := slice(start, start + size)]
        named = [(name, values[part]) for name, values in labels]
        yield _Block(catalogue.model.training_rows(rows), named, same and same.take(rows), rows)


def _file_blocks(
    catalogue: Catalogue,
    source: Source,
    same: pa.Table | None,
    size: int,
    options: ReadOptions,
    progress: Progress,
) -> Iterator[_Block]:
    reader, names, done = catalogue.reader, same.column_names if same else [], 0
    used = {column.name for column in reader.columns}
    more = [Column(name, "category") for name in names if name not in used]
    for batch in reader.batches(source, options, progress, more):
        queries = reader.features(batch)
        labels = pa.array(batch.files or np.arange(done, done + len(queries)))
        values, done = chosen_columns(batch.values, names), done + len(queries)
        for start in range(0, len(queries), size):
            part = slice(start, start + size)
            encoded = catalogue.encode(queries[part])
            yield _Block(encoded, [("query", labels[part])], values and values[part])


def _numbered(catalogue: Catalogue, number: int) -> int:
    numbers = catalogue.model.rows.numbers_at(np.arange(catalogue.model.n_rows))
    (found,) = np.nonzero(numbers == number)
    if len(found):
        return int(found[0])
    last = numbers[-1]
    reason = "it was removed, or had no target" if 0 <= number < last else f"count from 0 to {last}"
    raise ValueError(f"there is no row {number}; {reason}")


def _named(catalogue: Catalogue, name: str, progress: Progress) -> int:
    """Return the first row with this name, or failing that with this name spelled otherwise."""
    if (ids := catalogue.names()) is None or not ids.num_columns:
        raise ValueError("the rows have no names for --like to find; pass --id or --names")
    columns = [column.cast(pa.string()) for column in ids.columns]
    known = [text for column in columns for text in column.unique().drop_null().to_pylist()]
    key = fold(name)
    spellings = pa.array(
        [name] if name in known else [t for t in known if fold(t) == key], "string"
    )
    for column in columns:
        if len(rows := np.flatnonzero(pc.is_in(column, spellings))):
            if len(rows) > 1:
                places = catalogue.model.rows.numbers_at(rows)
                listed = ", ".join(map(str, places[:5])) + ", ..." * (len(rows) > 5)
                progress.note(
                    f'"{name}" fits {len(rows):,} rows ({listed}). Took the first; --row picks '
                    "another."
                )
            return int(rows[0])
    close = closest(name, known)
    raise ValueError(f'no row is named "{name}"' + "".join(f'; did you mean "{c}"?' for c in close))
