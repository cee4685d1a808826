"""``nearkin describe``, of a model file: what it holds."""

from typing import Any

import numpy as np

from nearkin import _persist
from nearkin._model import Classes, Model
from nearkin._workflow.output.paths import Source, source_name
from nearkin._workflow.output.records import ModelColumn, ModelDescription, TargetSummary


def describe_model(path: Source) -> ModelDescription:
    """Read a model file of any kind, and summarise it."""
    content = _persist.read(path)
    about: dict[str, Any] = {
        "source": source_name(path),
        "estimator": content.estimator,
        "metadata": list(map(str, content.metadata)),
    }
    if "model" not in content.state:  # An imputer holds only its rows.
        n_rows, n_columns = content.state["rows"].shape
        params = {name: content.parameters[name] for name in ("n_neighbors", "metric", "weights")}
        return ModelDescription(**about, rows=n_rows, n_columns=n_columns, params=params)
    model: Model = content.state["model"]
    schema = model.schema
    ids = model.rows.ids
    weights = model.column_weights
    columns = [ModelColumn(c.name, c.kind, weights[c.name]) for c in schema.columns]
    params = dict(model.params)
    if content.estimator.startswith("Radius"):
        params |= {"n_neighbors": None, "radius": content.parameters["radius"]}
    if model.references.searcher.algorithm == "approximate":
        params |= {"algorithm": "approximate", "recall": model.references.searcher.recall}
    return ModelDescription(
        **about,
        rows=model.n_rows,
        n_columns=len(columns),
        params=params,
        columns=[] if schema.is_matrix and not schema.named else columns,
        set_aside=schema.set_aside,
        ids=[] if ids is None else ids.names,
        ids_repeat=ids is not None and ids.first_repeat() is not None,
        targets=[_target(model, output) for output in range(model.n_outputs)],
        test_scores={name: list(score) for name, score in model.origin.test_scores.items()},
    )


def _target(model: Model, output: int) -> TargetSummary:
    targets = model.rows.targets
    name = model.target_names[output]
    assert targets is not None
    values = targets.values[:, output]
    if not isinstance(targets, Classes):
        return TargetSummary(name, span=(float(values.min()), float(values.max())))
    labels = targets.classes[output].tolist()
    counts = np.bincount(values.astype(np.intp), minlength=len(labels)).tolist()
    return TargetSummary(name, classes=dict(zip(map(str, labels), counts, strict=True)))
