"""What k and the column weights do to a model."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from sklearn.metrics import get_scorer

from nearkin._drawing import style
from nearkin._drawing.pictures import image_shape
from nearkin._drawing.rows import (
    as_queries,
    column_names,
    numeric_columns,
    one_output,
    one_target,
    plottable,
    training_rows,
)
from nearkin._estimators import KNeighborsRegressor, with_k
from nearkin._model import Model, Numbers
from nearkin._model.tuned import TunedModel, TuningResult
from nearkin._sampling import random_rows

#: Each value of k costs a plain model one more search.
SCORED_KS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
#: More bars than this are too thin to label.
MAX_BARS = 16
#: More rows hide the curves; more steps show finer wiggles.
CURVE_ROWS = 600
CURVE_STEPS = 400


def score_by_k(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    n_neighbors: Sequence[int] | None = None,
    scoring: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the score for each number of neighbours, and mark the model's own.

    Parameters
    ----------
    model : fitted classifier or regressor
    X, y : array-like, optional
        Rows to score on, which the model was not fitted to. Without them, a self-tuning model
        shows what its search measured, with a faint line for each other way of voting.
    n_neighbors : sequence of int, optional
        The values to score on `X`; by default ten, from 1 to 50.
    scoring : str, optional
        The name of a scikit-learn scorer to use on `X`; by default accuracy or R². A "neg_"
        score is drawn as the error that it is.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.score_by_k(KNeighborsClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    """
    fitted = plottable(model)
    if X is not None and y is not None:
        usual = {k for k in (*SCORED_KS, fitted.vote.k) if k <= fitted.n_searchable}
        ks = sorted(usual if n_neighbors is None else n_neighbors)
        name = scoring or ("accuracy" if fitted.classes else "r2")
        curves = {"": {k: get_scorer(name)(with_k(model, int(k)), X, y) for k in ks}}
    elif isinstance(fitted, TunedModel) and all(v is None for v in (X, y, n_neighbors, scoring)):
        curves, name = _searched_curves(fitted.tuning), fitted.tuning.scoring
    else:
        raise ValueError(
            "Pass X and y, rows that the model was not fitted to. Only a self-tuning model has "
            "a curve of its own, for the values of k and the score that it searched with."
        )
    ax = style.prepare(ax)
    _draw_curves(ax, curves, fitted.vote.k, -1 if name.startswith("neg_") else 1)
    _label_axes(ax, name.removeprefix("neg_"))
    if name == "accuracy" and len(fitted.classes or ()) > 1:
        ax.set_ylabel("rows with all labels right")
    return ax


def _searched_curves(tuning: TuningResult) -> dict[str, dict[int, float]]:
    """Return the score at each k for the chosen vote, then for the plain votes that it beat."""
    best, own, results = tuning.params, tuning.k_curve, tuning.results
    curves = {_vote_name(best): dict(zip(own.n_neighbors, own.score, strict=True))}
    space = {*best, "log_target", "boost"} - {"n_neighbors", "weights", "ridge"}
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        if "ridge" not in params and all(params.get(key) == best.get(key) for key in space):
            curves.setdefault(_vote_name(params), {})[params["n_neighbors"]] = score
    return curves


def _vote_name(params: dict[str, Any]) -> str:
    weights = params["weights"]
    return style.literal(getattr(weights, "__name__", weights)).replace("_", " ")


def _draw_curves(ax: Axes, curves: dict[str, dict[int, float]], chosen: int, sign: int) -> None:
    """Draw the first curve boldly, with a mark at the chosen k, and any others faintly."""
    (vote, own), *rivals = curves.items()
    scores = sign * np.array(list(own.values()))
    key = {vote: ax.plot(list(own), scores, "o-", color=style.TEAL, markersize=3.5, zorder=3)[0]}
    if chosen in own:
        mark = ax.plot(chosen, sign * own[chosen], "o", color=style.RUST, markersize=8, zorder=4)
        ax.axvline(chosen, color=style.RUST, lw=0.8, linestyle=":")
        key = {f"{vote}, k = {chosen}" if rivals else f"k = {chosen}": mark[0]}
    for (name, curve), dashes in zip(rivals, cycle(["-", "--", ":", "-."])):
        scores = sign * np.array(list(curve.values()))
        (key[name],) = ax.plot(list(curve), scores, dashes, color=style.MUTED, lw=0.9)
    style.legend(ax, list(key.values()), list(key))


def _label_axes(ax: Axes, name: str) -> None:
    if ax.dataLim.xmax > 25 * ax.dataLim.xmin:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter(style.short_numbers())
    if name.endswith("accuracy"):
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%" if share <= 1 else "")
    else:
        ax.yaxis.set_major_formatter(style.short_numbers())
    ax.set_xlabel("k, the number of neighbours")
    ax.set_ylabel("R²" if name == "r2" else style.literal(name.replace("_", " "), 40))
    ax.grid(axis="y", color=style.RULE, lw=0.5)


def column_weights(
    model: Any, *, shape: tuple[int, ...] | None = None, ax: Axes | None = None
) -> Axes:
    """Show each column's share of the weight in the distance, heaviest first.

    Parameters
    ----------
    model : fitted estimator
        A plain model weighs its columns alike unless `metric_params` holds `w`.
    shape : tuple of int, optional
        If the rows are images, their shape: the weights are then drawn as an image too.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearkin import KNeighborsClassifierCV, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.column_weights(KNeighborsClassifierCV().fit(X, y))
    """
    fitted = plottable(model)
    weights = fitted.column_weights
    ax = style.prepare(ax)
    if shape is not None:
        _draw_pixel_weights(ax, fitted, shape)
        return ax
    names = sorted(weights, key=lambda name: -weights[name])[:MAX_BARS]
    shares = [weights[name] for name in names]
    bars = ax.barh(range(len(names)), shares, height=0.62, color=style.TEAL)
    ax.bar_label(bars, fmt="{:.1%}", padding=3, fontsize="small", color=style.MUTED)
    ax.set_yticks(range(len(names)), map(style.literal, names), color=style.INK)
    ax.set(xticks=[], xlim=(0, 1.18 * shares[0]), ylim=(max(len(names), 5) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines["bottom"].set_visible(False)
    if len(names) < len(weights):
        style.note(ax, f"The {len(names)} heaviest of {len(weights):,} columns")
    return ax


def _draw_pixel_weights(ax: Axes, fitted: Model, shape: tuple[int, ...]) -> None:
    names = fitted.schema.names
    weights = fitted.column_weights
    values = np.array([weights.get(name, 0.0) for name in names])
    pixels = values.reshape(*image_shape(len(values), shape)[:2], -1).sum(axis=2)
    shades = colors.LinearSegmentedColormap.from_list("weights", ["#f4f7f7", style.TEAL])
    ax.imshow(pixels, cmap=shades, vmin=0, interpolation="nearest")
    ax.set_axis_off()
    style.note(ax, "Darker pixels weigh more")


def regression_curve(
    model: Any,
    *,
    n_neighbors: Sequence[int] | None = None,
    column: str | None = None,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction along one column for several k: small k is jagged, large k is flat.

    If the model has other columns, the curves are those of plain models fitted to this one alone.

    Parameters
    ----------
    model : fitted regressor
    n_neighbors : sequence of int, optional
        By default 1, the model's own k, and a much larger one.
    column : str, optional
        By default the numeric column of most weight. An array's columns are "x0", "x1"...
    output : int, default=0
        Which target to show, if there are several.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from nearkin import KNeighborsRegressor, plot
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ax = plot.regression_curve(KNeighborsRegressor(25).fit(X[:, [2]], y))
    """
    fitted = plottable(model)
    targets = one_target(fitted, output)
    if targets is None or not isinstance(fitted.rows.targets, Numbers):
        raise ValueError("A regression curve needs a regressor; try decision_regions.")
    column = _curve_column(fitted, column)
    rows = random_rows(fitted.n_rows, CURVE_ROWS)
    x = numeric_columns(fitted, training_rows(fitted, rows), [column])
    known = np.isfinite(x[:, 0])
    x, y = x[known], targets[rows][known]
    alone = len(column_names(fitted)) == 1
    if n_neighbors is None:
        available = fitted.n_searchable if alone else len(x)
        n_neighbors = sorted(
            {min(k, available) for k in (1, fitted.vote.k, max(4 * fitted.vote.k, 25))}
        )
    ax = style.prepare(ax)
    ax.plot(x, y, "o", color=style.MUTED, markersize=3, mew=0, alpha=0.4)
    lines = []
    if len(x):
        steps = np.linspace(x.min(), x.max(), CURVE_STEPS)[:, None]
        for k, colour in zip(n_neighbors, style.class_colours(len(n_neighbors)), strict=True):
            if alone:
                curve = one_output(fitted.with_k(k).predict(as_queries(fitted, steps)), output)
            else:
                curve = KNeighborsRegressor(k).fit(x, y).predict(steps)
            lines += ax.plot(steps, curve, color=colour, lw=0.6 if k == 1 else 1.8)
        style.legend(ax, lines, [f"k = {k}" for k in n_neighbors])
    ax.set(xlabel=style.literal(column, 40), ylabel=style.TARGET_AXIS)
    ax.yaxis.set_major_formatter(style.short_numbers())
    caveat = "" if alone else f"Model to this column alone, of {len(column_names(fitted)):,}"
    style.note(ax, caveat, style.sampled(len(x), fitted.n_rows))
    return ax


def _curve_column(fitted: Model, column: str | None) -> str:
    numeric, weights = column_names(fitted, "number"), fitted.column_weights
    if column is None and numeric:
        return max(numeric, key=weights.__getitem__)
    if column is None or column not in numeric:
        choices = style.shorten(", ".join(numeric), 200) or "none"
        raise ValueError(f"A regression curve needs a numeric column; the model has: {choices}.")
    return column
