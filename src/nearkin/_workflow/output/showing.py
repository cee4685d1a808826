"""A model's own rows as columns of output."""

import pyarrow as pa

from nearkin._model import Model
from nearkin._types import Array, IntArray
from nearkin._workflow.loading.inputs import Columns, named_columns, readable


def show(model: Model, rows: IntArray) -> Columns:
    """Return all that is known of some rows, except vectors and pixels."""
    values = [] if model.schema.is_matrix else readable(model.training_rows(rows))
    return identify(model, rows, with_text=False) + values


def identify(model: Model, rows: IntArray, *, with_text: bool = True) -> Columns:
    """Return the numbers, IDs, answers and texts of some rows."""
    columns: Columns = [("row", model.rows.numbers_at(rows))]
    ids = id_table(model, rows)
    if ids is not None:
        columns += named_columns(ids)
    answers = model.y(rows).reshape(len(rows), model.n_outputs)
    columns += zip(model.target_names, answers.T, strict=True)
    texts = [column.name for column in model.schema.columns if column.kind == "text"]
    if texts and with_text:
        columns += named_columns(model.training_rows(rows).select(texts))
    return columns


def id_table(model: Model, rows: IntArray | None = None) -> pa.Table | None:
    """Return the IDs of some rows, by default all, if they have any."""
    ids = model.rows.ids
    if ids is None:
        return None
    parts = ids.values[model.rows.slots(rows)].T
    return pa.table(list(map(_column, parts)), names=ids.names)


def _column(values: Array) -> pa.Array:
    if values.dtype != object:
        return pa.array(values)
    try:
        return pa.array(values, pa.string())
    except pa.ArrowTypeError:  # They are numbers that no one type holds.
        return pa.array([None if value is None else str(value) for value in values], pa.string())
