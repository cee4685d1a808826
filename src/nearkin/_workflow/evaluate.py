"""``nearkin evaluate``: score a model on rows whose answers are known."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from nearkin._io.names import find_columns
from nearkin._io.read import joined
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Model
from nearkin._tables import Column, duplicate_groups
from nearkin._types import Array
from nearkin._workflow.describe import describe_data
from nearkin._workflow.loading.inputs import chosen_columns, keeping_text, read_answers, take
from nearkin._workflow.loading.models import (
    answer_columns,
    id_columns,
    load_model,
    reader_of,
    task_of,
)
from nearkin._workflow.loading.targets import answered_rows, as_targets, in_model_spelling
from nearkin._workflow.output.answers import count_training_rows
from nearkin._workflow.output.paths import Source, source_name
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Description, Evaluation, Examples
from nearkin._workflow.output.wording import count
from nearkin._workflow.scoring.baselines import baselines
from nearkin._workflow.scoring.confidence import Clusters
from nearkin._workflow.scoring.scores import Scoring

#: Test rows per search. Fewer move the progress bar more often; more search a little faster.
SCORING_BLOCK = 8_192


def evaluate(
    path: Source,
    source: Source,
    *,
    targets: Sequence[str] = (),
    labels: Source | None = None,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a model file. ``targets`` names the answer columns if their names have changed."""
    progress = progress or Progress()
    progress.update("Loading the model")
    model = load_model(path)
    if targets:
        model = _with_targets_renamed(model, targets)
    data, test = read_test(model, source, labels, options or ReadOptions(), progress)
    return assess(model, describe_data(source_name(source), data), test, progress)


def _with_targets_renamed(model: Model, references: Sequence[str]) -> Model:
    """Take each reference for a column of the training file, or else for a new name."""
    try:
        names = find_columns(references, model.origin.names)
    except ValueError:
        several = model.n_outputs > len(references)
        names = re.split(r"\s*,\s*", ",".join(references)) if several else list(references)
    return replace(model, origin=replace(model.origin, targets=names))


def read_test(
    model: Model,
    source: Source,
    labels: Source | None,
    options: ReadOptions,
    progress: Progress,
    *,
    learning: bool = False,
) -> tuple[Data, Examples]:
    """Read a file of test rows with their answers. For `learning`, every label may be new."""
    progress.update("Reading the test rows")
    wanted = answer_columns(model) if labels is None else []
    classes = np.unique(np.concatenate(model.classes or [np.empty(0)]))
    data, ids = _read_with_ids(model, source, options, progress, wanted)
    answers = read_answers(data, labels)
    if answers is None and isinstance(data.values, pa.Table):
        answers = data.values.select(find_columns(model.target_names, data.values.column_names))
    if answers is None:
        raise ValueError(f"{source_name(source)} holds no answers; give a file of labels with it")
    if answers.num_columns != model.n_outputs:
        raise ValueError(
            f"the model predicts {count(model.n_outputs, 'target')} but the "
            f"test rows have {answers.num_columns}; give the same targets as in training"
        )
    kept = answered_rows(answers, progress)
    y = as_targets(answers.take(kept), task_of(model), str(data.guesses.get("decimal", ".")))
    if task_of(model) != "regression":
        y = in_model_spelling(y, classes, progress, all_new=learning)
    return data, Examples(
        take(reader_of(model).features(data), kept), y, kept, ids and ids.take(kept)
    )


def _read_with_ids(
    model: Model, source: Source, options: ReadOptions, progress: Progress, answers: list[Column]
) -> tuple[Data, pa.Table | None]:
    """Also read the model's ID columns, if the file has them and can be read again if not."""
    names = id_columns(model)
    if names and source != "-" and Path(source).is_file():
        with suppress(ValueError):
            more = keeping_text(options, *names)
            data = joined(reader_of(model).batches(source, more, progress, answers))
            if isinstance(data.values, pa.Table):
                return data, chosen_columns(data.values, names)
    return joined(reader_of(model).batches(source, options, progress, answers)), None


def assess(
    model: Model,
    description: Description,
    test: Examples,
    progress: Progress,
    clusters: Clusters | None = None,
    last_known: Array | None = None,
) -> Evaluation:
    """Predict the test rows and score the result.

    Rows that we held out come with their ``clusters``. Others may have been seen in training.
    ``last_known`` is as for `baselines`.
    """
    predictions, probabilities, n_seen = try_model(model, test, progress)
    if clusters is None and n_seen:
        progress.note(
            f"{n_seen:,} of the {len(test.y):,} test rows are the same as a row that the model was "
            "trained on. Unless new rows will be too, they flatter the score."
        )
    scoring = scoring_of(model, test, clusters)
    scores = scoring.score(predictions, probabilities)
    progress.update("Fitting the baselines")
    return Evaluation(
        task=task_of(model),
        targets=model.target_names,
        data=description,
        model=model,
        params=dict(model.params),
        test=test,
        predictions=predictions,
        probabilities=probabilities,
        scoring=scoring,
        scores=scores,
        baselines=baselines(model, test, scoring, scores, last_known),
        notes=[note for note in progress.notes if note not in description.guesses],
    )


def scoring_of(model: Model, test: Examples, clusters: Clusters | None = None) -> Scoring:
    """Return the way to score answers for some test rows."""
    clusters = clusters or Clusters(duplicate_groups(test.X))
    balanced = model.references.class_weight is not None
    return Scoring(task_of(model), model.target_names, test.y, clusters, model.y(), balanced)


def try_model(model: Model, test: Examples, progress: Progress) -> tuple[Array, Array | None, int]:
    """Return the predictions, any probabilities, and how many rows the model was trained on."""
    single = len(model.classes or ()) == 1
    n_rows = len(test.y)
    n_seen = 0
    predictions = []
    probabilities = []
    for start in range(0, n_rows, SCORING_BLOCK):
        progress.update("Testing", start, n_rows)
        X = test.X[start : start + SCORING_BLOCK]
        answer = model.explain(X, probabilities=single)
        n_seen += count_training_rows(model, X, answer)
        predictions.append(answer.predictions)
        if single:
            probabilities.append(answer.proba)
    predicted = np.concatenate(predictions)
    predicted = predicted.astype(str) if test.y.dtype.kind == "U" else predicted
    return predicted, np.vstack(probabilities) if single else None, n_seen
