"""Score every row for every query on tensor cores, and keep two scores of each group of rows.

A point is stored as its length, and its direction in float16. For a row p and a query q,

    score = start - 2 |p| |q| (cosine of their codes + cosine_error)  <=  start - 2 p.q,

so with a ``start`` of ``|p|**2`` it bounds the squared distance, less ``|q|**2``, from below. The
error is a share of each pair's own lengths, so a far row or query does not blur the others.

Scores never leave the registers. Of each **group** of neighbouring slots the kernel writes the
least score, with the place of its slot in the lowest bits, and the second least.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

#: One program scores this many queries against as many rows. Codes are padded to a multiple of it.
TILE = 128
#: Columns multiplied at a time. Codes are padded with zeros to a multiple of it.
_DEPTH = 64
#: The length of every code: far above float16's subnormal numbers, and below its largest.
_CODE_LENGTH = 2.0**14
#: A shorter point counts as zero, since its squares may underflow float64.
SHORTEST = 2.0**-500
#: The score of a row that a query may not have. It is finite, since its lowest bits get replaced.
BARRED = 2.0**120
#: Replacing those bits changes a score by less than this share of its size.
PLACE_ERROR = TILE * 2.0**-23
#: Rows that one program encodes.
_ENCODED_ROWS = 16


def cosine_error(n_columns: int) -> float:
    """Bound the difference between the cosine of two points and the one found from their codes.

    Rounding to float16 moves each direction by at most 2**-11 of its length, which makes 2**-10.
    Products of float16 numbers are exact in float32. A tensor core may truncate as it adds them,
    losing up to 2**-23 of the largest sum at each column, and twice that is allowed for. The last
    term covers subnormal codes (2**-17, at 2**20 columns) and the score's own float32 steps.
    """
    return 2.0**-10 + n_columns * 2.0**-22 + 2.0**-16


@triton.jit
def _points(
    firsts: tl.tensor,
    factors: tl.tensor,
    centre: tl.tensor,
    columns: tl.tensor,
    n_columns: tl.tensor,
    is_row: tl.tensor,
) -> tl.tensor:
    is_column = columns < n_columns
    is_value = is_row[:, None] & is_column[None, :]
    values = tl.load(firsts[:, None] + columns[None, :], is_value, 0).to(tl.float64)
    middle = tl.load(centre + columns, is_column, 0)
    return tl.where(is_value, values * factors[:, None] - middle[None, :], 0)


@triton.jit
def _encode(
    values: tl.tensor,
    factors: tl.tensor,
    centre: tl.tensor,
    slot_rows: tl.tensor,
    codes: tl.tensor,
    lengths: tl.tensor,
    n_columns: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
    CODE_LENGTH: tl.constexpr,
    SHORTEST: tl.constexpr,
) -> None:
    slots = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows = tl.load(slot_rows + slots)
    is_row = rows >= 0
    firsts = values + rows * n_columns
    factor = tl.load(factors + rows, is_row, 0)
    squares = tl.zeros((ROWS, DEPTH), tl.float64)
    for first in range(0, width, DEPTH):
        points = _points(firsts, factor, centre, first + tl.arange(0, DEPTH), n_columns, is_row)
        squares += points * points
    length = tl.sqrt(tl.sum(squares, 1))
    has_direction = length >= tl.full((), SHORTEST, tl.float64)
    tl.store(lengths + slots, tl.where(has_direction, length, 0))
    stretch = tl.where(has_direction, CODE_LENGTH / tl.where(has_direction, length, 1), 0)
    for first in range(0, width, DEPTH):
        columns = first + tl.arange(0, DEPTH)
        points = _points(firsts, factor, centre, columns, n_columns, is_row)
        code = (points * stretch[:, None]).to(tl.float32).to(tl.float16)
        tl.store(codes + slots[:, None] * width + columns[None, :], code)


def padded(rows: torch.Tensor) -> torch.Tensor:
    """Return row numbers as slots, which -1 fills up to whole tiles."""
    return torch.nn.functional.pad(rows, (0, -len(rows) % TILE), value=-1)


def code_width(n_columns: int) -> int:
    return n_columns + -n_columns % _DEPTH


def encode(
    values: torch.Tensor, factors: torch.Tensor, centre: torch.Tensor, slot_rows: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each slot's code and float64 length. Its point is ``row * factor - centre``."""
    n_columns = values.shape[1]
    width = code_width(n_columns)
    codes = values.new_empty((len(slot_rows), width), dtype=torch.float16)
    lengths = values.new_empty(len(slot_rows), dtype=torch.float64)
    _encode[(len(slot_rows) // _ENCODED_ROWS,)](
        *(values, factors, centre, slot_rows, codes, lengths, n_columns, width),
        *(_ENCODED_ROWS, _DEPTH, _CODE_LENGTH, SHORTEST),
    )
    return codes, lengths


class Points(NamedTuple):
    """Rows or queries as the scoring kernel reads them, with an entry for each slot."""

    codes: torch.Tensor
    #: In float32.
    lengths: torch.Tensor
    #: A filter's codes for the groups of ``same_group`` or ``other_group``, if it has any.
    keys: torch.Tensor | None = None


@triton.jit(do_not_specialize=["n_query_tiles", "same_key"])
def _score_tile(
    row_codes: tl.tensor,
    row_lengths: tl.tensor,
    row_keys: tl.tensor,
    query_codes: tl.tensor,
    query_lengths: tl.tensor,
    query_keys: tl.tensor,
    starts: tl.tensor,
    least: tl.tensor,
    second: tl.tensor,
    error: tl.tensor,
    same_key: tl.tensor,
    n_query_tiles: tl.tensor,
    width: tl.tensor,
    GROUP: tl.constexpr,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
    CODE_LENGTH: tl.constexpr,
    BARRED: tl.constexpr,
) -> None:
    # Programs that run together share a tile of rows, which is then read from memory only once.
    query_tile = (tl.program_id(0) % n_query_tiles).to(tl.int64)
    row_tile = (tl.program_id(0) // n_query_tiles).to(tl.int64)
    lanes = tl.arange(0, TILE)
    within_tile = lanes[:, None] * width + tl.arange(0, DEPTH)[None, :]
    qs = query_codes + query_tile * TILE * width + within_tile
    xs = row_codes + row_tile * TILE * width + within_tile
    products = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(width // DEPTH):
        products = tl.dot(tl.load(qs), tl.trans(tl.load(xs)), products)
        qs += DEPTH
        xs += DEPTH

    queries = query_tile * TILE + lanes
    slots = row_tile * TILE + lanes
    twice = 2 * tl.load(query_lengths + queries)[:, None]
    along = products * (twice * (-1 / CODE_LENGTH**2)) - twice * error
    scores = tl.load(starts + slots)[None, :] + tl.load(row_lengths + slots)[None, :] * along
    if row_keys is not None:
        is_same = tl.load(query_keys + queries)[:, None] == tl.load(row_keys + slots)[None, :]
        scores = tl.where(is_same == (same_key != 0), scores, BARRED)

    bits = scores.to(tl.int32, bitcast=True) & -GROUP | (lanes % GROUP)[None, :]
    marked = tl.reshape(bits.to(tl.float32, bitcast=True), (TILE, TILE // GROUP, GROUP))
    best = tl.min(marked, 2)
    next_best = tl.min(tl.where(marked == best[:, :, None], BARRED, marked), 2)
    groups = row_tile * (TILE // GROUP) + tl.arange(0, TILE // GROUP)
    places = groups[None, :] * (n_query_tiles * TILE) + queries[:, None]
    tl.store(least + places, best)
    tl.store(second + places, next_best)


def best_of_groups(
    rows: Points, queries: Points, starts: torch.Tensor, group: int, same_key: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the least and the second least score of each ``group`` slots, as (query, group).

    A slot whose start is ``BARRED`` is barred to all. With keys, so are the slots whose key is not
    the query's own; or, without ``same_key``, those whose key is.
    """
    n_slots, width = rows.codes.shape
    n_query_tiles = len(queries.codes) // TILE
    least, second = starts.new_empty((2, n_slots // group, len(queries.codes)))
    _score_tile[(n_slots // TILE * n_query_tiles,)](
        *(*rows, *queries, starts, least, second, cosine_error(width), int(same_key)),
        *(n_query_tiles, width, group, TILE, _DEPTH, _CODE_LENGTH, BARRED),
        num_warps=8,
        num_stages=3,
    )
    return least.T, second.T


def place_in_group(least: torch.Tensor, group: int) -> torch.Tensor:
    """Return the place of the slot that had each of these least scores."""
    return least.view(torch.int32) & (group - 1)
