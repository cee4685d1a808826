"""Tell duplicates from relatives, such as the people of one household.

Both are far closer than strangers. But duplicates differ by accident, in a field here or there,
while relatives all differ in the same fields, such as first name and date of birth.
"""

import numpy as np
from scipy.special import expit

from nearkin._records.agreement import are_unrelated
from nearkin._records.candidates import Links
from nearkin._records.fields import Field
from nearkin._types import FloatArray

#: The second class of pairs are relatives if at least this many fields are unrelated in nearly all
#: of them, and in few of the first class.
MIN_TELLING_FIELDS = 2
NEARLY_ALL = 0.8
FEW = 0.2
N_ROUNDS = 30


def share_of_duplicates(fields: list[Field], links: Links) -> FloatArray:
    """Return the probability that each close pair is not of relatives.

    Expectation maximisation fits two classes of pairs, each with its own rate of unrelated cells in
    every field.
    """
    unrelated = np.column_stack([are_unrelated(each, links.left, links.right) for each in fields])
    patterns, which = np.unique(np.nan_to_num(unrelated, nan=-1), axis=0, return_inverse=True)
    counts = np.bincount(which.ravel(), links.probabilities, len(patterns))
    differs = patterns == 1
    agrees = patterns == 0
    n_differing = differs.sum(axis=1)
    shares = (n_differing < n_differing @ counts / (counts.sum() or 1)) * 1.0
    for _ in range(N_ROUNDS):
        members = counts * np.array([shares, 1 - shares])
        rates = (members @ differs + 1) / (members @ (differs | agrees) + 2)
        logs = differs @ np.log(rates.T) + agrees @ np.log1p(-rates.T)
        logs += np.log(members.sum(axis=1) + 1)
        shares = expit(logs[:, 0] - logs[:, 1])
    is_telling = (rates[0] < FEW) & (rates[1] > NEARLY_ALL)
    return shares[which.ravel()] if is_telling.sum() >= MIN_TELLING_FIELDS else np.ones(len(which))
