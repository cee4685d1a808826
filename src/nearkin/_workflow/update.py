"""``nearkin update``: add rows to a model file and remove others, keeping its settings."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from nearkin import _persist
from nearkin._io.records import ReadOptions
from nearkin._model import Model
from nearkin._types import BoolArray
from nearkin._workflow.loading.matching import matching_rows
from nearkin._workflow.loading.models import model_in, reader_of
from nearkin._workflow.loading.reconcile import IfKnown, reconcile
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.showing import show


@dataclass(frozen=True)
class Change:
    """What to do to a model."""

    add: Source | None = None
    labels: Source | None = None
    #: Conditions COL=VALUE.
    remove: Sequence[str] = ()
    if_known: IfKnown = "refuse"
    new_classes: bool = False


@dataclass(frozen=True)
class Update:
    """What was done to a model, or in a dry run would be."""

    model: Model
    n_removed: int
    n_added: int = 0
    #: Of those removed, how many made way for a new row with their ID.
    n_replaced: int = 0
    #: The new rows that the model had already.
    n_skipped: int = 0
    #: How the new rows scored before the model had them, and any reasons to train again.
    sentences: list[str] = field(default_factory=list)

    @property
    def is_changed(self) -> bool:
        return bool(self.n_removed or self.n_added)


def update(
    path: Source,
    change: Change,
    output: Source | None = None,
    *,
    dry_run: bool = False,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
) -> Update:
    """Change the model in a file. It replaces that file, or is written to `output`."""
    progress = progress or Progress()
    progress.update("Loading the model")
    with nullcontext() if dry_run else _persist.locked(output or path):
        version = _version_of(path)
        content = _persist.read(path)
        model = model_in(content, path, to_predict=change.add is not None)
        done = _changed(model, change, options or ReadOptions(), progress)
        if dry_run or not (done.is_changed or output):
            return done
        progress.update("Saving")
        if not output and _version_of(path) != version:  # Other programs do not take the lock.
            raise ValueError(f"{path} was changed by another program meanwhile; run this again")
        _persist.write(output or path, content._replace(state={"model": done.model}))
    return done


def _version_of(path: Source) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns


def _changed(model: Model, change: Change, options: ReadOptions, progress: Progress) -> Update:
    model = model.with_rows(model.rows.numbered())
    removing = np.zeros(model.n_rows, bool)
    if change.remove:
        known = show(model, np.arange(model.n_rows))
        removing = matching_rows(known, change.remove, reader_of(model), loosely=False)
    if change.add is not None:
        return _with_file(model, removing, change, options, progress)
    return Update(model.without(np.flatnonzero(removing)), int(removing.sum()))


def _with_file(
    model: Model, removing: BoolArray, change: Change, options: ReadOptions, progress: Progress
) -> Update:
    # These need scikit-learn, which a removal should not wait for.
    from nearkin._workflow.loading.new_rows import as_rows, cells_for, read_new_rows
    from nearkin._workflow.scoring.drift import judge

    assert change.add is not None
    new = read_new_rows(model, change.add, change.labels, options, progress, change.new_classes)
    cells = cells_for(model, new)
    coming, leaving, n_replaced = reconcile(
        model, cells, as_rows(model, new), removing, change.if_known
    )
    n_skipped = len(new.y) - len(coming)
    if len(coming) and model.rows.weights is not None:
        progress.note("The model's rows have sample weights. Each new row gets a weight of 1.")
    sentences = []
    if len(coming):
        new = new.take(coming)
        # A corrected row is scored without its old self.
        if model.n_rows - len(leaving) >= model.vote.k:
            rest = model.without(leaving)
            sentences = judge(rest, new, progress) if rest.n_searchable >= rest.vote.k else []
        progress.update("Adding the rows")
        model = model.extended(new.X, as_rows(model, new))
    model = model.without(leaving)
    return Update(model, len(leaving), len(coming), n_replaced, n_skipped, sentences)
