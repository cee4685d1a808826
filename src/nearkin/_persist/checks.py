"""Refuse a loaded model whose arrays do not fit together, since kernels check no index."""

from typing import Any

import numpy as np

from nearkin._model import Classes, PlainModel, Rows
from nearkin._model.tuned import TunedModel


def check_model(model: Any) -> None:
    """Raise ValueError, saying what is wrong, unless a model with sound rows is sound."""
    _require(isinstance(model, PlainModel | TunedModel), "it holds no model")
    searcher = model.references.searcher
    rows = model.rows
    n_points = len(rows) if rows.duplicates is None else rows.duplicates.max() + 1
    _require(len(searcher) == n_points, "it does not have a point for each training row")
    n_columns = len(model.schema.columns)
    _require(model.cells.shape[1] == n_columns, "its column names do not fit its columns")
    if isinstance(model, TunedModel):
        width = model.space.embed(model.cells[:1]).shape[1]
        _require(width == searcher.n_columns, "its preprocessing does not fit its rows")


def check_rows(rows: Rows) -> None:
    """Raise ValueError, saying what is wrong, unless each row is sound in every column."""
    n_rows = rows.n_slots
    _require(isinstance(n_rows, int) and n_rows > 0, "it has no rows")
    _check_per_row("cells", rows.cells, n_rows)
    _check_per_row("targets", rows.targets and rows.targets.values, n_rows)
    _check_per_row("sample weights", rows.weights, n_rows)
    _check_per_row("row numbers", rows.numbers, n_rows)
    _check_per_row("duplicates", rows.duplicates, n_rows)
    texts = getattr(rows.cells, "texts", {}).values()
    _require(all(len(each) == n_rows for each in texts), "its texts do not fit its rows")
    if isinstance(rows.targets, Classes):
        for codes, classes in zip(rows.targets.values.T, rows.targets.classes, strict=True):
            check_indices("labels", codes, len(classes))
    if rows.ids is not None:
        fits = rows.ids.values.shape == (n_rows, len(rows.ids.names))
        _require(fits and rows.ids.values.dtype.kind in "iuO", "its IDs do not fit its rows")
    if rows.numbers is not None:
        check_indices("row numbers", rows.numbers, rows.next_number)
    if rows.duplicates is not None:
        check_indices("duplicates", rows.duplicates, n_rows)
        steps = np.diff(np.maximum.accumulate(rows.duplicates), prepend=-1)
        _require(bool(steps.max() == 1), "its duplicates are not numbered by first appearance")


def check_indices(name: str, indices: Any, size: int) -> None:
    fits = indices.dtype.kind in "iu" and np.all((indices >= 0) & (indices < size))
    _require(bool(fits), f"its {name} are out of range")


def _check_per_row(name: str, values: Any, n_rows: int) -> None:
    if values is not None:
        fits = values.shape[0] == n_rows and getattr(values, "numbers", values).dtype.kind in "biuf"
        _require(fits, f"its {name} do not have a number for each training row")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
