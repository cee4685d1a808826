"""Encode a table that has no target."""

from dataclasses import dataclass
from typing import Any

from nearkin._tables.features import Features, fit_features
from nearkin._tables.scaling import SCALINGS
from nearkin._tables.schema import Column, Schema, fit_schema
from nearkin._types import Matrix


@dataclass(frozen=True)
class Encoder:
    """Turns raw tables into numbers, the way that it did the table it was fitted on."""

    schema: Schema
    features: Features

    @property
    def columns(self) -> list[Column]:
        return self.schema.columns

    @property
    def set_aside(self) -> dict[str, str]:
        return self.schema.set_aside

    def encode(self, X: Any) -> Matrix:
        return self.features.apply(self.schema.read(X))


def fit_encoder(X: Any, scaling: str = "standard") -> Encoder:
    """Learn to scale and fill the numbers of `X`, and to one-hot encode its categories."""
    if scaling not in SCALINGS:
        raise ValueError(f"scaling must be one of {', '.join(SCALINGS)}; got {scaling!r}.")
    schema, cells = fit_schema(X)
    return Encoder(schema, fit_features(cells, schema.columns, scaling))
