"""Turn sets of identical rows into voters."""

from typing import NamedTuple

import numpy as np

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._kernels.compile import kernel
from nearkin._types import BoolArray, FloatArray, IntArray


class Members(NamedTuple):
    """The rows of some sets, set by set and in order. A *voter* is a set's rows of one target."""

    #: Where each set's rows start, and where its voters do, with the end of the last.
    row_starts: IntArray
    voter_starts: IntArray
    #: For each row: its position, its voter and its weight.
    positions: IntArray
    voters: IntArray
    weights: FloatArray
    #: For each voter: whether its class has any weight.
    has_vote: BoolArray


class Heaviest(NamedTuple):
    """The heaviest voters of each case. Case i has room for ``starts[i]:starts[i + 1]``."""

    starts: IntArray
    #: For each case: how many voters it has, and its first row that passes, if any does.
    counts: IntArray
    leads: IntArray
    #: For each voter: its first row that passes, and its share of the set's one vote.
    rows: IntArray
    shares: FloatArray


@kernel
def tally_passing(
    where: RowFilter,
    sets: IntArray,
    members: Members,
    sums: FloatArray,
    firsts: IntArray,
    out: Heaviest,
) -> None:
    """Give the voters that `choose_voters` would, of the rows of ``sets[i]`` that query i may have.

    `sums` and `firsts` are working memory, with an entry for each voter. A row is given as its
    place among the members.
    """
    for case in range(len(sets)):
        own = sets[case]
        for voter in range(members.voter_starts[own], members.voter_starts[own + 1]):
            sums[voter] = 0.0
            firsts[voter] = -1
        n_passing = 0
        for row in range(members.row_starts[own], members.row_starts[own + 1]):
            if where.admits(case, members.positions[row]):
                voter = members.voters[row]
                sums[voter] += members.weights[row]
                if firsts[voter] < 0:
                    firsts[voter] = row
                if n_passing == 0:
                    out.leads[case] = row
                n_passing += 1

        start, stop = out.starts[case], out.starts[case + 1]
        end = start
        for voter in range(members.voter_starts[own], members.voter_starts[own + 1]):
            share = sums[voter] / np.float64(max(n_passing, 1))
            if share > 0 and members.has_vote[voter]:
                at = end
                while at > start and (
                    share > out.shares[at - 1]
                    or (share == out.shares[at - 1] and firsts[voter] < out.rows[at - 1])
                ):
                    if at < stop:
                        out.shares[at] = out.shares[at - 1]
                        out.rows[at] = out.rows[at - 1]
                    at -= 1
                if at < stop:
                    out.shares[at] = share
                    out.rows[at] = firsts[voter]
                end = min(end + 1, stop)
        out.counts[case] = end - start


@kernel
def list_voters(
    distances: FloatArray,
    points: IntArray,
    starts: IntArray,
    counts: IntArray,
    slots: IntArray,
    weights: FloatArray,
    out_distances: FloatArray,
    out_slots: IntArray,
    out_points: IntArray,
    out_weights: FloatArray,
) -> None:
    """List the voters of each query's sets, in order, until its row of the outputs is full.

    The first four arrays are (query, set). A set's voters are a run of `slots` and `weights`.
    """
    for query in range(len(starts)):
        n_listed = 0
        for at in range(starts.shape[1]):
            start = starts[query, at]
            for voter in range(
                start, start + min(counts[query, at], out_slots.shape[1] - n_listed)
            ):
                out_distances[query, n_listed] = distances[query, at]
                out_slots[query, n_listed] = slots[voter]
                out_points[query, n_listed] = points[query, at]
                out_weights[query, n_listed] = weights[voter]
                n_listed += 1
