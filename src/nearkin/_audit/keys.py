"""Find the *keys* that leak: columns whose value several rows share, such as a patient's number.

A key leaks in two ways. The other columns may give it away, as a patient's visits are nearly
copies. Or the model may learn from the key itself. Either is harmless if new rows will be of known
keys, as with postcodes, and no table proves which will be so.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin._audit import hints
from nearkin._audit.columns import AuditedColumn, unexplained_share
from nearkin._audit.quick_models import Optimism, QuickModels
from nearkin._model import Classes
from nearkin._model.trust.leaks import Leak
from nearkin._tuning.dataset import Dataset
from nearkin._tuning.samples import Sample
from nearkin._tuning.splitting.policy import SplitPolicy
from nearkin._tuning.splitting.splits import first_fold
from nearkin._types import IntArray

# With fewer values none can be held out: with a telling name, and without.
FEWEST_VALUES, FEWEST_UNNAMED_VALUES = 5, 8
# With under this many values, or under the root of the rows, a column is likely a category.
MANY_VALUES = 20
# The share of rows whose key has another row: with a telling name, and without.
MIN_REPEATING, MIN_UNNAMED_REPEATING = 0.05, 0.5
# A value that fills more of the rows than this is a category, or stands for "unknown".
MAX_KEY_SHARE = 0.25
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
# A key fixes the target if it leaves at most the first share of it unexplained, and tells of the
# target if it leaves at most the second.
FIXING, TELLING = 0.05, 0.85
# How many suspects are put to the test: misses against time.
MAX_PROBES = 2
# Values that are looked at to see whether a column holds whole numbers.
SAMPLE_VALUES = 500


class Suspect(NamedTuple):
    """A key that may leak."""

    audited: AuditedColumn
    groups: IntArray
    #: Whether nearest neighbours share it far beyond chance, and whether the model could use it.
    is_recognised: bool
    is_learned: bool
    #: Whether each key has one answer, as each patient has one diagnosis.
    fixes_target: bool
    #: Whether new rows are taken to be of new keys, so that the headline is their score.
    expects_new: bool
    is_a_person: bool
    #: Whether it has few values, or numbers that crowd together as a measurement's do.
    looks_like_a_trait: bool


def with_keys(
    policy: SplitPolicy, data: Dataset, sample: Sample, suspects: list[Suspect], quick: QuickModels
) -> SplitPolicy:
    """Test the likeliest suspects. Return a policy that heeds the first leak, or notes a doubt."""
    for suspect in [each for each in suspects if data.can_spare(each.audited.name)][:MAX_PROBES]:
        leak = _leak(suspect, policy, data, sample, quick)
        if leak is None:
            continue
        if not leak.is_heeded:
            return policy._replace(doubts=(leak,))
        if leak.cause == "key":
            return policy._replace(test_groups=suspect.groups, leaks=(leak,))
        return policy._replace(groups=suspect.groups, subject=suspect.audited.name, leaks=(leak,))
    return policy


def _leak(
    suspect: Suspect, policy: SplitPolicy, data: Dataset, sample: Sample, quick: QuickModels
) -> Leak | None:
    """Measure a suspect without its own column, and failing that with it."""
    names = [suspect.audited.name]
    grouped = policy._replace(groups=suspect.groups, subject=suspect.audited.name)
    found = None
    if suspect.is_recognised or not suspect.is_learned:
        found = _optimism(grouped, data.without(names[0]), sample, quick)
    is_of_subjects = found is not None and suspect.expects_new
    if found is None and suspect.is_learned:
        found = _optimism(grouped, data, sample, quick)
    if found is None or (suspect.looks_like_a_trait and not found.is_large):
        return None
    # If each person has one answer, a known one needs no prediction, and a new one gains nothing.
    if is_of_subjects or (suspect.is_a_person and suspect.fixes_target and found.is_large):
        return found.leak("subjects", names)
    return found.leak("key", names)._replace(is_heeded=suspect.is_a_person)


def _optimism(
    policy: SplitPolicy, data: Dataset, sample: Sample, quick: QuickModels
) -> Optimism | None:
    """Compare a split by the policy's subject with one that keeps only the sample's groups."""
    grouped = data.sample(policy.links(data).groups)
    is_learned = any(column.name == policy.subject for column in grouped.columns)
    split = first_fold(grouped, quick.seed)
    return quick.optimism(grouped.grouped(sample.groups), *split, relearn=is_learned)


def suspected_keys(
    sample: Sample, columns: list[AuditedColumn], pairs: Callable[[], IntArray]
) -> list[Suspect]:
    """Return the keys that may leak, first those that would change the headline."""
    ranked = [found for audited in columns if (found := _examine(audited, sample, pairs))]
    return [suspect for _, suspect in sorted(ranked, key=lambda found: found[0], reverse=True)]


def _examine(
    audited: AuditedColumn, sample: Sample, pairs: Callable[[], IntArray]
) -> tuple[tuple[float, ...], Suspect] | None:
    """Return a column that deserves a test, after the grounds for it, weightiest first."""
    is_a_person = hints.names_a_person(audited.name)
    is_an_id = is_a_person or audited.declared_id or hints.names_an_id(audited.name)
    if not _holds_codes(audited, is_an_id or len(sample.columns) <= MAX_UNNAMED_COLUMNS):
        return None
    audited = _without_stand_in(audited) if is_an_id else audited
    groups = audited.groups()
    sizes = np.bincount(groups)
    n_values = len(sizes) - int(np.count_nonzero(np.isnan(audited.values)))
    repeating = float(np.mean(sizes[groups] > 1))
    if n_values < (FEWEST_VALUES if is_an_id else FEWEST_UNNAMED_VALUES):
        return None
    if repeating < (MIN_REPEATING if is_an_id else MIN_UNNAMED_REPEATING):
        return None
    if sizes.max() > MAX_KEY_SHARE * len(groups):
        return None

    unexplained = _unexplained(groups, sample)
    fixes_target = unexplained <= FIXING
    has_many = n_values >= max(MANY_VALUES, np.sqrt(len(groups)))
    is_input = any(column.name == audited.name for column in sample.columns)
    could_be_new = is_a_person or (has_many and (is_an_id or audited.kind == "category"))
    is_learned = is_input and could_be_new and unexplained <= TELLING
    excess = _excess_sharing(groups, pairs(), audited.kind == "number")
    if not (excess or is_learned or is_a_person):
        return None
    is_a_trait = not is_an_id and (
        not has_many or (audited.kind == "number" and _is_humped(audited))
    )
    is_a_place = is_input and hints.names_a_place_or_kind(audited.name)
    could_recur = is_a_place or (is_a_trait and not fixes_target)
    expects_new = is_a_person or bool(excess and not could_recur)
    suspect = Suspect(
        audited, groups, excess > 0, is_learned, fixes_target, expects_new, is_a_person, is_a_trait
    )
    return (expects_new, is_a_person, is_an_id, not is_a_trait, excess), suspect


def _holds_codes(audited: AuditedColumn, may_be_numbers: bool) -> bool:
    if audited.kind == "number":
        return may_be_numbers and not (audited.values[:SAMPLE_VALUES] % 1 > 0).any()
    return audited.kind != "date"


def _excess_sharing(groups: IntArray, pairs: IntArray, is_ordered: bool) -> float:
    """Return how much more often than by chance neighbours share a key; 0 unless it is far more."""
    sizes = np.bincount(groups)
    own, nearest = groups[pairs]
    # A few very common values, such as the 0 and 100 of a capped measurement, prove nothing.
    is_usual = sizes[own] <= MAX_USUAL_SIZE * sizes[sizes > 1].mean()
    steps = np.abs(own - nearest)[is_usual]
    if not len(steps):
        return 0.0
    sharing = float(np.mean(steps == 0))
    by_chance = (sizes[own[is_usual]].mean() - 1) / len(groups)
    next_value = np.mean(steps == 1) / 2 if is_ordered else 0.0
    least = max(MIN_SHARING, min(MIN_LIFT * by_chance, 1 - by_chance), MIN_LIFT * next_value)
    return sharing - by_chance if sharing >= least else 0.0


def _without_stand_in(audited: AuditedColumn) -> AuditedColumn:
    """Take a value that fills much of an ID column, such as 0 or "guest", for a missing one."""
    values, counts = np.unique(audited.values, return_counts=True)
    common = values[counts > MAX_KEY_SHARE * len(audited.values)]
    return replace(
        audited, values=np.where(np.isin(audited.values, common), np.nan, audited.values)
    )


def _is_humped(audited: AuditedColumn) -> bool:
    """Whether most values crowd together, as measurements do and serial numbers do not."""
    lowest, low, high, highest = np.nanquantile(audited.values, [0.01, 0.25, 0.75, 0.99])
    return bool(high - low < MIN_MIDDLE_SPAN * (highest - lowest))


def _unexplained(groups: IntArray, sample: Sample) -> float:
    """Return how much the targets of two rows of one key differ, beside those of any two rows."""
    rows = np.random.default_rng(0).permutation(len(groups))
    rows = rows[groups[rows].argsort(kind="stable")]
    in_line = sample.targets.values[rows, 0]
    are_pairs = groups[rows][1:] == groups[rows][:-1]
    return unexplained_share(in_line, isinstance(sample.targets, Classes), are_pairs)
