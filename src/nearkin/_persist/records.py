"""Every kind of object that a model file can hold, and the name of each of its fields.

The names in this file are the format. Attributes may be renamed and classes moved, as long as
these stay: ``"name_in_file=attribute"`` keeps the old name of a renamed attribute.
"""

from collections.abc import Callable
from inspect import ismethod
from typing import Any, NamedTuple

from nearkin._model import Classes, Ids, Numbers, Origin, PlainModel, ReferenceSet, Rows, Vote
from nearkin._model.boosted import BoostedTrees, TreeInputs
from nearkin._model.sets.merged import MergedSet
from nearkin._model.space import Space
from nearkin._model.trust.calibration import IntervalCalibration, SetCalibration, Smoothing
from nearkin._model.trust.leaks import Leak
from nearkin._model.tuned import KCurve, TunedModel, TuningResult
from nearkin._persist.checks import check_rows
from nearkin._search import Searcher
from nearkin._tables import Column, Features, Schema, TextCells
from nearkin._tables.encoding.categories import Lookup
from nearkin._tables.encoding.scaling import Curve, Scaler
from nearkin._tables.encoding.text import TextModel, TfIdf
from nearkin._types import Matrix


class ModelFile(NamedTuple):
    """What a model file holds."""

    #: The public name of the estimator's class, and its constructor's arguments.
    estimator: str
    parameters: dict[str, Any]
    #: What was fitted. All estimators but the imputer keep a `Model` here, under "model".
    state: dict[str, Any]
    #: The container that `set_output` chose, if any.
    output: str | None
    metadata: dict[str, Any]


class Record(NamedTuple):
    """A class, its stored fields, and the function that builds it if the constructor does not."""

    kind: Any
    fields: str
    build: Callable[..., Any] | None = None

    @property
    def attributes(self) -> dict[str, str]:
        """The attribute behind each name in the file."""
        return {field.split("=")[0]: field.split("=")[-1] for field in self.fields.split()}

    def taken_apart(self, value: Any) -> dict[str, Any]:
        parts = {name: getattr(value, attribute) for name, attribute in self.attributes.items()}
        return {name: part() if ismethod(part) else part for name, part in parts.items()}

    def __call__(self, **stored: Any) -> Any:
        attributes = self.attributes
        return (self.build or self.kind)(**{attributes[name]: stored[name] for name in stored})


def _searcher(rows: Matrix, state: Any, **options: Any) -> Searcher:
    if rows.ndim != 2 or rows.dtype.kind not in "biuf":
        raise ValueError("its training rows are not a table of numbers")
    return Searcher(rows, copy=False, state=dict(state), **options)


def _rows(**columns: Any) -> Rows:
    rows = Rows(**columns)
    check_rows(rows)
    return rows


_MODEL = "references vote n_jobs origin"

RECORDS = {
    "plain_model": Record(PlainModel, f"{_MODEL} column_names=names"),
    "tuned_model": Record(
        TunedModel,
        f"{_MODEL} schema space column_weights calibration far_distance tuning minds_gaps",
    ),
    # A value takes the first record that it is an instance of, so a subclass comes first.
    "merged_set": Record(MergedSet, "searcher rows class_weight"),
    "reference_set": Record(ReferenceSet, "searcher rows class_weight"),
    "rows": Record(
        Rows, "count=n_slots cells targets weights ids numbers next_number duplicates", _rows
    ),
    "ids": Record(Ids, "values names"),
    "origin": Record(Origin, "targets names missing image_shape pixels test_scores"),
    "searcher": Record(
        Searcher, "rows metric params algorithm recall n_neighbors index=state", _searcher
    ),
    "vote": Record(
        Vote, "k weights ridge radius temperature tie_break log_target nonnegative lift"
    ),
    "classes": Record(Classes, "codes=values labels=classes"),
    "numbers": Record(Numbers, "values is_flat"),
    "schema": Record(Schema, "columns set_aside names named is_matrix"),
    "column": Record(
        Column,
        "name kind place categories missing unit decimal date_order first_year zone terms keep "
        "missing_share",
    ),
    "space": Record(Space, "features mixing trees"),
    "boosted_trees": Record(
        BoostedTrees, "inputs split_inputs thresholds values known held_out variances known_uses"
    ),
    "tree_inputs": Record(TreeInputs, "mixing centre"),
    "features": Record(Features, "numbers medians scaler incomplete cycles lookups texts"),
    "text_cells": Record(TextCells, "numbers texts"),
    "text_model": Record(TextModel, "tf_idf slopes known held_out text_uses term_uses"),
    "tf_idf": Record(TfIdf, "column terms seen weights"),
    "scaler": Record(Scaler, "shift slope curves"),
    "scaling_curve": Record(Curve, "column knots heights"),
    "category_lookup": Record(Lookup, "column table"),
    "set_calibration": Record(
        SetCalibration, "smoothing scores typical_distance undoes_class_weight"
    ),
    "smoothing": Record(Smoothing, "power floor"),
    "interval_calibration": Record(IntervalCalibration, "levels typical_errors scores nonnegative"),
    "tuning": Record(
        TuningResult,
        "params score scoring n_splits results best_index k_curve seed merges_duplicates leaks",
    ),
    "leak": Record(
        Leak, "cause columns score naive_score honest_score twin_share=copied_share is_heeded"
    ),
    "k_curve": Record(KCurve, "n_neighbors score std"),
}
