"""``nearkin fill``: the same table, with its gaps filled."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._records.distance import distance_by_field
from nearkin._records.fields import Choices
from nearkin._records.fill import Filler
from nearkin._tables.spelling.spellings import Values, null_where
from nearkin._types import IntArray
from nearkin._workflow.comparing import Opened, fields_of
from nearkin._workflow.loading.inputs import named_columns
from nearkin._workflow.output.wording import count, listing

#: For each column that changes, the row whose cell each row is to have.
type Sources = dict[str, IntArray]


def fill_sources(opened: Opened, choices: Choices) -> Sources:
    """Choose a cell of the same column for each gap, so that types and spellings are kept."""
    progress = opened.progress
    distance = distance_by_field(fields_of([opened], choices, "fill"))
    filler = Filler(distance)
    series = opened.table.series
    gaps = {name: np.asarray(each.values.is_null()) for name, each in series.items()}
    gaps = {name: blanks for name, blanks in gaps.items() if blanks.any()}
    sources = {}
    for done, (name, blanks) in enumerate(gaps.items()):
        progress.update("Filling", done, len(gaps))
        donors = filler.sources(name)
        if donors is not None:
            sources[name] = np.where(blanks, donors, np.arange(len(blanks)))
    n_filled = sum(int(gaps[name].sum()) for name in sources)
    names = f": {listing(list(sources))}" if sources else ""
    progress.inform(f"Filled {count(n_filled, 'cell')} in {count(len(sources), 'column')}{names}.")
    left = [name for name in gaps if name not in sources]
    if left:
        progress.note(
            f"Left the gaps in {listing(left)}: only the numbers and categories that are compared "
            f"get filled. {choices.option('kind')} can make a column one of those."
        )
    return sources


def filled_table(opened: Opened, sources: Sources, *, as_written: bool) -> pa.Table:
    """Return a file's table, filled. `as_written` keeps a text file's cells as text."""
    series = opened.table.series
    written = opened.data.written or opened.table.as_arrow()
    has_types = opened.read_as is not None and opened.read_as.format == "parquet"
    columns: dict[str, Values] = {}
    for name, values in named_columns(written):
        if as_written and pa.types.is_nested(values.type):  # A text file has no lists.
            columns |= {part: series[part].given for part in opened.table.groups.get(name, [])}
        elif has_types or values.type != pa.string() or name not in series:
            columns[name] = values
        elif as_written:
            columns[name] = null_where(values, pc.equal(values, ""))
        else:
            columns[name] = opened.shown(series[name])
    filled = {name: columns[name].take(rows) for name, rows in sources.items()}
    return pa.table(columns | filled)
