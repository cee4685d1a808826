"""Calibrate again for the queries that lack what the model goes by.

A missing number is put at its median, so such a query has close neighbours that agree, and would
get a narrow interval around a wrong answer. So queries are sorted by their *gap*: which of the
heaviest columns they lack, and how much of the rest. Some training rows are given the same gap and
predicted from the others. If the usual calibration fails them, the gap gets one of its own.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._model.calibration import HeldOut, IntervalCalibration, SetCalibration
from nearkin._model.references import Search
from nearkin._model.targets import Classes
from nearkin._sampling import random_rows
from nearkin._tables import number_duplicates
from nearkin._tables.cells import text_hashes
from nearkin._tables.columns import UNSEEN
from nearkin._types import Array, FloatArray, IntArray, Matrix

if TYPE_CHECKING:
    from nearkin._model.tuned import TunedModel

#: What a cell is. An unknown one is a category, or a text of terms, that training did not have.
PRESENT, MISSING, UNKNOWN = range(3)
#: This many of the heaviest columns count singly, if they have this share of the distance. The
#: others count together, in steps of this share. Finer gaps fit better, and each takes a search.
N_HEAVY, MIN_WEIGHT, STEP = 6, 0.03, 0.1
#: A text is unknown if less than this share of its weight is on terms that training had.
MIN_KNOWN_SHARE = 0.15
#: Training rows that calibrate a gap, and rows among which they are chosen.
N_ROWS, N_CANDIDATES = 600, 20_000
#: If this many training rows have a gap already, they calibrate it. Being blank may mean something.
ENOUGH_REAL_ROWS = 100
#: Runes, from which texts are made that no training text is likely to resemble.
_RUNES = np.array([chr(code) for code in range(0x16A0, 0x16EB)])


class Recalibration(NamedTuple):
    """A calibration for the queries with one gap."""

    calibration: Any
    #: Whether training had few rows like them.
    is_unusual: bool


class Gaps:
    """The calibrations of one model's gaps, each made when a query first has it."""

    def __init__(self, model: "TunedModel") -> None:
        # A copy, so that the model and its cache do not hold each other.
        self._model = replace(model)
        weights = np.array([model.column_weights[column.name] for column in model.schema.columns])
        heaviest = np.argsort(-weights, kind="stable")[:N_HEAVY]
        self._heavy = heaviest[weights[heaviest] >= MIN_WEIGHT]
        self._light_weights = weights.copy()
        self._light_weights[self._heavy] = 0
        self._is_category = np.array([c.kind == "category" for c in model.schema.columns])
        self._known: dict[bytes, Recalibration | None] = {}

    def recalibrations(self, cells: Matrix) -> list[tuple[IntArray, Recalibration]]:
        """Return the queries of each gap that the usual calibration fails, with its own."""
        if sp.issparse(cells):
            return []
        states = self._states(cells)
        if not states.any():
            return []
        steps = np.rint(np.where(states, self._light_weights, 0).sum(axis=1) / STEP)
        gaps = np.column_stack([states[:, self._heavy], steps]).astype(np.int8)
        queries = np.flatnonzero(gaps.any(axis=1))
        if not len(queries):
            return []
        kinds = number_duplicates(gaps[queries])
        groups = np.split(queries[kinds.argsort(kind="stable")], np.bincount(kinds).cumsum()[:-1])
        return [(some, found) for some in groups if (found := self._for_gap(gaps[some[0]]))]

    def _states(self, cells: Matrix) -> Array:
        numbers = np.asarray(cells)
        states = (numbers != numbers) * np.int8(MISSING)
        if self._is_category.any():
            states[(numbers == UNSEEN) & self._is_category] = UNKNOWN
        for text in self._model.space.features.texts:
            own = states[:, text.tf_idf.column]
            own[(own == PRESENT) & (text.tf_idf.known_shares(cells) < MIN_KNOWN_SHARE)] = UNKNOWN
        return states

    def _for_gap(self, gap: Array) -> Recalibration | None:
        key = gap.tobytes()
        if key not in self._known:
            self._known[key] = self._calibrated(gap)
        return self._known[key]

    def _calibrated(self, gap: Array) -> Recalibration | None:
        model, states = self._model, gap[:-1]
        if model.references.n_voters - model.references.most_left_out() <= model.vote.k:
            return None
        rows = random_rows(model.n_rows, N_CANDIDATES)
        blanks = np.asarray(model.cells_of(rows))[:, self._heavy[states == MISSING]]
        real = rows[(blanks != blanks).all(axis=1)]
        rows = real if len(real) >= ENOUGH_REAL_ROWS else rows
        rows = rows[random_rows(len(rows), N_ROWS)]
        cells, n_changed = self._with_gap(model.cells_of(rows), gap)

        search = Search(model.space.embed(cells), None, model.n_jobs, rows)
        ballots = model.references.ballots(search, model.vote, sort=True)
        targets: Any = model.rows.targets
        offered = targets.values[ballots.real_rows].reshape(len(rows), model.vote.k, -1)
        truth = targets.values[model.rows.slots(rows)]
        held = HeldOut(model.means(ballots), offered, ballots.nearest, truth)
        usual: SetCalibration | IntervalCalibration = model.calibration
        if isinstance(usual, SetCalibration):
            assert isinstance(targets, Classes)
            own: Any = usual.flattened(held, targets, self._class_shares())
        else:
            own = usual.widened(held)
        return own and Recalibration(own, is_unusual=n_changed > len(rows) / 2)

    def _with_gap(self, cells: Matrix, gap: Array) -> tuple[Matrix, int]:
        """Give some rows a gap. Also return how many of them did not have it."""
        random = np.random.default_rng(0)
        numbers = np.array(cells, np.float64)
        is_light = self._light_weights > 0
        was_missing = np.isnan(numbers)
        # Rows that are blank in some light columns already need fewer others blanked.
        lacking = np.where(was_missing, self._light_weights, 0).sum(axis=1, keepdims=True)
        left = np.maximum(self._light_weights.sum() - lacking, STEP / 2)
        chances = (gap[-1] * STEP - lacking) / left
        states = (is_light & (random.random(numbers.shape) < chances)) * np.int8(MISSING)
        states[:, self._heavy] = gap[:-1]
        numbers[states == MISSING] = np.nan
        numbers[(states == UNKNOWN) & self._is_category] = UNSEEN
        is_changed = (states == UNKNOWN) | ((states == MISSING) & ~was_missing)
        n_changed = int(is_changed.any(axis=1).sum())
        if isinstance(cells, np.ndarray):
            return numbers, n_changed
        texts = {}
        for at, strings in cells.texts.items():
            runes = np.array(list(map("".join, random.choice(_RUNES, (len(strings), 8)))), object)
            texts[at] = np.choose(states[:, at], [strings, np.array(None), runes])
            numbers[:, at] = text_hashes(texts[at])
        return replace(cells, numbers=numbers, texts=texts, split={}), n_changed

    def _class_shares(self) -> FloatArray | None:
        """Return each class's share of the training rows, if there is one output."""
        rows = self._model.rows
        targets: Any = rows.targets
        if len(targets.classes) > 1:
            return None
        slots = rows.slots()
        sizes = np.bincount(targets.values[slots, 0], rows.weights_at(slots), targets.width)
        return sizes / sizes.sum()
