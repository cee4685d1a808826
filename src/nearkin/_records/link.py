"""Which records are the same thing: links between two tables, or groups within one."""

import numpy as np

from nearkin._records.candidates import Links, Update
from nearkin._records.distance import Distance
from nearkin._records.grouping import average_linkage, likely_pairs
from nearkin._records.matching import match
from nearkin._records.table import Note
from nearkin._search.results import ranges
from nearkin._tables import number_duplicates
from nearkin._types import IntArray

#: The tables of which several rows may have the same partner.
MANY = ("left", "right", "both")
#: Every pair of a group is listed up to this many rows. The pairs of a larger one would be most of
#: the output, so each of its rows is listed with the first.
MAX_LISTED_GROUP = 100


def link_tables(distance: Distance, n_left: int, many: str | None, update: Update) -> Links:
    """Return the links between the first `n_left` rows and the rest, each counted from 0."""
    sides = np.split(np.arange(distance.n_rows), [n_left])
    if many == "both":
        copies = _first_copies(distance)
        links = _distinct_links(distance, copies, update)
        links = links.followed_by(Links(links.right, links.left, links.probabilities))
        links = _expanded(links.followed_by(_self_links(np.unique(copies))), copies, *sides)
    else:
        copies = _first_copies(distance, n_left)
        firsts = [side[copies[side] == side] for side in sides]
        links = match(distance, firsts, many, update)
        if many is None:
            links = _copy_by_copy(links, copies)
        else:
            is_many = [many == "left", many == "right"]
            links = _expanded(
                links, copies, *(sides[at] if is_many[at] else firsts[at] for at in (0, 1))
            )
    links = links._replace(right=links.right - n_left)
    return links.take(np.lexsort((links.right, links.left)))


def find_groups(distance: Distance, note: Note, update: Update) -> tuple[Links, IntArray]:
    """Return the pairs within groups, and for each the first row of its group."""
    copies = _first_copies(distance)
    links = _distinct_links(distance, copies, update).followed_by(_self_links(np.unique(copies)))
    rows = np.arange(len(copies))
    groups = rows.copy()
    np.minimum.at(groups, links.right, links.left)
    groups = groups[copies]
    is_listed = (np.bincount(groups)[groups] <= MAX_LISTED_GROUP) | (groups == rows)
    if not is_listed.all():
        note(f"In groups of over {MAX_LISTED_GROUP} rows, each row is paired only with the first.")
    links = _expanded(links, copies, rows[is_listed], rows)
    links = links.take((links.left < links.right) | (copies[links.left] != copies[links.right]))
    left = np.minimum(links.left, links.right)
    right = np.maximum(links.left, links.right)
    order = np.lexsort((right, left, groups[left]))
    return Links(left, right, links.probabilities).take(order), groups[left[order]]


def _first_copies(distance: Distance, n_left: int = 0) -> IntArray:
    """Return the first row of its table that equals each in every field, unless it is blank."""
    rows = np.arange(distance.n_rows)
    cells = [field.cells() for field in distance.fields]
    cells += [np.where(distance.has_cells(), -1, rows), rows < n_left]
    numbers = number_duplicates(np.column_stack(cells))
    return np.unique(numbers, return_index=True)[1][numbers]


def _distinct_links(distance: Distance, copies: IntArray, update: Update) -> Links:
    """Group the rows without their copies, which would crowd out their other neighbours."""
    return average_linkage(likely_pairs(distance, np.unique(copies), update), len(copies))


def _self_links(rows: IntArray) -> Links:
    """Link rows to themselves, and so to their copies."""
    return Links(rows, rows, np.ones(len(rows)))


def _expanded(links: Links, copies: IntArray, *sides: IntArray) -> Links:
    """Replace each end of each link by all its copies among that side's rows."""
    for end, rows in zip(("left", "right"), sides, strict=True):
        rows = rows[np.argsort(copies[rows], kind="stable")]
        counts = np.bincount(copies[rows], minlength=len(copies))
        firsts = getattr(links, end)
        places = ranges((counts.cumsum() - counts)[firsts], counts[firsts])
        links = links.take(np.arange(len(firsts)).repeat(counts[firsts]))
        links = links._replace(**{end: rows[places]})
    return links


def _copy_by_copy(links: Links, copies: IntArray) -> Links:
    """Link the first copies of each link's rows, then the second, for as long as both have one."""
    rows = np.argsort(copies, kind="stable")
    counts = np.bincount(copies)
    starts = counts.cumsum() - counts
    n_links = np.minimum(counts[links.left], counts[links.right])
    left = rows[ranges(starts[links.left], n_links)]
    right = rows[ranges(starts[links.right], n_links)]
    return Links(left, right, links.probabilities.repeat(n_links))
