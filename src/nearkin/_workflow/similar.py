"""``nearkin similar``: the rows most like some others, with no target needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.records import ReadOptions
from nearkin._search import Filter
from nearkin._search.threads import spans
from nearkin._tables.spelling.loose import closest, fold
from nearkin._workflow.comparing import TableSource
from nearkin._workflow.loading.catalogue import Catalogue, Likeness, ShownQueries, open_catalogue
from nearkin._workflow.loading.inputs import Columns, named_columns, table_of
from nearkin._workflow.loading.matching import Groups, columns_meant, matching_rows
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.wording import count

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


def neighbour_tables(
    source: TableSource,
    queries: TableSource | None,
    request: Request,
    likeness: Likeness,
    options: ReadOptions,
    progress: Progress,
) -> Iterator[pa.Table]:
    """Yield the nearest rows of a model or some data for each query, a block at a time."""
    catalogue = open_catalogue(source, queries, likeness, options, progress)
    n_rows = len(catalogue.numbers)
    filters = dict[str, Any]()
    same = None
    if request.where or request.same:
        known = catalogue.values(np.arange(n_rows))
        order = catalogue.reader.origin.names
        same = columns_meant(request.same, known, order) if request.same else None
        if request.where:
            filters["allowed"] = matching_rows(known, request.where, catalogue.reader, loosely=True)
    groups = Groups(same) if same else None
    k = min(request.k, catalogue.n_searchable)
    size = max(1, RESULT_BLOCK // k)
    if queries is None:
        blocks = _own_blocks(catalogue, request, same, size, progress)
    else:
        blocks = _cut(catalogue.others(same.column_names if same else []), size)
    done = 0
    n_full = 0
    for block in blocks:
        if groups:
            filters["same_group"] = groups.of_rows, groups.of(block.same)
        if block.own is not None:
            filters["exclude"] = Filter().without_own(block.own, n_rows).exclude
        distances, rows = catalogue.nearest(block.encoded, k, **filters)
        listed = rows >= 0 if request.within is None else distances <= request.within
        query, rank = np.nonzero(listed & (rows >= 0))
        place, *shown = catalogue.show(rows[query, rank])
        labels = [(name, values.take(query)) for name, values in block.labels]
        found = [("rank", rank + 1), place, ("distance", distances[query, rank])]
        cells = [(f"query_{name}", values.take(query)) for name, values in block.cells]
        yield table_of([*labels, *found, *shown, *cells])
        done += len(rows)
        n_full += int(listed[:, -1].sum())
        progress.update("Searching", done, n_rows if request.every_row else None)
    if request.within is not None and n_full:
        progress.note(f"{count(n_full, 'list')} of {k} rows may go on; a larger -k shows more.")


def _own_blocks(
    catalogue: Catalogue, request: Request, same: pa.Table | None, size: int, progress: Progress
) -> Iterator[ShownQueries]:
    ids = catalogue.names() or pa.table({})
    if request.every_row:
        own = np.arange(len(catalogue.numbers))
        labels: Columns = [("query", catalogue.numbers)]
        labels += [(f"query_{name}", values) for name, values in named_columns(ids)]
        in_labels = ids.column_names
    else:
        numbers = request.rows
        names = request.like
        own = np.array(
            [_numbered(catalogue, number) for number in numbers]
            + [_named(catalogue, name, progress) for name in names]
        )
        labels = [("query", pa.array([*map(str, numbers), *names] if names else numbers))]
        in_labels = ids.column_names if ids.num_columns == 1 and not numbers else []
    for part in spans(len(own), size):
        rows = own[part]
        cells = [column for column in catalogue.show(rows)[1:] if column[0] not in in_labels]
        named = _sliced(labels, part)
        yield ShownQueries(catalogue.own(rows), named, cells, same and same.take(rows), rows)


def _cut(batches: Iterator[ShownQueries], size: int) -> Iterator[ShownQueries]:
    for encoded, labels, cells, same, _ in batches:
        for part in spans(encoded.shape[0], size):
            columns = [_sliced(each, part) for each in (labels, cells)]
            yield ShownQueries(encoded[part], columns[0], columns[1], same and same[part])


def _sliced(columns: Columns, part: slice) -> Columns:
    return [(name, values[part]) for name, values in columns]


def _numbered(catalogue: Catalogue, number: int) -> int:
    (found,) = np.nonzero(catalogue.numbers == number)
    if len(found):
        return int(found[0])
    last = catalogue.numbers[-1]
    reason = "it was removed, or had no target" if 0 <= number < last else f"count from 0 to {last}"
    raise ValueError(f"there is no row {number}; {reason}")


def _named(catalogue: Catalogue, name: str, progress: Progress) -> int:
    """Return the first row with this name, or failing that with this name spelled otherwise."""
    ids = catalogue.names()
    if ids is None or not ids.num_columns:
        raise ValueError("the rows have no names for --like to find; pass --id or --names")
    columns = [column.cast(pa.string()) for column in ids.columns]
    known = [text for column in columns for text in column.unique().drop_null().to_pylist()]
    key = fold(name)
    spellings = pa.array(
        [name] if name in known else [t for t in known if fold(t) == key], "string"
    )
    for column in columns:
        rows = np.flatnonzero(pc.is_in(column, spellings))
        if len(rows):
            if len(rows) > 1:
                places = catalogue.numbers[rows]
                listed = ", ".join(map(str, places[:5])) + ", ..." * (len(rows) > 5)
                progress.note(
                    f'"{name}" fits {len(rows):,} rows ({listed}). Took the first; --row picks '
                    "another."
                )
            return int(rows[0])
    close = closest(name, known)
    raise ValueError(f'no row is named "{name}"' + "".join(f'; did you mean "{c}"?' for c in close))
