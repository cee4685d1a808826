"""Convert a file of format version 2.

It kept a model's targets and weights beside its reference set, and a tuned model's searcher had a
point for each voter. The commands kept the rows' IDs and numbers in the file's metadata.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin._model import Ids, Model, Origin, PlainModel, ReferenceSet, Rows
from nearkin._model.sets.merged import MergedSet
from nearkin._model.tuned import TunedModel
from nearkin._persist.checks import check_indices, check_rows
from nearkin._persist.records import RECORDS, ModelFile
from nearkin._search import Searcher
from nearkin._types import IntArray, Matrix


def plain_model(
    references: dict[str, Any],
    targets: Any,
    sample_weights: Any,
    class_weight: Any,
    column_names: list[str] | None,
    **rest: Any,
) -> PlainModel:
    searcher = references["searcher"]
    rows = Rows(n_slots=len(searcher), targets=targets, weights=sample_weights)
    check_rows(rows)
    return PlainModel(
        references=ReferenceSet(searcher, rows, class_weight), names=column_names, **rest
    )


def tuned_model(
    references: dict[str, Any],
    targets: Any,
    sample_weights: Any,
    class_weight: Any,
    cells: Matrix,
    duplicates: IntArray,
    merges_duplicates: bool,
    voter_rows: IntArray,
    **rest: Any,
) -> TunedModel:
    n_rows = cells.shape[0]
    has_sets = merges_duplicates and duplicates.max() + 1 < n_rows
    sets = duplicates if has_sets else np.arange(n_rows)
    rows = Rows(
        n_slots=n_rows,
        cells=cells,
        targets=targets,
        weights=sample_weights,
        duplicates=sets if has_sets else None,
    )
    check_rows(rows)
    check_indices("voters", voter_rows, n_rows)
    searcher = _point_for_each(sets, references["searcher"], voter_rows, cells, rest["space"])
    kind = MergedSet if merges_duplicates else ReferenceSet
    return TunedModel(references=kind(searcher, rows, class_weight), **rest)


def _point_for_each(
    sets: IntArray, searcher: Searcher, voter_rows: IntArray, cells: Matrix, space: Any
) -> Searcher:
    """Return a searcher with one point for each set of rows. Sets of no weight had none."""
    if len(voter_rows) != len(searcher):
        raise ValueError("its voters do not fit its points")
    points = np.full(sets.max() + 1, -1)
    points[sets[voter_rows]] = np.arange(len(searcher))
    if np.array_equal(points, np.arange(len(searcher))):
        return searcher
    lacking = np.flatnonzero(points < 0)
    if len(lacking):
        points[lacking] = len(searcher) + np.arange(len(lacking))
        firsts = np.unique(sets, return_index=True)[1]
        searcher = searcher.extended(space.embed(cells[firsts[lacking]]))
    return searcher.rearranged(points)


#: How to build each of that version's records.
BUILDERS: dict[str, Any] = {
    **RECORDS,
    "plain_model": plain_model,
    "tuned_model": tuned_model,
    "reference_set": dict,
}


def convert(content: ModelFile) -> ModelFile:
    """Move what the commands wrote from the metadata into the model. The user's own stays."""
    if "model" not in content.state:
        return content
    model: Model = content.state["model"]
    metadata = dict(content.metadata)
    rows = model.rows
    if _are_row_numbers(metadata.get("positions"), len(rows)):
        rows = rows.numbered(metadata.pop("positions"))
    if {"targets", "names", "pixels", "ids"} <= metadata.keys():  # The train command wrote it.
        known = [field.name for field in fields(Origin) if field.name in metadata]
        model = replace(model, origin=Origin(**{name: metadata.pop(name) for name in known}))
        metadata.pop("positions", None)
        rows = rows.numbered()
    ids = metadata.get("ids")
    if isinstance(ids, pa.Table) and len(ids) == len(rows):
        rows = replace(rows, ids=Ids.of_table(ids))
    if rows.ids is not None or model.origin.targets:
        del metadata["ids"]
    state = content.state | {"model": model.with_rows(rows)}
    return content._replace(state=state, metadata=metadata)


def _are_row_numbers(values: Any, n_rows: int) -> bool:
    is_array = isinstance(values, np.ndarray) and values.dtype.kind == "i"
    return is_array and values.shape == (n_rows,) and bool((np.diff(values, prepend=-1) > 0).all())
