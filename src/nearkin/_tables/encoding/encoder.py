"""Encode a table that has no target."""

from dataclasses import dataclass
from typing import Any

import scipy.sparse as sp

from nearkin._tables.columns import Column
from nearkin._tables.encoding.features import Features, fit_features
from nearkin._tables.encoding.scaling import check_scaling
from nearkin._tables.encoding.text import TfIdf, fit_tf_idf
from nearkin._tables.inference import fit_schema
from nearkin._tables.schema import Schema
from nearkin._types import Matrix

#: The terms of a text that become coordinates: detail against the cost of a model fitted on them.
MAX_TERMS = 20_000


@dataclass(frozen=True)
class TableEncoder:
    """Turns raw tables into numbers, the way that it did the table it was fitted on."""

    schema: Schema
    features: Features
    texts: list[TfIdf]

    @property
    def columns(self) -> list[Column]:
        return self.schema.columns

    @property
    def set_aside(self) -> dict[str, str]:
        return self.schema.set_aside

    def encode(self, X: Any) -> Matrix:
        """Return the rows' coordinates, which are sparse if there is text."""
        cells = self.schema.read(X)
        points = self.features.apply(cells)
        if not self.texts:
            return points
        return sp.hstack([sp.csr_array(points), *(each.apply(cells) for each in self.texts)], "csr")


def fit_encoder(X: Any, scaling: str = "standard") -> TableEncoder:
    """Learn to scale and fill the numbers of `X`, and to encode its categories and texts."""
    check_scaling(scaling)
    schema, cells = fit_schema(X)
    columns = enumerate(schema.columns)
    texts = [fit_tf_idf(cells, at, c.terms, MAX_TERMS) for at, c in columns if c.terms]
    return TableEncoder(schema, fit_features(cells, schema.columns, scaling), texts)
