"""``nearkin train``: hold out, tune, evaluate, refit and save."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from nearkin._estimators import model_of
from nearkin._estimators.saving import save
from nearkin._estimators.tuned_classifier import KNeighborsClassifierCV
from nearkin._estimators.tuned_regressor import KNeighborsRegressorCV
from nearkin._io.read import read
from nearkin._io.records import Data, ReadOptions
from nearkin._tables import fit_schema, twin_groups
from nearkin._tuning.repeats import look_natural
from nearkin._tuning.splits import holdout
from nearkin._types import IntArray
from nearkin._workflow.evaluate import assess, read_test
from nearkin._workflow.inputs import guess_sentences, keeping_text, take
from nearkin._workflow.leak import measure_leak
from nearkin._workflow.paths import Source, source_name
from nearkin._workflow.progress import Progress
from nearkin._workflow.records import Examples, Training
from nearkin._workflow.saved import Saved
from nearkin._workflow.training_data import Roles, TrainingData, prepare
from nearkin._workflow.wording import count, listing

#: With fewer different rows there are too few to hold some out and still choose k.
FEWEST_ROWS = 5
#: Repeats pass for natural only from this many rows per different one. Below it, keeping them
#: together costs little and cannot leak.
NATURAL_REPEATS = 2


@dataclass(frozen=True)
class Plan:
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
    plan: Plan | None = None,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
    **roles: Any,
) -> Training:
    """Learn from a file, whose columns have these `Roles`, and save to ``model`` if given."""
    plan, options, progress = plan or Plan(), options or ReadOptions(), progress or Progress()
    columns = Roles(**roles)
    progress.update("Reading")
    data = read(source, keeping_text(options, *columns.references))
    progress.tell([*guess_sentences(data), *data.notes])
    return train_on(source_name(source), data, columns, plan, options, model, progress)


def train_on(
    name: str,
    data: Data,
    roles: Roles,
    plan: Plan,
    options: ReadOptions,
    model: Source | None,
    progress: Progress,
) -> Training:
    """Learn from rows that have been read."""
    known = prepare(name, data, roles, options, progress)
    _point_out_stand_ins(known, progress)
    if plan.test is None:
        estimator, record = _test_on_held_out_rows(known, plan, progress)
    else:
        estimator, record = _test_on_file(known, plan, plan.test, options, progress)
    if model is not None:
        progress.update("Saving")
        X, y = known.examples.X, known.examples.y
        final = estimator if plan.test else estimator.refit(X, y, known.groups)
        save(final, model, metadata=vars(known.origin))
    return record


def _point_out_stand_ins(known: TrainingData, progress: Progress) -> None:
    columns = [column for column in known.description.columns if column.stand_in is not None]
    if columns and known.origin.kinds:
        suspects = listing([f"{column.name}={column.stand_in:.0f}" for column in columns], 6)
        progress.note(f"These may stand for missing values; if so, pass --missing: {suspects}.")


def _test_on_file(
    known: TrainingData, plan: Plan, source: Source, options: ReadOptions, progress: Progress
) -> tuple[Any, Training]:
    estimator = _fit(known, known.examples, known.groups, plan, progress)
    saved = Saved(model_of(estimator), known.origin)
    _, test = read_test(saved, source, plan.test_labels, options, progress)
    return estimator, Training(
        **vars(assess(saved, known.description, test, progress)),
        train=known.examples,
        split=f"The test rows are those of {source_name(source)}.",
        set_aside=known.withheld | estimator.set_aside_,
        leak=None,
    )


def _test_on_held_out_rows(
    known: TrainingData, plan: Plan, progress: Progress
) -> tuple[Any, Training]:
    everything, groups = known.examples, known.groups
    twins, plan = _twins(everything, plan, progress)
    train_rows, test_rows, how = _split(known, twins, plan)
    seen, test = (
        Examples(take(everything.X, rows), everything.y[rows], everything.positions[rows])
        for rows in (train_rows, test_rows)
    )
    estimator = _fit(known, seen, None if groups is None else groups[train_rows], plan, progress)
    saved = Saved(model_of(estimator), known.origin)
    test_groups = (twins if groups is None else groups)[test_rows]
    evaluation = assess(saved, known.description, test, progress, test_groups)
    progress.update("Checking for leaks")
    leak = measure_leak(saved, everything, twins, (train_rows, test_rows), plan.seed)
    return estimator, Training(
        **vars(evaluation),
        train=seen,
        split=f"Held out {count(len(test_rows), 'row')} of {len(everything.y):,} {how}.",
        set_aside=known.withheld | estimator.set_aside_,
        leak=leak,
    )


def _twins(examples: Examples, plan: Plan, progress: Progress) -> tuple[IntArray, Plan]:
    """Number the rows that must stay on one side, and return a plan whose tuning agrees."""
    policy, apart = plan.settings.get("duplicates"), np.arange(len(examples.y))
    if policy == "natural":
        return apart, plan
    cells = fit_schema(examples.X)[1]
    twins = twin_groups(cells)
    distinct = int(twins.max()) + 1
    many = policy is None and 1 < distinct <= len(twins) / NATURAL_REPEATS
    if not (many and look_natural(cells, twins, examples.y.reshape(len(twins), -1))):
        return twins, plan
    progress.note(
        f"The columns allow so few different rows ({distinct:,} here) that new rows will repeat "
        "them too, so identical rows may cross a split; --duplicates together overrides that."
    )
    return apart, replace(plan, settings={**plan.settings, "duplicates": "natural"})


def _split(known: TrainingData, twins: IntArray, plan: Plan) -> tuple[IntArray, IntArray, str]:
    """Return the training rows, the test rows, and how they were chosen."""
    y, groups = known.examples.y, known.groups
    if twins.max() + 1 < FEWEST_ROWS:
        raise ValueError(
            f"training needs at least {FEWEST_ROWS} different rows but there are {twins.max() + 1}"
        )
    if plan.settings.get("cv") == "time":
        return _split_by_time(twins, groups, plan.test_size)
    train_rows, test_rows = holdout(
        twins[:, None],
        y,
        stratify=not known.regression,
        test_size=plan.test_size,
        groups=groups,
        random_state=plan.seed,
    )
    together = [
        *(["identical rows"] if twins.max() + 1 < len(y) else []),
        *(["each group"] if groups is not None else []),
    ]
    how = f", keeping {' and '.join(together)} on one side" if together else ""
    return train_rows, test_rows, f"at random{how}"


def _split_by_time(
    twins: IntArray, groups: IntArray | None, test_size: float
) -> tuple[IntArray, IntArray, str]:
    """Hold out the last rows, except those whose twin or group has been seen before."""
    start = max(1, int(len(twins) * (1 - test_size)))
    fresh = np.arange(len(twins)) >= start
    for kin in (twins,) if groups is None else (twins, groups):
        fresh &= ~np.isin(kin, kin[:start])
    if not fresh.any():
        raise ValueError("the last rows all repeat an earlier row or group; drop --cv time")
    skipped = len(twins) - start - int(fresh.sum())
    how = f", passing over {skipped:,} with an earlier twin or group" if skipped else ""
    return np.arange(start), np.flatnonzero(fresh), f"from the end of the file{how}"


def _fit(
    known: TrainingData, examples: Examples, groups: IntArray | None, plan: Plan, progress: Progress
) -> Any:
    estimator = KNeighborsRegressorCV if known.regression else KNeighborsClassifierCV
    if known.regression and "class_weight" in plan.settings:
        raise ValueError("--balanced weighs classes, but this is a regression")
    progress.update("Tuning")
    model = estimator(**plan.settings, random_state=plan.seed)
    return model.fit(
        examples.X, examples.y, groups=groups, progress=partial(progress.update, "Tuning")
    )
