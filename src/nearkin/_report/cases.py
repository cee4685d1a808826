"""Single rows worth a look, with their neighbours: the worst mistakes, and doubtful labels."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from markupsafe import Markup
from PIL import Image
from scipy.stats import mode

from nearkin._drawing.pictures import as_pictures
from nearkin._drawing.rows import dense, numeric_columns
from nearkin._report.summary import format_value
from nearkin._sampling import random_rows
from nearkin._tables import duplicate_groups
from nearkin._types import Array, FloatArray, IntArray
from nearkin._workflow.loading.inputs import take
from nearkin._workflow.output.records import Evaluation, Examples, RawRows, Training
from nearkin._workflow.output.showing import id_table

# More of each says more, and makes the page longer and heavier.
MAX_CASES = 6
NEIGHBOURS_SHOWN = 5
COLUMNS_SHOWN = 6
THUMBNAIL_PIXELS = 48
#: A label is judged by this many other rows. More are surer, but reach into other classes.
CHECKING_ROWS = 10
#: The share of those rows that must agree on another label.
AGREEMENT = 0.8
#: A class this small beside the largest may be outvoted wherever it lies. If that happens to more
#: than this share of its rows, it says nothing of any one of them.
RARE_CLASS_SIZE, MAX_OUTVOTED_SHARE = 0.5, 0.2
#: How many typical errors a number must lie from its neighbours' median.
OUTLYING_ERRORS = 5.0
#: Rows checked x training rows x columns. More checks more labels, and takes longer.
CHECK_BUDGET = 10**11
CHECKED_ROWS = (500, 20_000)


@dataclass(frozen=True)
class Line:
    """One row of the data."""

    #: Its place in its file, counted from 0.
    position: int
    #: Its IDs, if it has any.
    name: str
    answer: str
    #: Its values in `Cases.columns`, or its image as a data address.
    cells: list[str]
    image: Markup | None
    #: From the row in question; None for that row itself.
    distance: float | None
    #: Whether its label differs from that of the row in question.
    differs: bool


@dataclass(frozen=True)
class Case:
    """A row in question, then its neighbours."""

    #: Its place among the test rows or the training rows.
    index: int
    #: What the model, or the neighbours, say in place of the row's own answer.
    rival: str
    confidence: float | None
    lines: list[Line]


@dataclass(frozen=True)
class Cases:
    """The clearest cases, of `found` among `checked` rows."""

    cases: list[Case]
    columns: list[str]
    found: int
    checked: int


def worst_mistakes(record: Evaluation) -> Cases:
    """Return the test rows that the model got most badly wrong."""
    test = record.test
    truth = _by_output(test.y)
    predicted = _by_output(record.predictions)
    if record.task == "regression":
        badness = (abs(truth - predicted) / _nonzero(truth.std(axis=0))).sum(axis=1)
    else:
        badness = (truth != predicted).sum(axis=1).astype(np.float64)
    confidence = None
    if record.probabilities is not None and record.task == "classification":
        confidence = record.probabilities.max(axis=1)
        badness *= confidence
    cases = []
    for index in _worst(badness, test.X, test.positions):
        X = test.X[index : index + 1]
        count = min(NEIGHBOURS_SHOWN, record.model.n_searchable)
        distances, rows = record.model.nearest(X, count)
        lines = _lines(record, test, index, distances[0], rows[0])
        sure = None if confidence is None else float(confidence[index])
        cases.append(Case(index, _answer(record, predicted[index]), sure, lines))
    return Cases(cases, _shown_columns(record), int(np.sum(badness > 0)), len(truth))


def suspect_labels(record: Training) -> Cases:
    """Return the training rows whose neighbours agree on some other answer."""
    model = record.model
    train = record.train
    if model.n_searchable <= CHECKING_ROWS:
        return Cases([], [], 0, 0)
    affordable = CHECK_BUDGET // (model.n_rows * len(model.schema.columns))
    checked = random_rows(model.n_rows, int(np.clip(affordable, *CHECKED_ROWS)))
    X = take(train.X, checked)
    targets = _by_output(train.y)
    distances, rows = record.model.nearest(X, CHECKING_ROWS + 1)
    # The first neighbour with a row's own answer is that row, or the duplicate that stands for it.
    itself = (targets[rows] == targets[checked, None]).all(axis=2).argmax(axis=1)
    others = np.arange(CHECKING_ROWS + 1) != itself[:, None]
    distances, rows = (found[others].reshape(-1, CHECKING_ROWS) for found in (distances, rows))
    judge = _judge_numbers if record.task == "regression" else _judge_labels
    rivals, doubt = judge(targets, checked, rows)
    cases = []
    for place in _worst(doubt, X, distances.mean(axis=1)):
        index = checked[place]
        shown = np.s_[place, :NEIGHBOURS_SHOWN]
        lines = _lines(record, train, index, distances[shown], rows[shown])
        cases.append(Case(index, _answer(record, rivals[place]), None, lines))
    return Cases(cases, _shown_columns(record), int(np.sum(doubt > 0)), len(checked))


def _judge_labels(
    targets: Array, checked: IntArray, neighbours: IntArray
) -> tuple[Array, FloatArray]:
    """Return the neighbours' answer, and its agreement summed over the labels that it overturns."""
    labels, codes = np.unique(targets, return_inverse=True)
    own = codes[checked]
    votes = codes[neighbours]
    rivals, counts = mode(votes, axis=1)
    overturned = (rivals != own) & (counts >= AGREEMENT * CHECKING_ROWS)
    for output, column in zip(overturned.T, own.T, strict=True):
        sizes = np.bincount(column)
        is_rare = sizes < RARE_CLASS_SIZE * sizes.max()
        output &= ~(is_rare & (np.bincount(column, output) > MAX_OUTVOTED_SHARE * sizes))[column]
    agreement = (overturned * counts / CHECKING_ROWS).sum(axis=1)
    return labels[np.where(overturned, rivals, own)], agreement


def _judge_numbers(
    targets: Array, checked: IntArray, neighbours: IntArray
) -> tuple[Array, FloatArray]:
    """Return the neighbours' median, and how many typical errors away the row is, if very many."""
    votes = targets[neighbours]
    rivals = np.median(votes, axis=1)
    errors = abs(targets[checked] - rivals)
    typical = np.maximum(errors.mean(axis=0), abs(votes - rivals[:, None]).mean(axis=1))
    surprises = errors / _nonzero(typical)
    return rivals, np.where(surprises >= OUTLYING_ERRORS, surprises, 0).sum(axis=1)


def _worst(badness: FloatArray, X: RawRows, tie_break: Array) -> list[int]:
    """Return the worst rows, worst first, passing over repeats of one already taken."""
    order = np.lexsort((tie_break, -badness))[: min(np.count_nonzero(badness), 100 * MAX_CASES)]
    if not len(order):
        return []
    firsts = np.unique(duplicate_groups(take(X, order), all_columns=True), return_index=True)[1]
    return order[np.sort(firsts)[:MAX_CASES]].tolist()


def _lines(
    record: Evaluation, examples: Examples, index: int, distances: FloatArray, rows: IntArray
) -> list[Line]:
    """Return the line of one of the `examples`, then those of the training rows near it."""
    answer = _by_output(examples.y)[index]
    parts = examples.X[index : index + 1], record.model.training_rows(rows)
    answers = [answer, *_by_output(record.model.y(rows))]
    positions = [examples.positions[index], *record.model.rows.numbers_at(rows)]
    own_id = examples.ids and examples.ids.take([index])
    names = [*_names(own_id, 1), *_names(id_table(record.model, rows), len(rows))]
    cells = [line for part in parts for line in _cells(record, part)]
    images: list[Any] = [None] * len(cells)
    if record.data.image_shape:
        pictures = as_pictures(np.vstack([dense(part) for part in parts]), record.data.image_shape)
        images = [_thumbnail(picture) for picture in pictures]
    lines = []
    for place, distance in enumerate([None, *distances.tolist()]):
        differs = record.task != "regression" and bool((answers[place] != answer).any())
        text = _answer(record, answers[place])
        place_and_name = positions[place], names[place]
        lines.append(Line(*place_and_name, text, cells[place], images[place], distance, differs))
    return lines


def _names(ids: pa.Table | None, n_rows: int) -> list[str]:
    if ids is None:
        return [""] * n_rows
    return [", ".join(map(format_value, row.values())) for row in ids.to_pylist()]


def _shown_columns(record: Evaluation) -> list[str]:
    weights = {} if record.data.image_shape else record.model.column_weights
    return sorted(weights, key=lambda name: -weights[name])[:COLUMNS_SHOWN]


def _cells(record: Evaluation, X: RawRows) -> list[list[str]]:
    names = _shown_columns(record)
    if isinstance(X, pa.Table):
        rows = [[X[name][row].as_py() for name in names] for row in range(len(X))]
    else:
        rows = numeric_columns(record.model, X, names).tolist()
    return [[format_value(value) for value in row] for row in rows]


def _answer(record: Evaluation, values: Array) -> str:
    """Return one row's targets in words; labels that are either on or off are listed if on."""
    if record.task == "multilabel" and record.scores.classes:
        present = max(classes[-1] for classes in record.model.classes)
        return ", ".join(np.array(record.targets)[values == present]) or "no label"
    return ", ".join(map(format_value if record.task == "regression" else str, values))


def _thumbnail(picture: Array) -> Markup:
    image = Image.fromarray(picture)
    image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    file = io.BytesIO()
    image.save(file, "PNG")
    return Markup("data:image/png;base64," + base64.b64encode(file.getvalue()).decode())


def _by_output(targets: Array) -> Array:
    return np.asarray(targets).reshape(len(targets), -1)


def _nonzero(scale: FloatArray) -> FloatArray:
    return np.where(scale > 0, scale, 1.0)
