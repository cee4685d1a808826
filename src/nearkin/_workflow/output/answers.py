"""A model's answers as columns of output."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._io.write import table_writer
from nearkin._model import Explanation, Model
from nearkin._model.tuned import TunedModel
from nearkin._types import Array
from nearkin._workflow.loading.inputs import Columns, named_columns, table_of
from nearkin._workflow.loading.models import task_of
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.records import Evaluation, RawRows

#: Rounding can put a row this far from itself, under a metric such as the cosine distance.
SAME_DISTANCE = 1e-12
#: A row is looked for among this many of its nearest rows: misses against time.
COMPARED_NEIGHBOURS = 8


def per_target(name: str, values: Array, model: Model) -> Columns:
    """Return one column, or one for each of several targets."""
    names = [f"{name}_{target}" for target in model.target_names] if model.n_outputs > 1 else [name]
    return list(zip(names, values.reshape(len(values), -1).T, strict=True))


def probability_columns(model: Model, shares: Any) -> Columns:
    """Return a column for each class of each target."""
    prefixes = [f"{target}_" for target in model.target_names]
    classes = model.classes or []
    if task_of(model) == "classification":
        prefixes = [""]
        shares = [shares]
    return [
        (f"probability_{prefix}{label}", column)
        for prefix, labels, columns in zip(prefixes, classes, shares, strict=True)
        for label, column in zip(labels, columns.T, strict=True)
    ]


def table_after(carried: Columns, results: Columns) -> pa.Table:
    """Return the user's columns and then ours. Of two with one name, theirs gets a suffix."""
    table = table_of(results + carried)
    return table.select(table.column_names[len(results) :] + table.column_names[: len(results)])


def write_test_predictions(record: Evaluation, path: Source) -> None:
    """Write each test row's place, IDs, answer and prediction, in the order of its file."""
    model = record.model
    test = record.test
    results = [("row", test.positions), *per_target("actual", test.y, model)]
    results += per_target("prediction", record.predictions, model)
    if record.probabilities is not None:
        results += probability_columns(model, record.probabilities)
    table = table_after(named_columns(test.ids) if test.ids else [], results)
    with table_writer(path) as write:
        write(table.take(test.positions.argsort()))


def count_training_rows(model: Model, X: RawRows, answer: Explanation) -> int:
    """Return how many rows of ``X`` equal a training row in every column that the model uses."""
    queries, ranks = np.nonzero(np.abs(answer.distances[:, :COMPARED_NEIGHBOURS]) <= SAME_DISTANCE)
    # A learned space can drop a column, and so put rows that differ at no distance.
    if len(queries) and isinstance(model, TunedModel) and not sp.issparse(model.rows.cells):
        own = np.asarray(model.schema.read(X))[queries]
        known = np.asarray(model.cells_of(answer.indices[queries, ranks]))
        queries = queries[((own == known) | ((own != own) & (known != known))).all(axis=1)]
    return len(np.unique(queries))
