"""``nearkin predict``: stream a file through a model.

While some rows are searched, the next are read and the last are written, each on its own thread.
Reading is at most one batch ahead, and writing at most one search behind.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from nearkin._io.names import find_columns
from nearkin._io.records import Data, ReadOptions
from nearkin._io.write import table_writer
from nearkin._model import Explanation, Model
from nearkin._model.tuned import TunedModel
from nearkin._workflow.loading.inputs import Columns, keeping_text, named_columns
from nearkin._workflow.loading.models import load_model, reader_of, task_of
from nearkin._workflow.output.answers import (
    count_training_rows,
    per_target,
    probability_columns,
    table_after,
)
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Predicted, RawRows
from nearkin._workflow.output.showing import identify
from nearkin._workflow.scoring.thresholds import positive_class
from nearkin._workflow.scoring.verdict import vote_sentences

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
    #: Columns of the model to show for each of them.
    show: Sequence[str] = ()
    #: The probability from which to predict the positive one of two classes.
    threshold: float | None = None


def predict(
    path: Source,
    source: Source,
    output: Source | None = None,
    *,
    extras: Extras | None = None,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
) -> Predicted:
    """Write one row of output for each row of a file, in order. No ``output`` means stdout."""
    extras = extras or Extras()
    progress = progress or Progress()
    progress.update("Loading the model")
    model = load_model(path)
    _check_extras(model, extras)
    extras = replace(extras, show=_model_columns(model, extras.show))
    if extras.neighbours:
        progress.tell(vote_sentences(model.params))
    if extras.probabilities and isinstance(model, TunedModel) and model.undoes_class_weight:
        progress.note(
            "The prediction gives rare classes more say, and the probabilities do not. So it is "
            "not always the likeliest class."
        )
    decide = _decision(model, extras.threshold, progress)
    options = keeping_text(options or ReadOptions(), *extras.ids)
    batches = reader_of(model).batches(source, options, progress)
    n_rows = 0
    n_seen = 0
    n_unusual = 0
    named = list[int]()

    def put(carried: Columns, answer: Explanation) -> None:
        write(_table(model, extras, carried, answer))

    with table_writer(output) as write, ThreadPoolExecutor(2) as threads:
        written = threads.submit(lambda: None)
        # Ctrl-C could not stop another thread that waits on a pipe, so this one reads those.
        if Path(source).is_file() or Path(source).is_dir():
            batches = _read_ahead(batches, threads)
        for carried, X, answer in _answers(model, batches, extras):
            answer, n_seen = decide(answer), n_seen + count_training_rows(model, X, answer)
            written.result()
            written = threads.submit(put, carried, answer)
            far = np.flatnonzero(False if answer.far is None else answer.far)
            named += (n_rows + far[: NAMED_ROWS - len(named)]).tolist()
            n_rows = n_rows + len(answer.indices)
            n_unusual = n_unusual + len(far)
            progress.update("Predicting", n_rows)
        written.result()
    if n_seen:
        progress.note(
            f"{n_seen:,} of the {n_rows:,} rows are the same as a row that the model was trained "
            "on. It has seen their answers, so they do not show how well it predicts."
        )
    if n_unusual:
        rows = ", ".join(map(str, named)) + (", ..." if n_unusual > len(named) else "")
        progress.note(
            f"Rows unlike the training data: {n_unusual:,} of {n_rows:,} ({rows}, counting from "
            "0). Trust their predictions less; --unusual marks them."
        )
    return Predicted(n_rows, n_unusual)


def _check_extras(model: Model, extras: Extras) -> None:
    if extras.probabilities and task_of(model) == "regression":
        raise ValueError("a regression has no probabilities; use --interval 0.9")
    if extras.coverage is not None and task_of(model) != "regression":
        raise ValueError("a classification has no intervals; use --probabilities")
    # --explain asks for `unusual` along with the neighbours, and can do without it.
    needs_tuning = extras.coverage or (extras.unusual and not extras.neighbours)
    if not isinstance(model, TunedModel) and needs_tuning:
        raise ValueError(
            "--interval and --unusual need a model from nearkin train or a CV estimator"
        )


def _model_columns(model: Model, references: Sequence[str]) -> list[str]:
    schema = model.schema
    if references and not schema.named:
        raise ValueError("--show names columns of a table, but this model has no named columns")
    return find_columns(references, [column.name for column in schema.columns])


def _decision(
    model: Model, threshold: float | None, progress: Progress
) -> Callable[[Explanation], Explanation]:
    """Return a function that makes an answer's predictions follow the threshold, if any."""
    if threshold is None:
        return lambda answer: answer
    classes = model.classes or []
    if [len(labels) for labels in classes] != [2]:
        raise ValueError("--threshold needs a model with one target of two classes")
    (labels,) = classes
    y = model.y()
    positive = positive_class(np.sum(y[:, None] == labels, axis=0))
    progress.note(
        f'Predicting "{labels[positive]}" where its probability is {threshold:g} or more.'
    )

    def decide(answer: Explanation) -> Explanation:
        chosen = np.where(answer.proba[:, positive] >= threshold, positive, 1 - positive)
        return replace(answer, predictions=labels[chosen])

    return decide


def _read_ahead(batches: Iterator[Data], threads: ThreadPoolExecutor) -> Iterator[Data]:
    """Yield each batch while the next is being read."""
    batch = next(batches, None)
    while batch is not None:
        following = threads.submit(next, batches, None)
        yield batch
        batch = following.result()


def _answers(
    model: Model, batches: Iterator[Data], extras: Extras
) -> Iterator[tuple[Columns, RawRows, Explanation]]:
    """Yield the carried columns, the rows and the model's answer, a bounded number at a time."""
    coverage = {} if extras.coverage is None else {"coverage": extras.coverage}
    probabilities = extras.probabilities or extras.threshold is not None
    most = max(1, ANSWER_CELLS // model.vote.k)
    reader = reader_of(model)
    for batch in batches:
        X = reader.features(batch)
        carried = _carried(batch, extras.ids)
        step = math.ceil(len(X) / math.ceil(len(X) / most))
        for start in range(0, len(X), step):
            part = slice(start, start + step)
            answer = model.explain(X[part], probabilities=probabilities, **coverage)
            yield [(name, values[part]) for name, values in carried], X[part], answer


def _table(model: Model, extras: Extras, carried: Columns, answer: Explanation) -> pa.Table:
    results = per_target("prediction", answer.predictions, model)
    if extras.probabilities:
        results += probability_columns(model, answer.proba)
    if answer.interval is not None:
        results += per_target("lower", answer.interval[..., 0], model)
        results += per_target("upper", answer.interval[..., 1], model)
    if extras.unusual and answer.far is not None:
        results.append(("unusual", answer.far))
    for rank in range(min(extras.neighbours, answer.indices.shape[1])):
        columns = identify(model, answer.indices[:, rank])
        columns += [("distance", answer.distances[:, rank]), ("share", answer.shares[:, rank])]
        if extras.show:
            rows = model.training_rows(answer.indices[:, rank])
            columns += named_columns(rows.select(extras.show))
        results += [(f"neighbour{rank + 1}_{name}", values) for name, values in columns]
    return table_after(carried, results)


def _carried(batch: Data, ids: Sequence[str]) -> Columns:
    if not ids:
        return [("file", batch.files)] if batch.files else []
    if not isinstance(batch.values, pa.Table):
        raise ValueError("--id carries a column of a table, but this data has no named columns")
    return named_columns(batch.values.select(find_columns(ids, batch.values.column_names)))
