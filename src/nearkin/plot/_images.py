"""Rows that are images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nearkin._drawing import style
from nearkin._drawing.pictures import as_pictures
from nearkin._drawing.rows import (
    as_queries,
    dense,
    one_target,
    plottable,
    training_rows,
)
from nearkin._types import Array

#: More images than this in one plot are too small to make out.
MAX_IMAGES = 100


def images(
    X: Any,
    labels: Any = None,
    *,
    shape: tuple[int, ...] | None = None,
    per_line: int = 8,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as images, each over its label. Only the first 100 are drawn.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_pixels)
    labels : array-like of shape (n_rows,), optional
        Predictions, for instance.
    shape : tuple of int, optional
        (height, width) or (height, width, channels). By default the images are square and grey.
    per_line : int, default=8
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from nearkin import plot
    >>> X, y = load_digits(return_X_y=True)
    >>> ax = plot.images(X[:20], y[:20])
    """
    n_rows = np.shape(X)[0]
    if labels is not None and len(labels) != n_rows:
        raise ValueError(f"There are {n_rows} images but {len(labels)} labels.")
    pictures = as_pictures(dense(X[:MAX_IMAGES]), shape)
    captions = [""] * n_rows if labels is None else np.asarray(labels)
    ax = style.prepare(ax)
    _draw_grid(ax, pictures, list(captions[:MAX_IMAGES]), min(per_line, len(pictures)))
    style.note(ax, style.sampled(len(pictures), n_rows))
    return ax


def neighbour_images(
    model: Any,
    X: Any,
    *,
    n_neighbors: int = 5,
    shape: tuple[int, ...] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a line for each query: its image and prediction, then its nearest training images.

    Parameters
    ----------
    model : fitted estimator
    X : array-like of shape (n_queries, n_pixels) or (n_pixels,)
        Only as many are drawn as fit into 100 images.
    n_neighbors : int, default=5
    shape : tuple of int, optional
        (height, width) or (height, width, channels). By default the images are square and grey.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from nearkin import KNeighborsClassifier, plot
    >>> X, y = load_digits(return_X_y=True)
    >>> ax = plot.neighbour_images(KNeighborsClassifier().fit(X[3:], y[3:]), X[:3])
    """
    fitted = plottable(model)
    given = as_queries(fitted, X)
    queries = given[: max(1, MAX_IMAGES // (n_neighbors + 1))]
    found = fitted.nearest(queries, n_neighbors)[1]
    targets = one_target(fitted)
    predictions = None if targets is None else fitted.predict(queries).reshape(len(found), -1)
    rows, captions = [], []
    for line, (query, nearest) in enumerate(zip(dense(queries), found, strict=True)):
        rows += [query, *dense(training_rows(fitted, nearest))]
        if predictions is None or targets is None:
            captions += ["query", *(f"row {row}" for row in nearest)]
        else:
            captions += [f"→ {_brief(predictions[line, 0])}", *targets[nearest]]
    ax = style.prepare(ax)
    _draw_grid(ax, as_pictures(np.array(rows), shape), captions, n_neighbors + 1)
    ax.axvline(1, color=style.RUST, lw=1)
    style.note(ax, "Each query, then its neighbours", style.sampled(len(found), given.shape[0]))
    return ax


def _draw_grid(ax: Axes, pictures: Array, captions: Sequence[Any], per_line: int) -> None:
    """Give each picture a cell one unit wide, with room for a caption below."""
    height = 0.88 * pictures.shape[1] / pictures.shape[2]
    pitch = height + 0.4
    for place, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        line, left = divmod(place, per_line)
        top = line * pitch
        box = (left + 0.06, left + 0.94, top + height, top)
        ax.imshow(picture, extent=box, interpolation="nearest")
        text = style.literal(_brief(caption), 12)
        ax.text(left + 0.5, top + height + 0.06, text, ha="center", va="top", fontsize="small")
    ax.set(xlim=(0, per_line), ylim=(math.ceil(len(pictures) / per_line) * pitch, 0))
    ax.set_axis_off()


def _brief(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
