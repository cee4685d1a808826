"""Predictions against the truth."""

from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from sklearn.metrics import precision_recall_curve

from nearkin._drawing import style
from nearkin._drawing.rows import (
    one_output,
)
from nearkin._sampling import random_rows
from nearkin._types import Array, FloatArray, IntArray

#: With more classes than this the counts are too small to read.
MAX_CLASSES = 30
#: Letters x font size that fit across a small plot. More gives larger text, which may overlap.
LABEL_ROOM = 420
#: More points show rarer errors, but swell a vector file.
MAX_POINTS = 1500


def confusion_matrix(actual: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Count how often each class is taken for each other.

    Right answers and mistakes are shaded on separate scales, so rare mistakes still stand out.
    Past 30 classes, those in the most mistakes are shown, and the rest share one row and column.

    Parameters
    ----------
    actual, predicted : array-like of shape (n_rows,)
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from nearkin import plot
    >>> ax = plot.confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    """
    actual, predicted = _paired(actual, predicted)
    if actual.size != len(actual):
        raise ValueError("A confusion matrix shows one target: pass one column of each.")
    labels, codes = np.unique(np.concatenate([actual, predicted], axis=None), return_inverse=True)
    counts, shown = _count(codes.reshape(2, -1), len(labels))
    names = [style.literal(label, 16) for label in labels[shown]]
    ax = style.prepare(ax)
    if len(shown) < len(labels):
        names.append("(others)")
        style.note(ax, f"The {len(shown)} most confused of {len(labels):,} classes")
    size, longest = min(9.0, 175 / len(names)), max(map(len, names))
    _draw_counts(ax, counts, LABEL_ROOM - longest * size)
    ax.set_xticks(range(len(names)), names, fontsize=size)
    if longest * (len(names) + 1) * size > LABEL_ROOM:
        for label in ax.get_xticklabels():
            label.set(rotation=50, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.set(xlabel="predicted", ylabel="actual")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def precision_recall(actual: Any, probabilities: Any, *, ax: Axes | None = None) -> Axes:
    """Plot how often a flag is right against how many rows of the class it finds.

    Each point of the curve is one threshold on the probability. The dashed line is guessing.

    Parameters
    ----------
    actual : array-like of bool, shape (n_rows,)
        Whether each row is of the class.
    probabilities : array-like of shape (n_rows,)
        The probability that the model gives that class.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from nearkin import plot
    >>> ax = plot.precision_recall([True, False, True, False], [0.9, 0.6, 0.5, 0.1])
    """
    actual, probabilities = _paired(actual, probabilities)
    if actual.ndim != 1 or not np.isin(actual, [0, 1]).all() or not actual.any():
        raise ValueError("actual must be True for the rows of the class, such as y == 'fraud'.")
    precision, recall, _ = precision_recall_curve(actual, probabilities.ravel())
    step = -(-len(recall) // MAX_POINTS)
    ax = style.prepare(ax)
    ax.axhline(actual.mean(), color=style.INK, lw=0.9, linestyle="--")
    precision[-1] = precision[-2]  # With no row flagged there is no precision to show.
    ax.step(recall[::step], precision[::step], where="post", color=style.TEAL, lw=1.6)
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))
    return ax


def predicted_vs_actual(
    actual: Any, predicted: Any, *, output: int = 0, ax: Axes | None = None
) -> Axes:
    """Plot a regression's predictions against the truth; perfect ones lie on the diagonal.

    Parameters
    ----------
    actual, predicted : array-like of shape (n_rows,) or (n_rows, n_outputs)
    output : int, default=0
        Which target to show, if there are several.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from nearkin import plot
    >>> ax = plot.predicted_vs_actual([1.0, 2.0, 3.0], [1.2, 1.9, 2.7])
    """
    x, y = (one_output(side, output).astype(np.float64) for side in _paired(actual, predicted))
    rows = random_rows(len(x), MAX_POINTS)
    ends = [min(x[rows].min(), y[rows].min()), max(x[rows].max(), y[rows].max())]
    ax = style.prepare(ax)
    ax.plot(ends, ends, color=style.INK, lw=0.9, linestyle="--", zorder=3)
    alpha = float(np.clip(300 / len(rows), 0.3, 0.8))
    ax.plot(x[rows], y[rows], "o", color=style.TEAL, markersize=3.5, mew=0, alpha=alpha)
    ax.set(xlabel="actual", ylabel="predicted")
    ax.locator_params(nbins=5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.short_numbers())
    style.note(ax, style.sampled(len(rows), len(x)))
    return ax


def _paired(actual: Any, predicted: Any) -> tuple[Array, Array]:
    actual, predicted = np.asarray(actual), np.asarray(predicted)
    if actual.size != predicted.size or not actual.size:
        raise ValueError(
            "actual and predicted must hold the same rows, at least one: got shapes "
            f"{actual.shape} and {predicted.shape}."
        )
    return actual, predicted


def _count(codes: IntArray, n_classes: int) -> tuple[IntArray, IntArray]:
    """Return the matrix to draw and the classes it names; any others come last, as one."""
    wrong = codes[0] != codes[1]
    mistakes = np.bincount(codes[:, wrong].ravel(), minlength=n_classes)
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_CLASSES])
    place = np.full(n_classes, len(shown))
    place[shown] = np.arange(len(shown))
    size = place.max() + 1
    counts = np.zeros((size, size), np.intp)
    np.add.at(counts, tuple(place[codes]), 1)
    if size > len(shown):
        counts[-1, -1] = 0  # It would mix right answers with mistakes among the other classes.
    return counts, shown


def _draw_counts(ax: Axes, counts: IntArray, room: float) -> None:
    size = len(counts)
    right = np.eye(size, dtype=bool)
    depth = np.where(right, _depth(counts * right), 0.6 * _depth(counts * ~right))
    hues = np.where(right[..., None], colors.to_rgb(style.TEAL), colors.to_rgb(style.RUST))
    cells = np.where(counts[..., None] > 0, 1 - depth[..., None] * (1 - hues), 0.97)
    ax.imshow(cells, interpolation="none", aspect="auto")
    for draw in (ax.hlines, ax.vlines):
        draw(np.arange(size + 1) - 0.5, -0.5, size - 0.5, color="white", lw=min(3, 20 / size))
    for row, column in np.argwhere((counts > 0) | (size <= 5)):
        ink = "white" if depth[row, column] > 0.7 else style.INK
        text = f"{counts[row, column]:,}"
        font = min(12.0, 0.9 * room / size / max(2.2, len(text)))
        ax.text(column, row, text, ha="center", va="center", size=font, c=ink, in_layout=False)


def _depth(counts: IntArray) -> FloatArray:
    return 0.15 + 0.85 * counts / max(int(counts.max()), 1)
