"""Lay rows flat: in their own one or two columns where that is all, otherwise by projection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from scipy.linalg import eigh

from nearkin._drawing.rows import (
    column_names,
    dense,
    numeric_columns,
)
from nearkin._drawing.style import literal, short_numbers
from nearkin._model import Model
from nearkin._types import FloatArray, Matrix


@dataclass(frozen=True)
class Plane:
    """Where some rows are drawn."""

    points: FloatArray
    #: The model's own columns along the axes; none in a projection.
    columns: list[str]
    #: The words that label a projection as one.
    caveat: str = ""

    def frame(self, ax: Axes) -> tuple[float, float, float, float]:
        """Label the axes, fit them around the points, and return their limits."""
        low, high = np.nanmin(self.points, axis=0), np.nanmax(self.points, axis=0)
        margin = np.where(high > low, 0.06 * (high - low), 1.0)
        (left, bottom), (right, top) = low - margin, high + margin
        ax.set(xlim=(left, right), ylim=(bottom, top))
        titles = self.columns or ["projected axis 1", "projected axis 2"]
        for place, axis in enumerate((ax.xaxis, ax.yaxis)):
            axis.set_label_text(literal(titles[place], 40) if place < len(titles) else "")
            axis.set_major_formatter(short_numbers())
            if place >= len(self.columns):
                axis.set_ticks([])
        return left, right, bottom, top


def lay_flat(fitted: Model, *parts: Any) -> Plane:
    """Place the rows of each part, one part after the other."""
    names = column_names(fitted)
    if len(names) <= 2 and names == column_names(fitted, "number"):
        values = [numeric_columns(fitted, part, names) for part in parts]
        # A row with a missing value has no place, which will not do if it is the whole part.
        if all(np.isfinite(part).all(axis=1).any() for part in values):
            points = np.vstack(values)
            if len(names) == 1:
                heights = np.random.default_rng(0).random(len(points))
                caveat = "Heights are random, to spread the rows out"
                return Plane(np.column_stack([points, heights]), names, caveat)
            return Plane(points, names)
    embedded = [fitted.embed(part) for part in parts]
    if any(map(sp.issparse, embedded)):
        points, kept = project(sp.vstack([sp.csr_array(part) for part in embedded]))
    else:
        points, kept = project(np.vstack(embedded))
    return Plane(points, [], f"Projected from {len(names):,} columns: {kept:.0%} of the variance")


def project(rows: Matrix) -> tuple[FloatArray, float]:
    """Return two principal components, and the share of the variance that they hold.

    Working on the rows' inner products suits few rows of any width, sparse ones too.
    """
    rows = rows.astype(np.float64)
    if not sp.issparse(rows):
        rows = np.nan_to_num(rows - np.nanmean(rows, axis=0))
    unit = abs(rows).max() or 1.0  # Products of the values themselves could overflow.
    rows = rows / unit
    products = dense(rows @ rows.T)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    total, n_rows = np.trace(products), len(products)
    if total <= 0:
        return np.zeros((n_rows, 2)), 1.0
    variances, directions = eigh(products, subset_by_index=[n_rows - 2, n_rows - 1])
    variances[variances < total * 1e-12] = 0  # Or rounding noise is stretched over a whole axis.
    points = (directions * np.sqrt(variances)).round(9)  # Twins must land on one point.
    return unit * points[:, ::-1], float(variances.sum() / total)


def pixel_centres(limits: tuple[float, float, float, float], shape: tuple[int, int]) -> FloatArray:
    """Return the (x, y) of every pixel of an image that fills `limits`, bottom line first."""
    left, right, bottom, top = limits
    up, across = ((np.arange(size) + 0.5) / size for size in shape)
    x, y = np.meshgrid(left + across * (right - left), bottom + up * (top - bottom))
    return np.column_stack([x.ravel(), y.ravel()])
