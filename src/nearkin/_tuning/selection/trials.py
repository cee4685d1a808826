"""Try every candidate on one fold."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nearkin._model import Vote
from nearkin._model.space import Space
from nearkin._model.trust.calibration import HeldOut
from nearkin._model.voting.skew import lift_for
from nearkin._sampling import evenly_spaced
from nearkin._search import Filter, Searcher
from nearkin._tuning.learned.spaces import Recipe, SpaceMaker
from nearkin._tuning.samples import Sample, count_outsiders, pick
from nearkin._tuning.selection.candidates import Grid
from nearkin._tuning.selection.scoring import Scorer
from nearkin._tuning.selection.votes import FoldVoters, Shortlist, Votes
from nearkin._tuning.splitting.splits import Fold, deal, strata_of
from nearkin._tuning.targets import losses
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours

# Vote shares, or ballots, held at a time: memory against the cost of a call.
BLOCK_CELLS = 1 << 20
# Fewer test rows cannot show how far geometric means fall short.
FEWEST_LIFTED = 20


class ScoringConfig(NamedTuple):
    """How candidates are compared."""

    scorer: Scorer
    #: Whether the Brier score or squared error decides, rather than the scorer.
    by_loss: bool
    #: Whether each half of a fold's rows is also scored alone.
    halves: bool
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class Trial:
    """A fold's results. Part 0 is all its test rows; parts 1 and 2, if present, are the halves."""

    fold: Fold
    #: (candidate, part)
    scores: FloatArray
    #: (variant, candidate, part); lower is better.
    losses: FloatArray
    #: The weight of the rows in each part.
    sizes: FloatArray
    #: The test rows kept for calibration; and each recipe's space, with their neighbours in it.
    calibration_rows: IntArray
    searches: dict[Recipe, tuple[Space, Neighbours]]

    def held_out(self, sample: Sample, recipe: Recipe, vote: Vote) -> HeldOut:
        """Return one candidate's votes on the calibration rows."""
        space, found = self.searches[recipe]
        rows = np.arange(len(sample)) if self.fold.shared else self.fold.train
        places = found.rows[:, : vote.k + 1]
        points = None
        if vote.ridge is not None:
            needed, places = np.unique(places, return_inverse=True)
            rows = rows[needed]
            points = (
                space.embed(sample.cells[rows]),
                space.embed(sample.cells[self.calibration_rows]),
            )
        targets = sample.targets.take(rows)
        found = Neighbours(found.distances[:, : vote.k + 1], places)
        ballots = vote.ballots(found, pick(sample.vote_weights, rows), points)
        means = targets.means(vote.on_target_scale(ballots, targets))
        neighbour_targets = targets.values[places[:, : vote.k]]
        truth = sample.targets.values[self.calibration_rows]
        return HeldOut(means, neighbour_targets, found.distances[:, 0], truth)


def available_neighbours(sample: Sample, fold: Fold) -> int:
    """Return how many neighbours every test row of `fold` can have."""
    return count_outsiders(sample.groups) if fold.shared else len(fold.train)


def run_trial(
    sample: Sample,
    fold: Fold,
    grid: Grid,
    config: ScoringConfig,
    n_calibration_rows: int,
    tick: Callable[[], None],
) -> Trial:
    """Score all of `grid`, with one search per recipe. `tick` is called after each."""
    train = sample.take(fold.train)
    test = sample.take(fold.test)
    reference = sample if fold.shared else train
    maker = SpaceMaker(train, config.seed, config.n_jobs)
    fold_scorer = _FoldScorer(test, config)
    chosen = evenly_spaced(len(test), n_calibration_rows)
    available = available_neighbours(sample, fold)
    others = Filter(groups=sample.groups, query_groups=test.groups) if fold.shared else None
    searches = {}
    results = list[tuple[FloatArray, FloatArray]]()

    def try_space(space: Space, recipes: list[Recipe]) -> None:
        """Its points can be large, and are freed before the next space makes its own."""
        points = space.embed(reference.cells)
        queries = points[fold.test] if fold.shared else space.embed(test.cells)
        for recipe in recipes:
            searcher = Searcher(points, recipe.metric, recipe.metric_params, copy=False)
            k = max(votes.each()[-1].n_needed(available) for votes in grid[recipe])
            found = searcher.nearest(queries, k, config.n_jobs, where=others)
            voters = FoldVoters(searcher, reference.targets, reference.vote_weights)
            results.extend(fold_scorer.score(each, found, queries, voters) for each in grid[recipe])
            searches[recipe] = space, Neighbours(found.distances[chosen], found.rows[chosen])
            tick()

    for space, recipes in groupby(grid, maker.space):
        try_space(space, list(recipes))
    scores, all_losses = (np.concatenate(each, axis=-2) for each in zip(*results, strict=True))
    return Trial(fold, scores, all_losses, fold_scorer.sizes, fold.test[chosen], searches)


class _FoldScorer:
    """Scores predictions for one set of test rows."""

    def __init__(self, test: Sample, config: ScoringConfig) -> None:
        self._truth = test.targets
        self._spreads = test.spreads
        self._config = config
        members = np.ones((len(test), 1))
        if config.halves:
            half = deal(test.groups, strata_of(test.targets), 2, config.seed)
            members = np.column_stack([members, half == 0, half == 1])
        self._score_parts, self.sizes = _normalised(members, test.weights)
        self._loss_parts, _ = _normalised(members, test.vote_weights)

    def score(
        self, votes: Votes, found: Neighbours, queries: Matrix, voters: FoldVoters
    ) -> tuple[FloatArray, FloatArray]:
        """Return the scores and the losses of `votes`."""
        scorer = self._config.scorer
        by_loss = self._config.by_loss
        width = self._truth.width
        n_found = found.rows.shape[1]
        has_many_classes = self._truth.values.shape[1] == 1 and width > n_found
        shortlisted = has_many_classes and scorer.needs_only_decisions
        width = n_found if shortlisted else width
        size = max(1, BLOCK_CELLS // max(votes.ks[-1], len(votes.each()) * width))
        kept = []
        block_losses = []
        for start in range(0, len(found.rows), size):
            block = slice(start, start + size)
            part = Neighbours(found.distances[block], found.rows[block])
            truth = self._truth.take(block)
            points = queries[block] if votes.ridges else None
            if shortlisted:
                shortlist = Shortlist.of(voters.targets.values[part.rows, 0], truth.values)
                means = votes.shortlist_means(part, points, voters, shortlist)
                truth = shortlist.truth
                kept.append(shortlist.winners(means))
            else:
                means = votes.means(part, points, voters)
                if votes.log_target:
                    means = _lifted_in_turn(means, truth.values)
                kept.append(scorer.keep(means, truth))
            if by_loss:
                block_losses.append(losses(truth, self._spreads, means) @ self._loss_parts[block])
        scores = scorer(np.concatenate(kept, axis=2), self._truth, self._score_parts, queries)
        return scores, np.sum(block_losses, axis=0) if by_loss else -scores[None]


def _lifted_in_turn(means: FloatArray, truth: Array) -> FloatArray:
    """Lift geometric means as the final model will, each half of the rows by the other's factor."""
    halves = np.s_[0::2], np.s_[1::2]
    if len(truth) < FEWEST_LIFTED:
        return means
    lifted = np.empty_like(means)
    for own, other in (halves, halves[::-1]):
        lifted[..., own] = means[..., own] * lift_for(means[..., other], truth[other])
    return lifted


def _normalised(members: FloatArray, weights: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    parts = members if weights is None else members * weights[:, None]
    sizes = parts.sum(axis=0)
    return parts / np.where(sizes > 0, sizes, 1), sizes
