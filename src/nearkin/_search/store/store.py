"""All of a searcher's rows, in parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from nearkin._search.store import arrays
from nearkin._search.store.parts import Part, Segment, joined
from nearkin._types import IntArray, Matrix

if TYPE_CHECKING:
    from nearkin._search.indexes.lists.trained import TrainedLists

#: A segment joins the next unless it has this many times its rows. A larger factor leaves fewer
#: segments to search, and copies each row more often.
_SIZE_RATIO = 2
#: So does a segment of fewer numbers than this, which is sooner copied than searched apart.
_SMALL_VALUES = 2**13


@dataclass(frozen=True, eq=False)
class Store:
    """A change gives a new store, which shares the segments that it leaves alone."""

    parts: Sequence[Part]
    #: What approximate search has learned of the first part. It is saved with the rows.
    lists: "TrainedLists | None" = None
    #: All the rows, if the parts are consecutive pieces of one matrix.
    divided: Matrix | None = None

    @classmethod
    def of(cls, rows: Matrix) -> Self:
        return cls([Part(Segment(rows))])

    def __len__(self) -> int:
        last = self.parts[-1]
        return last.first + len(last)

    @cached_property
    def whole(self) -> Part | None:
        """The only part, if there is just one and it has lost no row."""
        first = self.parts[0]
        return None if len(self.parts) > 1 or first.removed.n_removed else first

    @property
    def matrix(self) -> Matrix | None:
        """All the rows, if they lie in one matrix that has no others."""
        whole = self.whole
        return self.divided if whole is None else whole.segment.values

    def take(self, numbers: IntArray) -> Matrix:
        """Return some rows, without copying the others."""
        whole = self.whole
        if whole is not None:
            return whole.segment.values[numbers]
        homes = np.searchsorted([part.first for part in self.parts], numbers, "right") - 1
        pieces = [
            part.take(numbers[homes == at] - part.first) for at, part in enumerate(self.parts)
        ]
        return arrays.concatenate(pieces)[homes.argsort(kind="stable").argsort()]

    def extended(self, rows: Matrix) -> "Store":
        """Add rows as a new part. As in a binary counter, each is copied only log(rows) times."""
        rows = arrays.stored_like(self.parts[-1].segment.values, rows)
        parts = list(self.parts)
        joining = [Part(Segment(rows), len(self))]
        while parts and (
            len(parts[-1]) < _SIZE_RATIO * sum(map(len, joining))
            or parts[-1].segment.values.size < _SMALL_VALUES
        ):
            joining.insert(0, parts.pop())
        return Store([*parts, joined(joining)])

    def without(self, numbers: IntArray) -> "Store":
        """Remove the rows with these sorted numbers. Later rows move up."""
        parts = []
        first = 0
        for part in self.parts:
            start, stop = np.searchsorted(numbers, (part.first, part.first + len(part)))
            if stop - start < len(part):
                part = part.without(numbers[start:stop] - part.first) if start < stop else part
                parts.append(part if part.first == first else replace(part, first=first))
                first += len(part)
        return Store(parts)

    def joined_from(self, place: int) -> Self:
        """Return the same rows, with the parts from this place on made one."""
        return replace(self, parts=[*self.parts[:place], joined(self.parts[place:])])
