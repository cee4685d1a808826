"""Keep a schema and its features in step with rows that come and go, without learning anew."""

from dataclasses import replace

import numpy as np

from nearkin._tables.cells import TextCells
from nearkin._tables.columns import UNSEEN
from nearkin._tables.encoding.features import Features
from nearkin._tables.schema import Schema
from nearkin._types import IntArray, Matrix


def for_categories(features: Features, old: Schema, new: Schema) -> Features:
    """Return features for a schema with other categories. New ones lie where unseen ones do."""
    lookups = []
    for lookup in features.lookups:
        before, after = (schema.columns[lookup.column] for schema in (old, new))
        if after is not before:
            rows = [before.exact_codes.get(category, UNSEEN) for category in after.categories]
            lookup = lookup._replace(table=np.vstack([lookup.table[rows], lookup.table[-2:]]))
        lookups.append(lookup)
    return replace(features, lookups=lookups)


def without_categories(
    schema: Schema, cells: Matrix, lost: dict[int, IntArray]
) -> tuple[Schema, Matrix]:
    """Drop the sorted codes that are `lost` from some columns. Return renumbered cells too."""
    columns = list(schema.columns)
    numbers = np.array(cells)
    for at, codes in lost.items():
        numbers[:, at] -= codes.searchsorted(numbers[:, at])
        kept = np.delete(np.array(columns[at].categories, object), codes).tolist()
        columns[at] = replace(columns[at], categories=kept)
    renumbered = replace(cells, numbers=numbers) if isinstance(cells, TextCells) else numbers
    return replace(schema, columns=columns), renumbered
