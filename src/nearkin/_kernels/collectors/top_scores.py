"""The best scores of one query, kept sorted in vector registers without a branch."""

from typing import Any

import numpy as np
from numba import types

from nearkin._kernels.compile import inlined
from nearkin._kernels.ir.cpu import LANES
from nearkin._kernels.ir.intrinsics import emits_ir
from nearkin._kernels.ir.values import I32, I64, ArrayValue, Value, loop
from nearkin._kernels.quantizers.base import MAX_SCORE
from nearkin._types import Array

#: Scores kept. For a larger k, the threshold falls only at each flush.
SIZE = 32
#: Where each rank is stored. Neighbouring ranks share a lane, so most move without a shuffle.
_PLACES = np.arange(SIZE).reshape(-1, LANES).T.ravel()
#: For each place, that of the next better rank; past the end for the best.
_BELOW = np.append(SIZE, _PLACES)[np.argsort(_PLACES)].tolist()


@inlined
def at_rank(top: Array, rank: int) -> int:
    """Return the score of this rank, counted from 1; more than MAX_SCORE if there are too few."""
    return int(np.int64(top[np.uint64(_PLACES[np.uint64(rank - 1)])]))


@emits_ir(types.void)
def clear(top: ArrayValue) -> None:
    top.data.store(Value(top.data.builder, I32(MAX_SCORE + 1)).splat(SIZE))


@emits_ir(types.int64)
def add(top: Any, keys: Any, held: Value, scores: Any, mask: Value, first: Value) -> Value:
    """Rank the scores that have a bit in the mask, and append their keys to the ``held`` others.

    Return how many keys are then held.
    """

    def step(i: Value, state: list[Value]) -> list[Value]:
        bits, ranked = state
        lane = bits.lowest_bit()
        score = (scores.data + lane).load().to(I32)
        (keys.data + (held + i)).store((score.to(I64) << 32) + first + lane)
        below = ranked.pick(_BELOW, ranked.like(-(2**31)))
        return [bits & (bits - 1), ranked.at_most(below.at_least(score))]

    top.data.store(loop(mask.bit_count(), [mask, top.data.load(SIZE)], step)[1])
    return held + mask.bit_count()
