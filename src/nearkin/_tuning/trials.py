"""Try every candidate on one fold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._search import Searcher
from nearkin._tuning.calibration import HeldOut
from nearkin._tuning.candidates import Plan
from nearkin._tuning.samples import Sample, count_outsiders, nearest_outsiders, pick, spaced
from nearkin._tuning.scoring import Scorer
from nearkin._tuning.spaces import Recipe, Space, SpaceMaker
from nearkin._tuning.splits import Fold, deal, strata_of
from nearkin._tuning.votes import Electorate, Vote, Votes, to_fetch
from nearkin._types import FloatArray, IntArray, Matrix, Neighbours

# Vote shares, or ballots, held at a time: memory against the cost of a call.
BLOCK_CELLS = 1 << 20


class Judge(NamedTuple):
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
    #: Some test rows and, for each recipe, its space and their neighbours there.
    witnesses: IntArray
    evidence: dict[Recipe, tuple[Space, Neighbours]]

    def held_out(self, sample: Sample, recipe: Recipe, vote: Vote) -> HeldOut:
        """Return one candidate's votes on the witnesses."""
        space, found = self.evidence[recipe]
        rows = np.arange(len(sample)) if self.fold.shared else self.fold.train
        places, points, queries = found.rows[:, : vote.k + 1], None, None
        if vote.ridge is not None:
            needed, places = np.unique(places, return_inverse=True)
            rows = rows[needed]
            points, queries = (space.embed(sample.cells[each]) for each in (rows, self.witnesses))
        voters = Electorate(points, sample.targets.take(rows), pick(sample.vote_weights, rows))
        means, _ = vote.tally(Neighbours(found.distances[:, : vote.k + 1], places), queries, voters)
        neighbour_targets = voters.targets.values[places[:, : vote.k]]
        truth = sample.targets.values[self.witnesses]
        return HeldOut(means, neighbour_targets, found.distances[:, 0], truth)


def available_neighbours(sample: Sample, fold: Fold) -> int:
    """Return how many neighbours every test row of `fold` can have."""
    return count_outsiders(sample.groups) if fold.shared else len(fold.train)


def run_trial(
    sample: Sample, fold: Fold, plan: Plan, judge: Judge, n_witnesses: int, tick: Callable[[], None]
) -> Trial:
    """Score all of `plan`, with one search per recipe. `tick` is called after each."""
    train, test = sample.take(fold.train), sample.take(fold.test)
    reference = sample if fold.shared else train
    maker = SpaceMaker(train, judge.seed, judge.n_jobs)
    marker, chosen = _Marker(test, judge), spaced(len(test), n_witnesses)
    available = available_neighbours(sample, fold)
    evidence, marks, last = {}, [], None
    for recipe, all_votes in plan.items():
        space = maker.space(recipe)
        if space is not last:
            points, last = space.embed(reference.cells), space
            queries = points[fold.test] if fold.shared else space.embed(test.cells)
        searcher = Searcher(points, recipe.metric, recipe.metric_params, copy=False)
        k = max(to_fetch(votes.ks[-1], votes.weights, available) for votes in all_votes)
        if fold.shared:
            found = nearest_outsiders(
                searcher, sample.groups, queries, test.groups, k, judge.n_jobs
            )
        else:
            found = searcher.nearest(queries, k, judge.n_jobs)
        voters = Electorate(points, reference.targets, reference.vote_weights)
        marks += [marker.mark(votes, found, queries, voters) for votes in all_votes]
        evidence[recipe] = space, Neighbours(found.distances[chosen], found.rows[chosen])
        tick()
    scores, losses = (np.concatenate(each, axis=-2) for each in zip(*marks, strict=True))
    return Trial(fold, scores, losses, marker.sizes, fold.test[chosen], evidence)


class _Marker:
    """Marks predictions for one set of test rows."""

    def __init__(self, test: Sample, judge: Judge) -> None:
        self._truth, self._judge = test.targets, judge
        members = np.ones((len(test), 1))
        if judge.halves:
            half = deal(test.groups, strata_of(test.targets), 2, judge.seed)
            members = np.column_stack([members, half == 0, half == 1])
        self._score_parts, self.sizes = _normalised(members, test.weights)
        self._loss_parts, _ = _normalised(members, test.vote_weights)

    def mark(
        self, votes: Votes, found: Neighbours, queries: Matrix, voters: Electorate
    ) -> tuple[FloatArray, FloatArray]:
        """Return the scores and the losses of `votes`."""
        scorer, by_loss = self._judge.scorer, self._judge.by_loss
        size = max(1, BLOCK_CELLS // max(votes.ks[-1], len(votes.each()) * self._truth.width))
        kept, losses = [], []
        for start in range(0, len(found.rows), size):
            block = slice(start, start + size)
            part = Neighbours(found.distances[block], found.rows[block])
            means = votes.means(part, queries[block] if votes.ridges else None, voters)
            kept.append(scorer.keep(means, self._truth))
            if by_loss:
                losses.append(self._truth.take(block).losses(means) @ self._loss_parts[block])
        scores = scorer(np.concatenate(kept, axis=2), self._truth, self._score_parts, queries)
        return scores, np.sum(losses, axis=0) if by_loss else -scores[None]


def _normalised(members: FloatArray, weights: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    parts = members if weights is None else members * weights[:, None]
    sizes = parts.sum(axis=0)
    return parts / np.where(sizes > 0, sizes, 1), sizes
