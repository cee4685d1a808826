"""Convert a file of format version 1, which stored each estimator's attributes by name."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin._io.names import numbered_names
from nearkin._io.tables import stand_ins
from nearkin._model import Classes, Numbers, PlainModel, Vote
from nearkin._model.sets.merged import MergedSet
from nearkin._model.sets.voters import choose_voters
from nearkin._model.table.row_weights import row_weights
from nearkin._model.trust.calibration import IntervalCalibration
from nearkin._model.tuned import TunedModel, TuningResult
from nearkin._persist import version2
from nearkin._persist.records import RECORDS, ModelFile
from nearkin._tables import Schema, number_duplicates
from nearkin._types import IntArray

_SEARCHER = RECORDS["searcher"]

#: How to build each of that version's records. Those that stay dicts are read by `convert`.
BUILDERS: dict[str, Any] = {
    **RECORDS,
    **dict.fromkeys(("predictor", "candidate", "recipe", "class_targets", "number_targets"), dict),
    "searcher": lambda **fields: _SEARCHER(index={}, **fields),
    "approximate_searcher": lambda state, n_jobs, **fields: _SEARCHER(
        algorithm="approximate", index=_lists(state), **fields
    ),
    "interval_calibration": lambda typical_errors, surprises: IntervalCalibration(
        levels=np.zeros((len(surprises), 1)),  # It had one band, and no stop at zero.
        typical_errors=typical_errors[:, None],
        scores=surprises[:, None],
        nonnegative=np.zeros(len(surprises), bool),
    ),
    **{
        name: RECORDS[name]._replace(fields=f"{RECORDS[name].fields} {renamed}")
        for name, renamed in [
            ("set_calibration", "surprises=scores"),
            ("features", "gaps=incomplete"),
            ("smoothing", "doubt=floor"),
        ]
    },
}


def convert(content: ModelFile) -> ModelFile:
    """Return the content as version 2 had it. Its `state` holds the fitted attributes."""
    estimator, parameters, old, _, metadata = content
    state: dict[str, Any]
    if estimator == "KNNImputer":
        state = {"rows": old["_fit_X"], "names": old.get("feature_names_in_")}
    else:
        state = {"model": (_tuned if estimator.endswith("CV") else _plain)(parameters, old)}
    if estimator.endswith("CV"):
        state["model"] = replace(state["model"], schema=_schema(state["model"].schema, metadata))
    if {"kinds", "date_order"} <= metadata.keys():  # The train command wrote it.
        metadata = {**metadata, "names": list(metadata["kinds"])}
        del metadata["kinds"], metadata["date_order"]
    if estimator == "LocalOutlierFactor":
        state |= {"k": old["n_neighbors_"], "offset": old["offset_"]}
        state |= {"k_distances": old["_k_distances"], "densities": old["_densities"]}
        state["scores"] = old["negative_outlier_factor_"]
    output = old.get("_sklearn_output_config", {}).get("transform")
    return ModelFile(estimator, parameters, state, output, metadata)


def _schema(schema: Schema, metadata: dict[str, Any]) -> Schema:
    """Move what was noted of a training file into its columns. Zoned times were taken in UTC."""
    names = schema.names
    if not schema.named:
        names = metadata.get("pixels") or numbered_names(len(names))
    flags = metadata.get("missing", ()) if "kinds" in metadata else ()
    missing = stand_ins(flags, list(metadata.get("kinds") or names), strict=False)
    as_dates = {"zone": "UTC", "first_year": 1969, "date_order": metadata.get("date_order") or ""}
    changes: dict[str, Any] = {"text": {"kind": "category"}, "date": as_dates, "number": {}}
    columns = [
        replace(column, missing=missing.get(names[column.place], []), **changes[column.kind])
        for column in schema.columns
    ]
    return replace(schema, columns=columns)


def _lists(old: dict[str, Any]) -> dict[str, Any]:
    """Keep an approximate index's lists, whose centroids lay on principal axes. Drop its codes."""
    if not old:
        return {}
    centroids = old["centre"] + old["centroids"] @ np.linalg.pinv(old["axes"])
    return {"centroids": centroids, "homes": old["homes"]}


def _classes(old: dict[str, Any]) -> list[Any]:
    return old["classes_"] if isinstance(old["classes_"], list) else [old["classes_"]]


def _plain(parameters: dict[str, Any], old: dict[str, Any]) -> PlainModel:
    targets: Any = None
    vote = Vote(parameters.get("n_neighbors", 1))
    y = old.get("_y")
    if y is not None:
        is_labels = "classes_" in old
        targets = Classes(y.reshape(len(y), -1), _classes(old)) if is_labels else Numbers.of(y)
        vote = vote._replace(
            **{name: parameters[name] for name in parameters.keys() & vote._fields}
        )
    return version2.plain_model(
        references={"searcher": old["_searcher"]},
        vote=vote,
        targets=targets,
        sample_weights=old.get("_sample_weight"),
        class_weight=parameters.get("class_weight"),
        n_jobs=parameters["n_jobs"],
        column_names=list(old.get("feature_names_in_", ())) or None,
    )


def _tuned(parameters: dict[str, Any], old: dict[str, Any]) -> TunedModel:
    fit = old["_predictor"]
    y = old["targets_"]
    targets: Any
    if "classes_" in old:
        outputs = zip(_classes(old), y.reshape(len(y), -1).T, strict=True)
        targets = Classes(np.column_stack([np.searchsorted(*o) for o in outputs]), _classes(old))
    else:
        targets = Numbers.of(y)
    duplicates = number_duplicates(fit["cells"])
    merges = old["_merging"] and parameters["duplicates"] != "natural"
    merges = merges and np.array_equal(duplicates, fit["identities"])
    found = "best_params_ best_score_ scoring_ n_splits_ cv_results_ best_index_ k_curve_"
    found += " _seed _merging"
    model = version2.tuned_model(
        references={"searcher": fit["searcher"]},
        targets=targets,
        sample_weights=_sample_weights(fit, targets, duplicates if merges else None, parameters),
        class_weight=parameters.get("class_weight"),
        n_jobs=parameters["n_jobs"],
        column_weights=old["column_weights_"],
        duplicates=duplicates,
        merges_duplicates=merges,
        calibration=old["_calibration"],
        far_distance=old["_far_distance"],
        tuning=TuningResult._make([*(old[name] for name in found.split()), []]),
        **{name: fit[name] for name in ("vote", "schema", "cells", "space", "voter_rows")},
    )
    return _with_voters_in_order(model, fit["voter_rows"])


def _with_voters_in_order(model: TunedModel, voter_rows: IntArray) -> TunedModel:
    """Keep the stored order of each set's voters.

    It followed their sample weights, which under "balanced" cannot be told from the class weights.
    """
    references = model.references
    if not isinstance(references, MergedSet) or references.copies is None:
        return model
    tallies = references.copies.tallies
    if not np.array_equal(np.sort(tallies.slots), np.sort(voter_rows)):
        return model
    order = tallies.slots.argsort()[voter_rows.argsort().argsort()]
    tallies = tallies._replace(slots=voter_rows, weights=tallies.weights[order])
    copies = references.copies._replace(tallies=tallies)
    return replace(model, references=replace(references, copies=copies))


def _sample_weights(fit: dict[str, Any], targets: Any, merged: Any, parameters: Any) -> Any:
    """Return sample weights that give the voters their stored weights, for when rows change."""
    n_rows = len(targets.values)
    voter_rows = fit["voter_rows"]
    merged = np.arange(n_rows) if merged is None else merged
    rows, shares = choose_voters(merged, targets.values, None)
    expected = row_weights(targets.take(rows), shares, parameters.get("class_weight"))
    stored = np.zeros(n_rows)
    stored[voter_rows] = 1.0 if fit["weights"] is None else fit["weights"]
    expected = np.ones(len(rows)) if expected is None else expected
    pairs = number_duplicates(np.column_stack([merged, targets.values]))
    factors = np.zeros(len(rows))
    factors[pairs[rows]] = stored[rows] / np.where(expected > 0, expected, 1.0)
    return None if np.allclose(factors, factors[0], 1e-12, 0) else factors[pairs]
