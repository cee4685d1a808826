"""Keep a schema and its features in step with rows that come and go, without learning anew."""

from dataclasses import replace

import numpy as np

from nearkin._tables.columns import UNSEEN
from nearkin._tables.features import Features
from nearkin._tables.schema import Schema
from nearkin._types import Matrix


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


def without_absent_categories(schema: Schema, cells: Matrix) -> Schema:
    """Return the schema of just the categories that `cells` have, and renumber those in place."""
    columns = list(schema.columns)
    for at, column in enumerate(columns):
        if column.kind == "category":
            codes = np.asarray(cells)[:, at]
            known = codes[codes >= 0].astype(np.intp)
            present = np.bincount(known, minlength=len(column.categories)) > 0
            if not present.all():
                codes[codes >= 0] = (present.cumsum() - 1)[known]
                kept = [column.categories[code] for code in np.flatnonzero(present)]
                columns[at] = replace(column, categories=kept)
    return replace(schema, columns=columns)


def without_absent_texts(features: Features, cells: Matrix) -> Features:
    """Return features that remember no training text but those of `cells`."""
    texts = []
    for text in features.texts:
        present = np.isin(text.known, np.asarray(cells)[:, text.tf_idf.column])
        # A hash of -1 is that of no text, and keeps the list from being empty.
        known = np.append(-1.0, text.known[present])
        held_out = np.vstack([np.zeros_like(text.held_out[:1]), text.held_out[present]])
        texts.append(replace(text, known=known, held_out=held_out))
    return replace(features, texts=texts)
