"""Decide which rows of a file a model lacks, and which of its own must make way for them."""

from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._model import Classes, Ids, Model, Rows
from nearkin._model.table import cells as cell_tables
from nearkin._tables import number_duplicates
from nearkin._types import Array, BoolArray, IntArray, Matrix
from nearkin._workflow.output.wording import count

#: What to do with a row whose ID the model has.
type IfKnown = Literal["refuse", "replace", "append"]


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
    if model.rows.ids is not None and new.ids is not None:
        own_ids = model.rows.ids.take(model.rows.slots())
        return _by_id(own_ids, new.ids, held, given, removing, if_known)
    if if_known == "replace":
        raise ValueError(
            "--replace finds rows by their IDs, and this model has none; train it with --id, or "
            "name the old rows with --remove"
        )
    # The whole file goes last, in order, so that a second run can recognise it.
    if if_known != "append" and _is_retry(given, held):
        return Reconciled(given[:0], _unpaired(given, held, removing)[1])
    return Reconciled(np.arange(len(given)), np.flatnonzero(removing))


def _by_id(
    own_ids: Ids,
    new_ids: Ids,
    own_contents: IntArray,
    new_contents: IntArray,
    removing: BoolArray,
    if_known: IfKnown,
) -> Reconciled:
    """Two rows are the same if both their IDs and their contents are."""
    own_numbers, new_numbers = own_ids.numbered_with(new_ids)
    both = np.column_stack([np.r_[own_numbers, new_numbers], np.r_[own_contents, new_contents]])
    own_keys, new_keys = np.split(number_duplicates(both), [len(own_ids)])
    if if_known == "append":
        return Reconciled(*_unpaired(new_keys, own_keys, removing))

    offered = np.arange(len(new_ids))
    if own_ids.first_repeat() is None:  # The IDs name rows, and not subjects.
        offered = _once_each(new_ids, new_keys, if_known)
    is_compared = removing | np.isin(own_numbers, new_numbers)
    lacking, unmatched = _unpaired(new_keys[offered], own_keys, is_compared)
    coming = offered[lacking]
    removed = unmatched[removing[unmatched]]

    # These rows would stay beside a different new row that has their ID.
    is_rival = np.isin(own_numbers, new_numbers[coming]) & ~own_ids.are_missing
    is_rival[removed] = False
    if if_known == "replace":
        replaced = unmatched[is_rival[unmatched]]
        return Reconciled(coming, np.union1d(removed, replaced), len(replaced))
    clashes = coming[np.isin(new_numbers[coming], own_numbers[is_rival])]
    if len(clashes):
        raise ValueError(
            f"the model already has the IDs of {count(len(clashes), 'row')} with other values, "
            f"such as {_named(new_ids, clashes[0])}; pass --replace to correct them, or --append "
            "to keep both"
        )
    return Reconciled(coming, removed)


def _contents(model: Model, cells: Matrix, new: Rows) -> list[IntArray]:
    """Number the model's rows and the file's alike where their cells and targets are the same.

    A row of the model that is like none of the file's may get -1.
    """
    own_cells = model.cells
    if isinstance(cells, np.ndarray) and own_cells.dtype in (np.float16, np.float32):
        cells = cells.astype(own_cells.dtype)  # The model holds no more digits than these.
    hashes = cell_tables.hashes(own_cells), cell_tables.hashes(cells)
    alike = np.flatnonzero(np.isin(*hashes, kind="sort"))  # NumPy 1's table overflows on uint64.
    some = own_cells[alike] if sp.issparse(own_cells) else np.asarray(own_cells)[alike]
    both = cell_tables.extended(some, cells if sp.issparse(cells) else np.asarray(cells))
    own_targets = model.rows.targets
    targets = new.targets
    assert own_targets is not None and targets is not None
    own_targets = own_targets.take(model.rows.slots(alike))
    if isinstance(own_targets, Classes) and isinstance(targets, Classes):
        own_targets, targets = own_targets.numbered_with(targets)
    answers = np.concatenate([own_targets.values, targets.values])
    if answers.dtype.kind == "f" and _are_single(model.y()):
        answers = answers.astype(np.float32)
    keys = number_duplicates(np.column_stack([number_duplicates(both), answers]))
    held = np.full(model.n_rows, -1)
    held[alike] = keys[: len(alike)]
    return [held, keys[len(alike) :]]


def _are_single(targets: Array) -> bool:
    """Whether targets were given as float32, as those with a fraction show. Whole ones cannot."""
    with np.errstate(over="ignore"):
        is_short = (targets.astype(np.float32) == targets).all()
    return bool(is_short and (targets * 2**8 % 1).any())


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
    whole = held.tobytes()
    run = given.tobytes()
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
