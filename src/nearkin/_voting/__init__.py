"""Neighbours in, predictions out: weights, votes, means and local fits, for one k or all k.

A prediction is two steps. `nearest_ballots` or `radius_ballots` gives each neighbour a weight.
`winners`, `class_shares` or `mean_targets` then counts those ballots, from either search.
"""

from nearkin._voting.votes import Ballots, ballot_shares, class_shares, mean_targets, winners
from nearkin._voting.weights import (
    WEIGHTS,
    Weights,
    nearest_ballots,
    neighbours_needed,
    radius_ballots,
)

__all__ = [
    "WEIGHTS",
    "Ballots",
    "Weights",
    "ballot_shares",
    "class_shares",
    "mean_targets",
    "nearest_ballots",
    "neighbours_needed",
    "radius_ballots",
    "winners",
]
