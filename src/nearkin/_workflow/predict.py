"""``nearkin predict``: stream a file through a model.

While some rows are searched, the next are read and the last are written, each on its own thread.
Reading is at most one batch ahead, and writing at most one search behind.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin._io.names import find_columns
from nearkin._io.records import Data, ReadOptions
from nearkin._io.write import table_writer
from nearkin._model import Explanation
from nearkin._model.tuned import TunedModel
from nearkin._types import Array
from nearkin._workflow.inputs import Columns, keeping_text, named_columns, table_of
from nearkin._workflow.paths import Source
from nearkin._workflow.progress import Progress
from nearkin._workflow.records import Predicted
from nearkin._workflow.saved import Saved

#: Rows x neighbours per search: memory and cache misses against the cost of starting a search.
ANSWER_CELLS = 1 << 19
#: How many unusual rows a note names.
NAMED_ROWS = 5


@dataclass(frozen=True)
class Extras:
    """What to write beside each prediction."""

    ids: Sequence[str] = ()
    probabilities: bool = False
    #: The share of true values that an interval should hold, if one is wanted.
    coverage: float | None = None
    unusual: bool = False
    #: How many of the nearest neighbours to name.
    neighbours: int = 0


def predict(
    model: Source,
    source: Source,
    output: Source | None = None,
    *,
    extras: Extras | None = None,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
) -> Predicted:
    """Write one row of output for each row of a file, in order. No ``output`` means stdout."""
    extras, progress = extras or Extras(), progress or Progress()
    progress.update("Loading the model")
    saved = Saved.load(model)
    _check_extras(saved, extras)
    options = keeping_text(options or ReadOptions(), *extras.ids)
    batches = saved.reader.batches(source, options, progress)
    n_rows, n_unusual, named = 0, 0, list[int]()

    def put(carried: Columns, answer: Explanation) -> None:
        write(_table(saved, extras, carried, answer))

    with table_writer(output) as write, ThreadPoolExecutor(2) as threads:
        written = threads.submit(lambda: None)
        for carried, answer in _answers(saved, _read_ahead(batches, threads), extras):
            written.result()
            written = threads.submit(put, carried, answer)
            far = np.flatnonzero(False if answer.far is None else answer.far)
            named += (n_rows + far[: NAMED_ROWS - len(named)]).tolist()
            n_rows, n_unusual = n_rows + len(answer.indices), n_unusual + len(far)
            progress.update("Predicting", n_rows)
        written.result()
    if n_unusual:
        rows = ", ".join(map(str, named)) + (", ..." if n_unusual > len(named) else "")
        progress.note(
            f"Rows unlike the training data: {n_unusual:,} of {n_rows:,} ({rows}, counting from "
            "0). Trust their predictions less; --unusual marks them."
        )
    return Predicted(n_rows, n_unusual)


def _check_extras(saved: Saved, extras: Extras) -> None:
    if extras.probabilities and saved.task == "regression":
        raise ValueError("a regression has no probabilities; use --interval 0.9")
    if extras.coverage is not None and saved.task != "regression":
        raise ValueError("a classification has no intervals; use --probabilities")
    # --explain asks for `unusual` along with the neighbours, and can do without it.
    needs_tuning = extras.coverage or (extras.unusual and not extras.neighbours)
    if not isinstance(saved.model, TunedModel) and needs_tuning:
        raise ValueError(
            "--interval and --unusual need a model from nearkin train or a CV estimator"
        )


def _read_ahead(batches: Iterator[Data], threads: ThreadPoolExecutor) -> Iterator[Data]:
    """Yield each batch while the next is being read."""
    batch = next(batches, None)
    while batch is not None:
        following = threads.submit(next, batches, None)
        yield batch
        batch = following.result()


def _answers(
    saved: Saved, batches: Iterator[Data], extras: Extras
) -> Iterator[tuple[Columns, Explanation]]:
    """Yield the carried columns and the model's answer, for a bounded number of rows at a time."""
    coverage = {} if extras.coverage is None else {"coverage": extras.coverage}
    most = max(1, ANSWER_CELLS // saved.model.vote.k)
    for batch in batches:
        X, carried = saved.reader.features(batch), _carried(batch, extras.ids)
        step = math.ceil(len(X) / math.ceil(len(X) / most))
        for start in range(0, len(X), step):
            part = slice(start, start + step)
            answer = saved.model.explain(X[part], probabilities=extras.probabilities, **coverage)
            yield [(name, values[part]) for name, values in carried], answer


def _table(saved: Saved, extras: Extras, carried: Columns, answer: Explanation) -> pa.Table:
    results = _per_target("prediction", answer.predictions, saved)
    if extras.probabilities:
        results += _probabilities(saved, answer.proba)
    if answer.interval is not None:
        results += _per_target("lower", answer.interval[..., 0], saved)
        results += _per_target("upper", answer.interval[..., 1], saved)
    if extras.unusual and answer.far is not None:
        results.append(("unusual", answer.far))
    for rank in range(min(extras.neighbours, answer.indices.shape[1])):
        columns = saved.identify(answer.indices[:, rank])
        columns += [("distance", answer.distances[:, rank]), ("share", answer.shares[:, rank])]
        results += [(f"neighbour{rank + 1}_{name}", values) for name, values in columns]
    # Our own columns go first while names are given out, so a carried namesake gets the suffix.
    table = table_of(results + carried)
    return table.select(table.column_names[len(results) :] + table.column_names[: len(results)])


def _carried(batch: Data, ids: Sequence[str]) -> Columns:
    if not ids:
        return [("file", batch.files)] if batch.files else []
    if not isinstance(batch.values, pa.Table):
        raise ValueError("--id carries a column of a table, but this data has no named columns")
    return named_columns(batch.values.select(find_columns(ids, batch.values.column_names)))


def _per_target(name: str, values: Array, saved: Saved) -> Columns:
    names = [f"{name}_{target}" for target in saved.targets] if saved.n_targets > 1 else [name]
    return list(zip(names, values.reshape(len(values), -1).T, strict=True))


def _probabilities(saved: Saved, shares: Any) -> Columns:
    prefixes, classes = [f"{target}_" for target in saved.targets], saved.model.classes or []
    if saved.task == "classification":
        prefixes, shares = [""], [shares]
    return [
        (f"probability_{prefix}{label}", column)
        for prefix, labels, columns in zip(prefixes, classes, shares, strict=True)
        for label, column in zip(labels, columns.T, strict=True)
    ]
