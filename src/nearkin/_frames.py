"""``nearkin.similar``, ``link``, ``outliers`` and ``fill``: those commands, on data frames."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from nearkin._io.public import listed
from nearkin._io.records import ReadOptions
from nearkin._records.fields import Choices
from nearkin._tables.schema import warn_of
from nearkin._workflow import fill as filling
from nearkin._workflow import link as linking
from nearkin._workflow import outliers as scoring
from nearkin._workflow.comparing import is_path, open_table, sparing
from nearkin._workflow.loading.catalogue import Likeness
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.similar import Request, neighbour_tables
from nearkin.cli.progress import PrintedProgress, printed_progress

_SHARED_PARAMETERS = """column_kinds : dict, optional
    How to compare some columns: "text" (by spelling, which suits names and codes too),
    "category", "number", "date", "latitude" or "longitude"; or just "keep" or "ignore".
column_weights : dict, optional
    What some columns count for, in place of the weights that `verbose` shows.
verbose : bool, default=False
    Print each column's kind and weight on standard error. A terminal shows progress regardless,
    and a column that is left out gives a `TableWarning`."""
_PAIRS = """column_pairs : dict, optional
    For some columns of the first table, the column of the second that holds the same thing.
    Others are paired by name, or else by their cells."""


def _documented[Function](function: Function) -> Function:
    function.__doc__ = (function.__doc__ or "").replace("{shared}", _SHARED_PARAMETERS)
    function.__doc__ = function.__doc__.replace("{pairs}", _PAIRS)
    return function


@_documented
def similar(
    data: Any,
    queries: Any = None,
    *,
    k: int = 5,
    rows: int | Sequence[int] | None = None,
    within: float | None = None,
    where: Mapping[str, Any] | None = None,
    same: str | Sequence[str] = (),
    column_pairs: Mapping[str, str] | None = None,
    column_kinds: Mapping[str, str] | None = None,
    column_weights: Mapping[str, float] | None = None,
    verbose: bool = False,
) -> Any:
    """Find the records most like others, comparing each kind of column as a person would.

    Parameters
    ----------
    data : data frame, array or path
        The rows to look among.
    queries : data frame, array or path, optional
        The rows to ask about. By default every row of `data` asks for the others.
    k : int, default=5
        How many to find for each.
    rows : int or list of int, optional
        Ask about just these rows of `data`, by position.
    within : float, optional
        List no row farther away than this.
    where : dict, optional
        Find only rows that have this value, or one of these values, in each column.
    same : str or list of str, optional
        Find only rows with the query's own value in these columns.
    {pairs}
    {shared}

    Returns
    -------
    data frame
        `query`, `rank`, `row` and `distance`, then the row's cells and the query's. It is in the
        library of `data`, or an Arrow table. Rows are given by position.

    Examples
    --------
    >>> import nearkin, pyarrow as pa
    >>> tools = pa.table({"name": ["claw hammer", "hand saw", "spirit level"]})
    >>> nearkin.similar(tools, pa.table({"name": ["Handsaw"]}), k=1)["name"].to_pylist()
    ['hand saw']
    """
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a whole number from 1 up; got {k!r}")
    if rows is not None and queries is not None:
        raise ValueError("give queries or rows, not both")
    if rows is not None and not np.size(rows):
        raise ValueError("rows is empty; give at least one position")
    wanted = {name: listed(values) for name, values in (where or {}).items()}
    for name, values in wanted.items():
        if not len(values):
            raise ValueError(f'where gives no value for column "{name}"')
    request = Request(
        rows=() if rows is None else np.atleast_1d(rows).tolist(),
        every_row=rows is None and queries is None,
        k=int(k),
        where=[f"{name}={value}" for name, values in wanted.items() for value in values],
        same=listed(same),
        within=within,
    )
    likeness = Likeness(choices=_choices(column_kinds, column_weights, column_pairs))
    with _progress(verbose) as progress:
        tables = neighbour_tables(data, queries, request, likeness, ReadOptions(), progress)
        found = pa.concat_tables(tables)
    return _in_library_of([data, queries], found)


@_documented
def link(
    left: Any,
    right: Any = None,
    *,
    many: str | None = None,
    column_pairs: Mapping[str, str] | None = None,
    column_kinds: Mapping[str, str] | None = None,
    column_weights: Mapping[str, float] | None = None,
    verbose: bool = False,
) -> Any:
    """Find the records that are the same thing, in two tables or within one. It needs no labels.

    Parameters
    ----------
    left, right : data frame or path
        The tables. Without `right`, the duplicates within `left` are found.
    many : {"left", "right", "both"}, optional
        The table of which several rows may have the same partner. By default each row of two tables
        has one partner or none.
    {pairs}
    {shared}

    Returns
    -------
    data frame
        A row for each pair: `left` and `right` (positions), `probability`, and both rows' cells.
        Within one table there is also `group`, the position of the group's first row. It is in the
        library of `left`, or an Arrow table.

    Examples
    --------
    >>> import nearkin, pyarrow as pa
    >>> ours = pa.table({"name": ["Claw hammer 450 g", "Hand saw 500 mm", "Spirit level"]})
    >>> theirs = pa.table({"item": ["HAND SAW, 500MM", "Wood glue", "Claw hammer (450 g)"]})
    >>> nearkin.link(ours, theirs).select(["left", "right"]).to_pylist()
    [{'left': 0, 'right': 2}, {'left': 1, 'right': 0}]
    """
    choices = _choices(column_kinds, column_weights, column_pairs)
    with _progress(verbose) as progress:
        found = linking.link(left, right, many, choices, ReadOptions(), progress)
    return _in_library_of([left, right], found)


@_documented
def outliers(
    data: Any,
    *,
    column_kinds: Mapping[str, str] | None = None,
    column_weights: Mapping[str, float] | None = None,
    verbose: bool = False,
) -> Any:
    """Rank the rows of a table by how unlike all others they are.

    Parameters
    ----------
    data : data frame, array or path
        The table.
    {shared}

    Returns
    -------
    data frame
        Every row, oddest first: `row` (its position), `score` (about 1 for an ordinary row),
        `column` (the one most to blame), and its cells. It is in the library of `data`, or an Arrow
        table.

    Examples
    --------
    >>> import nearkin, pyarrow as pa
    >>> parcels = pa.table({"cm": [30, 32, 35, 31, 33, 34], "kg": [2.0, 2.2, 2.5, 21, 2.3, 2.4]})
    >>> nearkin.outliers(parcels).select(["row", "column"]).to_pylist()[0]
    {'row': 3, 'column': 'kg'}
    """
    with _progress(verbose) as progress:
        choices = _choices(column_kinds, column_weights)
        found = scoring.outliers(data, choices, ReadOptions(), progress)
    return _in_library_of([data], found)


@_documented
def fill(
    data: Any,
    *,
    column_kinds: Mapping[str, str] | None = None,
    column_weights: Mapping[str, float] | None = None,
    verbose: bool = False,
) -> Any:
    """Fill the gaps in a table's numbers and categories from the most similar rows.

    Parameters
    ----------
    data : data frame, array or path
        The table, which is not changed.
    {shared}

    Returns
    -------
    data frame or array
        A copy, with the same types and index; an Arrow table for a path. Each gap gets a value that
        its column has elsewhere. Gaps in free text, dates and vectors stay.

    Examples
    --------
    >>> import nearkin, pyarrow as pa
    >>> kinds = ["cat", "cat", "cat", "dog", "dog", None]
    >>> pets = pa.table({"kg": [4, 5, 3, 30, 28, 31], "kind": kinds})
    >>> nearkin.fill(pets)["kind"][-1].as_py()
    'dog'
    """
    with _progress(verbose) as progress:
        choices = _choices(column_kinds, column_weights)
        opened = open_table(data, sparing(ReadOptions(), choices), progress)
        sources = filling.fill_sources(opened, choices)
    if is_path(data):
        return filling.filled_table(opened, sources, as_written=False)
    if isinstance(data, np.ndarray | list):
        filled = np.array(data, object if isinstance(data, list) else None)
        for place, name in enumerate(opened.table.series):
            filled[:, place] = filled[sources.get(name, slice(None)), place]
        return filled
    if _is_pandas(data):
        filled = data.copy()
        for place, name in enumerate(map(str, data.columns)):
            if name in sources:
                filled.isetitem(place, data.iloc[sources[name], place].set_axis(data.index))
        return filled
    frame = nw.from_native(data, eager_only=True)
    return frame.with_columns(frame[name][rows] for name, rows in sources.items()).to_native()


def _choices(kinds: Any, weights: Any, pairs: Any = None) -> Choices:
    return Choices(kinds or {}, weights or {}, pairs or {}, in_python=True)


class _Warning(Progress):
    """Turns notes into warnings, and passes on the rest."""

    def __init__(self, shown: PrintedProgress, verbose: bool) -> None:
        super().__init__()
        self._shown = shown
        self._verbose = verbose

    def note(self, sentence: str) -> None:
        super().note(sentence)
        warn_of(sentence)

    def inform(self, sentence: str) -> None:
        if self._verbose:
            self._shown.note(sentence)

    def update(self, stage: str, done: float = 0, total: float | None = None) -> None:
        self._shown.update(stage, done, total)


@contextmanager
def _progress(verbose: bool) -> Iterator[Progress]:
    with printed_progress(streams_to_stdout=False) as shown:
        yield _Warning(shown, verbose)


def _is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def _in_library_of(given: list[Any], table: pa.Table) -> Any:
    """Return a table as a frame of the same library as the first of the arguments that is one."""
    for data in given:
        if _is_pandas(data):
            return _to_pandas(table)
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return nw.from_arrow(table, backend=frame.implementation).to_native()
    return table


def _to_pandas(table: pa.Table) -> Any:
    """Return a pandas frame in which integers with blanks stay integers: floats would round IDs."""
    frame = table.to_pandas()
    for place, values in enumerate(table.columns):
        if pa.types.is_integer(values.type) and values.null_count:
            nullable = str(values.type).replace("uint", "UInt").replace("int", "Int")
            frame.isetitem(place, values.to_pandas(integer_object_nulls=True).astype(nullable))
    return frame
