"""Find the groups of records that are one thing, where a thing may have any number of them.

A pair's *closeness* is the logarithm of how much nearer its rows are to each other than to their
last candidates. Among different things that falls off exponentially, as it does for points
scattered at random. Duplicates are a hump beyond that tail, and a mixture of the two gives each
pair its probability.
"""

import heapq
from collections import defaultdict

import numpy as np
from scipy.special import expit

from nearkin._records.candidates import MAX_EXACT_PAIRS, Links, Task, Update, find_pairs, rank_pairs
from nearkin._records.distance import Distance
from nearkin._records.index import nearest_others
from nearkin._records.relatives import share_of_duplicates
from nearkin._sampling import random_rows
from nearkin._types import Array, FloatArray, IntArray

#: Candidates that each row may get. The last of them shows how crowded its surroundings are.
CANDIDATE_COUNTS = (20, 40, 80, 160, 320)
#: A count is too low if, for this share of a sample of rows, the squared distance of the last
#: candidate grows this many times with the highest count. That one was still in the row's group.
N_SAMPLED = 200
MAX_INSIDE = 0.25
GAP = 1.8
#: Added to the ratio of two squared distances, so that closeness is at most about 4.
RATIO_FLOOR = 0.02
#: The mixture describes pairs from this closeness up. Those below are no matches.
MIN_CLOSENESS = 0.1
#: The least that duplicates' median closeness may be. Otherwise the hump would settle on the
#: nearest strangers of a table without duplicates. Different things are seldom spelled nearly
#: alike, but they often measure nearly the same.
LEAST_MEDIAN_OF_TEXTS = 1.0
LEAST_MEDIAN_OF_MEASURES = 3.0
#: Limits of the standard deviation of the logarithm of duplicates' closeness.
SPREADS = (0.3, 0.5)
#: What is assumed before any pair is seen, and as how many pairs that counts: the tail's mean, and
#: the duplicates' median.
PRIOR_TAIL = 0.15
PRIOR_MEDIAN = 1.5
PRIOR_PAIRS = 5
N_ROUNDS = 100
#: Pairs are counted in this many bins of closeness, so that a round's cost does not grow with them.
N_BINS = 400
#: Less likely pairs count as 0 when groups are joined: time against nothing that matters.
NEGLIGIBLE = 0.02


def likely_pairs(distance: Distance, rows: IntArray, update: Update) -> Links:
    """Return the pairs among some rows that may be duplicates."""
    k = _n_candidates(distance, rows)
    pairs = find_pairs(distance, [Task(rows, rows)], k, update)
    nearest = rank_pairs(pairs, [pairs.left, pairs.right], distance.n_rows, k).nearest
    crowding = nearest[:, -1].clip(np.finfo(float).tiny ** 0.25, 1)
    ratios = pairs.unlikeness / np.sqrt(crowding[pairs.left] * crowding[pairs.right])
    closeness = -np.log(ratios + RATIO_FLOOR)
    counts, edges = np.histogram(closeness, N_BINS, (MIN_CLOSENESS, -np.log(RATIO_FLOOR)))
    middles = (edges[1:] + edges[:-1]) / 2
    least = LEAST_MEDIAN_OF_TEXTS if distance.is_mostly_text else LEAST_MEDIAN_OF_MEASURES
    probabilities = np.interp(closeness, middles, _fit_mixture(middles, counts, least), left=0)
    links = Links(pairs.left, pairs.right, probabilities).take(probabilities > NEGLIGIBLE)
    shares = share_of_duplicates(distance.fields, links)
    return links._replace(probabilities=links.probabilities * shares)


def _n_candidates(distance: Distance, rows: IntArray) -> int:
    """Return how many candidates each row needs, for the last to lie outside its group."""
    counts = [k for k in CANDIDATE_COUNTS if k < len(rows)]
    if not distance.is_mostly_text or len(rows) ** 2 > MAX_EXACT_PAIRS or len(counts) < 2:
        return CANDIDATE_COUNTS[0]
    sample = rows[random_rows(len(rows), N_SAMPLED)]
    ((_, found),) = nearest_others(distance, sample, rows, counts[-1])
    squares = found.distances[:, np.subtract(counts, 1)] ** 2
    is_inside = np.mean(squares < squares[:, -1:] / GAP, axis=0) > MAX_INSIDE
    return counts[np.argmin(is_inside)]


def _fit_mixture(closeness: FloatArray, counts: Array, least_median: float) -> Array:
    """Return the share of duplicates at each closeness, by expectation maximisation."""
    excess = closeness - MIN_CLOSENESS
    logs = np.log(closeness)
    shares = (closeness > least_median) * 1.0
    for _ in range(N_ROUNDS):
        same = counts * shares
        different = counts - same
        tail = _mean(excess, different, PRIOR_TAIL)
        centre = max(np.log(least_median), _mean(logs, same, np.log(PRIOR_MEDIAN)))
        spread = np.clip(np.sqrt(_mean((logs - centre) ** 2, same, SPREADS[1] ** 2)), *SPREADS)
        log_hump = (
            -(((logs - centre) / spread) ** 2) / 2 - logs - np.log(spread * np.sqrt(2 * np.pi))
        )
        log_tail = -excess / tail - np.log(tail)
        log_prior = np.log((same.sum() + 1) / (different.sum() + 1))
        shares = np.maximum.accumulate(expit(log_prior + log_hump - log_tail))
    return shares


def _mean(values: FloatArray, counts: Array, prior: float) -> float:
    return float(values @ counts + PRIOR_PAIRS * prior) / (counts.sum() + PRIOR_PAIRS)


def average_linkage(links: Links, n_rows: int) -> Links:
    """Form groups, and return every pair within each.

    Two groups are joined while the mean probability over all pairs between them is above a half,
    and that mean becomes their probability. So one likely pair cannot chain strangers together.
    """
    degrees = np.bincount(np.append(links.left, links.right), minlength=n_rows)
    is_lone = (degrees[links.left] == 1) & (degrees[links.right] == 1)
    # For each group, by its first row: the sum of the probabilities that lead to each other group.
    totals: dict[int, dict[int, float]] = defaultdict(dict)
    heap = []
    for a, b, probability in zip(*(each.tolist() for each in links.take(~is_lone)), strict=True):
        totals[a][b] = totals[b][a] = probability
        heap.append((-probability, a, b))
    heapq.heapify(heap)
    members = {row: [row] for row in totals}
    joined = []

    def mean(a: int, b: int) -> float:
        return totals[a][b] / (len(members[a]) * len(members[b]))

    while heap and -heap[0][0] > 0.5:
        priority, a, b = heapq.heappop(heap)
        if b not in totals[a] or -priority != mean(a, b):
            continue  # One of them has been joined to another since.
        joined += [(min(x, y), max(x, y), -priority) for x in members[a] for y in members[b]]
        members[a] += members.pop(b)
        for other, total in totals.pop(b).items():
            del totals[other][b]
            if other != a:
                totals[a][other] = totals[other][a] = totals[a].get(other, 0) + total
        for other in totals[a]:
            heapq.heappush(heap, (-mean(a, other), min(a, other), max(a, other)))
    left, right, probabilities = np.reshape(joined, (-1, 3)).T
    lone = links.take(is_lone & (links.probabilities > 0.5))
    return lone.followed_by(Links(left.astype(np.intp), right.astype(np.intp), probabilities))
