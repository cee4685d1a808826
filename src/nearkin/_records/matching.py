"""Link two tables one to one, learning without labels what a match looks like.

A row has at most one partner, so most of its candidates are known to be wrong. That shows how alike
different things can be, and a pair is a match as far as it stands out from those. Expectation
maximisation alternates between two steps: a logistic regression gives each pair odds from its own
evidence, and belief propagation turns the odds into probabilities under the rule of one partner.
"""

from itertools import chain

import numpy as np
from scipy.special import expit

from nearkin._records.agreement import agreement_of, agreement_of_digits, mixes_digits
from nearkin._records.candidates import Links, Pairs, Task, Update, find_pairs, rank_pairs
from nearkin._records.distance import Distance
from nearkin._sampling import random_rows
from nearkin._types import Array, BoolArray, FloatArray, IntArray

#: Candidates that each row gets, and the first so many of them that may be its partner.
N_CANDIDATES = 5
N_CONTENDERS = 4
#: The search starts from mutual nearest rows that are this much nearer than either's second.
SEED_RATIO = 0.8
#: Rounds of expectation maximisation. Later ones change little, and would add up any bias.
N_ROUNDS = 10
#: Pairs that the regression learns from.
N_TRAINING_PAIRS = 50_000
#: Added to an unlikeness before its logarithm is taken, which keeps that of equal rows finite.
UNLIKENESS_FLOOR = 0.02
#: The regression's slopes before it has seen any pair, which is all that a tiny table has: for the
#: intercept, the pair's unlikeness and the crowding of each row. Others start at 0.
PRIOR_SLOPES = (-1.0, -12.0, 4.0, 4.0)
#: How firmly slopes are held there, as a precision.
PRIOR_STRENGTH = 0.1
#: The standard deviation that other clues are given. Among this few pairs it is halved, since
#: they could teach little but chance.
CLUE_SPREAD = 0.15
FEW_PAIRS = 100
#: Newton's steps in one round, and the most that one may change any pair's log odds.
MAX_NEWTON_STEPS = 6
MAX_NEWTON_CHANGE = 8
#: Sweeps of belief propagation in each round.
N_SWEEPS = 5
#: However many rows are matched, this share of each table is taken to have no partner, and this
#: many rows of a tiny one.
MIN_UNMATCHED = 0.01
SPARE_ROWS = 5
#: However hard the tables are to link, a pair is listed only if it is at least this likely.
MIN_PROBABILITY = 0.3
#: Below this expected F1 the tables may share nothing, and doubtful pairs would only mislead.
MIN_EXPECTED_F1 = 0.5


def match(distance: Distance, sides: list[IntArray], many: str | None, update: Update) -> Links:
    """Return the links between some rows of the first table and some of the second.

    `many` may name a side, "left" or "right", of which several rows may have the same partner.
    """
    n_rows = distance.n_rows
    choosing = {None: [0, 1], "left": [0], "right": [1]}[many]  # Their rows have one partner.
    tasks = [Task(sides[side], sides[1 - side]) for side in choosing]
    pairs = find_pairs(distance, tasks, N_CANDIDATES, update)
    nearest, ranks = rank_pairs(pairs, [pairs[side] for side in choosing], n_rows, N_CANDIDATES)
    pairs = pairs.take(ranks < N_CONTENDERS)
    if not len(pairs.left):
        return Links(*pairs)
    ends = [pairs[side] for side in choosing]
    seeds = pairs.unlikeness < SEED_RATIO * np.minimum(nearest[ends[0], 1], nearest[ends[-1], 1])
    crowding = [_crowding(rows, pairs.unlikeness, nearest, seeds) for rows in (ends[0], ends[-1])]
    evidence = _evidence(distance, pairs, crowding)
    sizes = np.array([len(task.queries) for task in tasks])
    probabilities = _learn(ends, evidence, seeds, sizes, update)
    return Links(pairs.left, pairs.right, probabilities).take(_choose(ends, probabilities, n_rows))


def _crowding(rows: IntArray, unlikeness: FloatArray, nearest: Array, seeds: BoolArray) -> Array:
    """Return, for each pair, the mean unlikeness of its row's three nearest other candidates.

    A row's likely partner is not counted. Its wrong pairs then look just as they would if it had
    none, which is what makes them fair examples of chance.
    """
    has_seed = np.bincount(rows, seeds)[rows] > 0
    first = (has_seed & ~seeds).astype(np.intp)
    best = nearest[rows[:, None], first[:, None] + np.arange(N_CONTENDERS)]
    return (best.sum(axis=1) - np.minimum(unlikeness, best[:, -1])) / (N_CONTENDERS - 1)


def _evidence(distance: Distance, pairs: Pairs, crowding: list[FloatArray]) -> Array:
    """Return (clue, pair)."""
    left, right, unlikeness = pairs
    clues = [np.ones(len(left)), unlikeness, *crowding]
    clues.append(_standardised(np.log(unlikeness + UNLIKENESS_FLOOR)))
    fields = distance.fields
    by_field = (agreement_of(each, left, right) for each in fields if len(fields) > 1)
    by_digits = (agreement_of_digits(each, left, right) for each in fields if mixes_digits(each))
    for agreement in chain(by_field, by_digits):
        is_blank = np.isnan(agreement)
        if not is_blank.all():
            agreement[is_blank] = agreement[~is_blank].mean()
            clues += [_standardised(each) for each in (agreement, is_blank) if np.ptp(each * 1) > 0]
    return np.array(clues, np.float32)


def _standardised(values: Array) -> Array:
    """Scale a clue to vary about as much as an unlikeness, so that one prior suits both."""
    spread = CLUE_SPREAD * len(values) / (len(values) + FEW_PAIRS)
    return ((values - values.mean()) * (spread / (values.std() or 1))).astype(np.float32)


def _learn(
    ends: list[IntArray], evidence: Array, seeds: BoolArray, sizes: IntArray, update: Update
) -> FloatArray:
    """Return each pair's probability. `sizes` counts the rows of the tables that `ends` are in."""
    prior = np.zeros(len(evidence))
    prior[: len(PRIOR_SLOPES)] = PRIOR_SLOPES
    training = random_rows(len(seeds), N_TRAINING_PAIRS)
    examples = evidence[:, training].astype(float)
    probabilities = seeds.astype(float)
    slopes = prior
    claims = np.zeros(len(seeds))
    for done in range(N_ROUNDS):
        update("Learning what a match looks like", done, N_ROUNDS)
        slopes = _regress(examples, probabilities[training], slopes, prior)
        # Those odds hold for rows that may be taken. They are higher for rows that are free.
        free = np.maximum(1 - probabilities.sum() / (sizes + SPARE_ROWS), MIN_UNMATCHED).prod()
        odds = np.exp(np.clip(slopes.astype(np.float32) @ evidence, -30, 20), dtype=float) / free
        probabilities = one_partner(ends, odds, claims)
    return probabilities


def _regress(
    examples: Array, targets: FloatArray, slopes: FloatArray, prior: FloatArray
) -> FloatArray:
    """Fit a logistic regression by Newton's method, starting from `slopes`."""
    for _ in range(MAX_NEWTON_STEPS):
        fitted = expit(slopes @ examples)
        gradient = examples @ (targets - fitted) - PRIOR_STRENGTH * (slopes - prior)
        curvature = (examples * (fitted * (1 - fitted))) @ examples.T
        step = np.linalg.solve(curvature + PRIOR_STRENGTH * np.eye(len(slopes)), gradient)
        change = abs(step @ examples).max()
        slopes = slopes + step / max(1, change / MAX_NEWTON_CHANGE)
        if change < 1:
            break
    return slopes


def one_partner(ends: list[IntArray], odds: FloatArray, claims: FloatArray) -> FloatArray:
    """Return each pair's probability, if no row of `ends` has two partners.

    A set of links is as likely as the product of its odds. This is belief propagation, which is
    exact where the pairs form no cycle. `claims` has each pair's odds as its last row sees them,
    given the first row's other offers. It is updated, for the next call to start from.
    """
    if len(ends) == 1:
        claims[:] = odds
    else:
        for _ in range(N_SWEEPS):
            offers = odds / (1 + _rivals(ends[1], claims))
            claims[:] = odds / (1 + _rivals(ends[0], offers))
    return claims / (1 + np.bincount(ends[-1], claims)[ends[-1]])


def _rivals(rows: IntArray, values: FloatArray) -> FloatArray:
    """Return, for each pair, the sum of the values of its row's other pairs."""
    return np.maximum(np.bincount(rows, values)[rows] - values, 0)


def _choose(ends: list[IntArray], probabilities: FloatArray, n_rows: int) -> IntArray:
    """Take the likeliest pairs in turn, each row of `ends` once.

    A pair is taken if it raises the expected F1, which it does from half that F1 up. It is also
    taken if it is likelier than no partner, as when the other table has the partner twice.
    """
    ordered = np.sort(probabilities)[::-1].cumsum()
    f1 = np.max(2 * ordered / (np.arange(1, len(ordered) + 1) + ordered[-1]))
    alone = 1 - np.max([np.bincount(rows, probabilities)[rows] for rows in ends], axis=0)
    least = np.minimum(alone, f1 / 2) if f1 > MIN_EXPECTED_F1 else alone
    waiting = np.flatnonzero(probabilities > least.clip(MIN_PROBABILITY))
    waiting = waiting[np.argsort(-probabilities[waiting], kind="stable")]
    is_chosen = np.zeros(len(probabilities), bool)
    is_taken = np.zeros(n_rows, bool)
    while len(waiting):
        firsts = [np.unique(rows[waiting], return_index=True)[1] for rows in ends]
        best = waiting[np.intersect1d(firsts[0], firsts[-1], assume_unique=True)]
        is_chosen[best] = True
        for rows in ends:
            is_taken[rows[best]] = True
        waiting = waiting[~(is_taken[ends[0][waiting]] | is_taken[ends[-1][waiting]])]
    return np.flatnonzero(is_chosen)
