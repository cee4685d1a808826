"""``nearkin describe``: what a file holds, and how it was read."""

import math

import numpy as np
import pyarrow as pa

from nearkin._io.model_files import is_model_file
from nearkin._io.read import read
from nearkin._io.records import Data, ReadOptions
from nearkin._tables import duplicate_groups
from nearkin._types import Array
from nearkin._workflow.loading.inputs import guess_sentences, rows_of
from nearkin._workflow.output.paths import Source, source_name
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import ColumnSummary, Description, ModelDescription
from nearkin._workflow.output.summaries import summarise

#: An array's values are summarised from at most this many, since all of them must be sorted.
ARRAY_SAMPLE = 500_000


def describe(
    source: Source, options: ReadOptions | None = None, progress: Progress | None = None
) -> Description | ModelDescription:
    """Read a file of data or a model, and summarise it."""
    progress = progress or Progress()
    progress.update("Reading")
    if source != "-" and is_model_file(source):
        from nearkin._workflow.describe_model import describe_model  # It loads the kernels.

        return describe_model(source)
    data = read(source, options or ReadOptions())
    progress.tell([*guess_sentences(data), *data.notes])
    progress.update("Summarising")
    return describe_data(source_name(source), data)


def describe_data(name: str, data: Data) -> Description:
    """Summarise rows that have been read."""
    rows = rows_of(data)
    if isinstance(rows, pa.Table):
        columns = [summarise(column, rows[column]) for column in rows.column_names]
    else:
        columns = [_summarise_array(rows)]
    if data.labels is not None:
        columns.append(summarise("label", pa.array(data.labels)))
    distinct_rows = int(duplicate_groups(rows, all_columns=True).max()) + 1
    return Description(
        source=name,
        rows=len(rows),
        n_columns=rows.shape[1],
        duplicate_rows=len(rows) - distinct_rows,
        columns=columns,
        image_shape=data.image_shape,
        guesses=guess_sentences(data),
    )


def _summarise_array(rows: Array) -> ColumnSummary:
    step = math.ceil(rows.size / ARRAY_SAMPLE)
    values = np.asarray(rows[::step], np.float64).ravel()
    name = "all values" if step == 1 else f"values of 1 row in {step}"
    return summarise(name, pa.array(values, mask=np.isnan(values)))
