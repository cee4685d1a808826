"""``nearkin train``: hold out, tune, evaluate, refit and save."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
from sklearn.base import clone

from nearkin._audit import AuditedColumn, audit, audited_table
from nearkin._estimators import model_of, with_model
from nearkin._estimators.saving import save
from nearkin._estimators.self_tuning import dataset_of, fit_by_policy
from nearkin._estimators.tuned_classifier import KNeighborsClassifierCV
from nearkin._estimators.tuned_regressor import KNeighborsRegressorCV
from nearkin._io.names import find_columns
from nearkin._io.read import read
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Ids, Model, Origin
from nearkin._model.trust.leaks import Leak
from nearkin._tuning import Dataset
from nearkin._tuning.splitting.forward import previous_rows
from nearkin._tuning.splitting.policy import SplitPolicy
from nearkin._workflow.evaluate import assess, read_test, try_model
from nearkin._workflow.loading.holdout import choose_test_rows
from nearkin._workflow.loading.inputs import (
    as_table,
    chosen_columns,
    guess_sentences,
    keeping_text,
    rows_of,
)
from nearkin._workflow.loading.training_data import Roles, TrainingData, prepare
from nearkin._workflow.output.paths import Source, source_name
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Description, Evaluation, Examples, Training
from nearkin._workflow.output.wording import listing
from nearkin._workflow.scoring.leak import measure_leak


@dataclass(frozen=True)
class TrainOptions:
    """How to tune, and what to test on."""

    #: Arguments for the self-tuning estimator.
    settings: Mapping[str, Any] = field(default_factory=dict)
    test_size: float = 0.2
    #: A file of test rows, in place of holding some out.
    test: Source | None = None
    test_labels: Source | None = None
    seed: int = 0


def train(
    source: Source,
    *,
    model: Source | None = None,
    plan: TrainOptions | None = None,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
    **roles: Any,
) -> Training:
    """Learn from a file, whose columns have these `Roles`, and save to ``model`` if given."""
    plan = plan or TrainOptions()
    options = options or ReadOptions()
    progress = progress or Progress()
    columns = Roles(**roles)
    progress.update("Reading")
    data = read(source, keeping_text(options, *columns.references))
    progress.tell([*guess_sentences(data), *data.notes])
    return train_on(source_name(source), data, columns, plan, options, model, progress)


def train_on(
    name: str,
    data: Data,
    roles: Roles,
    plan: TrainOptions,
    options: ReadOptions,
    model: Source | None,
    progress: Progress,
) -> Training:
    """Learn from rows that have been read."""
    known = prepare(name, data, roles, options, progress)
    _point_out_stand_ins(known, progress)
    estimator = _estimator(known, plan)
    everything = known.examples
    progress.update("Checking for leaks")
    dataset = dataset_of(estimator, everything.X, everything.y, known.groups)
    policy = _audited(estimator, dataset, data, roles, everything)
    dataset = dataset.without_subject(policy.subject)

    last_known = None
    if plan.test is None:
        links = policy.for_testing().links(dataset)
        policy = policy._replace(duplicates="natural" if links.natural else "together")
        if links.natural and "duplicates" not in plan.settings:
            progress.note(
                f"The columns allow so few different rows ({links.copies.max() + 1:,} here) that "
                "new rows will repeat them too, so identical rows may cross a split; --duplicates "
                "together overrides that."
            )
        held = choose_test_rows(dataset, policy, links, plan.test_size, plan.seed)
        seen = everything.take(held.train)
        test = everything.take(held.test)
        tuning_policy = policy.for_tuning_on(held.train)
        clusters = held.clusters
        split = held.sentence
        if policy.times is not None:
            series = policy.groups if policy.series is None else policy.series
            last_known = everything.y[previous_rows(policy.times, series)[held.test]]
    else:
        seen = everything
        tuning_policy = policy._replace(test_groups=None)
        clusters = None
        split = f"The test rows are those of {source_name(plan.test)}."

    _tune(estimator, seen, tuning_policy, progress)
    tested = _with_origin(model_of(estimator), seen, known.origin)
    if plan.test is not None:
        test = read_test(tested, plan.test, plan.test_labels, options, progress)[1]
    evaluation = assess(tested, _without_ignored(known), test, progress, clusters, last_known)
    leaks = [
        _rescored(leak, evaluation, clone(estimator), seen, tuning_policy, progress)
        for leak in policy.leaks
    ]
    if plan.test is None and not links.natural:
        leaks += measure_leak(tested, everything, links.copies, (held.train, held.test), plan.seed)
    if model is not None:
        progress.update("Saving")
        X = everything.X
        y = everything.y
        final = estimator if plan.test else estimator.refit(X, y, policy.groups)
        scores = evaluation.scores
        figures = {name: [scores.values[name], *ends] for name, ends in scores.intervals.items()}
        origin = replace(known.origin, test_scores=figures)
        save(with_model(final, _with_origin(model_of(final), everything, origin)), model)
    set_aside = known.withheld | estimator.set_aside_
    return Training(
        **vars(evaluation),
        train=seen,
        split=split,
        set_aside=set_aside,
        leaks=leaks,
        doubts=list(policy.doubts),
    )


def _point_out_stand_ins(known: TrainingData, progress: Progress) -> None:
    columns = [column for column in known.description.columns if column.stand_in is not None]
    if columns and known.origin.names:
        suspects = listing([f"{column.name}={column.stand_in:.0f}" for column in columns], 6)
        progress.note(f"These may stand for missing values; if so, pass --missing: {suspects}.")


def _estimator(known: TrainingData, plan: TrainOptions) -> Any:
    if known.regression and "class_weight" in plan.settings:
        raise ValueError("--balanced weighs classes, but this is a regression")
    kind = KNeighborsRegressorCV if known.regression else KNeighborsClassifierCV
    return kind(**plan.settings, random_state=plan.seed)


def _audited(
    estimator: Any, dataset: Dataset, data: Data, roles: Roles, examples: Examples
) -> SplitPolicy:
    time_column = None
    if roles.time:
        time_column, *others = find_columns([roles.time], as_table(rows_of(data)).column_names)
        if others:
            raise ValueError(f'--time takes one column, but "{roles.time}" names several')
    withheld = _withheld_columns(data, roles, examples)
    return audit(
        dataset,
        estimator.cv,
        estimator.duplicates,
        estimator.random_state,
        estimator.n_jobs,
        withheld=withheld,
        time_column=time_column,
    )


def _withheld_columns(data: Data, roles: Roles, examples: Examples) -> list[AuditedColumn]:
    """Return the columns that are kept from the model. They still show how the rows are related."""
    ids = audited_table(examples.ids) if roles.ids else []
    if data.query_ids:
        ids += audited_table(pa.table({"qid": data.query_ids}).take(examples.positions))
    audited = [replace(clue, declared_id=True) for clue in ids]
    others = [*roles.ignore, *roles.group]
    if others:
        columns: Any = chosen_columns(as_table(rows_of(data)), others)
        audited += audited_table(columns.take(examples.positions))
    return audited


def _with_origin(model: Model, examples: Examples, origin: Origin) -> Model:
    """Return the model of some examples, knowing them by their rows in the file and their IDs."""
    ids = examples.ids and Ids.of_table(examples.ids)
    rows = replace(model.rows, ids=ids).numbered(examples.positions)
    return replace(model.with_rows(rows), origin=origin)


def _tune(estimator: Any, seen: Examples, policy: SplitPolicy, progress: Progress) -> None:
    progress.update("Tuning")
    fit_by_policy(estimator, seen.X, seen.y, policy, partial(progress.update, "Tuning"))


def _without_ignored(known: TrainingData) -> Description:
    """A column may be ignored because it is private, so nothing describes it."""
    ignored = {name for name, reason in known.withheld.items() if reason.endswith("--ignore")}
    columns = [column for column in known.description.columns if column.name not in ignored]
    return replace(known.description, columns=columns)


def _rescored(
    leak: Leak,
    evaluation: Evaluation,
    estimator: Any,
    seen: Examples,
    policy: SplitPolicy,
    progress: Progress,
) -> Leak:
    """For a give-away, tune again without it, and give both headline scores on the test rows."""
    if leak.cause != "giveaway":
        return leak
    try:
        _tune(estimator, replace(seen, X=seen.X.drop_columns(leak.columns)), policy, progress)
    except ValueError:  # The other columns tell too few rows apart, so the quick figures stand.
        return leak
    answers = try_model(model_of(estimator), evaluation.test, progress)
    scores = evaluation.scoring.score(*answers[:2])
    name = evaluation.scores.headline
    figures = evaluation.scores.values[name], scores.values[name]
    return Leak(leak.cause, leak.columns, name, *figures)
