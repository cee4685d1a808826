"""Refuse a loaded model whose arrays do not fit together, since kernels check no index."""

from typing import Any

import numpy as np

from nearkin._model import Classes, PlainModel
from nearkin._model.tuned import TunedModel


def check_model(model: Any) -> None:
    """Raise ValueError, saying what is wrong, unless `model` is a sound model."""
    _require(isinstance(model, PlainModel | TunedModel), "it holds no model")
    references, n_rows, n_voters = model.references, model.n_rows, model.n_searchable
    _check_targets(model.targets, n_rows)
    _check_targets(references.targets, n_voters)
    _check_per_row("sample weights", model.sample_weights, n_rows)
    _check_per_row("weights", references.weights, n_voters)
    n_columns = len(model.schema.columns)
    _require(model.cells.shape[1] == n_columns, "its column names do not fit its columns")
    if isinstance(model, TunedModel):
        texts = getattr(model.cells, "texts", {}).values()
        _require(all(len(each) == n_rows for each in texts), "its texts do not fit its rows")
        width = model.space.embed(model.cells[:1]).shape[1]
        _require(width == references.searcher.n_columns, "its preprocessing does not fit its rows")
        _check_per_row("duplicates", model.duplicates, n_rows)
        _check_indices("duplicates", model.duplicates, n_rows)
        _check_per_row("voters", model.voter_rows, n_voters)
        _check_indices("voters", model.voter_rows, n_rows)


def _check_targets(targets: Any, n_rows: int) -> None:
    _check_per_row("targets", targets and targets.values, n_rows)
    if isinstance(targets, Classes):
        for codes, classes in zip(targets.values.T, targets.classes, strict=True):
            _check_indices("labels", codes, len(classes))


def _check_per_row(name: str, values: Any, n_rows: int) -> None:
    if values is not None:
        fits = values.shape[0] == n_rows and values.dtype.kind in "biuf"
        _require(fits, f"its {name} do not have a number for each training row")


def _check_indices(name: str, indices: Any, size: int) -> None:
    fits = indices.dtype.kind in "iu" and np.all((indices >= 0) & (indices < size))
    _require(bool(fits), f"its {name} are out of range")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
