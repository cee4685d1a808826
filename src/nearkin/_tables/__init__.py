"""Raw tables in, numbers out: column kinds, scaling, categories, text and missing values.

Two steps. A `Schema` reads a table into *cells*: one number per used column, in original units,
with categories numbered and NaN for missing. `Features` then turns cells into the matrix in which
distances are measured. Both are learned from training rows and hold nothing but plain arrays.
"""

from nearkin._tables.cells import TextCells
from nearkin._tables.columns import Column, TableWarning
from nearkin._tables.duplicates import duplicate_groups, number_duplicates
from nearkin._tables.encoding.encoder import TableEncoder, fit_encoder
from nearkin._tables.encoding.features import Features, fit_features
from nearkin._tables.encoding.scaling import SCALINGS
from nearkin._tables.inference import fit_schema
from nearkin._tables.schema import Schema

__all__ = [
    "SCALINGS",
    "Column",
    "Features",
    "Schema",
    "TableEncoder",
    "TableWarning",
    "TextCells",
    "duplicate_groups",
    "fit_encoder",
    "fit_features",
    "fit_schema",
    "number_duplicates",
]
