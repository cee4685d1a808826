"""Decide which rows of a file a model lacks, and which of its own must make way for them."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from nearkin._model import Classes, Ids, Model, Rows
from nearkin._model import cells as cell_tables
from nearkin._tables import number_duplicates
from nearkin._types import BoolArray, IntArray, Matrix
from nearkin._workflow.wording import count

#: What to do with a row whose ID the model has.
IfKnown: TypeAlias = Literal["refuse", "replace", "append"]


class Reconciled(NamedTuple):
    """A row that the model has just as the file does is in neither list: it stays where it is."""

    #: Places among the file's rows, and positions among the model's.
    coming: IntArray
    leaving: IntArray
    #: How many of those that leave do so for a new row with their ID.
    n_replaced: int = 0


def reconcile(
    model: Model, cells: Matrix, new: Rows, removing: BoolArray, if_known: IfKnown
) -> Reconciled:
    """Compare the file's rows, which are `cells` and `new`, with the model's.

    `removing` marks the rows that the user asked to remove.
    """
    held, given = _contents(model, cells, new)
    if model.rows.ids is None or new.ids is None:
        coming, leaving = _unpaired(given, held, removing)
        rest = np.delete(held, leaving)
        is_retry = if_known != "append" and _is_retry(given, rest)
        return Reconciled(coming[:0] if is_retry else coming, leaving)

    own_ids = model.rows.ids.take(model.rows.slots())
    held_ids, given_ids = own_ids.numbered_with(new.ids)
    keys = number_duplicates(np.column_stack([np.r_[held_ids, given_ids], np.r_[held, given]]))
    held, given = np.split(keys, [len(held)])
    if if_known == "append":
        return Reconciled(*_unpaired(given, held, removing))

    wanted = np.arange(len(given))
    if own_ids.first_repeat() is None:  # The IDs name rows, and not subjects.
        wanted = _once_each(new.ids, given, if_known)
    shares_id = np.isin(held_ids, given_ids)
    coming, unmatched = _unpaired(given[wanted], held, removing | shares_id)
    coming = wanted[coming]
    leaving = unmatched[removing[unmatched]]
    staying = shares_id & ~own_ids.are_missing
    staying[leaving] = False
    if if_known == "replace":
        replaced = unmatched[staying[unmatched]]
        return Reconciled(coming, np.union1d(leaving, replaced), len(replaced))
    clashes = coming[np.isin(given_ids[coming], held_ids[staying])]
    if len(clashes):
        raise ValueError(
            f"the model already has the IDs of {count(len(clashes), 'row')} with other values, "
            f"such as {_named(new.ids, clashes[0])}; pass --replace to correct them, or --append "
            "to keep both"
        )
    return Reconciled(coming, leaving)


def _contents(model: Model, cells: Matrix, new: Rows) -> list[IntArray]:
    """Number the model's rows and the file's alike where their cells and targets are the same.

    A row of the model that is like none of the file's may get -1.
    """
    own_cells = model.cells
    alike = np.flatnonzero(np.isin(cell_tables.hashes(own_cells), cell_tables.hashes(cells)))
    some = own_cells[alike] if sp.issparse(own_cells) else np.asarray(own_cells)[alike]
    both = cell_tables.extended(some, cells if sp.issparse(cells) else np.asarray(cells))
    own_targets, targets = model.rows.targets, new.targets
    assert own_targets is not None and targets is not None
    own_targets = own_targets.take(model.rows.slots(alike))
    if isinstance(own_targets, Classes) and isinstance(targets, Classes):
        own_targets, targets = own_targets.numbered_with(targets)
    answers = np.concatenate([own_targets.values, targets.values])
    keys = number_duplicates(np.column_stack([number_duplicates(both), answers]))
    held = np.full(model.n_rows, -1)
    held[alike] = keys[: len(alike)]
    return [held, keys[len(alike) :]]


def _unpaired(given: IntArray, held: IntArray, among: BoolArray) -> tuple[IntArray, IntArray]:
    """Pair off equal keys, one to one. Return the `given` and those `among` the held left over."""
    candidates = np.flatnonzero(among)
    step = len(given) + len(candidates)
    ours, theirs = (keys * step + _occurrences(keys) for keys in (given, held[candidates]))
    return np.flatnonzero(~np.isin(ours, theirs)), candidates[~np.isin(theirs, ours)]


def _occurrences(keys: IntArray) -> IntArray:
    """Return for each key how often it has come before."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    before = np.empty(len(keys), np.intp)
    before[order] = np.arange(len(keys)) - ordered.searchsorted(ordered)
    return before


def _is_retry(given: IntArray, held: IntArray) -> bool:
    """Whether a model without IDs has taken this very file: its rows stand there, in order.

    Where rows repeat by nature, a short file can do so by chance. So unless they are the model's
    last rows, one of them must be there only once.
    """
    if np.array_equal(held[-len(given) :], given):
        return True
    if not (np.bincount(held[held >= 0], minlength=given.max() + 1)[given] == 1).any():
        return False
    whole, run = held.tobytes(), given.tobytes()
    at = whole.find(run)
    while at > 0 and at % held.itemsize:
        at = whole.find(run, at + 1)
    return at >= 0


def _once_each(ids: Ids, keys: IntArray, if_known: IfKnown) -> IntArray:
    """Return the file's rows without exact repeats, refusing two different ones under one ID."""
    rows = np.flatnonzero((_occurrences(keys) == 0) | ids.are_missing)
    repeat = ids.take(rows).first_repeat()
    if repeat is not None:
        instead = " in place of --replace" * (if_known == "replace")
        raise ValueError(
            f"the new rows have {_named(ids, rows[repeat])} more than once, with different values; "
            f"keep one, or pass --append{instead} to keep both"
        )
    return rows


def _named(ids: Ids, row: int) -> str:
    return f"{','.join(ids.names)}={ids.spelled(row)}"
