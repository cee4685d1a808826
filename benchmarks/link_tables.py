"""The tables that benchmarks.link links, each with its true pairs."""

import string
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measure import shared

PUBLIC = ("abt_buy", "amazon_google", "dblp_acm", "febrl")
#: In the second table of `people`: the shares of cells with a slip, left blank, or wholly changed.
SLIPS, BLANKS, CHANGES = 0.15, 0.05, 0.03
#: The share of the first table's people who are in the second.
OVERLAP = 0.7


class Case(NamedTuple):
    left: pd.DataFrame
    right: pd.DataFrame
    #: (pair, side): row numbers.
    pairs: np.ndarray


def public(name: str) -> Case:
    left, right, pairs = (
        pd.read_csv(shared(f"link/{name}_{part}.csv.gz")) for part in ("left", "right", "pairs")
    )
    return Case(left, right, pairs.to_numpy())


def without_partners(case: Case, sides: tuple[int, ...], seed: int = 0) -> Case:
    """Delete one row of two thirds of the pairs, from a table drawn from `sides`."""
    rng = np.random.default_rng(seed)
    broken = rng.permutation(case.pairs)[: len(case.pairs) * 2 // 3]
    side_of = rng.choice(sides, len(broken))
    kept = [
        ~np.isin(np.arange(len(case[side])), broken[side_of == side, side]) for side in range(2)
    ]
    pairs = case.pairs[kept[0][case.pairs[:, 0]] & kept[1][case.pairs[:, 1]]]
    renumbered = [kept[side].cumsum()[pairs[:, side]] - 1 for side in range(2)]
    left, right = (case[side][kept[side]].reset_index(drop=True) for side in range(2))
    return Case(left, right, np.column_stack(renumbered))


def people(n_rows: int, seed: int = 0) -> Case:
    """Two lists of generated people, whose names and addresses are as common as in Febrl's."""
    rng = np.random.default_rng(seed)
    n_pairs = int(n_rows * OVERLAP)
    n_people = 2 * n_rows - n_pairs
    source = public("febrl").left

    def drawn(column: str) -> pd.Series:
        return source[column].dropna().sample(n_people, replace=True, random_state=rng).array

    births = np.datetime64("1930-01-01") + rng.integers(0, 27_000, n_people).astype("m8[D]")
    everyone = pd.DataFrame(
        {
            "given_name": drawn("given_name"),
            "surname": drawn("surname"),
            "address": rng.integers(1, 200, n_people).astype(str) + " " + drawn("address_1"),
            "suburb": drawn("suburb"),
            "postcode": drawn("postcode").astype(str),
            "born": np.strings.replace(births.astype(str), "-", ""),
        },
        dtype="str",
    )
    order = rng.permutation(n_rows)
    right = everyone[n_rows - n_pairs :].iloc[order].reset_index(drop=True)
    right = right.apply(_mistyped, rng=rng)
    partners = np.flatnonzero(order < n_pairs)
    pairs = np.column_stack([order[partners] + n_rows - n_pairs, partners])
    return Case(everyone[:n_rows], right, pairs)


def _mistyped(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    cells = column.to_numpy(object, copy=True)
    fate = rng.choice(4, len(cells), p=[SLIPS, BLANKS, CHANGES, 1 - SLIPS - BLANKS - CHANGES])
    cells[fate == 2] = rng.choice(cells, np.sum(fate == 2))
    cells[fate == 1] = None
    draws = rng.random((np.sum(fate == 0), 3)).tolist()
    cells[fate == 0] = [_slip(c, *draw) for c, draw in zip(cells[fate == 0], draws, strict=True)]
    return pd.Series(cells, dtype="str")


def _slip(text: str, where: float, how: float, which: float) -> str:
    """Replace, drop or add a letter, or swap two. A number keeps its length."""
    at = int(where * (len(text) - 1))
    letters = string.digits if text.isdigit() else string.ascii_lowercase
    letter = letters[int(which * len(letters))]
    pair = text[at : at + 2]
    slips = [letter + pair[1:], pair[::-1]] + [pair[1:], letter + pair] * (not text.isdigit())
    return text[:at] + slips[int(how * len(slips))] + text[at + 2 :]
