"""Decide what to try."""

import warnings
from itertools import product

import numpy as np
import scipy.sparse as sp

from nearkin._model import Classes
from nearkin._model.voting.local_fits import LOCAL_FITS
from nearkin._sampling import evenly_spaced
from nearkin._tuning.learned.spaces import MAX_MIXED_FEATURES, Recipe
from nearkin._tuning.options import Options
from nearkin._tuning.samples import Sample
from nearkin._tuning.selection.votes import Votes

#: The votes to try in each space.
type Grid = dict[Recipe, list[Votes]]

# Each step is about a third: finer ones differ by less than the noise in a score.
DEFAULT_KS = (1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 27, 36, 48, 64, 85, 115, 150)
PLAIN_WEIGHTS = ("uniform", "inverse_square", "triangular")
LOCAL_KS = {"local_linear": (20, 48), "kriging": (20,)}
RIDGES = {"local_linear": (0.03, 0.3, 3.0), "kriging": (0.05, 0.5)}
# A rotation has a parameter for each pair of columns, and is tried given this many rows a column.
ROWS_PER_MIXED_COLUMN = 20
# With more features than this, only learned spaces get a local linear fit: time against choice.
MAX_CHEAP_FIT_FEATURES = 40
# From no say for the boosted trees to most of it, and whether each is worth a local fit.
BOOSTS = {0.0: True, 0.4: True, 1.5: False}
# With fewer rows than this, no score can tell whether learned weights help.
MIN_LEARNING_ROWS = 30
# Cosine distance discards one dimension, and is tried when there are this many.
MIN_COSINE_COLUMNS = 30


def make_grid(options: Options, sample: Sample, available: int, *, may_fit_locally: bool) -> Grid:
    """Return the candidates: the defaults, with the user's values in place of those they fixed.

    `available` is the number of rows that a query can have as neighbours.
    """
    defaults = _default_recipes(sample)
    worth_a_fit: dict[Recipe, bool] = {}
    for default, worthy in defaults.items():
        for scaling, weights, (metric, p), boost in product(
            options.scalings or [default.scaling],
            options.feature_weights or [default.feature_weights],
            options.metrics or [(default.metric, None)],
            options.boosts or [0.0 if options.feature_weights else default.boost],
        ):
            if not boost or weights in ("learned", "rotated"):
                recipe = Recipe(scaling, weights, metric, p, boost=boost)
                worth_a_fit[recipe] = worth_a_fit.get(recipe, False) or worthy
    if not worth_a_fit:
        raise ValueError(
            'boost needs "learned" or "rotated" feature_weights, which need dense X and are tried '
            f"by default on {MIN_LEARNING_ROWS} rows or more."
        )

    ks = _usable(options.ks, available)
    fit = "kriging" if isinstance(sample.targets, Classes) else "local_linear"
    grid = {}
    for recipe, worthy in worth_a_fit.items():
        extra = [fit] if worthy and may_fit_locally and available > LOCAL_KS[fit][0] else []
        names = options.weights or [*PLAIN_WEIGHTS, *extra]
        grid[recipe] = [_votes(name, ks, options, available) for name in dict.fromkeys(names)]
    return grid


def _default_recipes(sample: Sample) -> dict[Recipe, bool]:
    """Return recipes, simplest first, and whether each is worth the cost of a local fit."""
    if sp.issparse(sample.cells):
        return {
            Recipe("none", "none", name): False for name in ("cosine", "euclidean", "manhattan")
        }
    n_columns = len(sample.columns)
    classify = isinstance(sample.targets, Classes)
    n_features = sum(max(1, len(column.categories)) for column in sample.columns)
    more_fits = not classify and n_features <= MAX_CHEAP_FIT_FEATURES
    even = "none" if _share_a_unit(sample) else "minmax"
    recipes = {
        Recipe("standard", "none", "euclidean"): more_fits,
        Recipe(even, "none", "euclidean"): classify,
    }
    if n_columns >= MIN_COSINE_COLUMNS and even == "none":
        recipes[Recipe(even, "none", "cosine")] = True
    if len(sample) < MIN_LEARNING_ROWS:
        return recipes
    smooth = "standard" if classify else "blend"
    rotate = len(sample) >= ROWS_PER_MIXED_COLUMN * max(
        n_columns, min(n_features, MAX_MIXED_FEATURES)
    )
    learned = Recipe(smooth, "rotated" if rotate else "learned", "euclidean")
    return recipes | {learned._replace(boost=boost): fit for boost, fit in BOOSTS.items()}


def _share_a_unit(sample: Sample) -> bool:
    """Whether the columns look like pixels or embeddings: most spread about as much as any."""
    if any(column.kind != "number" for column in sample.columns):
        return False
    rows = sample.cells[evenly_spaced(len(sample), 1000)].astype(np.float64)
    spans = np.nan_to_num(np.fmax.reduce(rows) - np.fmin.reduce(rows))
    return bool(np.median(spans) >= spans.max() / 3)


def _usable(ks: list[int] | None, available: int) -> tuple[int, ...]:
    if ks is None:
        return tuple(k for k in DEFAULT_KS if k <= min(available, max(5, 2.2 * available**0.5)))
    if ks[-1] > available:
        problem = f"a split offers only {available} neighbours"
        if ks[0] > available:
            raise ValueError(f"n_neighbors={ks[0]} is too large: {problem}.")
        warnings.warn(f"Larger values of n_neighbors were skipped: {problem}.", stacklevel=2)
    return tuple(k for k in ks if k <= available)


def _votes(name: str, ks: tuple[int, ...], options: Options, available: int) -> Votes:
    if name not in LOCAL_FITS:
        return Votes(ks, name)
    if options.ks is None:
        ks = tuple(sorted({min(k, available) for k in LOCAL_KS[name]}))
    return Votes(ks, name, tuple(options.ridges or RIDGES[name]))
