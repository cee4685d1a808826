"""The table of training rows: the one owner of a row's number, ID, cells, target and weight."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nearkin._model.table import cells as cell_tables
from nearkin._model.table.growing import appended
from nearkin._model.table.ids import Ids
from nearkin._model.table.key_index import KeyIndex
from nearkin._model.table.targets import Classes, Targets
from nearkin._search.store.tombstones import NO_TOMBSTONES, Tombstones
from nearkin._types import Array, FloatArray, IntArray, Matrix

#: A table is worth copying once this share of its slots is of removed rows. A larger share copies
#: less often, and holds more memory.
_MOST_REMOVED = 0.25
#: Whether any row still has a value is asked of samples of these sizes, and only then of all rows.
_SAMPLE_SIZES = (256, 16_384)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """An immutable table that changes in time that follows the rows added or removed.

    Every column has an entry for each *slot*. New rows take new slots, and a removed row keeps its
    own, marked, until the table is `compacted`. A row's *position* is its place among the rows that
    remain: it is what users see. A column is None if the model has no such thing.
    """

    n_slots: int
    #: A plain model leaves its cells to its searcher.
    cells: Matrix | None = None
    targets: Targets | None = None
    weights: FloatArray | None = None
    ids: Ids | None = None
    #: The numbers by which the commands call the rows. Without them, they use positions.
    numbers: IntArray | None = None
    #: The number of the next row to be added. None is ever given twice.
    next_number: int = 0
    #: A number that identical rows share, where those vote once between them and there are any.
    duplicates: IntArray | None = None
    removed: Tombstones = NO_TOMBSTONES
    #: The indexes that `_find` has built, by column. Each may lack the latest slots.
    indexes: dict[str, KeyIndex] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.n_slots - self.removed.n_removed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"indexes": {}}  # Strings hash differently in another process.

    @property
    def is_hollow(self) -> bool:
        return self.removed.n_removed > _MOST_REMOVED * self.n_slots

    def slots(self, positions: IntArray | None = None) -> Any:
        """Return an index of the slots at some positions, by default all. -1 stays -1."""
        if positions is None:
            return self.removed.live(self.n_slots) if self.removed.n_removed else slice(None)
        return self.removed.rows_at(positions)

    def positions(self, slots: IntArray) -> IntArray:
        """Return the positions of the rows in some slots. -1 stays -1."""
        return self.removed.ranks_of(slots)

    def weights_at(self, slots: Any) -> FloatArray | None:
        return None if self.weights is None else self.weights[slots]

    def numbers_at(self, positions: IntArray) -> IntArray:
        return positions if self.numbers is None else self.numbers[self.slots(positions)]

    def numbered(self, numbers: IntArray | None = None) -> Self:
        """Return rows that keep their numbers through any change: these, or else their own."""
        if numbers is None and self.numbers is not None:
            return self
        assert not self.removed.n_removed
        numbers = np.arange(self.n_slots) if numbers is None else numbers
        return self._with(numbers=numbers, next_number=int(numbers.max()) + 1)

    def extended(self, more: "Rows") -> Self:
        """Return the table that has the rows of a fresh one after its own."""
        n_slots = self.n_slots + more.n_slots
        new: dict[str, Any] = {"n_slots": n_slots, "removed": self.removed.covering(n_slots)}
        if self.cells is not None:
            new["cells"] = cell_tables.extended(self.cells, more.cells)
        if self.targets is not None:
            new["targets"] = _more_targets(self.targets, more.targets)
        if self.weights is not None or more.weights is not None:
            new["weights"] = appended(self._all_weights(), more._all_weights())
        if self.ids is not None:
            new["ids"] = self.ids.extended(more.ids or self.ids.missing(more.n_slots))
        if self.numbers is not None:
            new["next_number"] = self.next_number + more.n_slots
            new["numbers"] = appended(self.numbers, np.arange(self.next_number, new["next_number"]))
        if self.duplicates is not None and more.duplicates is not None:
            new["duplicates"] = appended(self.duplicates, more.duplicates)
        return self._with(**new)

    def without(self, slots: IntArray) -> Self:
        """Return the table that lacks the rows in some slots. A class goes with its last row."""
        rows = self._with(removed=self.removed.adding(slots, self.n_slots))
        if not isinstance(self.targets, Classes):
            return rows
        lost = [rows.absent(codes, codes[slots]) for codes in self.targets.values.T]
        return rows._with(targets=self.targets.without(lost)) if any(map(len, lost)) else rows

    def with_cells(self, cells: Matrix) -> Self:
        """Return the same rows, whose cells are written another way."""
        return replace(self, cells=cells, indexes={})

    def compacted(self) -> Self:
        """Return the table that holds nothing of any removed row."""
        if not self.removed.n_removed:
            return self
        kept = np.flatnonzero(self.slots())
        names = ("cells", "weights", "numbers", "duplicates")
        columns: dict[str, Any] = {name: getattr(self, name) for name in names}
        return type(self)(
            n_slots=len(kept),
            targets=self.targets and self.targets.take(kept),
            ids=self.ids and self.ids.take(kept),
            next_number=self.next_number,
            **{name: column[kept] for name, column in columns.items() if column is not None},
        )

    def absent(self, column: Array, values: Array) -> Array:
        """Return those of some `values` that no remaining row has in a column, sorted."""
        values = np.unique(values)
        for size in (*_SAMPLE_SIZES, self.n_slots):
            step = max(1, self.n_slots // size)
            if step == 1:
                return values[~np.isin(values, column[self.slots()])]
            sample = np.arange(0, self.n_slots, step)
            held = np.sort(column[sample[self.removed.are_live(sample)]])
            values = values[held.searchsorted(values) == held.searchsorted(values, "right")]
            if not len(values):
                break
        return values

    def with_ids(self, ids: Ids) -> tuple[IntArray, IntArray]:
        """Return each pair of a place among `ids` and the slot of a row that has that ID."""
        own = self.ids
        assert own is not None
        places, slots = self._find("ids", lambda run: own.take(run).hashes(), ids.hashes())
        # The first row is compared too, so that IDs of the wrong sort never pass for new ones.
        held, given = own.take(np.append(slots, 0)).numbered_with(ids)
        is_equal = held[:-1] == given[places]
        return places[is_equal], slots[is_equal]

    def with_cells_like(self, cells: Matrix) -> IntArray:
        """Return the slots of all rows that equal one of `cells`, and perhaps of a few others."""
        own: Matrix = self.cells
        hashes = np.sort(cell_tables.hashes(cells))
        hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
        return self._find("cells", lambda run: cell_tables.hashes(own[run]), hashes)[1]

    def members(self, duplicates: IntArray) -> tuple[IntArray, IntArray]:
        """Return each pair of a place among some `duplicates` and a slot that has that number."""
        own = self.duplicates
        assert own is not None
        keys = duplicates.astype(np.uint64)
        return self._find("duplicates", lambda run: own[run].astype(np.uint64), keys)

    def _find(
        self, column: str, keys_of: Callable[[slice], Array], keys: Array
    ) -> tuple[IntArray, IntArray]:
        """Return the matches of `keys` among the remaining rows, as `KeyIndex.find` does."""
        index = self.indexes.get(column, KeyIndex())
        if index.n_rows < self.n_slots:
            index = self.indexes[column] = index.extended(keys_of(slice(index.n_rows, None)))
        places, slots = index.find(keys)
        remain = self.removed.are_live(slots)
        return places[remain], slots[remain]

    def _all_weights(self) -> FloatArray:
        return np.ones(self.n_slots) if self.weights is None else self.weights

    def _with(self, **changes: Any) -> Self:
        return replace(self, indexes=dict(self.indexes), **changes)


def _more_targets(old: Any, more: Any) -> Targets:
    n_given, n_held = (targets.values.shape[1] for targets in (more, old))
    if n_given != n_held:
        raise ValueError(f"y has {n_given} outputs, but earlier rows had {n_held}.")
    if isinstance(old, Classes):
        old, more = old.numbered_with(more)
    return replace(old, values=appended(old.values, more.values))
