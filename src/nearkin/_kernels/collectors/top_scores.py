"""The best scores of one query, kept sorted in vector registers without a branch."""

from typing import Any

import numpy as np
from numba import types

from nearkin._kernels.codes import OPEN
from nearkin._kernels.compile import inlined
from nearkin._kernels.cpu import LANES
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.vectors import I32, I64, ArrayValue, Value, loop
from nearkin._types import Array

LADDER = 32
#: Where each rung is stored. Neighbouring rungs share a lane, so most move without a shuffle.
_PLACES = np.arange(LADDER).reshape(-1, LANES).T.ravel()
_BELOW = np.append(LADDER, _PLACES)[np.argsort(_PLACES)].tolist()


@inlined
def rung(ladder: Array, rank: int) -> int:
    """Return the score of this rank, counted from 1; more than OPEN if there are too few."""
    return int(np.int64(ladder[np.uint64(_PLACES[np.uint64(rank - 1)])]))


@emits(types.void)
def empty(ladder: ArrayValue) -> None:
    ladder.data.store(Value(ladder.data.builder, I32(OPEN + 1)).splat(LADDER))


@emits(types.int64)
def admit(ladder: Any, keys: Any, held: Value, scores: Any, mask: Value, first: Value) -> Value:
    """Add a key and a rung for each bit of the mask. Return how many keys are then held."""

    def step(i: Value, state: list[Value]) -> list[Value]:
        bits, rungs = state
        lane = bits.lowest_bit()
        score = (scores.data + lane).load().to(I32)
        (keys.data + (held + i)).store((score.to(I64) << 32) + first + lane)
        below = rungs.pick(_BELOW, rungs.like(-(2**31)))
        return [bits & (bits - 1), rungs.at_most(below.at_least(score))]

    ladder.data.store(loop(mask.bit_count(), [mask, ladder.data.load(LADDER)], step)[1])
    return held + mask.bit_count()
