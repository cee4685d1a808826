"""Read a file of rows that a model is to learn."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin._estimators.answers import encode_labels
from nearkin._io.names import find_columns
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Ids, Model, Numbers, Rows
from nearkin._types import Array, Matrix
from nearkin._workflow.evaluate import read_test
from nearkin._workflow.loading.inputs import keeping_text
from nearkin._workflow.loading.models import id_columns
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Examples
from nearkin._workflow.output.wording import listing


def read_new_rows(
    model: Model,
    source: Source,
    labels: Source | None,
    options: ReadOptions,
    progress: Progress,
    new_classes: bool,
) -> Examples:
    """Return the rows that have an answer, with their IDs if the model's rows have any."""
    options = keeping_text(options, *id_columns(model))
    data, new = read_test(model, source, labels, options, progress, learning=True)
    if not new_classes:
        _refuse_new_labels(new.y, model)
    ids = model.rows.ids
    return new if ids is None else replace(new, ids=_ids_in(data, ids.names).take(new.positions))


def _refuse_new_labels(y: Array, model: Model) -> None:
    for labels, classes in zip(y.reshape(len(y), -1).T, model.classes or (), strict=False):
        known = list(map(str, classes))
        unknown = sorted(set(map(str, np.unique(labels))) - set(known))
        if unknown:
            raise ValueError(
                f"the model knows the labels {listing(known)} but the new rows have "
                f"{listing(unknown)}; spell them as in training, or pass --new-classes to add them"
            )


def _ids_in(data: Data, names: list[str]) -> pa.Table:
    if data.files:
        return pa.table(dict.fromkeys(names, data.files))
    if not isinstance(data.values, pa.Table):
        raise ValueError(
            f"the model's rows have IDs, so the new ones must be a table with {listing(names)}"
        )
    table = data.values
    return table.select(find_columns(names, table.column_names)).rename_columns(names)


def cells_for(model: Model, new: Examples) -> Matrix:
    """Return the new rows' cells, as the model will hold them."""
    return model.schema.with_categories_of(new.X).read(new.X)


def as_rows(model: Model, new: Examples) -> Rows:
    """Return the new rows' targets and IDs."""
    targets = encode_labels(new.y) if model.classes else Numbers.of(new.y)
    held = model.rows.ids
    ids = None if held is None else Ids.of_table(new.ids)
    if held is not None and ids is not None and not held.are_text:
        ids = Ids.of([_number(text, ids.names[0]) for text in ids.values[:, 0]])
        ids = replace(ids, names=held.names)
    return Rows(n_slots=len(new.y), targets=targets, ids=ids)


def _number(text: str | None, column: str) -> int | float:
    """Read an ID for a model that was given numbers in Python."""
    try:
        return int(text or "") if (text or "").lstrip("-").isdecimal() else float(text or "")
    except ValueError:
        raise ValueError(
            f'the model\'s IDs are numbers, but column "{column}" holds "{text or ""}"'
        ) from None
