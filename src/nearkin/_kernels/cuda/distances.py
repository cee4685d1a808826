"""The float64 distances of ``_kernels/metrics.py`` on a GPU, step for step, and so bit for bit.

A function marked ``triton.jit`` works on many pairs of a row and a query at once. Its ``x`` and
``q`` point to the first value of each pair's row and query.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from nearkin._kernels import metrics

_SAFE_TOTAL = tl.constexpr(metrics.SAFE_TOTAL)
_NEARLY_PARALLEL = tl.constexpr(metrics.NEARLY_PARALLEL)
#: Pairs that one program measures.
_PAIRS = 64


class CudaRows(NamedTuple):
    """Contiguous rows of any numeric type, and their Euclidean lengths if the metric uses those."""

    values: torch.Tensor
    lengths: torch.Tensor | None = None


@triton.jit
def _float64(value: tl.constexpr) -> tl.tensor:
    """Triton would round a bare Python number to float32."""
    return tl.full((), value, tl.float64)


@triton.jit
def _product(x: tl.tensor, q: tl.tensor, x_size: tl.tensor, q_size: tl.tensor) -> tl.tensor:
    return x * q


@triton.jit
def _square(x: tl.tensor, q: tl.tensor, x_size: tl.tensor, q_size: tl.tensor) -> tl.tensor:
    return (x - q) * (x - q)


@triton.jit
def _scaled_square(x: tl.tensor, q: tl.tensor, unit: tl.tensor, _: tl.tensor) -> tl.tensor:
    difference = (x - q) / unit
    return difference * difference


@triton.jit
def _unit_square(x: tl.tensor, q: tl.tensor, x_size: tl.tensor, q_size: tl.tensor) -> tl.tensor:
    difference = x / x_size - q / q_size
    return difference * difference


@triton.jit
def _sum_columns(
    term: tl.constexpr,
    x: tl.tensor,
    q: tl.tensor,
    x_size: tl.tensor,
    q_size: tl.tensor,
    n_columns: tl.tensor,
) -> tl.tensor:
    """Add up ``term`` in the fixed order: eight partial sums, by halves, then the last columns."""
    n_pairs: tl.constexpr = x.shape[0]
    lanes = tl.arange(0, 8)[None, :]
    partials = tl.zeros((n_pairs, 8), tl.float64)
    for group in tl.range(n_columns // 8, loop_unroll_factor=4):
        xs = tl.load(x[:, None] + group * 8 + lanes).to(tl.float64)
        qs = tl.load(q[:, None] + group * 8 + lanes).to(tl.float64)
        partials += term(xs, qs, x_size[:, None], q_size[:, None])
    # Each sum is of two numbers, so the order in which Triton takes them cannot matter.
    fours = tl.sum(tl.reshape(partials, (n_pairs, 2, 4)), 1)
    twos = tl.sum(tl.reshape(fours, (n_pairs, 2, 2)), 1)
    total = tl.sum(twos, 1)
    for column in range(n_columns // 8 * 8, n_columns):
        xs_left = tl.load(x + column).to(tl.float64)
        qs_left = tl.load(q + column).to(tl.float64)
        total += term(xs_left, qs_left, x_size, q_size)
    return total


@triton.jit
def squared_euclidean(
    x: tl.tensor, q: tl.tensor, x_length: tl.tensor, q_length: tl.tensor, n_columns: tl.tensor
) -> tl.tensor:
    return _sum_columns(_square, x, q, x_length, q_length, n_columns)


@triton.jit
def euclidean(
    x: tl.tensor, q: tl.tensor, x_length: tl.tensor, q_length: tl.tensor, n_columns: tl.tensor
) -> tl.tensor:
    total = _sum_columns(_square, x, q, x_length, q_length, n_columns)
    distance = tl.sqrt(total)
    is_unsafe = (total <= _float64(_SAFE_TOTAL)) | (total == float("inf"))
    if tl.max(is_unsafe.to(tl.int32)):
        unit = tl.zeros_like(total)
        for column in range(n_columns):
            difference = tl.load(x + column).to(tl.float64) - tl.load(q + column).to(tl.float64)
            unit = tl.maximum(unit, tl.abs(difference))
        rescaled = tl.zeros_like(total)
        if tl.max(tl.where(is_unsafe, unit, 0)) > 0:
            divisor = tl.where(unit > 0, unit, 1)
            rescaled = _sum_columns(_scaled_square, x, q, divisor, divisor, n_columns)
        distance = tl.where(is_unsafe, unit * tl.sqrt(rescaled), distance)
    return distance


@triton.jit
def cosine(
    x: tl.tensor, q: tl.tensor, x_length: tl.tensor, q_length: tl.tensor, n_columns: tl.tensor
) -> tl.tensor:
    has_directions = (x_length > 0) & (q_length > 0)
    x_size = tl.where(has_directions, x_length, 1)
    q_size = tl.where(has_directions, q_length, 1)
    distance = 1 - _sum_columns(_product, x, q, x_size, q_size, n_columns) / (x_size * q_size)
    is_nearly_parallel = distance <= _NEARLY_PARALLEL
    if tl.max(is_nearly_parallel.to(tl.int32)):
        square = _sum_columns(_unit_square, x, q, x_size, q_size, n_columns)
        distance = tl.where(is_nearly_parallel, square * 0.5, distance)
    return tl.where(has_directions, tl.minimum(distance, 2), 1)


@triton.jit
def inner_product(
    x: tl.tensor, q: tl.tensor, x_length: tl.tensor, q_length: tl.tensor, n_columns: tl.tensor
) -> tl.tensor:
    return 0.0 - _sum_columns(_product, x, q, x_length, q_length, n_columns)


#: The function for each metric of the CPU, where that has the Euclidean norm and no weights.
DISTANCES = {
    metrics.Minkowski: euclidean,
    metrics.SquaredEuclidean: squared_euclidean,
    metrics.Cosine: cosine,
    metrics.InnerProduct: inner_product,
}


@triton.jit(do_not_specialize=["n_pairs", "n_columns"])
def _measure_pairs(
    distance: tl.constexpr,
    rows: tl.tensor,
    row_lengths: tl.tensor,
    queries: tl.tensor,
    query_lengths: tl.tensor,
    pair_rows: tl.tensor,
    pair_queries: tl.tensor,
    out: tl.tensor,
    n_pairs: tl.tensor,
    n_columns: tl.tensor,
    PAIRS: tl.constexpr,
) -> None:
    pairs = tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS)
    is_pair = pairs < n_pairs
    given = tl.load(pair_rows + pairs, is_pair, -1)
    row = tl.maximum(given, 0)
    query = tl.load(pair_queries + pairs, is_pair, 0)
    if row_lengths is None:
        x_length = tl.zeros((PAIRS,), tl.float64)
        q_length = x_length
    else:
        x_length = tl.load(row_lengths + row)
        q_length = tl.load(query_lengths + query)
    x = rows + row * n_columns
    q = queries + query * n_columns
    found = distance(x, q, x_length, q_length, n_columns)
    tl.store(out + pairs, tl.where(given < 0, float("inf"), found), is_pair)


def measure(
    distance: Any,
    rows: CudaRows,
    queries: CudaRows,
    pair_rows: torch.Tensor,
    pair_queries: torch.Tensor,
) -> torch.Tensor:
    """Return the distance of each pair of a row and a query. A row of -1 is infinitely far."""
    out = torch.empty_like(pair_rows, dtype=torch.float64)
    n_pairs = len(out)
    _measure_pairs[(triton.cdiv(n_pairs, _PAIRS),)](
        distance,
        *rows,
        *queries,
        pair_rows,
        pair_queries,
        out,
        n_pairs,
        rows.values.shape[1],
        _PAIRS,
        enable_fp_fusion=False,  # a fused multiply-add rounds once where the definition has twice
    )
    return out


def lengths_of(values: torch.Tensor) -> torch.Tensor:
    """Return each row's length, which the CPU too works out as its distance from zero."""
    zero = values.new_zeros((1, values.shape[1]), dtype=torch.float64)
    every_row = torch.arange(len(values), device=values.device)
    return measure(
        euclidean, CudaRows(values), CudaRows(zero), every_row, torch.zeros_like(every_row)
    )
