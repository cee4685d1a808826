"""``nearkin link``: the pairs of records that are the same thing."""

import numpy as np
import pyarrow as pa

from nearkin._io.records import ReadOptions
from nearkin._records.distance import fit_distance
from nearkin._records.fields import Choices
from nearkin._records.link import MANY, find_groups, link_tables
from nearkin._workflow.comparing import TableSource, fields_of, open_second, open_table, sparing
from nearkin._workflow.loading.inputs import Columns, table_of
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.wording import count


def link(
    left: TableSource,
    right: TableSource | None,
    many: str | None,
    choices: Choices,
    options: ReadOptions,
    progress: Progress,
) -> pa.Table:
    """Return the links between two tables, or the pairs within one table's groups."""
    if many not in (None, *MANY):
        raise ValueError(f"many must be None or one of {', '.join(MANY)}; got {many!r}")
    if many and right is None:
        raise ValueError("many is for two tables; within one, a group may have any number of rows")
    options = sparing(options, choices)
    opened = [open_table(left, options, progress)]
    if right is not None:
        opened.append(open_second(right, opened[0], options))
    distance = fit_distance(fields_of(opened, choices, "link"))
    groups: Columns = []
    if right is None:
        links, firsts = find_groups(distance, progress.note, progress.update)
        groups.append(("group", firsts))
        progress.inform(f"Found {count(len(np.unique(firsts)), 'group')} of duplicates.")
    else:
        links = link_tables(distance, opened[0].table.n_rows, many, progress.update)
        progress.inform(f"Found {count(len(links.left), 'link')}.")
    probabilities = links.probabilities.round(4)
    found = [("left", links.left), ("right", links.right), ("probability", probabilities)]
    cells = opened[0].show(links.left, "left_") + opened[-1].show(links.right, "right_")
    return table_of([*found, *groups, *cells])
