"""What a filter on rows means for sets of identical rows, each searched as one point."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nearkin._search import Filter
from nearkin._types import BoolArray, IntArray, Matrix

if TYPE_CHECKING:
    from nearkin._model.sets.merged import MergedSet

#: A pair of a set and a group is held as one number: the set above this many bits of the group.
_GROUP_BITS = 32
#: In a case: that the query's group, or what it excludes, makes no difference.
_ANY = -1


class SetFilter(NamedTuple):
    """Sets are known here by their rows in the searcher."""

    #: It bars a set only if every row of it is barred. The exception is `same_group`, under which
    #: it bars the *mixed* sets too: those whose allowed rows are of several groups.
    on_sets: Filter
    #: The sets that have some allowed rows and some others; None if there is no mask.
    partly_allowed: BoolArray | None
    #: Each pair of a mixed set and one of its groups, sorted.
    mixed: IntArray
    #: (query, set): how many of its rows the query excludes.
    n_excluded: Matrix | None

    @classmethod
    def of(cls, references: "MergedSet", where: Filter) -> Self:
        parts: dict[str, Any] = {}
        partly_allowed = n_excluded = None
        mixed = np.empty(0, np.intp)
        n_sets = len(references.searcher)
        allowed = slice(None) if where.allowed is None else where.allowed
        if where.allowed is not None:
            n_allowed = np.bincount(references.point_of_row[allowed], minlength=n_sets)
            parts["allowed"] = n_allowed > 0
            partly_allowed = n_allowed < references.sizes
        if where.groups is not None and where.query_groups is not None:
            sets = references.point_of_row[allowed]
            groups = where.groups[allowed]
            of_set = np.zeros(n_sets, np.intp)
            of_set[sets] = groups
            is_mixed = np.zeros(n_sets, bool)
            is_mixed[sets[of_set[sets] != groups]] = True
            of_set[is_mixed] = where.query_groups.max() + 1  # No query is of this group.
            parts |= {"groups": of_set, "query_groups": where.query_groups}
            mixed = np.unique(_pairs(sets, groups)[is_mixed[sets]])
        if where.exclude is not None:
            barred = where.exclude
            entries = np.ones(barred.nnz, np.intp), references.point_of_row[barred.indices]
            n_excluded = sp.csr_array((*entries, barred.indptr.copy()), (barred.shape[0], n_sets))
            n_excluded.sum_duplicates()
            parts["exclude"] = whole = n_excluded.copy()
            whole.data = whole.data == references.sizes[whole.indices]
            whole.eliminate_zeros()
        return cls(Filter(**parts, same_group=where.same_group), partly_allowed, mixed, n_excluded)

    def mixed_pairs(self, groups: IntArray) -> tuple[IntArray, IntArray]:
        """Return the sets and the groups of the mixed pairs that have one of these groups."""
        sets, own = np.divmod(self.mixed, 1 << _GROUP_BITS)
        is_asked = np.isin(own, groups)
        return sets[is_asked], own[is_asked]

    def splits(self, queries: IntArray, sets: IntArray) -> tuple[BoolArray, IntArray]:
        """Say which of the sets (query, set) have rows that their query may not have.

        For each of those, also return its *case*: a set, a group and a query. The same rows pass in
        equal cases, so that many queries can share one tally of a large set.
        """
        is_split = np.zeros(sets.shape, bool)
        groups = askers = np.full(sets.shape, _ANY)
        if self.partly_allowed is not None:
            is_split |= self.partly_allowed[sets]
        if len(self.mixed) and self.on_sets.query_groups is not None:
            asking = self.on_sets.query_groups[queries, None]
            pairs = _pairs(sets, asking)
            is_member = self.mixed[self.mixed[:-1].searchsorted(pairs)] == pairs
            groups = np.where(is_member, asking, _ANY)
            is_split |= is_member
        if self.n_excluded is not None:
            each = queries.repeat(sets.shape[1])
            excludes = (self.n_excluded[each, sets.ravel()] > 0).reshape(sets.shape)
            askers = np.where(excludes, queries[:, None], _ANY)
            is_split |= excludes
        is_split &= sets >= 0
        return is_split, np.column_stack([part[is_split] for part in (sets, groups, askers)])


def _pairs(sets: IntArray, groups: IntArray) -> IntArray:
    return (sets << _GROUP_BITS) + groups
