"""A model's answers as columns of output."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._io.write import table_writer
from nearkin._model import Explanation, Model
from nearkin._model.tuned import TunedModel
from nearkin._types import Array
from nearkin._workflow.inputs import Columns, named_columns, table_of
from nearkin._workflow.paths import Source
from nearkin._workflow.records import Evaluation, Rows
from nearkin._workflow.saved import Saved

#: Rounding can put a row this far from itself, under a metric such as the cosine distance.
SAME_DISTANCE = 1e-12
#: A row is looked for among this many of its nearest rows: misses against time.
COMPARED_NEIGHBOURS = 8


def per_target(name: str, values: Array, saved: Saved) -> Columns:
    """Return one column, or one for each of several targets."""
    names = [f"{name}_{target}" for target in saved.targets] if saved.n_targets > 1 else [name]
    return list(zip(names, values.reshape(len(values), -1).T, strict=True))


def probability_columns(saved: Saved, shares: Any) -> Columns:
    """Return a column for each class of each target."""
    prefixes, classes = [f"{target}_" for target in saved.targets], saved.model.classes or []
    if saved.task == "classification":
        prefixes, shares = [""], [shares]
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
    saved, test = Saved(record.model, record.origin), record.test
    results = [("row", test.positions), *per_target("actual", test.y, saved)]
    results += per_target("prediction", record.predictions, saved)
    if record.probabilities is not None:
        results += probability_columns(saved, record.probabilities)
    table = table_after(named_columns(test.ids) if test.ids else [], results)
    with table_writer(path) as write:
        write(table.take(test.positions.argsort()))


def count_training_rows(model: Model, X: Rows, answer: Explanation) -> int:
    """Return how many rows of ``X`` equal a training row in every column that the model uses."""
    queries, ranks = np.nonzero(np.abs(answer.distances[:, :COMPARED_NEIGHBOURS]) <= SAME_DISTANCE)
    # A learned space can drop a column, and so put rows that differ at no distance.
    if len(queries) and isinstance(model, TunedModel) and not sp.issparse(model.cells):
        own = np.asarray(model.schema.read(X))[queries]
        known = np.asarray(model.cells[answer.indices[queries, ranks]])
        queries = queries[((own == known) | ((own != own) & (known != known))).all(axis=1)]
    return len(np.unique(queries))
