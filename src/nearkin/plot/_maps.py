"""Maps of the training rows: decision regions, Voronoi cells and a query's neighbours."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection

from nearkin._drawing import style
from nearkin._drawing.rows import (
    as_queries,
    one_output,
    one_target,
    plottable,
    training_rows,
)
from nearkin._estimators import KNeighborsClassifier, KNeighborsRegressor
from nearkin._model import Model, Numbers
from nearkin._sampling import random_rows
from nearkin._search import Searcher
from nearkin._types import Array, FloatArray, IntArray
from nearkin.plot._plane import Plane, lay_flat, pixel_centres

# More rows give a fuller picture, but hide each other and swell a vector file.
REGION_ROWS = 600
CELL_ROWS = 150
NEARBY_ROWS = 80
# Pixels down and across. Each is one query; a cell's border needs finer ones than a region's.
REGION_PIXELS = (180, 240)
CELL_PIXELS = (480, 640)
#: Past this k, regions get coarser pixels: they are smoother, and each pixel costs more.
SHARP_K = 50
#: Past the palette, classes are named on the map itself, and only the largest of them.
NAMED_CLASSES = 30


def decision_regions(model: Any, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """Colour the plane by what the model predicts there, under the training rows.

    Past two columns the rows are projected, and the colours are those of a model with the same k
    fitted to the projected rows: a sketch of the real one.

    Parameters
    ----------
    model : fitted classifier or regressor
    output : int, default=0
        Which target to show, if there are several.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.decision_regions(KNeighborsClassifier(15).fit(X[:, :2], y))
    """
    fitted = plottable(model)
    targets = one_target(fitted, output)
    if targets is None:
        raise ValueError("Decision regions need a classifier or a regressor; try voronoi.")
    rows = random_rows(fitted.n_rows, REGION_ROWS)
    plane = lay_flat(fitted, training_rows(fitted, rows))
    palette = Palette(fitted, output, rows)
    ax = style.prepare(ax)
    height, width = (
        math.ceil(n * min(1, math.sqrt(SHARP_K / fitted.vote.k))) for n in REGION_PIXELS
    )
    pixels = pixel_centres(plane.frame(ax), (height, width))
    if plane.columns:
        queries = as_queries(fitted, pixels[:, : len(plane.columns)])
        predicted = one_output(fitted.predict(queries), output)
    else:
        kind = KNeighborsRegressor if palette.classes is None else KNeighborsClassifier
        sketch = kind(min(fitted.vote.k, len(rows))).fit(plane.points, targets[rows])
        predicted = sketch.predict(pixels)
    _wash(ax, _pale(palette.colours(predicted)).reshape(height, width, 3))
    palette.scatter(ax, plane.points)
    style.note(ax, plane.caveat, style.sampled(len(rows), fitted.n_rows))
    return ax


def voronoi(model: Any, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the cell of each training row: the part of the plane that is nearest to it.

    With one or two columns the cells follow the model's own metric and scaling. Past that the rows
    are projected, and the cells are Euclidean.

    Parameters
    ----------
    model : fitted estimator
    output : int, default=0
        Which target colours the cells, if there are several.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.voronoi(KNeighborsClassifier(1).fit(X[::5, :2], y[::5]))
    """
    fitted = plottable(model)
    rows = random_rows(fitted.n_rows, REGION_ROWS)
    plane = lay_flat(
        fitted, training_rows(fitted, rows)
    )  # As for regions, so that the two maps match.
    ax = style.prepare(ax)
    pixels = pixel_centres(plane.frame(ax), CELL_PIXELS)
    kept = random_rows(len(rows), CELL_ROWS)
    rows = rows[kept]
    plane = replace(plane, points=plane.points[kept])
    palette = Palette(fitted, output, rows)
    owners = _owners(fitted, rows, plane, pixels).reshape(CELL_PIXELS)
    borders = np.zeros(CELL_PIXELS, bool)
    borders[1:] = owners[1:] != owners[:-1]
    borders[:, 1:] |= owners[:, 1:] != owners[:, :-1]
    _wash(ax, np.where(borders[..., None], 0.5, _pale(palette.row_colours)[owners]))
    palette.scatter(ax, plane.points)
    style.note(ax, plane.caveat, style.sampled(len(rows), fitted.n_rows))
    return ax


def neighbours(model: Any, query: Any, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """Star a query among the training rows around it, and ring its k nearest.

    The rings always mark the model's real neighbours, even where a projection or unequal axes
    make other rows look closer.

    Parameters
    ----------
    model : fitted estimator
    query : one row
        A sequence of numbers, or an array or data frame with one row.
    output : int, default=0
        Which target colours the rows, if there are several.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.neighbours(KNeighborsClassifier().fit(X[:, :2], y), [6.0, 3.0])
    """
    fitted = plottable(model)
    query = as_queries(fitted, query)
    found = fitted.nearest(query, min(max(NEARBY_ROWS, 3 * fitted.vote.k), fitted.n_searchable))[1]
    if len(found) != 1:
        raise ValueError(f"query must be one row, not {len(found)}.")
    ranks = random_rows(found.size, REGION_ROWS)
    rows = found[0, ranks]
    plane = lay_flat(fitted, query, training_rows(fitted, rows))
    palette = Palette(fitted, output, rows, local=True)
    if (
        len(plane.columns) == 1
        and isinstance(fitted.rows.targets, Numbers)
        and palette.values is not None
    ):
        heights = np.append(one_output(fitted.predict(query), output), palette.values)
        titles = [*plane.columns, style.TARGET_AXIS]
        plane = Plane(np.column_stack([plane.points[:, 0], heights]), titles)
    centre = plane.points[0]
    points = plane.points[1:]
    nearest = points[ranks < fitted.vote.k]
    ax = style.prepare(ax)
    plane.frame(ax)
    spokes = [(centre, point) for point in nearest]
    ax.add_collection(LineCollection(spokes, colors=style.RULE, linewidths=0.7, zorder=1))
    x, y = nearest.T
    rings = ax.scatter(
        x, y, s=4 * _dot_size(len(rows)), facecolors="none", edgecolors=style.INK, lw=0.8
    )
    star = ax.scatter(
        centre[0], centre[1], s=230, marker="*", c=style.INK, edgecolors="white", zorder=5
    )
    marks = {"query": star, f"{fitted.vote.k} nearest": rings}
    palette.scatter(ax, points, marks)
    some = "The" if len(rows) == found.size else f"{len(rows)} of the"
    nearby = f"{some} nearest {found.size:,} of {fitted.n_rows:,} rows"
    style.note(ax, plane.caveat, nearby if len(rows) < fitted.n_rows else "")
    return ax


class Palette:
    """The colours of the rows on a map, and the key to them.

    A class has the same colour on every map, except that a `local` map of a model with very many
    classes gives the clearest colours to those in view.
    """

    def __init__(self, fitted: Model, output: int, rows: IntArray, *, local: bool = False) -> None:
        targets = one_target(fitted, output)
        self.values = None if targets is None else targets[rows]
        self.classes = fitted.classes[output] if fitted.classes else None
        if self.values is None:
            self.row_colours = np.tile(colors.to_rgb(style.TEAL), (len(rows), 1))
            return
        if self.classes is None:
            limits = colors.Normalize(self.values.min(), self.values.max())
            self.scale = ScalarMappable(limits, colormaps["viridis"])
        elif local and len(self.classes) > len(style.PALETTE):
            self.classes = np.unique(self.values)
        self.row_colours = self.colours(self.values)

    def colours(self, targets: Array) -> FloatArray:
        """Return one RGB row per target."""
        if self.classes is None:
            return self.scale.to_rgba(targets)[:, :3]
        return style.class_colours(len(self.classes))[np.searchsorted(self.classes, targets)]

    def scatter(self, ax: Axes, points: FloatArray, marks: dict[str, Any] | None = None) -> None:
        """Draw the rows, and a key that also lists `marks`."""
        (x, y) = points.T
        size = _dot_size(len(points))
        ax.scatter(x, y, s=size, c=self.row_colours, edgecolors="white", lw=0.4, zorder=3)
        key = list((marks or {}).items())
        if self.values is not None and self.classes is None:
            bar = ax.figure.colorbar(self.scale, ax=ax, format=style.short_numbers(), aspect=30)
            bar.ax.tick_params(length=0, labelcolor=style.MUTED, labelsize="small")
            bar.ax.spines[:].set_visible(False)
        elif self.values is not None:
            labels = np.unique(self.values)
            if len(labels) <= len(style.PALETTE):
                dots = map(style.dot, self.colours(labels))
                key = [*zip(map(style.literal, labels), dots, strict=True), *key]
            else:
                _name_classes(ax, points, self.values)
        if key:
            style.legend(ax, [mark for _, mark in key], [name for name, _ in key])


def _name_classes(ax: Axes, points: FloatArray, values: Array) -> None:
    """Write the largest classes' names at their middles, leaving out any that would collide."""
    placed = np.isfinite(points).all(axis=1)
    points = points[placed]
    values = values[placed]
    labels, counts = np.unique(values, return_counts=True)
    tag = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
    span = np.abs([np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())])
    taken: list[tuple[FloatArray, FloatArray]] = []
    for label in labels[np.argsort(-counts, kind="stable")[:NAMED_CLASSES]]:
        text = style.literal(label, 12)
        middle = np.median(points[values == label], axis=0)
        reach = span * [0.01 + 0.01 * len(text), 0.025]
        if not any((abs(middle - other) < reach + room).all() for other, room in taken):
            taken.append((middle, reach))
            x, y = middle
            ax.text(x, y, text, ha="center", va="center", zorder=4, size="small", bbox=tag)


def _owners(fitted: Model, rows: IntArray, plane: Plane, pixels: FloatArray) -> IntArray:
    """Return which of `rows` is nearest to each pixel."""
    if plane.columns:
        own = fitted.references.searcher
        searcher = Searcher(fitted.embed(training_rows(fitted, rows)), own.metric, own.params)
        pixels = fitted.embed(as_queries(fitted, pixels[:, : len(plane.columns)]))
    else:
        searcher = Searcher(plane.points)
    return searcher.nearest(pixels, 1).rows


def _pale(rgb: FloatArray) -> FloatArray:
    return 0.7 + 0.3 * rgb


def _wash(ax: Axes, image: FloatArray) -> None:
    """Fill the axes with an RGB image."""
    limits = (*ax.get_xlim(), *ax.get_ylim())
    ax.imshow(image, extent=limits, origin="lower", aspect="auto", interpolation="bilinear")


def _dot_size(n_points: int) -> float:
    return float(np.clip(2500 / n_points, 13, 55))
