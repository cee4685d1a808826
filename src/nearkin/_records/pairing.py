"""Find which columns of two tables hold the same thing, by their names or else by their cells."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from nearkin._io.names import find_column, numbered_names
from nearkin._records.table import Series, Table
from nearkin._records.terms import Texts, with_lengths
from nearkin._tables.spelling.loose import match_names

#: The names of some columns in each table. Several, such as first and last name, are joined.
type Pairing = list[list[str]]

#: Rows whose cells show what a column holds: surer guesses against time.
SAMPLE_ROWS = 5000
#: Two columns may hold the same thing if this share of one's words or values is in the other.
MIN_OVERLAP = 0.2
#: A column is part of another, as a surname is of a full name, from this share up.
MIN_CONTAINED = 0.5


def pair_columns(tables: list[Table], given: Mapping[str, str], ignored: set[str]) -> list[Pairing]:
    """Return the columns that are compared with each other, in the first table's order."""
    names = [[name for name in table.groups if name not in ignored] for table in tables]
    if len(tables) == 1:
        return [[[name]] for name in names[0]]
    pairs = {
        find_column(str(left), names[0]): find_column(str(right), names[1])
        for left, right in given.items()
    }
    users = set(pairs)
    free = _unpaired(names, pairs)
    places = zip(free[0], match_names(*free), strict=True)
    pairs |= {name: free[1][at] for name, at in places if at is not None}
    if not pairs and _go_by_position(tables):
        by_position = zip(*(table.groups for table in tables), strict=True)
        pairs = {left: right for left, right in by_position if not {left, right} & ignored}
    free = _unpaired(names, pairs)
    scores = [
        (_resemblance(tables, left, right), left, right) for left in free[0] for right in free[1]
    ]
    for score, left, right in sorted(scores, key=lambda entry: -entry[0]):
        if score > 0 and left not in pairs and right not in pairs.values():
            pairs[left] = right
    pairings = [
        [[left for left in names[0] if pairs.get(left) == right], [right]]
        for right in dict.fromkeys(pairs[left] for left in names[0] if left in pairs)
    ]
    guessed = [pairing for pairing in pairings if users.isdisjoint(pairing[0])]
    for side, leftovers in enumerate(_unpaired(names, pairs)):
        for name in leftovers:
            _join_to_whole(tables, guessed, side, name)
    return pairings


def _unpaired(names: list[list[str]], pairs: dict[str, str]) -> list[list[str]]:
    return [
        [name for name in names[0] if name not in pairs],
        [name for name in names[1] if name not in pairs.values()],
    ]


def _go_by_position(tables: list[Table]) -> bool:
    """Whether the tables are equally wide, and one has no header."""
    names = [list(table.groups) for table in tables]
    return len(names[0]) == len(names[1]) and numbered_names(len(names[0])) in names


def _profile(series: Series, *, trigrams: bool) -> sp.csr_array:
    """Return how many rows of a sample have each term, as one row."""
    texts = Texts.of(series.sample(SAMPLE_ROWS).strings())
    return sp.csr_array(texts.counts()[None].astype(float)) @ texts.terms(trigrams=trigrams)


def share_found(part: Series, whole: Series) -> float:
    """Return the share of one column's words that another has."""
    words = _profile(part, trigrams=False)
    known = Texts.of(whole.strings()).terms(trigrams=False).indices
    return float(words.data[np.isin(words.indices, known)].sum() / max(words.sum(), 1))


def _resemblance(tables: list[Table], left: str, right: str) -> float:
    """Return how alike two columns' cells are, from 0 (not the same thing) to 1."""
    first = tables[0].series.get(left)
    second = tables[1].series.get(right)
    if first is None or second is None:  # Vectors are alike if they are equally long.
        return float(len(tables[0].groups[left]) == len(tables[1].groups[right]))
    if first.is_blank or second.is_blank:
        return 0
    if first.column.is_numeric and first.column.kind == second.column.kind:
        return _overlap_of_ranges(first.sample(SAMPLE_ROWS), second.sample(SAMPLE_ROWS))
    if max(share_found(first, second), share_found(second, first)) < MIN_OVERLAP:
        return 0
    profiles = sp.vstack([_profile(series, trigrams=True).sqrt() for series in (first, second)])
    profiles = with_lengths(profiles.tocsr(), np.ones(2))
    return float(profiles[[0]].multiply(profiles[[1]]).sum())


def _overlap_of_ranges(first: Series, second: Series) -> float:
    """Return 1 less the Kolmogorov-Smirnov statistic, or 0 if under half is left."""
    samples = [np.sort(s.numbers()[np.asarray(s.values.is_valid())]) for s in (first, second)]
    if not all(map(len, samples)):
        return 0
    points = np.concatenate(samples)
    below = [sample.searchsorted(points, "right") / len(sample) for sample in samples]
    overlap = 1 - abs(below[0] - below[1]).max()
    return float(overlap) if overlap >= MIN_CONTAINED else 0


def _join_to_whole(tables: list[Table], pairings: list[Pairing], side: int, name: str) -> None:
    """Add a column of text to the pairing whose column in the other table holds its words."""
    part = tables[side].series.get(name)
    if part is None or part.values.type != pa.string():
        return
    shares = []
    for pairing in pairings:
        whole = tables[1 - side].series.get(pairing[1 - side][0])
        is_text = whole is not None and whole.values.type == pa.string()
        shares.append(share_found(part, whole) if whole and is_text else 0)
    if max(shares, default=0) >= MIN_CONTAINED:
        names = pairings[int(np.argmax(shares))][side]
        names[:] = [each for each in tables[side].series if each in (*names, name)]
