"""Fit `BoostedTrees` by gradient boosting: squared loss for numbers, logistic loss for each class.

Several *bags* of trees grow in step, each without one part of the rows, until those rows stop
gaining. A new row's scores are the mean of the bags'.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin._kernels.boosting import (
    DEPTH,
    N_BINS,
    N_CANDIDATES,
    Codes,
    Scratch,
    grow_tree,
    step_leaves,
)
from nearkin._model import Classes
from nearkin._model.boosted import BoostedTrees, TreeInputs, hash_cells
from nearkin._sampling import evenly_spaced
from nearkin._search.threads import map_threads, threads_for
from nearkin._tables import Features
from nearkin._tuning.samples import Sample
from nearkin._tuning.splitting.splits import deal, strata_of
from nearkin._tuning.targets import main_directions
from nearkin._types import Array, FloatArray, IntArray

# Bags in a space that is only being compared with others, and in the one that is kept. More give
# each a larger part of the rows and steady their mean, and take longer.
TRIAL_BAGS, FINAL_BAGS = 4, 8
# Each of these trades time against accuracy: trees in a bag, trees tried after the best one, the
# share of a Newton step that a tree takes, and outputs (the commonest classes).
MAX_TREES, PATIENCE = 300, 10
RATE = 0.15
MAX_OUTPUTS = 10
# The trees are kept only if they save this many average rows' loss. Scores that are mere noise
# would be scaled up like any others: noise let in, against faint patterns missed.
MIN_GAIN_ROWS = 3
# The curvature added to a leaf, under each loss: steady steps against quick ones.
SQUARED_DAMPING, LOGISTIC_DAMPING = 3.0, 0.3
# The most quantiles of an input that a split can fall between. The kernel looks among N_BINS of
# them, which must reach from one coarse split to those on both sides of it.
N_CODES = N_BINS * N_BINS // 2
# A level chooses among at most this share of the inputs: varied trees against good ones.
CANDIDATE_SHARE = 0.5
# How much more likely an input is to be tried for having been chosen as often as most: finding the
# few that matter in a wide table, against overlooking the rest.
FAVOUR = 3.0
# Rows from which the features' variances come: steadiness against memory.
VARIANCE_ROWS = 2000
# About the time for one row of one tree, in nanoseconds.
ROW_COST = 80


def fit_trees(
    sample: Sample,
    features: Features,
    inputs: TreeInputs,
    points: Array,
    n_bags: int,
    seed: int,
    n_jobs: int | None,
) -> BoostedTrees:
    """Return trees whose scores have a total variance of 1.

    They are grown on `points` (row, input), which are the sample's `inputs` except that any linear
    trends come from fits without the row.
    """
    hashes = hash_cells(sample.cells, features, inputs)
    known, firsts, copies = np.unique(hashes, return_index=True, return_inverse=True)
    groups = sample.groups if len(np.unique(sample.groups)) >= n_bags else np.arange(len(sample))
    bags = deal(groups, strata_of(sample.targets), n_bags, seed)
    order = bags.argsort(kind="stable")  # The kernel then skips a bag's held-out rows in one run.
    # Identical rows share a point. Their own trends differ by target, which a tree would read.
    codes, limits = _coded(points[firsts[copies[order]]].T)
    grown = _grow(sample.take(order), bags[order], n_bags, codes, seed, n_jobs)
    splits, values, held_out, gains = grown

    spread = np.sqrt(held_out.var(axis=1).sum()) or np.float32(1)
    # An input's share of the gain goes to its features, by the variance that each gives it.
    some = features.apply(sample.cells[evenly_spaced(len(sample), VARIANCE_ROWS)])
    parts = inputs.mixing.power(2).multiply(some.var(axis=0)).tocsr()
    variances = gains / (gains.sum() or 1.0) / np.maximum(parts.sum(axis=1), 1e-300) @ parts
    return BoostedTrees(
        inputs,
        splits[..., 0].copy(),
        limits[splits[..., 0], splits[..., 1]],
        values / (spread * n_bags),
        known,
        held_out[:, order.argsort()[firsts]] / spread,
        variances,
    )


def _coded(inputs: Array) -> tuple[Codes, Array]:
    """Return the codes of (input, row), and the upper limit of each (input, fine code)."""
    fine = np.empty(inputs.shape, np.uint16)
    limits = np.full((len(inputs), N_CODES + N_BINS), np.inf, np.float32)
    for values, codes, limit in zip(np.ascontiguousarray(inputs), fine, limits, strict=True):
        distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        lasts = np.arange(len(distinct) - 1)  # of the distinct values that share a code
        if len(distinct) > N_CODES:
            quantiles = (counts.cumsum() - counts / 2) * N_CODES // len(values)
            lasts = np.flatnonzero(np.diff(quantiles))
        limit[: len(lasts)] = (distinct[lasts] + distinct[lasts + 1]) / 2
        codes[:] = limit.searchsorted(distinct)[places]
    strides = fine.max(axis=1) // N_BINS + 1
    coarse = (fine // strides[:, None]).astype(np.uint8)
    return Codes(coarse, fine, strides.astype(np.int64)), limits


class _Grown(NamedTuple):
    #: (tree, level, 2): an input, and the highest fine code on the lower side.
    splits: Array
    #: (output, tree, leaf)
    values: Array
    #: (output, row): the scores from the bag that left each row out.
    held_out: Array
    #: The error that each input's splits explain.
    gains: FloatArray


def _grow(
    sample: Sample, bags: IntArray, n_bags: int, codes: Codes, seed: int, n_jobs: int | None
) -> _Grown:
    random = np.random.default_rng(seed)
    logistic = isinstance(sample.targets, Classes)
    truth, start = _outputs(sample)
    n_outputs, n_rows = truth.shape
    weights = np.ones(n_rows) if sample.weights is None else sample.weights / sample.weights.mean()
    is_held_out = bags == np.arange(n_bags)[:, None, None]
    # These, and the errors and curvatures, are (bag, output, row).
    fit_weights = (weights * ~is_held_out).astype(np.float32)
    test_weights = (weights * is_held_out).astype(np.float32)
    scores = np.zeros((n_bags, n_outputs, n_rows), np.float32)

    splits = np.zeros((MAX_TREES, n_bags, DEPTH, 2), np.int32)
    values = np.zeros((MAX_TREES, n_bags, n_outputs, 1 << DEPTH), np.float32)
    gains = np.zeros((n_bags, len(codes.fine)))
    pairs = np.stack([fit_weights[:, 0]] * 2, axis=2)
    n_threads = min(threads_for(n_bags * n_rows * ROW_COST, n_jobs), n_bags)
    scratches = [Scratch.of(n_rows) for _ in range(n_threads)]

    def grow(tree: int, candidates: IntArray, slopes: tuple[Array, Array], thread: int) -> None:
        scratch = scratches[thread]
        damping = LOGISTIC_DAMPING if logistic else SQUARED_DAMPING
        for bag in range(thread, n_bags, n_threads):
            grow_tree(codes, pairs[bag], candidates[bag], scratch, splits[tree, bag], gains[bag])
            leaves = np.full_like(values[0, 0], damping), values[tree, bag]
            step_leaves(scratch.leaves, slopes[0][bag], slopes[1][bag], RATE, *leaves, scores[bag])

    least_loss = np.inf
    n_best = 0
    best_scores = scores
    best_gains = gains
    for tree in range(MAX_TREES + 1):
        means = _sigmoid(scores + start) if logistic else scores
        errors = truth - means
        loss = float(np.vdot(errors * test_weights, errors))
        if loss < least_loss:
            least_loss = loss
            n_best = tree
            best_scores = scores.copy()
            best_gains = gains.copy()
            least_loss *= 1 - MIN_GAIN_ROWS / n_rows * (tree == 0)
        if tree == min(MAX_TREES, n_best + PATIENCE):
            break
        errors *= fit_weights
        curvatures = fit_weights * (means * (1 - means) if logistic else np.ones_like(means))
        # One random blend of the outputs shapes a tree, whose leaves then serve them all.
        blends = random.standard_normal((n_bags, n_outputs), np.float32)
        blends /= np.linalg.norm(blends, axis=1, keepdims=True).clip(1e-6)
        pairs[:, :, 0] = np.einsum("bo,bor->br", blends, errors)
        candidates = _candidates(len(codes.fine), splits[:tree, ..., 0], random)
        task = partial(grow, tree, candidates, (errors, curvatures))
        map_threads(task, range(n_threads), n_threads)
    return _Grown(
        splits[:n_best].reshape(-1, DEPTH, 2),
        values[:n_best].reshape(-1, n_outputs, 1 << DEPTH).swapaxes(0, 1).copy(),
        (best_scores * is_held_out).sum(axis=0),
        best_gains.sum(axis=0),
    )


def _outputs(sample: Sample) -> tuple[Array, Array | float]:
    """Return what to predict as (output, row), and the scores to start from."""
    signal = sample.signal()
    if not isinstance(sample.targets, Classes):
        return main_directions(signal), 0.0
    commonest = np.argsort(-signal.var(axis=0), kind="stable")[:MAX_OUTPUTS]
    members = np.ascontiguousarray(signal.T[commonest] > 0, np.float32)
    counts = members.sum(axis=1, keepdims=True)
    return members, np.log((counts + 0.5) / (len(signal) - counts + 0.5))


def _sigmoid(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)  # Unlike an exponential, this cannot overflow.


def _candidates(n_inputs: int, chosen: Array, random: np.random.Generator) -> IntArray:
    """Draw the inputs to try, as (bag, level, candidate), favouring those `chosen` before."""
    uses = np.bincount(chosen.ravel(), minlength=n_inputs)
    odds = 1 + FAVOUR * uses / (uses.mean() + 1)
    waits = random.exponential(size=(*chosen.shape[1:], n_inputs)) / odds
    return waits.argsort()[..., : min(N_CANDIDATES, math.ceil(CANDIDATE_SHARE * n_inputs))].copy()
