"""The columns that may show how rows are related, whether or not a model learns from them."""

import re
from typing import NamedTuple

import numpy as np

from nearkin._types import Array, FloatArray, IntArray


class Clue(NamedTuple):
    """A column as numbers, with NaN for missing. Categories are numbered, and dates are seconds."""

    name: str
    #: As a `Column`'s.
    kind: str
    values: FloatArray
    #: Whether the user said that it names the rows.
    declared_id: bool = False

    @property
    def words(self) -> list[str]:
        """The words of the name: PatientID, patient_id and "Patient id" have the same two."""
        return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.name)]

    def n_distinct(self) -> int:
        return len(np.unique(self.values[~np.isnan(self.values)]))

    def groups(self) -> IntArray:
        """Number the values in order. Each missing one is a group of its own."""
        return np.unique(self.values, return_inverse=True, equal_nan=False)[1]


def unexplained_share(targets: Array, classify: bool) -> float:
    """Return the share of a target's variation that remains between rows that are next in line.

    With the rows sorted by a column, that is what the column cannot explain: 0 if it gives the
    target, and about 1 if it says nothing. This is the idea of Chatterjee's correlation.
    """
    if classify:
        by_chance = 1 - np.square(np.bincount(targets) / len(targets)).sum()
        return float(np.mean(targets[1:] != targets[:-1]) / by_chance) if by_chance else 1.0
    by_chance = 2 * targets.var()
    return float(np.mean(np.diff(targets) ** 2) / by_chance) if by_chance else 1.0
