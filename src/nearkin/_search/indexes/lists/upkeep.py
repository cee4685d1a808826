"""Keep a store's lists in step with its rows."""

import numpy as np

from nearkin._search.indexes.lists.trained import Goal, TrainedLists
from nearkin._search.store import arrays
from nearkin._search.store.parts import Part, Segment
from nearkin._search.store.store import Store
from nearkin._types import Array, IntArray, Matrix

#: Added rows are searched exactly, since they may be unlike those that recall was measured on. All
#: is trained again once this share of the rows has come or gone: a larger one trains less often,
#: and searches more slowly meanwhile.
_MOST_CHANGED = 1 / 8


def with_lists(rows: Matrix, goal: Goal, state: dict[str, Array] | None = None) -> Store:
    """Return a store of these rows, with lists that are trained now or else restored from a state.

    Rows past those that the state's lists hold get a part of their own.
    """
    n_listed = np.size((state or {}).get("homes", ())) or rows.shape[0]
    is_divided = n_listed < rows.shape[0]
    parts = [Part(Segment(rows[:n_listed] if is_divided else rows))]
    lists = TrainedLists(parts[0].segment, goal)
    if state is None:
        lists.train()
    else:
        lists.restore(state)
    if not is_divided:
        return Store(parts, lists)
    return Store([*parts, Part(Segment(rows[n_listed:]), n_listed)], lists, rows)


def _live_rows(store: Store) -> Matrix:
    return arrays.concatenate([part.values() for part in store.parts])


def carried(before: Store, after: Store, removed: IntArray) -> Store:
    """Give a changed store the lists of the one that it was made from, or new ones if it is due."""
    lists = before.lists
    assert lists is not None
    old_head, head = before.parts[0], after.parts[0]
    n_changed = abs(lists.n_trained - len(head)) + len(after) - len(head)
    is_due = n_changed > _MOST_CHANGED * lists.n_trained and not head.segment.is_mapped
    if head.segment is not lists.segment or is_due:
        return with_lists(_live_rows(after), lists.goal)
    gone = old_head.removed.rows_at(removed[removed < len(old_head)])
    if len(gone):
        lists = lists.recentred(head.removed.live(len(head.segment)), gone)
    return Store(after.parts, lists)


def compacted(store: Store) -> Store:
    """Return the same rows in one matrix, with lists that hold nothing of any removed row."""
    assert store.lists is not None
    state = store.lists.state()
    head = store.parts[0]
    if "homes" in state and head.removed.n_removed:
        state["homes"] = state["homes"][head.removed.live(len(head.segment))]
    return with_lists(_live_rows(store), store.lists.goal, state)


def rearranged(state: dict[str, Array], rows: IntArray) -> dict[str, Array] | None:
    """Return the state for some rows in another order; None if they need new lists.

    Rows keep their lists, up to the first that has none.
    """
    if "homes" not in state:
        return state
    n_listed = np.append(rows >= len(state["homes"]), True).argmax()
    if n_listed < (1 - _MOST_CHANGED) * len(rows):
        return None
    return state | {"homes": state["homes"][rows[:n_listed]]}
