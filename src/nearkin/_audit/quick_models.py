"""Ask a quick model how much better a random split scores than a careful one."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from nearkin._model import Classes, Targets
from nearkin._model.space import Space
from nearkin._model.trust.leaks import Leak, has_rare_classes
from nearkin._search import Searcher
from nearkin._tuning.learned.spaces import Recipe, SpaceMaker
from nearkin._tuning.samples import Sample
from nearkin._tuning.selection.votes import FoldVoters, Votes
from nearkin._tuning.targets import decisions, losses
from nearkin._types import FloatArray, IntArray

RECIPE = Recipe("standard", "learned", "manhattan")
KS = (1, 3, 9, 27)
# Rows from which the quick model learns its weights, and rows that it is asked about: finding
# fainter leaks against time.
MAX_LEARNING_ROWS, MAX_ASKED = 2000, 1500
# A random split asks about at most one in this many of the test rows at a time.
N_PARTS = 4
# Rows asked about x classes: memory, when there are thousands of classes.
MAX_SHARES = 1_000_000
# With fewer rows on either side of a split, nothing can be told from noise.
MIN_ROWS = 20
# A split is optimistic if it lowers the loss by this share, with this many standard errors to
# spare: false alarms against misses. The share covers the luck of the training rows.
MIN_GAIN, STANDARD_ERRORS = 0.05, 2.5
# Optimism is large if the model loses this share of its lead over guessing.
LARGE_SHARE = 1 / 3


class Answers(NamedTuple):
    """The quick model's votes on some rows, for each k."""

    rows: IntArray
    #: (width, k, row)
    means: FloatArray

    def best(self, sample: Sample) -> tuple[FloatArray, FloatArray]:
        """Return the means and each row's loss, for the k that loses least."""
        by_k = losses(sample.targets.take(self.rows), sample.spreads, self.means)[0]
        best = by_k.mean(axis=1).argmin()
        return self.means[:, best], by_k[best]

    def loss(self, sample: Sample) -> float:
        return float(self.best(sample)[1].mean())

    def score(self, sample: Sample) -> float:
        """Return the score that `score_name` names."""
        targets = sample.targets
        means = self.best(sample)[0]
        truth = targets.values[self.rows].T
        name = score_name(targets)
        if name == "rmse":
            return float(np.sqrt(np.mean((means - truth) ** 2)))
        if name == "accuracy":
            return float(np.mean(decisions(targets, means) == truth))
        present = np.unique(truth)
        areas = [roc_auc_score(truth[0] == c, means[c]) for c in present if len(present) > 1]
        return float(np.mean(areas or [0.5]))


class Optimism(NamedTuple):
    """The quick model's scores on a random split, and on a careful one that is clearly worse."""

    score: str
    naive: float
    honest: float
    #: Whether it loses much of its lead over guessing.
    is_large: bool

    def leak(self, cause: str, columns: list[str]) -> Leak:
        return Leak(cause, columns, self.score, self.naive, self.honest)


def guessing_loss(sample: Sample) -> float:
    """Return the loss of answering every row with the mean, or with the classes' shares."""
    if not isinstance(sample.targets, Classes):
        return 1.0  # The loss of a number is relative to its variance.
    shares = (np.bincount(codes) / len(sample) for codes in sample.targets.values.T)
    return float(np.mean([1 - np.square(each).sum() for each in shares]))


def score_name(targets: Targets) -> str:
    """Return the score by which to tell people of a leak."""
    if not isinstance(targets, Classes):
        return "rmse"
    rare = targets.values.shape[1] == 1 and has_rare_classes(np.bincount(targets.values[:, 0]))
    return "roc_auc" if rare else "accuracy"


class QuickModels(NamedTuple):
    """Fits quick models."""

    seed: int
    n_jobs: int | None

    def learn(self, sample: Sample, train: IntArray) -> Space:
        """Return the quick model's space."""
        learning = sample.take(self._some(train, MAX_LEARNING_ROWS))
        return SpaceMaker(learning, self.seed, self.n_jobs).space(RECIPE)

    def ask(self, sample: Sample, space: Space, train: IntArray, asked: IntArray) -> Answers:
        """Let the `train` rows vote on the `asked` ones."""
        voters = sample.take(train)
        points = space.embed(voters.cells)
        queries = space.embed(sample.cells[asked])
        votes = Votes(tuple(sorted({min(k, len(train)) for k in KS})), "inverse_square")
        searcher = Searcher(points, RECIPE.metric, copy=False)
        found = searcher.nearest(queries, votes.ks[-1], self.n_jobs)
        return Answers(asked, votes.means(found, queries, FoldVoters(searcher, voters.targets)))

    def test(self, sample: Sample, train: IntArray, test: IntArray) -> Answers:
        """Learn from the `train` rows, and vote on some of the `test` rows."""
        return self.ask(
            sample, self.learn(sample, train), train, self._some(test, self._limit(sample))
        )

    def optimism(
        self, sample: Sample, train: IntArray, test: IntArray, *, relearn: bool = False
    ) -> Optimism | None:
        """Compare the given split with a random one, which keeps only the sample's groups whole.

        Both ask about the same rows and learn from as many, so only the leak differs. `relearn`
        gives the random split a space of its own, for a leak that works through the space.
        """
        if min(len(train), len(test)) < MIN_ROWS:
            return None
        space = self.learn(sample, train)
        honest = self.ask(sample, space, train, self._some(test, self._limit(sample)))
        # Each part leaves most of its fellow test rows to learn from, as a random split would.
        n_parts = math.ceil(N_PARTS * len(honest.rows) / len(test))
        candidates = np.append(test, self._some(train, len(train)))
        parts = []
        for asked in np.array_split(honest.rows, n_parts):
            is_other = ~np.isin(sample.groups[candidates], sample.groups[asked])
            voters = candidates[is_other][: len(train)]
            if len(voters) < len(train):
                return None
            space = self.learn(sample, voters) if relearn else space
            parts.append(self.ask(sample, space, voters, asked))
        naive = Answers(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
        honest_losses = honest.best(sample)[1]
        gains = honest_losses - naive.best(sample)[1]
        error = np.linalg.norm(np.bincount(sample.groups[honest.rows], gains - gains.mean()))
        if gains.sum() - STANDARD_ERRORS * error <= MIN_GAIN * honest_losses.sum():
            return None
        lead = guessing_loss(sample) - naive.loss(sample)
        scores = naive.score(sample), honest.score(sample)
        return Optimism(
            score_name(sample.targets), *scores, bool(gains.mean() >= LARGE_SHARE * lead)
        )

    def _limit(self, sample: Sample) -> int:
        return min(MAX_ASKED, max(MIN_ROWS, MAX_SHARES // sample.targets.width))

    def _some(self, rows: IntArray, limit: int) -> IntArray:
        """Return at most `limit` of the rows, in random order."""
        return np.random.default_rng(self.seed).permutation(rows)[:limit]
