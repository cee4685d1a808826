"""Adapt the candidates to a target such as a price or a count."""

import numpy as np

from nearkin._model import Classes
from nearkin._model.trust.calibration import HeldOut
from nearkin._model.voting.skew import lift_for
from nearkin._tuning.options import Options
from nearkin._tuning.samples import Sample
from nearkin._tuning.selection.candidates import Grid
from nearkin._tuning.selection.search import Candidate
from nearkin._types import FloatArray

# A target with this skewness has a long tail. Lower tries the log scale more, and takes longer.
MIN_SKEWNESS = 0.9


def with_target_scales(grid: Grid, sample: Sample, options: Options) -> Grid:
    """Keep counts and amounts from going below zero, and add or enforce a log scale."""
    if isinstance(sample.targets, Classes):
        return grid
    y = sample.targets.values
    positive = y.shape[1] == 1 and y.min() > 0
    if options.log_target and not positive:
        raise ValueError("log_target=True needs one output, whose values are all above zero.")
    skewness = _skewness(y / sample.spreads)
    if y.min() >= 0 and (not (y % 1).any() or skewness.min() >= MIN_SKEWNESS):
        grid = {r: [v._replace(nonnegative=True) for v in votes] for r, votes in grid.items()}
    logged = {
        recipe._replace(log_target=True): [v._replace(log_target=True) for v in votes]
        for recipe, votes in grid.items()
    }
    if options.log_target is not None or options.spell_out_a_grid:
        return logged if options.log_target else grid
    if positive and max(MIN_SKEWNESS, abs(_skewness(np.log(y))[0])) <= skewness[0]:
        # One space has to do, for time's sake. It is the last that has any local fit.
        recipe, votes = max(reversed(logged.items()), key=lambda item: len(item[1]))
        if options.scalings is None and recipe.feature_weights != "none":
            recipe = recipe._replace(scaling="standard")  # A product of effects is then a plane.
        if options.feature_weights is None and recipe.feature_weights == "rotated":
            recipe = recipe._replace(feature_weights="learned")
        if options.boosts is None:
            recipe = recipe._replace(boost=0.0)
        grid = grid | {recipe: votes}
    return grid


def lifted(winner: Candidate, held: HeldOut) -> tuple[Candidate, HeldOut]:
    """Raise a geometric mean by the factor that makes held-out predictions reach the true total."""
    lift = float(lift_for(held.means, held.truth).item())
    vote = winner.vote._replace(lift=lift)
    return winner._replace(vote=vote), held._replace(means=held.means * lift)


def _skewness(values: FloatArray) -> FloatArray:
    centred = values - values.mean(axis=0)
    return (centred**3).mean(axis=0) / np.maximum(centred.std(axis=0) ** 3, 1e-300)
