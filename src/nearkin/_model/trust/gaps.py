"""Calibrate again for the queries that lack what the model goes by.

A missing number is put at its median, so such a query has close neighbours that agree, and would
get a narrow interval around a wrong answer. So queries are sorted by their *gap*: which of the
heaviest columns they lack, and how much of the rest. Some training rows are given the same gap and
predicted from the others. If the usual calibration fails them, the gap gets one of its own.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from nearkin._model.references import Search
from nearkin._model.trust.calibration import HeldOut, IntervalCalibration, SetCalibration
from nearkin._sampling import random_rows
from nearkin._tables import number_duplicates
from nearkin._tables.cells import text_hashes
from nearkin._tables.columns import UNSEEN
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Matrix

if TYPE_CHECKING:
    from nearkin._model.tuned import TunedModel

#: What a cell is. An unknown one is a category, or a text of terms, that training did not have.
PRESENT, MISSING, UNKNOWN = range(3)
#: This many of the heaviest columns count singly, if they have this share of the distance. Finer
#: gaps fit better, and each takes a search.
N_HEAVY, MIN_WEIGHT = 6, 0.03
#: The others count by their share of the squared weights, rounded up to one of these levels. The
#: first is too little to matter.
LEVELS = np.geomspace(0.003, 1, 14)
#: A query is marked if it lacks this share of the distance, in columns that training seldom lacked.
MARKED_WEIGHT = 0.05
#: Training rows that calibrate a gap, and the cells of those among which they are chosen.
N_ROWS, MAX_CANDIDATE_CELLS = 600, 400_000
#: A gap is *usual* if this share of the training rows have it. If this many do, too, they are the
#: ones that calibrate it, since being blank may mean something.
USUAL_SHARE, ENOUGH_REAL_ROWS = 0.1, 100
#: Runes, from which texts are made that no training text is likely to resemble.
_RUNES = np.array([chr(code) for code in range(0x16A0, 0x16EB)])


type Calibration = SetCalibration | IntervalCalibration


class Gaps:
    """The calibrations of one model's gaps, each made when a query first has it."""

    def __init__(self, model: "TunedModel") -> None:
        # A copy, so that the model and its cache do not hold each other.
        self._model = replace(model)
        weights = np.array([model.column_weights[column.name] for column in model.schema.columns])
        heaviest = np.argsort(-weights, kind="stable")[:N_HEAVY]
        self._heavy = heaviest[weights[heaviest] >= MIN_WEIGHT]
        self._weights = weights
        self._light_shares = weights**2 / np.sum(weights**2)
        self._light_shares[self._heavy] = 0
        self._is_category = np.array([c.kind == "category" for c in model.schema.columns])
        self._known: dict[bytes, Calibration | None] = {}

    def are_unusual(self, cells: Matrix) -> BoolArray:
        """Say which queries lack columns that matter, and that training rows seldom lacked."""
        if sp.issparse(cells) or not (states := self._states(cells)).any():
            return np.zeros(cells.shape[0], bool)
        is_rare = self._shares_of_states[states, np.arange(states.shape[1])] < USUAL_SHARE
        return np.where(is_rare, self._weights, 0).sum(axis=1) >= MARKED_WEIGHT

    @cached_property
    def _shares_of_states(self) -> FloatArray:
        """(state, column): how often new rows like the training rows would have it."""
        numbers = self._candidates[1]
        shares = np.zeros((3, numbers.shape[1]))
        shares[PRESENT] = 1
        shares[MISSING] = np.isnan(numbers).mean(axis=0)
        # A new row has a new category about as often as a known row has one to itself.
        for at in np.flatnonzero(self._is_category):
            counts = np.unique(numbers[:, at], return_counts=True)[1]
            shares[UNKNOWN, at] = np.count_nonzero(counts == 1) / len(numbers)
        return shares

    @cached_property
    def _candidates(self) -> tuple[IntArray, Array]:
        """Some training rows, and their cells as numbers."""
        most = max(N_ROWS, MAX_CANDIDATE_CELLS // len(self._weights))
        rows = random_rows(self._model.n_rows, most)
        return rows, np.asarray(self._model.cells_of(rows))

    def calibrations(self, cells: Matrix) -> list[tuple[IntArray, Calibration]]:
        """Return the queries of each gap that the usual calibration fails, with its own."""
        if sp.issparse(cells) or not (states := self._states(cells)).any():
            return []
        levels = LEVELS[:-1].searchsorted(np.where(states, self._light_shares, 0).sum(axis=1))
        gaps = np.column_stack([states[:, self._heavy], levels]).astype(np.int8)
        queries = np.flatnonzero(gaps.any(axis=1))
        if not len(queries):
            return []
        kinds = number_duplicates(gaps[queries])
        groups = np.split(queries[kinds.argsort(kind="stable")], np.bincount(kinds).cumsum()[:-1])
        found = ((some, self._for_gap(gaps[some[0]])) for some in groups)
        return [(some, own) for some, own in found if own is not None]

    def _states(self, cells: Matrix) -> Array:
        numbers = np.asarray(cells)
        states = (numbers != numbers) * np.int8(MISSING)
        states[(numbers == UNSEEN) & self._is_category] = UNKNOWN
        for text in self._model.space.features.texts:
            own = states[:, text.tf_idf.column]
            own[(own == PRESENT) & text.tf_idf.are_unknown(cells)] = UNKNOWN
        return states

    def _for_gap(self, gap: Array) -> Calibration | None:
        key = gap.tobytes()
        if key not in self._known:
            self._known[key] = self._calibrated(gap)
        return self._known[key]

    def _calibrated(self, gap: Array) -> Calibration | None:
        model = self._model
        states = gap[:-1]
        if model.references.n_voters - model.references.most_left_out() <= model.vote.k:
            return None
        rows, numbers = self._candidates
        blanks = numbers[:, self._heavy[states == MISSING]]
        real = rows[(blanks != blanks).all(axis=1)]
        rows = real if len(real) >= max(ENOUGH_REAL_ROWS, USUAL_SHARE * len(rows)) else rows
        rows = rows[random_rows(len(rows), N_ROWS)]
        cells = self._with_gap(model.cells_of(rows), gap)

        search = Search(model.space.embed(cells), None, model.n_jobs, rows)
        ballots = model.references.ballots(search, model.vote, sort=True)
        targets: Any = model.rows.targets
        offered = targets.values[ballots.real_rows].reshape(len(rows), model.vote.k, -1)
        truth = targets.values[model.rows.slots(rows)]
        held = HeldOut(model.means(ballots), offered, ballots.nearest, truth)
        usual: Calibration = model.calibration
        if isinstance(usual, IntervalCalibration):
            return usual.widened(held)
        return usual.flattened(held, targets, self._class_shares())

    def _with_gap(self, cells: Matrix, gap: Array) -> Matrix:
        """Give some rows a gap."""
        random = np.random.default_rng(0)
        numbers = np.array(cells, np.float64)
        # Rows that are blank in some light columns already need fewer others blanked.
        lacking = np.where(np.isnan(numbers), self._light_shares, 0).sum(axis=1, keepdims=True)
        left = np.maximum(self._light_shares.sum() - lacking, LEVELS[0])
        chances = (LEVELS[gap[-1]] - lacking) / left if gap[-1] else 0
        states = (random.random(numbers.shape) < chances) * np.int8(MISSING)
        states[:, self._heavy] = gap[:-1]
        numbers[states == MISSING] = np.nan
        numbers[(states == UNKNOWN) & self._is_category] = UNSEEN
        if isinstance(cells, np.ndarray):
            return numbers
        texts = {}
        for at, strings in cells.texts.items():
            runes = np.array(list(map("".join, random.choice(_RUNES, (len(strings), 8)))), object)
            texts[at] = np.choose(states[:, at], [strings, np.array(None), runes])
            numbers[:, at] = text_hashes(texts[at])
        return replace(cells, numbers=numbers, texts=texts, split={})

    def _class_shares(self) -> FloatArray | None:
        """Return each class's share of the training rows, if there is one output."""
        rows = self._model.rows
        targets: Any = rows.targets
        if len(targets.classes) > 1:
            return None
        slots = rows.slots()
        sizes = np.bincount(targets.values[slots, 0], rows.weights_at(slots), targets.width)
        return sizes / sizes.sum()
