"""``nearkin train``: hold out, tune, evaluate, refit and save."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from nearkin._io.read import read
from nearkin._io.records import Data, ReadOptions
from nearkin._tables import fit_schema, twin_groups
from nearkin._tuning import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearkin._tuning.repeats import look_natural
from nearkin._tuning.splits import holdout
from nearkin._types import IntArray
from nearkin._workflow.evaluate import assess, read_test
from nearkin._workflow.inputs import guess_sentences, keeping_text, take
from nearkin._workflow.leak import measure_leak
from nearkin._workflow.lesson import Lesson, Roles, prepare
from nearkin._workflow.paths import Source, source_name
from nearkin._workflow.records import Examples, Training
from nearkin._workflow.saved import Saved
from nearkin._workflow.watcher import Watcher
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
    watcher: Watcher | None = None,
    **roles: Any,
) -> Training:
    """Learn from a file, whose columns have these `Roles`, and save to ``model`` if given."""
    plan, options, watcher = plan or Plan(), options or ReadOptions(), watcher or Watcher()
    columns = Roles(**roles)
    watcher.progress("Reading")
    data = read(source, keeping_text(options, *columns.references))
    watcher.tell([*guess_sentences(data), *data.notes])
    return train_on(source_name(source), data, columns, plan, options, model, watcher)


def train_on(
    name: str,
    data: Data,
    roles: Roles,
    plan: Plan,
    options: ReadOptions,
    model: Source | None,
    watcher: Watcher,
) -> Training:
    """Learn from rows that have been read."""
    lesson = prepare(name, data, roles, options, watcher)
    _point_out_stand_ins(lesson, watcher)
    if plan.test is None:
        record = _test_on_held_out_rows(lesson, plan, watcher)
    else:
        record = _test_on_file(lesson, plan, plan.test, options, watcher)
    if model is not None:
        watcher.progress("Saving")
        X, y = lesson.examples.X, lesson.examples.y
        final = record.model if plan.test else record.model.refit(X, y, lesson.groups)
        Saved(final, lesson.origin).save(model)
    return record


def _point_out_stand_ins(lesson: Lesson, watcher: Watcher) -> None:
    columns = [column for column in lesson.description.columns if column.stand_in is not None]
    if columns and lesson.origin.kinds:
        suspects = listing([f"{column.name}={column.stand_in:.0f}" for column in columns], 6)
        watcher.note(f"These may stand for missing values; if so, pass --missing: {suspects}.")


def _test_on_file(
    lesson: Lesson, plan: Plan, source: Source, options: ReadOptions, watcher: Watcher
) -> Training:
    saved = _fit(lesson, lesson.examples, lesson.groups, plan, watcher)
    _, test = read_test(saved, source, plan.test_labels, options, watcher)
    return Training(
        **vars(assess(saved, lesson.description, test, watcher)),
        train=lesson.examples,
        split=f"The test rows are those of {source_name(source)}.",
        set_aside=lesson.withheld | saved.model.set_aside_,
        leak=None,
    )


def _test_on_held_out_rows(lesson: Lesson, plan: Plan, watcher: Watcher) -> Training:
    everything, groups = lesson.examples, lesson.groups
    twins, plan = _twins(everything, plan, watcher)
    train_rows, test_rows, how = _split(lesson, twins, plan)
    seen, test = (
        Examples(take(everything.X, rows), everything.y[rows], everything.positions[rows])
        for rows in (train_rows, test_rows)
    )
    saved = _fit(lesson, seen, None if groups is None else groups[train_rows], plan, watcher)
    test_groups = (twins if groups is None else groups)[test_rows]
    evaluation = assess(saved, lesson.description, test, watcher, test_groups)
    watcher.progress("Checking for leaks")
    leak = measure_leak(saved, everything, twins, (train_rows, test_rows), plan.seed)
    return Training(
        **vars(evaluation),
        train=seen,
        split=f"Held out {count(len(test_rows), 'row')} of {len(everything.y):,} {how}.",
        set_aside=lesson.withheld | saved.model.set_aside_,
        leak=leak,
    )


def _twins(examples: Examples, plan: Plan, watcher: Watcher) -> tuple[IntArray, Plan]:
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
    watcher.note(
        f"The columns allow so few different rows ({distinct:,} here) that new rows will repeat "
        "them too, so identical rows may cross a split; --duplicates together overrides that."
    )
    return apart, replace(plan, settings={**plan.settings, "duplicates": "natural"})


def _split(lesson: Lesson, twins: IntArray, plan: Plan) -> tuple[IntArray, IntArray, str]:
    """Return the training rows, the test rows, and how they were chosen."""
    y, groups = lesson.examples.y, lesson.groups
    if twins.max() + 1 < FEWEST_ROWS:
        raise ValueError(
            f"training needs at least {FEWEST_ROWS} different rows but there are {twins.max() + 1}"
        )
    if plan.settings.get("cv") == "time":
        return _split_by_time(twins, groups, plan.test_size)
    train_rows, test_rows = holdout(
        twins[:, None],
        y,
        stratify=not lesson.regression,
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
    lesson: Lesson, examples: Examples, groups: IntArray | None, plan: Plan, watcher: Watcher
) -> Saved:
    estimator = KNeighborsRegressorCV if lesson.regression else KNeighborsClassifierCV
    if lesson.regression and "class_weight" in plan.settings:
        raise ValueError("--balanced weighs classes, but this is a regression")
    watcher.progress("Tuning")
    model = estimator(**plan.settings, random_state=plan.seed)
    model.fit(examples.X, examples.y, groups=groups, progress=partial(watcher.progress, "Tuning"))
    return Saved(model, lesson.origin)
