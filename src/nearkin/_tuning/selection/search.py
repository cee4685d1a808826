"""Run the trials, pick a winner, and say how well such a pick does on rows it has not seen."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._model import Classes, Vote
from nearkin._model.trust.calibration import HeldOut
from nearkin._model.tuned import KCurve
from nearkin._search.threads import map_threads, thread_count
from nearkin._tuning.learned.spaces import Recipe
from nearkin._tuning.samples import Sample
from nearkin._tuning.selection.candidates import Grid
from nearkin._tuning.selection.trials import ScoringConfig, Trial, available_neighbours, run_trial
from nearkin._tuning.selection.votes import Votes
from nearkin._tuning.splitting.splits import Fold, own_folds
from nearkin._types import FloatArray

# Held-out rows that calibrate probabilities and intervals: steady coverage against time.
N_CALIBRATION_ROWS = 3000
# A local fit predicts several times more slowly than a vote, so it must win by this factor.
LOCAL_FIT_HANDICAP = 1.01
# Boosted trees make a larger model, and neighbours that look less alike, so they lose a near tie.
BOOST_HANDICAP = 1.002
# On a skewed target a few large errors decide, so the log scale must win by more than such luck.
LOG_SCALE_HANDICAP = 1.1
# Where a few rows decide between candidates, the lowest Brier score is mostly luck. So the sum of
# the rows' scores, in which a sure mistake counts 2, starts at the first of these over k, plus the
# second without column weights. Steady choices against following the evidence.
FEW_VOTERS_LOSS, UNWEIGHTED_LOSS = 5.0, 2.0
# Past this many cells, recipes first compete on this many rows, and only the best few go on.
SCREEN_CELLS, SCREEN_ROWS, N_SURVIVORS = 8_000_000, 6000, 3
# In a plain grid on fewer cells than this, folds share out the threads, as each search is too short
# to use them well. Every thread holds a copy of its fold.
THREADED_CELLS = 2_000_000

type ProgressCallback = Callable[[int, int], Any] | None


class Candidate(NamedTuple):
    """A space and a vote."""

    recipe: Recipe
    vote: Vote

    def params(self) -> dict[str, Any]:
        """Return the constructor arguments that ask for just this candidate."""
        scaling, columns, metric, p, log_target, boost = self.recipe
        params = {
            "n_neighbors": self.vote.k,
            "metric": metric,
            "weights": self.vote.weights,
            "scaling": scaling,
            "feature_weights": columns if isinstance(columns, str) else list(columns),
        }
        extras = {"p": p, "ridge": self.vote.ridge, "log_target": log_target or None}
        extras["boost"] = boost or None
        return params | {name: value for name, value in extras.items() if value is not None}


class Outcome(NamedTuple):
    """What a search found."""

    winner: Candidate
    place: int
    score: float
    results: dict[str, Any]
    curve: KCurve
    held_out: HeldOut


def search(
    sample: Sample,
    folds: list[Fold],
    grid: Grid,
    config: ScoringConfig,
    progress: ProgressCallback,
) -> Outcome:
    """Try `grid` on every fold."""
    trials = _run_trials(sample, folds, grid, config, progress)
    candidates = _candidates(grid)
    # Leave-one-out folds are one sample cut up. Other splits count alike, as in GridSearchCV.
    weights = np.array([trial.sizes[0] if trial.fold.shared else 1.0 for trial in trials])
    losses = np.average([trial.losses[..., 0] for trial in trials], axis=0, weights=weights)
    handicaps = _handicaps(candidates, sample, config)
    results = _results(candidates, np.array([trial.scores[:, 0] for trial in trials]), weights)
    if config.by_loss:
        results["mean_test_loss"] = losses.min(axis=0)
    n_asked = sum(len(fold.test) for fold in folds)
    index = handicaps.best(losses if config.by_loss else -results["mean_test_score"][None], n_asked)
    score = _unseen_score(trials, handicaps) if config.halves else results["mean_test_score"][index]
    parts = zip(*(trial.held_out(sample, *candidates[index]) for trial in trials), strict=True)
    held = HeldOut(*(np.concatenate(part, axis=int(at == 0)) for at, part in enumerate(parts)))
    curve = _curve(candidates, index, results)
    return Outcome(candidates[index], index, float(score), results, curve, held)


def score_of(winner: Candidate, sample: Sample, folds: list[Fold], config: ScoringConfig) -> float:
    """Return one candidate's score on other folds than those that chose it."""
    recipe, vote = winner
    k = min(vote.k, *(available_neighbours(sample, fold) for fold in folds))
    ridges = () if vote.ridge is None else (vote.ridge,)
    votes = Votes((k,), vote.weights, ridges, vote.log_target, vote.nonnegative)
    return search(sample, folds, {recipe: [votes]}, config, None).score


def _run_trials(
    sample: Sample, folds: list[Fold], grid: Grid, config: ScoringConfig, progress: ProgressCallback
) -> list[Trial]:
    ticks = count(1)
    total = len(folds) * len(grid)

    def tick() -> None:
        if progress is not None:
            progress(next(ticks), total)

    n_threads = thread_count(config.n_jobs)
    small_grid = not config.halves and sample.cells.size < THREADED_CELLS
    if small_grid and progress is None and len(folds) >= 2 * n_threads:
        config = config._replace(n_jobs=1)
    else:
        n_threads = 1
    n_calibration_rows = -(-N_CALIBRATION_ROWS // len(folds))
    return map_threads(
        lambda fold: run_trial(sample, fold, grid, config, n_calibration_rows, tick),
        folds,
        n_threads,
    )


def screened(sample: Sample, folds: list[Fold], grid: Grid, config: ScoringConfig) -> Grid:
    """On a large table, drop the recipes that lose on a sample of rows that no fold asks about."""
    if sp.issparse(sample.cells) or sample.cells.size < SCREEN_CELLS or len(grid) <= N_SURVIVORS:
        return grid
    asked = np.isin(sample.groups, sample.groups[np.concatenate([fold.test for fold in folds])])
    spare = np.random.default_rng(config.seed).permutation(np.flatnonzero(~asked))
    if len(spare) < SCREEN_ROWS:
        return grid
    small = sample.take(spare[:SCREEN_ROWS])
    fold = own_folds(small, config.seed, every_row=False)[0]
    if available_neighbours(small, fold) < max(v.ks[-1] for each in grid.values() for v in each):
        return grid
    trial = run_trial(small, fold, grid, config._replace(halves=False), 1, lambda: None)
    candidates = _candidates(grid)
    ranked = (candidates[at].recipe for at in trial.losses[..., 0].min(axis=0).argsort())
    survivors = list(dict.fromkeys(ranked))[:N_SURVIVORS]
    return {recipe: votes for recipe, votes in grid.items() if recipe in survivors}


def _candidates(grid: Grid) -> list[Candidate]:
    """List the candidates in the order of a trial, which is that of GridSearchCV for k alone."""
    return [
        Candidate(r, vote) for r, each in grid.items() for votes in each for vote in votes.each()
    ]


class _Handicaps(NamedTuple):
    """What each candidate must overcome: a factor on its loss, and an addition to the sum of it."""

    factors: FloatArray
    extras: FloatArray

    def best(self, losses: FloatArray, n_rows: float) -> int:
        """Return the first candidate with the least mean loss (variant, candidate); NaN loses."""
        return int(
            np.fmin(losses.min(axis=0) * self.factors + self.extras / n_rows, np.inf).argmin()
        )


def _handicaps(candidates: list[Candidate], sample: Sample, config: ScoringConfig) -> _Handicaps:
    slow = np.array([vote.ridge is not None for _, vote in candidates])
    boosted = np.array([recipe.boost > 0 for recipe, _ in candidates])
    logged = np.array([recipe.log_target for recipe, _ in candidates])
    factors = LOCAL_FIT_HANDICAP**slow * BOOST_HANDICAP**boosted * LOG_SCALE_HANDICAP**logged
    extras = np.array(
        [
            FEW_VOTERS_LOSS / vote.k + UNWEIGHTED_LOSS * (recipe.feature_weights == "none")
            for recipe, vote in candidates
        ]
    )
    by_brier = config.by_loss and isinstance(sample.targets, Classes)
    return _Handicaps(np.where(config.by_loss, factors, 1.0), extras * by_brier)


def _unseen_score(trials: list[Trial], handicaps: _Handicaps) -> float:
    """Let each half of a fold choose a candidate, and score that on the other half.

    The fold's spaces were learned without either half, so nothing has seen the scored rows. A
    fold of one row or group has no halves, and the other folds choose for it.
    """
    scores = []
    sizes = []
    total = np.nansum([trial.losses[..., 0] for trial in trials], axis=0)
    for trial in trials:
        choosers = {0: total - trial.losses[..., 0]}
        if trial.sizes.all() and not np.isnan(trial.scores[:, 1:]).all(axis=0).any():
            choosers = {1: trial.losses[..., 2], 2: trial.losses[..., 1]}
        for part, losses in choosers.items():
            n_rows = len(trial.fold.test) / len(choosers)
            scores.append(trial.scores[handicaps.best(losses, n_rows), part])
            sizes.append(trial.sizes[part])
    return float(np.average(scores, weights=sizes))


def _results(
    candidates: list[Candidate], scores: FloatArray, weights: FloatArray
) -> dict[str, Any]:
    """Return `cv_results_` from the scores (split, candidate)."""
    params = [candidate.params() for candidate in candidates]
    results: dict[str, Any] = {"params": params}
    for name in dict.fromkeys(name for each in params for name in each):
        values = [each.get(name, np.nan) for each in params]
        plain = all(isinstance(value, str | int | float) for value in values)
        results[f"param_{name}"] = np.array(values) if plain else values
    results |= {f"split{n}_test_score": each for n, each in enumerate(scores)}
    means = np.average(scores.T.copy(), axis=1, weights=weights)
    shortfalls = np.fmin(-means, np.inf)
    ranks = np.sort(shortfalls).searchsorted(shortfalls) + 1
    return results | {
        "mean_test_score": means,
        "std_test_score": np.sqrt(np.average((scores - means) ** 2, axis=0, weights=weights)),
        "rank_test_score": ranks.astype(np.int32),
    }


def _curve(candidates: list[Candidate], index: int, results: dict[str, Any]) -> KCurve:
    recipe, vote = candidates[index]
    alike = [at for at, c in enumerate(candidates) if c.recipe == recipe and c.vote[1:] == vote[1:]]
    keys = "param_n_neighbors", "mean_test_score", "std_test_score"
    return KCurve(*(results[key][alike] for key in keys))
