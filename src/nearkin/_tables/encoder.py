"""Encode a table that has no target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._tables.columns import Column
from nearkin._tables.features import Features, fit_features
from nearkin._tables.inference import fit_schema
from nearkin._tables.scaling import SCALINGS
from nearkin._tables.schema import Schema
from nearkin._tables.text import TfIdf, fit_tf_idf
from nearkin._types import Matrix

#: The terms of a text that become coordinates: detail against the cost of a model fitted on them.
MAX_TERMS = 20_000
#: A table's only text is taken to name the rows, and not to describe them, if it has at most this
#: many words and stands beside at least this many numbers: a city with its place, or a player with
#: scores. The spelling of such names would drown the numbers.
MAX_LABEL_WORDS, MIN_LABELLED_NUMBERS = 5, 2


@dataclass(frozen=True)
class Encoder:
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


def fit_encoder(X: Any, scaling: str = "standard", *, compare_names: bool = False) -> Encoder:
    """Learn to scale and fill the numbers of `X`, and to encode its categories and texts.

    With `compare_names`, single words are text too, and even the rarest term counts.
    """
    if scaling not in SCALINGS:
        raise ValueError(f"scaling must be one of {', '.join(SCALINGS)}; got {scaling!r}.")
    schema, cells = fit_schema(X, compare_names=compare_names)
    if compare_names and (label := _row_label(schema, cells)):
        schema, cells = fit_schema(X, {label: "ignore"}, compare_names=True)
        schema.set_aside[label] = "it only names the rows"
    most = None if compare_names else MAX_TERMS
    texts = [fit_tf_idf(cells, at, c.terms, most) for at, c in enumerate(schema.columns) if c.terms]
    return Encoder(schema, fit_features(cells, schema.columns, scaling), texts)


def _row_label(schema: Schema, cells: Matrix) -> str | None:
    texts = [(at, c) for at, c in enumerate(schema.columns) if c.terms not in ("", "tags")]
    n_numbers = sum(column.kind == "number" for column in schema.columns)
    if len(texts) != 1 or texts[0][1].keep or n_numbers < MIN_LABELLED_NUMBERS:
        return None
    ((at, column),) = texts
    n_words = [len(text.split()) for text in cells.texts[at] if text]
    return column.name if np.mean(n_words) <= MAX_LABEL_WORDS else None
