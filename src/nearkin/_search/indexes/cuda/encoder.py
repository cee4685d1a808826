"""Turn rows and queries into points on the GPU, and a distance into a threshold on their scores."""

from dataclasses import dataclass
from typing import Self

import torch

from nearkin._kernels import metrics
from nearkin._kernels.cuda import distances, scores
from nearkin._kernels.cuda.distances import CudaRows
from nearkin._kernels.cuda.scores import Points
from nearkin._search.metrics.geometry import Geometry, check_lengths

#: Rows whose medians give the origin. It affects speed, never an answer.
_CENTRE_ROWS = 256
#: A longer point, in units of a typical one, is pulled in to this length so that float32 holds its
#: score. Pulling points into a ball never moves two of them apart.
_LONGEST = 2.0**30
#: The most that points are enlarged. One that counts as zero is then shorter than 2**-100.
_MOST_ZOOM = 2.0**-100 / scores.SHORTEST
#: Covers the points that count as zero, and float32's underflow, even beside the longest query.
_UNDERFLOW = 2.0**-60
#: A squared length is understated by this factor, which covers its rounding and that of the score.
_UNDERSTATED = 1 - 2.0**-20


def exact_rows(geometry: Geometry, values: torch.Tensor) -> CudaRows:
    """Return rows as the float64 distance reads them."""
    if not geometry.unit_length:
        return CudaRows(values)
    lengths = distances.lengths_of(values)
    check_lengths(lengths)
    return CudaRows(values, lengths)


def _factors(rows: CudaRows, to_unit_length: bool) -> torch.Tensor:
    if rows.lengths is None or not to_unit_length:
        return rows.values.new_ones(len(rows.values), dtype=torch.float64)
    return torch.where(rows.lengths > 0, 1 / rows.lengths, 0)


def _centre(geometry: Geometry, values: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    if geometry.is_inner_product:
        return factors.new_zeros(values.shape[1])
    some = slice(None, None, 1 + len(values) // _CENTRE_ROWS)
    sample = values[some] * factors[some, None]
    return sample.sort(dim=0).values[len(sample) // 2].clone()


def _scale(geometry: Geometry, lengths: torch.Tensor) -> float:
    """Return the factor that makes a typical length 1; for the inner product, the longest."""
    if geometry.is_inner_product:
        return 1 / (float(lengths.max()) or 1)
    sample = lengths[:_CENTRE_ROWS]
    sample = sample[sample > 0]
    return min(1 / float(sample.median()), _MOST_ZOOM) if len(sample) else 1.0


@dataclass(frozen=True)
class CudaEncoder:
    """Applies a geometry's map, then centres and scales the result to suit float32.

    Under the inner product every start is 0 and every query has length 1, so that a score bounds
    twice the distance, in units of the longest row times the query's true length.
    """

    geometry: Geometry
    centre: torch.Tensor
    scale: float

    @classmethod
    def fit(
        cls, geometry: Geometry, rows: CudaRows, slot_rows: torch.Tensor
    ) -> tuple[Self, Points, torch.Tensor]:
        """Return an encoder for rows in shuffled slots, with their points and their starts."""
        factors = _factors(rows, not geometry.is_inner_product)
        centre = _centre(geometry, rows.values, factors)
        codes, lengths = scores.encode(rows.values, factors, centre, slot_rows)
        encoder = cls(geometry, centre, _scale(geometry, lengths))
        lengths = encoder._scaled(lengths)
        starts = lengths.square() * (0 if geometry.is_inner_product else _UNDERSTATED)
        if geometry.unit_length and not geometry.is_inner_product:
            # A row of zeros is at a cosine distance of 1, a squared distance of 2, from any query.
            # Its point accounts for only half of that.
            starts += (factors[slot_rows] == 0).double() * (encoder.scale**2 * _UNDERSTATED)
        return encoder, Points(codes, lengths.float()), starts.clamp(max=_LONGEST**2).float()

    def _scaled(self, lengths: torch.Tensor) -> torch.Tensor:
        return (lengths * self.scale).clamp(max=_LONGEST)

    def encode(self, queries: CudaRows) -> Points:
        slots = scores.padded(torch.arange(len(queries.values), device=self.centre.device))
        codes, lengths = scores.encode(queries.values, _factors(queries, True), self.centre, slots)
        lengths = lengths if self.geometry.is_inner_product else self._scaled(lengths)
        return Points(codes, lengths.float())

    def thresholds(self, queries: CudaRows, points: Points, limits: torch.Tensor) -> torch.Tensor:
        """Return the highest score that a row within each query's limit of distance can have."""
        if self.geometry.is_inner_product:
            assert queries.lengths is not None
            highest = (
                2 * limits / (torch.where(queries.lengths > 0, queries.lengths, 1) / self.scale)
            )
        else:
            reach = self._norm_distance(limits) * (1 + self.geometry.rounding)
            reach = (reach + self.geometry.absolute_error) * self.scale
            own = points.lengths[: len(limits)].double().square() * _UNDERSTATED
            highest = reach.square() - own
        highest = highest.clamp(-scores.BARRED / 2, scores.BARRED / 2)
        return (highest + highest.abs() * (2 * scores.PLACE_ERROR) + _UNDERFLOW).float()

    def _norm_distance(self, limits: torch.Tensor) -> torch.Tensor:
        """Do for a tensor what the metric's own ``norm_distance`` does for a number."""
        if isinstance(self.geometry.metric, metrics.Cosine):
            return (2 * limits).sqrt()
        if isinstance(self.geometry.metric, metrics.SquaredEuclidean):
            return (limits + metrics.SAFE_TOTAL).sqrt()
        return limits
