"""``nearkin outliers``: every row, oddest first."""

import numpy as np
import pyarrow as pa

from nearkin._io.records import ReadOptions
from nearkin._records.distance import distance_by_field
from nearkin._records.fields import Choices
from nearkin._records.outliers import score_rows
from nearkin._workflow.comparing import TableSource, fields_of, open_table, sparing
from nearkin._workflow.loading.inputs import table_of
from nearkin._workflow.output.progress import Progress


def outliers(
    source: TableSource, choices: Choices, options: ReadOptions, progress: Progress
) -> pa.Table:
    """Return each row's number, score, column to blame and cells."""
    opened = open_table(source, sparing(options, choices), progress)
    fields = fields_of([opened], choices, "outliers")
    scores, blamed = score_rows(distance_by_field(fields), progress.update)
    rows = np.argsort(-scores, kind="stable")
    names = pa.array([each.name for each in fields]).take(pa.array(blamed, mask=blamed < 0))
    found = [("row", rows), ("score", scores[rows]), ("column", names.take(rows))]
    return table_of([*found, *opened.show(rows)])
