"""Read a training file and tell its columns apart: inputs, answers, names and groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nearkin._io.names import find_columns
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Origin
from nearkin._tables import duplicate_groups
from nearkin._types import Array, IntArray
from nearkin._workflow.describe import describe_data
from nearkin._workflow.loading.inputs import (
    as_array,
    as_table,
    chosen_columns,
    keeping_columns,
    read_answers,
    rows_of,
    take,
    with_stand_ins,
    without_columns,
)
from nearkin._workflow.loading.queries import origin_of
from nearkin._workflow.loading.targets import answered_rows, as_targets, check_classes, infer_task
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Description, Examples, RawRows
from nearkin._workflow.output.wording import listing

#: A target with more whole numbers than this is so seldom classes that no note suggests it.
DOUBTFUL_VALUES = 200


@dataclass(frozen=True)
class Roles:
    """What the user said of a file's columns. Each reference is a name, a position or a range."""

    targets: Sequence[str] = ()
    labels: Source | None = None
    ignore: Sequence[str] = ()
    ids: Sequence[str] = ()
    group: Sequence[str] = ()
    #: The column by which splits go forward. It stays an input, unless it has another role too.
    time: str | None = None
    #: Inputs that are not to be set aside, whatever they look like.
    keep: Sequence[str] = ()
    #: "classification" or "regression", where it is not to be inferred.
    task: str | None = None
    image_shape: tuple[int, ...] | None = None

    @property
    def references(self) -> list[str]:
        """Every column that is not an input to the model."""
        return [*self.targets, *self.ignore, *self.ids, *self.group]


@dataclass(frozen=True)
class TrainingData:
    """All that there is to learn from."""

    examples: Examples
    regression: bool
    groups: IntArray | None
    #: The columns that the user kept from the model, each with the reason.
    withheld: dict[str, str]
    description: Description
    origin: Origin


def prepare(
    name: str, data: Data, roles: Roles, options: ReadOptions, progress: Progress
) -> TrainingData:
    """Split the columns by role, and keep the rows that have an answer."""
    rows = rows_of(data)
    names_columns = roles.references or roles.time or (options.missing and not data.image_shape)
    if names_columns and not _is_table(rows):
        rows = with_stand_ins(as_table(rows), options.missing)
    answers = _answers(rows, data, roles)
    kept = answered_rows(answers, progress)
    y, regression = _targets(answers.take(kept), roles, data, progress)
    X = without_columns(rows, roles.references) if roles.references else rows
    X = keeping_columns(X, roles.keep)
    files = pa.table({"file": data.files}) if data.files else None
    ids = chosen_columns(rows, roles.ids) or files
    groups = chosen_columns(rows, roles.group)
    shown = replace(data, values=rows, image_shape=_image_shape(data, roles, X))
    if regression and roles.targets:
        shown.values = _with_numbers(rows, answers.column_names, kept, y)
    pixels = X.column_names if roles.image_shape and _is_table(X) else []
    if pixels:  # As an array, an image keeps the pixels that never change.
        X = as_array(X)
    complete = len(kept) == len(rows)
    return TrainingData(
        examples=Examples(X if complete else take(X, kept), y, kept, ids and ids.take(kept)),
        regression=regression,
        groups=groups and duplicate_groups(groups.take(kept), all_columns=True),
        withheld=_withheld(rows, roles),
        description=describe_data(name, shown),
        origin=replace(origin_of(shown, options), targets=answers.column_names, pixels=pixels),
    )


def _is_table(rows: RawRows) -> bool:
    return isinstance(rows, pa.Table)


def _answers(rows: RawRows, data: Data, roles: Roles) -> pa.Table:
    answers = chosen_columns(rows, roles.targets) or read_answers(data, roles.labels)
    if answers is None:
        hint = f"; the columns are {listing(rows.column_names, 12)}" if _is_table(rows) else ""
        raise ValueError(f"say what to predict with --target COLUMN or --labels FILE{hint}")
    return answers


def _withheld(rows: RawRows, roles: Roles) -> dict[str, str]:
    flags = {"--ignore": roles.ignore, "--id": roles.ids, "--group": roles.group}
    return {
        name: f"named by {flag}"
        for flag, references in flags.items()
        if references
        for name in find_columns(references, rows.column_names)
    }


def _targets(answers: pa.Table, roles: Roles, data: Data, progress: Progress) -> tuple[Array, bool]:
    """Return the targets, and whether they make a regression."""
    decimal = str(data.guesses.get("decimal", "."))
    from_folders = data.labels is not None and roles.labels is None
    task = roles.task or ("classification" if from_folders else infer_task(answers, decimal))
    y = as_targets(answers, task, decimal)
    if task == "classification":
        check_classes(y, answers.column_names, progress)
    in_doubt = roles.task is None and not from_folders and y.dtype.kind != "U"
    if in_doubt and not (y % 1).any() and 2 < (distinct := len(np.unique(y))) <= DOUBTFUL_VALUES:
        other = "regression" if task == "classification" else "classification"
        progress.note(
            f"The target holds {distinct:,} different whole numbers, taken as a {task}; "
            f"--task {other} overrides that."
        )
    return y, task == "regression"


def _with_numbers(rows: pa.Table, names: list[str], kept: IntArray, y: Array) -> pa.Table:
    """Put the targets, which were read as text, back in the table as numbers."""
    numbers = np.full((len(rows), len(names)), np.nan)
    numbers[kept] = y.reshape(len(kept), -1)
    for name, column in zip(names, as_table(numbers).columns, strict=True):
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def _image_shape(data: Data, roles: Roles, X: RawRows) -> tuple[int, ...] | None:
    if roles.image_shape is None:
        return data.image_shape
    pixels = math.prod(roles.image_shape)
    if pixels != X.shape[1]:
        raise ValueError(f"--image-shape needs {pixels:,} columns but there are {X.shape[1]:,}")
    if _is_table(X) and (others := [c.name for c in X.schema if c.type != pa.float64()]):
        raise ValueError(f"--image-shape needs numbers, unlike {listing(others)}; pass --ignore")
    return roles.image_shape
