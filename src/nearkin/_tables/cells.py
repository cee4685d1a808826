"""The cells of a table that has free text, which a matrix of numbers cannot hold alone."""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np

from nearkin._types import Array, FloatArray


@dataclass(frozen=True, eq=False)
class TextCells:
    """Cells that are indexed like a matrix, and whose rows keep their texts."""

    #: The usual cells, in which a hash stands for each text, so that equal rows have equal cells.
    numbers: FloatArray
    #: The strings of each text column, by its position. None is missing.
    texts: dict[int, Array]
    #: The terms of the texts that have been split so far. All slices of a table share this.
    split: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    @property
    def size(self) -> int:
        return self.numbers.size

    def __len__(self) -> int:
        return len(self.numbers)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numbers, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return self._with_columns(*index)
        texts = {column: strings[index] for column, strings in self.texts.items()}
        return TextCells(self.numbers[index], texts, self.split)

    def _with_columns(self, rows: Any, columns: Any) -> Any:
        """Return plain numbers, unless a list of columns includes text."""
        numbers = self.numbers[rows, columns]
        kept = np.arange(self.shape[1])[columns]
        pairs = enumerate(kept.tolist()) if kept.ndim else ()
        texts = {at: self.texts[column][rows] for at, column in pairs if column in self.texts}
        return TextCells(numbers, texts, self.split) if texts else numbers

    def __reduce__(self) -> tuple[Any, ...]:
        return TextCells, (self.numbers, self.texts)


def text_hashes(strings: Array) -> FloatArray:
    """Return a whole number for each string that float64 holds exactly, and NaN for None."""

    def hashed(text: str) -> int:
        return int.from_bytes(blake2b(text.encode(), digest_size=7).digest()) >> 3

    return np.array([np.nan if text is None else hashed(text) for text in strings], np.float64)
