"""The look that all plots share, and the one way that users' text gets into them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nearkin._text import brief
from nearkin._types import FloatArray

INK = "#1c2830"
MUTED = "#5d6b73"
RULE = "#d5dbdc"
TEAL = "#14787d"
RUST = "#d2622a"
PALETTE = (
    *(TEAL, RUST, "#6a5acd", "#d9a514", "#c4467f"),
    *("#4c9be0", "#5f9c35", "#8a5a3c", "#23407a", "#8b9499"),
)
#: Longer names are cut, so that they cannot squeeze the plot out of its figure.
LABEL_LENGTH = 24
#: A model does not know what its target is called.
TARGET_AXIS = "target value"
#: About as many letters as fit across a small plot.
LEGEND_LETTERS = 56


def prepare(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, with a light frame."""
    if ax is None:
        from matplotlib import pyplot  # Choosing a backend is slow, and the report needs none.

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(RULE)
    ax.tick_params(which="both", color=RULE, labelcolor=MUTED, labelsize="small")
    ax.set_axisbelow(True)
    return ax


def shorten(value: object, length: int) -> str:
    """Return a value as one printable line of at most `length` characters."""
    return brief(value, length, keep_end=True)


def literal(value: object, length: int = LABEL_LENGTH) -> str:
    """Return a value as text in which matplotlib sees no mathematics."""
    return shorten(value, length).replace("$", r"\$")


def note(ax: Axes, *lines: str) -> None:
    """Say above the plot what was sampled or projected, and leave the centre title free."""
    ax.set_title("\n".join(filter(None, lines)), loc="left", fontsize="small", color=MUTED)


def sampled(shown: int, total: int) -> str:
    """Return the words for a sample of rows, or nothing when all are shown."""
    return f"{shown:,} of {total:,} rows shown" if shown < total else ""


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Put a legend under the plot, where it hides no data."""
    lines = math.ceil(len(labels) / max(1, LEGEND_LETTERS // (max(map(len, labels)) + 5)))
    box = ax.legend(
        handles,
        [""] * len(labels),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.4 if len(ax.get_xticks()) else 2.6,
        borderpad=0,
        ncols=math.ceil(len(labels) / lines),
        frameon=False,
        fontsize="small",
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)  # Given up front, a label that starts with "_" may be dropped.


def dot(colour: Any) -> Line2D:
    """Return a legend entry for the points of one colour."""
    return Line2D([], [], color=colour, marker="o", markersize=5, linestyle="")


def class_colours(n_classes: int) -> FloatArray:
    """Return one RGB row per class."""
    if n_classes <= len(PALETTE):
        return colors.to_rgba_array(PALETTE[:n_classes])[:, :3]
    turn = np.arange(n_classes)
    golden_hues = (0.5 + turn * 0.381966) % 1
    return colors.hsv_to_rgb(
        np.column_stack([golden_hues, 0.8 - 0.2 * (turn % 2), 0.55 + 0.15 * (turn % 3)])
    )


def short_numbers() -> ticker.Formatter:
    """Return a tick format that writes 250,000 in full rather than as an offset or a power."""
    return ticker.FuncFormatter(lambda value, _: f"{value:,.10g}")
