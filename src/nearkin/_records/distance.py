"""The distance between two records.

Its square is a weighted sum with a term for each field. Between two strangers a term is about 2.
A blank on either side counts as exactly what strangers average, so it is no evidence either way.
The texts share one term, in which a word matches whichever column it is in.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from nearkin._records.fields import Field
from nearkin._records.terms import products, sparse_rows, with_lengths
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._tables.encoding.scaling import check_scaling, fit_scaler
from nearkin._tables.encoding.text import N_HASHES
from nearkin._types import BoolArray, FloatArray, IntArray, Matrix

#: A row's texts count in full if they have this share of the texts' weight. With less, two rows
#: that are equal in the little that they have would pass for copies.
FULL_TEXT_SHARE = 0.5
#: What rounding to float32 may leave of the distance between equal texts.
_ROUNDING = 1e-5
#: Numbers, and rows of text, that are held at a time: memory against the cost of a call.
BLOCK_CELLS = 1 << 20
BLOCK_ROWS = 1 << 15
#: The nanoseconds that one cell of text takes to encode.
_TEXT_COST = 500
#: A vector counts as much as its elements would, up to about what a text does.
MAX_VECTOR_VARIANCE = 10
#: The mean, in kilometres.
EARTH_RADIUS = 6371.0088


@dataclass(frozen=True, eq=False)
class DistanceTerm:
    """One term of the squared distance: that between two rows' points."""

    fields: list[Field]
    #: (row, coordinate). Quantities are dense, with the mean for a blank. Texts and categories are
    #: sparse, and of length 1 or less.
    points: Matrix
    present: BoolArray
    #: The mean of the term between strangers.
    typical: float
    weight: float

    @cached_property
    def centre(self) -> FloatArray:
        """The mean of the points."""
        return self.points.mean(axis=0)

    def squares(self, left: IntArray, right: IntArray) -> FloatArray:
        """Return the unweighted term for pairs of rows, with NaN where either is blank."""
        if sp.issparse(self.points):
            squares = 2 - 2 * products(self.points, left, right)
            squares[squares < _ROUNDING] = 0
        else:
            squares = np.empty(len(left))
            for block in spans(len(left), 1 + BLOCK_CELLS // self.points.shape[1]):
                steps = self.points[left[block]] - self.points[right[block]]
                squares[block] = np.einsum("ij,ij->i", steps, steps)
        squares[~(self.present[left] & self.present[right])] = np.nan
        return squares

    def squares_to_strangers(self, rows: IntArray) -> FloatArray:
        """Return the mean of the unweighted term between each of some rows and any other."""
        if sp.issparse(self.points):
            return np.full(len(rows), self.typical)
        return np.square(self.points[rows] - self.centre).sum(axis=1) + self.typical / 2


@dataclass(frozen=True)
class Distance:
    """Measures between the rows of one table, or of two that are stacked."""

    parts: list[DistanceTerm]

    @property
    def fields(self) -> list[Field]:
        return [field for part in self.parts for field in part.fields]

    @property
    def n_rows(self) -> int:
        return len(self.parts[0].present)

    @property
    def typical(self) -> float:
        """The mean squared distance between strangers."""
        return sum(part.weight * part.typical for part in self.parts)

    @property
    def has_text(self) -> bool:
        return any(field.kind == "text" for field in self.fields)

    @property
    def is_mostly_text(self) -> bool:
        """Whether texts make up most of the distance between strangers."""
        texts = sum(field.weight for field in self.fields if field.kind == "text")
        return 2 * texts > self.typical / 2

    def has_cells(self) -> BoolArray:
        """Say which rows are not blank in every field."""
        return np.logical_or.reduce([part.present for part in self.parts])

    def squares(self, left: IntArray, right: IntArray) -> FloatArray:
        """Return the squared distance of each pair of rows."""
        total = np.zeros(len(left))
        for part in self.parts:
            total += part.weight * np.nan_to_num(part.squares(left, right), nan=part.typical)
        return total

    def reweighted(self, weights: FloatArray) -> Self:
        """Return the distance in which the parts have these weights."""
        pairs = zip(self.parts, weights, strict=True)
        return replace(self, parts=[replace(p, weight=float(w)) for p, w in pairs if w > 0])


def distance_by_field(fields: list[Field]) -> Distance:
    """Return the distance in which each field, even a text, has a standardised term of its own."""
    return Distance([fit_part(each, "standard") for each in fields])


def fit_distance(fields: list[Field], scaling: str | None = None) -> Distance:
    """Return the distance in which numbers have this scaling, or the one that suits the fields."""
    scaling = scaling or default_scaling(fields)
    check_scaling(scaling)
    parts = [fit_part(each, scaling) for each in fields if each.kind != "text"]
    texts = [each for each in fields if each.kind == "text"]
    return Distance([_text_part(texts), *parts] if texts else parts)


def default_scaling(fields: list[Field]) -> str:
    """Beside texts, numbers go by rank, so that one wild amount cannot outweigh a name."""
    if any(each.kind == "text" and each.terms != "tags" for each in fields):
        return "rank"
    is_whole = len(fields) == 1 and fields[0].kind in ("vector", "place")
    return "none" if is_whole else "standard"


def fit_part(field: Field, scaling: str) -> DistanceTerm:
    """Return the term of one field alone."""
    if field.kind == "text":
        return _text_part([field])
    present = field.present
    fitted = np.flatnonzero(present[: field.n_fitted])
    if field.kind == "category":
        codes = field.cells()[present, 0].astype(np.intp)
        starts = np.append(0, present.cumsum())
        points = sparse_rows(np.ones(len(codes), np.float32), codes, starts, int(codes.max()) + 1)
        shares = np.bincount(codes[: len(fitted)]) / len(fitted)
        return DistanceTerm(
            [field], points, present, 2 * (1 - float(shares @ shares)), field.weight
        )
    points = _on_sphere(field.values) if field.kind == "place" else field.values
    if field.kind in ("number", "date"):
        points = fit_scaler(points[fitted], scaling, None).apply(points)
    elif scaling != "none":  # Scaling each element by itself would distort the whole.
        points = points - points[fitted].mean(axis=0)
        variance = points[fitted].var(axis=0).sum() or 1
        points *= np.sqrt(min(field.values.shape[1], MAX_VECTOR_VARIANCE) / variance)
    points = np.where(present[:, None], points, points[fitted].mean(axis=0))
    return DistanceTerm(
        [field], points, present, 2 * points[fitted].var(axis=0).sum(), field.weight
    )


def _on_sphere(degrees: FloatArray) -> FloatArray:
    """Return places as kilometres from the Earth's centre, along three axes."""
    north, east = np.radians(degrees).T
    axes = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return EARTH_RADIUS * np.column_stack(axes)


def _text_part(fields: list[Field]) -> DistanceTerm:
    """Add up the texts' TF-IDF vectors, each stretched by the root of its weight."""
    weight = sum(each.weight for each in fields)
    shares = sum(each.present * (each.weight / weight) for each in fields)
    lengths = np.sqrt(np.minimum(1, shares / FULL_TEXT_SHARE))
    n_threads = threads_for(len(lengths) * len(fields) * _TEXT_COST, None)
    vectors = map_threads(lambda each: each.vectors, fields, n_threads)

    def summed(rows: slice) -> sp.csr_array:
        block = sp.csr_array((rows.stop - rows.start, N_HASHES), dtype=np.float32)
        for each, distinct in zip(fields, vectors, strict=True):
            block += distinct[each.texts.codes[rows]] * np.float32(each.weight**0.5)
        return with_lengths(block, lengths[rows])

    blocks = map_threads(summed, spans(len(lengths), BLOCK_ROWS), n_threads)
    return DistanceTerm(fields, sp.vstack(blocks, "csr"), lengths > 0, 2, weight)
