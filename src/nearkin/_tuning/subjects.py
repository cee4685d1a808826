"""Find the columns that identify subjects, such as patients, each of whom has several rows.

A subject differs from a category in that new rows will be of new subjects. No table proves that,
so the rules go by a column's name, by its having many values with few rows each, and by whether a
row's nearest neighbours share its value.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from nearkin._model import Classes
from nearkin._sampling import evenly_spaced
from nearkin._search import Filter, Searcher
from nearkin._tables import fit_features
from nearkin._tuning.clues import Clue, unexplained_share
from nearkin._tuning.samples import Sample
from nearkin._types import IntArray

# Most small sets of values are categories. So the fewer there are, the more it takes: a person's
# name and evidence; a person's name, or an ID's and evidence; and from the last, evidence alone.
FEWEST_PEOPLE, MIN_SUBJECTS, MIN_UNNAMED_SUBJECTS = 5, 8, 20
# The share of rows whose subject has another row: with a telling name, and without.
MIN_REPEATING, MIN_UNNAMED_REPEATING = 0.05, 0.5
# A value that fills more of the rows than this is a category, or stands for "unknown".
MAX_SUBJECT_SHARE = 0.25
# Nearest neighbours must share a value this often, and this many times as often as they would by
# chance or as they hold the next value, which is how a measurement behaves. Lower finds fainter
# subjects, and sends more innocent columns to the slower comparison of splits.
MIN_SHARING, MIN_LIFT = 0.1, 5.0
# Only values that are at most this many times as common as the average count as evidence.
MAX_USUAL_SIZE = 3.0
# The middle half of evenly spread IDs spans half their range, and that of a bell curve 0.29.
MIN_MIDDLE_SPAN = 0.37
# In a wider table the numbers are pixels, counts or the like, and only a name makes one a suspect.
MAX_UNNAMED_COLUMNS = 200
# Rows whose nearest neighbour is looked up: steadiness against time.
N_ASKED = 500
# Large groups pass for subjects if they leave at most this share of the target unexplained.
MAX_UNEXPLAINED = 0.05
# A value that is seen on this share of this many dates or more names a series, such as a shop's
# weekly sales. Its later rows are of the same shop.
SERIES_SHARE, SERIES_DATES = 0.5, 20

_SUBJECT_WORDS = {
    *("patient", "subject", "subj", "participant", "person", "individual", "respondent"),
    *("volunteer", "speaker", "writer", "user", "customer", "client", "student", "pupil"),
    *("employee", "donor"),
}
# These name an ID as often as a count or a kind.
_UNIT_WORDS = {"member", "household", "family", "animal", "session"}
_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "idcode", "ident", "identifier", "key", "mrn"}
_NUMBERING_WORDS = {"no", "nr", "nbr", "num", "number", "code", "name", "ref", "hash"}
_CATEGORY_WORDS = {
    *("zip", "zipcode", "postcode", "postal", "city", "town", "county", "state", "country"),
    *("region", "district", "province", "suburb", "neighborhood", "neighbourhood"),
    *("type", "category", "class", "genre", "brand", "make", "model", "year"),
}


class Suspect(NamedTuple):
    """A column that may identify subjects."""

    clue: Clue
    groups: IntArray
    #: Whether its name settles it. Otherwise it counts only if a random split proves to leak.
    named: bool


def suspected_subjects(
    sample: Sample, clues: list[Clue], dates: list[Clue], n_jobs: int | None
) -> list[Suspect]:
    """Return the columns that may identify subjects, likeliest first."""
    if len(sample.columns) > MAX_UNNAMED_COLUMNS:
        clues = [clue for clue in clues if clue.kind != "number" or any(_read_name(clue))]
    pairs = cache(lambda: _nearest_pairs(sample, n_jobs))
    ranked = []
    for clue in clues:
        if found := _examine(clue, sample, dates[0] if dates else None, pairs):
            ranked.append(found)
    return [suspect for _, suspect in sorted(ranked, key=lambda found: -found[0])]


def _examine(
    clue: Clue, sample: Sample, dates: Clue | None, pairs: Callable[[], IntArray]
) -> tuple[float, Suspect] | None:
    """Return how likely a column is to identify subjects, on no fixed scale, if it may."""
    person, identifier = _read_name(clue)
    is_category = not (person or clue.declared_id) and _CATEGORY_WORDS.intersection(clue.words)
    if clue.kind == "date" or clue is dates or is_category:
        return None
    if clue.kind == "number" and (clue.values[:N_ASKED] % 1 > 0).any():
        return None
    if clue.declared_id or _ID_WORDS.intersection(clue.words):
        clue = _without_stand_in(clue)
    groups = clue.groups()
    sizes = np.bincount(groups)
    n_values = len(sizes) - np.count_nonzero(np.isnan(clue.values))
    repeating = float(np.mean(sizes[groups] > 1))
    if n_values < (FEWEST_PEOPLE if person else MIN_SUBJECTS) or repeating < MIN_REPEATING:
        return None
    if sizes.max() > MAX_SUBJECT_SHARE * len(groups):
        return None
    if person and n_values >= MIN_SUBJECTS:
        return 4 + repeating, Suspect(clue, groups, True)
    if _names_a_series(groups, dates):
        return None
    identifier = identifier or person
    many = n_values >= max(MIN_UNNAMED_SUBJECTS, np.sqrt(len(groups)))
    if identifier and many:
        return 2 + repeating, Suspect(clue, groups, True)
    if not identifier and (n_values < MIN_UNNAMED_SUBJECTS or repeating < MIN_UNNAMED_REPEATING):
        return None
    if not identifier and clue.kind == "number" and _is_humped(clue):
        return None
    if not (identifier or many or _fixes_the_target(groups, sample)):
        return None
    # A few very common values, such as the 0 and 100 of a capped measurement, prove nothing.
    own, nearest = groups[pairs()]
    is_usual = sizes[own] <= MAX_USUAL_SIZE * sizes[sizes > 1].mean()
    steps = np.abs(own - nearest)[is_usual]
    if not len(steps):
        return None
    sharing, by_chance = np.mean(steps == 0), (sizes[own[is_usual]].mean() - 1) / len(groups)
    next_value = np.mean(steps == 1) / 2 if clue.kind == "number" else 0.0
    if sharing < max(MIN_SHARING, min(MIN_LIFT * by_chance, 1 - by_chance), MIN_LIFT * next_value):
        return None
    return identifier + sharing - by_chance, Suspect(clue, groups, False)


def _read_name(clue: Clue) -> tuple[bool, bool]:
    """Return whether the name is a subject's, as patient_no is, and whether it is an ID's."""
    words = set(clue.words)
    endings = ("", *_ID_WORDS, *_NUMBERING_WORDS)
    stems = {word.removesuffix(ending) for word in words for ending in endings}
    rest = words - _ID_WORDS - _NUMBERING_WORDS
    person = bool(stems & _SUBJECT_WORDS) and (len(rest) == 1 or bool(words & _ID_WORDS))
    return person, clue.declared_id or bool(words & _ID_WORDS) or bool(rest and rest <= _UNIT_WORDS)


def _without_stand_in(clue: Clue) -> Clue:
    """Take a value that fills much of an ID column, such as 0 or "guest", for a missing one."""
    values, counts = np.unique(clue.values, return_counts=True)
    common = values[counts > MAX_SUBJECT_SHARE * len(clue.values)]
    return clue._replace(values=np.where(np.isin(clue.values, common), np.nan, clue.values))


def _is_humped(clue: Clue) -> bool:
    """Whether most values crowd together, as measurements do and serial numbers do not."""
    lowest, low, high, highest = np.nanquantile(clue.values, [0.01, 0.25, 0.75, 0.99])
    return bool(high - low < MIN_MIDDLE_SPAN * (highest - lowest))


def _names_a_series(groups: IntArray, dates: Clue | None) -> bool:
    if dates is None:
        return False
    days = dates.groups()
    n_days = days.max() + 1
    n_sightings = len(np.unique(groups * n_days + days))
    return n_days >= SERIES_DATES and n_sightings >= SERIES_SHARE * n_days * (groups.max() + 1)


def _fixes_the_target(groups: IntArray, sample: Sample) -> bool:
    """Whether each group has one answer, as each patient has one diagnosis."""
    in_line = sample.targets.values[groups.argsort(), 0]
    between_groups = (groups.max() + 1) / len(groups)
    unexplained = unexplained_share(in_line, isinstance(sample.targets, Classes))
    return unexplained <= MAX_UNEXPLAINED + 2 * between_groups


def _nearest_pairs(sample: Sample, n_jobs: int | None) -> IntArray:
    """Return (2, pair): some rows, and the nearest row to each that is not a copy of it."""
    asked = evenly_spaced(len(sample), N_ASKED)
    # A category would make the rows that share it neighbours, and so vouch for itself.
    many_valued = {c.name for c in sample.columns if len(c.categories) >= MIN_SUBJECTS}
    sample = sample.without(many_valued) if 0 < len(many_valued) < len(sample.columns) else sample
    points = fit_features(sample.cells, sample.columns, "standard").apply(sample.cells)
    others = Filter(groups=sample.groups, query_groups=sample.groups[asked])
    found = Searcher(points, copy=False).nearest(points[asked], 1, n_jobs, where=others)
    return np.array([asked, found.rows[:, 0]])
