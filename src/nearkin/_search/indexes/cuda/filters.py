"""A ``RowFilter`` on the GPU."""

from typing import NamedTuple, Self

import numpy as np
import torch

from nearkin._kernels.collectors import row_filter
from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search.indexes.cuda.memory import beside
from nearkin._search.results import ranges
from nearkin._search.store.tombstones import BLOCK
from nearkin._types import IntArray

#: A row's number takes this many bits, so that a query's can stand above it in one integer.
_NUMBER_BITS = 32


class SlotFilter(NamedTuple):
    """What a filter says of each slot, whichever query asks."""

    is_allowed: torch.Tensor
    #: The number by which the filter knows the slot's row. None if no condition needs it.
    numbers: torch.Tensor | None = None
    keys: torch.Tensor | None = None

    @classmethod
    def of(cls, where: RowFilter, slot_rows: torch.Tensor, n_rows: int) -> Self:
        is_allowed = slot_rows >= 0
        if not where.is_active:
            return cls(is_allowed)
        rows = slot_rows.clamp(min=0)
        ranks = rows
        if where.tombstones.shape[1]:
            words = beside(rows, where.tombstones[row_filter.REMOVED_BITS])
            bits = words[:, None] >> torch.arange(BLOCK, device=rows.device) & 1
            is_live = bits.ravel()[:n_rows] == 0
            is_allowed &= is_live[rows]
            ranks = (is_live.cumsum(0) - 1).clamp(min=0)[rows]
        mine = slice(where.first, where.first + n_rows)
        if len(where.allowed):
            is_allowed &= beside(rows, where.allowed[mine]).bool()[ranks]
        keys = beside(rows, where.groups[mine]).int()[ranks] if len(where.groups) else None
        return cls(is_allowed, where.first + ranks, keys)


class BatchFilter(NamedTuple):
    """What a filter says of each pair of a slot and a query of one batch."""

    slots: SlotFilter
    query_keys: torch.Tensor | None = None
    same_key: bool = False
    #: The pairs that are barred one by one, as sorted integers; and the most that a query has.
    excluded: torch.Tensor | None = None
    most_excluded: int = 0

    @classmethod
    def of(cls, slots: SlotFilter, where: RowFilter) -> Self:
        if not len(where.conditions):
            return cls(slots)
        keys, starts, stops = where.conditions.T
        query_keys = None if slots.keys is None else beside(slots.keys, keys.astype(np.int32))
        counts = stops - starts
        if not counts.any():
            return cls(slots, query_keys, where.same_group)
        queries = np.repeat(np.arange(len(counts)), counts)
        pairs = _as_one(queries, where.excluded[ranges(starts, counts)])
        excluded = beside(slots.is_allowed, pairs)
        return cls(slots, query_keys, where.same_group, excluded, int(counts.max()))

    def admits(self, queries: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
        is_admitted = self.slots.is_allowed[slots]
        if self.slots.keys is not None and self.query_keys is not None:
            is_admitted &= (self.slots.keys[slots] == self.query_keys[queries]) == self.same_key
        if self.slots.numbers is not None and self.excluded is not None:
            pairs = _as_one(queries, self.slots.numbers[slots])
            places = torch.searchsorted(self.excluded, pairs).clamp(max=len(self.excluded) - 1)
            is_admitted &= self.excluded[places] != pairs
        return is_admitted


def _as_one[Integers: (IntArray, torch.Tensor)](queries: Integers, numbers: Integers) -> Integers:
    return (queries << _NUMBER_BITS) + numbers
