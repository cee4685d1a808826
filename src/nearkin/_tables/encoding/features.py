"""Turn cells into complete, scaled numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._tables.columns import Column
from nearkin._tables.encoding.categories import Lookup, fit_lookup, look_up
from nearkin._tables.encoding.scaling import Scaler, fit_scaler, sparse_slopes
from nearkin._tables.encoding.text import WORDING_WIDTH, TextModel
from nearkin._types import Array, FloatArray, IntArray, Matrix, PicklesFields

DAY = 86_400.0
#: A day, a week and a year, in seconds. Dates get a place on each circle that they go round twice.
CYCLES = (DAY, 7 * DAY, 365.2425 * DAY)
# Cells converted at a time: memory against the cost of a call.
BLOCK_CELLS = 1 << 20
# Rows from which the medians come, when training has missing values and when it has none:
# steadiness against time.
MEDIAN_ROWS, SPARE_MEDIAN_ROWS = 20_000, 200


@dataclass(frozen=True)
class Features(PicklesFields):
    """Scaled numbers, then flags for missing numbers, then date cycles, then categories.

    Last come the scores of each column of text, and then the wording of each.
    """

    #: The columns that hold numbers or dates, and the value that replaces a missing one.
    numbers: IntArray
    medians: FloatArray
    #: None leaves the numbers as they are.
    scaler: Scaler | None
    #: The columns that had missing values in training.
    incomplete: IntArray
    cycles: list[tuple[int, float]]
    lookups: list[Lookup]
    texts: list[TextModel] = field(default_factory=list)

    @property
    def sources(self) -> IntArray:
        """The column that each feature comes from."""
        cycles = [[column] * 2 for column, _ in self.cycles]
        lookups = [[column] * table.shape[1] for column, table in self.lookups]
        scores = [[text.tf_idf.column] * text.slopes.shape[1] for text in self.texts]
        wording = [[text.tf_idf.column] * WORDING_WIDTH for text in self.texts]
        parts: list[Any] = [self.numbers, self.incomplete, *cycles, *lookups, *scores, *wording]
        return np.concatenate(parts).astype(np.intp)

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return len(self.sources)

    def apply(self, cells: Matrix) -> Matrix:
        """Return the features. Cells that need no work are returned as they are."""
        if len(self.numbers) > len(self.medians):  # Fitted on a sparse matrix.
            if self.scaler is None:
                return cells
            return sp.csr_array(cells) @ sp.diags_array(self.scaler.slope)
        if sp.issparse(cells):
            cells = cells.toarray()
        idle = self.scaler is None and self.width == len(self.numbers) == cells.shape[1]
        if idle and not _has_missing(cells):
            return cells
        return in_blocks(self._apply_block, cells, self.width)

    def _apply_block(self, cells: Matrix) -> FloatArray:
        numbers = _filled(cells[:, self.numbers], self.medians)
        parts = [numbers if self.scaler is None else self.scaler.apply(numbers)]
        if len(self.incomplete):
            parts.append(np.isnan(cells[:, self.incomplete]))
        for column, period in self.cycles:
            angles = cells[:, column] % period * (2 * np.pi / period)
            parts.append(np.nan_to_num(np.column_stack([np.cos(angles), np.sin(angles)])))
        parts += look_up(self.lookups, cells) if self.lookups else []
        texts = [text.apply(cells) for text in self.texts]
        parts += [scores for scores, _ in texts] + [words for _, words in texts]
        return np.concatenate(parts, axis=1)


def fit_features(
    cells: Matrix,
    columns: list[Column],
    scaling: str,
    targets: FloatArray | None = None,
    texts: Sequence[TextModel] = (),
) -> Features:
    """Learn features from training cells.

    `targets`, centred and with a total variance of 1, let the features depend on the target.
    Columns of text give features only through `texts`.
    """
    numbers = np.flatnonzero([column.is_numeric for column in columns])
    if sp.issparse(cells):
        slopes = None if scaling == "none" else sparse_slopes(cells, scaling)
        scaler = None if slopes is None else Scaler(np.zeros(0), slopes, [])
        return Features(numbers, np.zeros(0), scaler, numbers[:0], [], [])

    values = cells if len(numbers) == len(columns) else cells[:, numbers]
    any_missing = _has_missing(values)
    incomplete = numbers[np.isnan(values).any(axis=0)] if any_missing else numbers[:0]
    medians = _medians(values, MEDIAN_ROWS if any_missing else SPARE_MEDIAN_ROWS)
    scaler = None if scaling == "none" else fit_scaler(_filled(values, medians), scaling, targets)
    cycles = [
        (at, period)
        for at, column in enumerate(columns)
        if column.kind == "date"
        for period in _cycles(cells[:, at])
    ]
    lookups = [
        fit_lookup(cells, at, len(column.categories), targets)
        for at, column in enumerate(columns)
        if column.kind == "category"
    ]
    return Features(numbers, medians, scaler, incomplete, cycles, lookups, list(texts))


def in_blocks(convert: Callable[[Array], Array], rows: Array, width: int = 1) -> Array:
    """Convert a few rows at a time, so that only the result is ever held in full.

    `width` is the most numbers that `convert` holds for a row.
    """
    size = max(1, BLOCK_CELLS // max(rows.shape[1], width))
    first = convert(rows[:size])
    if len(rows) <= size:
        return first
    result = np.empty((len(rows), first.shape[1]), first.dtype)
    result[:size] = first
    for start in range(size, len(rows), size):
        result[start : start + size] = convert(rows[start : start + size])
    return result


def _has_missing(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isnan(values.min(initial=0)))


def _filled(values: Array, medians: FloatArray) -> FloatArray:
    values = values.astype(np.float64, copy=False)
    missing = np.isnan(values)
    return np.where(missing, medians, values) if missing.any() else values


def _medians(values: Array, n_rows: int) -> FloatArray:
    """Return the median of a sample of each column; 0 for an empty one."""
    step = 1 + len(values) // n_rows
    ordered = np.sort(values[::step].T.astype(np.float64, order="C"))
    counts = (~np.isnan(ordered)).sum(axis=1)
    at = np.arange(len(ordered))
    medians = ordered[at, (counts - 1) // 2] / 2 + ordered[at, counts // 2] / 2
    for column in np.flatnonzero(counts == 0):  # The sample may have missed the few values.
        medians[column] = np.fmax.reduce(values[:, column])
    return np.nan_to_num(medians)


def _cycles(seconds: FloatArray) -> list[float]:
    """Return the cycles that the dates go round twice, at more than one point of the circle."""
    seconds = seconds[~np.isnan(seconds)]
    return [
        period
        for period in CYCLES
        if len(seconds) and np.ptp(seconds) >= 2 * period and _angular_spread(seconds, period) > 0.1
    ]


def _angular_spread(seconds: FloatArray, period: float) -> float:
    return 1 - abs(np.exp(2j * np.pi * (seconds % period) / period).mean())
