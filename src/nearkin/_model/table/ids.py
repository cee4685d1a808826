"""The IDs that name rows."""

from collections.abc import Iterator, Set, ValuesView
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin._model.table import exact
from nearkin._model.table.growing import appended
from nearkin._types import Array, BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class Ids:
    """An ID for each row. In Python each is given once.

    Those from the ``--id`` columns of a file are text, may have several parts, and may repeat or
    be missing, since the column may name a subject and not a row.
    """

    #: (row, part): 64-bit integers, or Python's own numbers and strings with None for missing.
    values: Array
    #: The name of each part's column.
    names: list[str]

    @classmethod
    def of(cls, given: Any, n_parts: int = 1) -> Self:
        """Check some IDs that a user gave, and copy them."""
        given = list(given) if isinstance(given, Set | Iterator | ValuesView) else given
        values = np.atleast_1d(exact.exact_values(given, "ids"))
        if values.shape[1:] != (n_parts,) and not (values.ndim == 1 and n_parts == 1):
            each = "one number or string" if n_parts == 1 else f"{n_parts} parts"
            raise ValueError(f"ids must hold {each} for each row; got shape {values.shape}.")
        name = getattr(given, "name", None)
        names = [name if isinstance(name, str) and name else "id"]
        return cls(_plain(values.ravel()).reshape(-1, n_parts), names)

    @classmethod
    def of_table(cls, table: Any) -> Self:
        """Take the columns of an Arrow table as the parts of IDs that are text."""
        parts = [np.asarray(column.cast("large_string"), object) for column in table.columns]
        return cls(np.column_stack(parts), table.column_names)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def are_missing(self) -> BoolArray:
        return np.equal(self.values, np.array(None)).all(axis=1)

    @property
    def are_text(self) -> bool:
        present = (value for value in self.values.flat if value is not None)
        return isinstance(next(present, ""), str)

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, values=self.values[rows])

    def shown(self, rows: IntArray | slice) -> Array:
        """Return the IDs of some rows, with a last axis only if they have several parts."""
        values = self.values[rows]
        return values[..., 0] if len(self.names) == 1 else values

    def missing(self, n_rows: int) -> Self:
        """Return IDs like these for rows that have none."""
        return replace(self, values=np.full((n_rows, len(self.names)), None))

    def extended(self, more: Self) -> Self:
        dtype = exact.common_type(self.values, more.values)
        values = self.values.astype(dtype, copy=False)
        return replace(self, values=appended(values, more.values.astype(dtype)))

    def hashes(self) -> Array:
        """Return a number for each ID, the same for equal ones within this process."""
        if self.values.dtype.kind != "O":
            return self.values[:, 0].astype(np.uint64)
        is_single = self.values.shape[1] == 1
        ids = self.values[:, 0].tolist() if is_single else map(tuple, self.values.tolist())
        hashes = ((each if type(each) is int else hash(each)) % 2**64 for each in ids)
        return np.fromiter(hashes, np.uint64, len(self))

    def numbered_with(self, other: Self) -> list[IntArray]:
        """Give equal IDs, here and in `other`, equal numbers."""
        what = "The model's IDs and the given ones"
        columns = zip(self.values.T, other.values.T, strict=True)
        parts = [np.concatenate(exact.numbered_together(*pair, what)) for pair in columns]
        numbers = parts[0]
        for part in parts[1:]:
            numbers = np.unique(numbers * len(part) + part, return_inverse=True)[1]
        return np.split(numbers, [len(self)])

    def first_repeat(self) -> int | None:
        """Return the first row whose ID an earlier row has too."""
        rows = np.flatnonzero(~self.are_missing) if self.values.dtype.kind == "O" else slice(None)
        hashes = np.sort(self.hashes()[rows])
        if (hashes[1:] != hashes[:-1]).all():
            return None
        rows = np.arange(len(self))[rows]
        numbers = self.take(rows).numbered_with(self.take(rows[:0]))[0]
        repeats = np.delete(rows, np.unique(numbers, return_index=True)[1])
        return int(repeats[0]) if len(repeats) else None

    def spelled(self, row: int) -> str:
        """Return one ID for a message."""
        return ", ".join(map(repr, self.values[row].tolist()))


def _plain(values: Array) -> Array:
    if values.dtype.kind in "iu":
        return values.astype(np.uint64 if values.dtype == np.uint64 else np.int64)
    items = values.tolist() if values.dtype.kind in "fUOT" else list(values[:1])
    if set(map(type, items)) == {str}:
        return np.array(items, object)
    items = list(map(exact.plain_value, items))
    present = [item for item in items if item is not None]
    odd = [item for item in present if type(item) not in (str, int, float)]
    if odd:
        raise ValueError(f"ids must be numbers or strings; got {odd[0]!r}.")
    if len(set(map(exact.sort_of, present))) > 1:
        raise ValueError("ids must be all text or all numbers.")
    exact.refuse_rounded(np.array([item for item in present if type(item) is float]), "ids")
    return exact.narrowed(items)
