"""What runs on the workers: build a shard, search it, merge the answers, and vote."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from nearkin._estimators import NearestNeighbors, model_of
from nearkin._estimators.answers import encode_labels
from nearkin._estimators.inputs import finite_numbers
from nearkin._model import Classes, Numbers, Targets, Vote
from nearkin._search import merge_nearest
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours


@dataclass(frozen=True, eq=False)
class Shard:
    """Consecutive training rows, from `first_row` on."""

    model: NearestNeighbors
    targets: Array | None
    first_row: int

    def __sizeof__(self) -> int:
        # Dask moves the lighter input of a task to the heavier one, and spills by this weight.
        return 2 * sizeof(shard_rows(self)) + sizeof(self.targets)


class ShardResult(NamedTuple):
    """Each query's nearest rows so far, and their targets."""

    distances: FloatArray
    rows: IntArray
    targets: Array | None


def build_shard(
    options: dict[str, Any], kind: Targets, first_row: int, rows: Matrix, y: Any
) -> Shard:
    """Fit a local model on one chunk of rows."""
    model = NearestNeighbors(**options).fit(rows)
    return Shard(model, None if y is None else target_values(kind, y), first_row)


def shard_rows(shard: Shard) -> Matrix:
    """Return a shard's rows, to be asked of the other shards."""
    return model_of(shard.model).cells


def search_shard(shard: Shard, queries: Matrix | None, k: int) -> ShardResult:
    """Return up to `k` rows per query. With None, the shard's own rows ask for the others."""
    distances, rows = shard.model.kneighbors(queries, k)
    targets = None if shard.targets is None else shard.targets[rows]
    return ShardResult(distances, rows + shard.first_row, targets)


def merge_found(k: int, *parts: ShardResult) -> ShardResult:
    """Keep the `k` nearest of `parts`, which must come in the order of their shards."""
    rows = np.hstack([part.rows for part in parts])
    # Among equal distances, places are in the same order as rows, and they find the targets too.
    placed = []
    start = 0
    for part in parts:
        stop = start + part.rows.shape[1]
        placed.append(Neighbours(part.distances, np.tile(np.arange(start, stop), (len(rows), 1))))
        start = stop
    distances, places = merge_nearest(placed, min(k, start))
    chosen = np.arange(len(rows))[:, None], places
    targets = [part.targets for part in parts if part.targets is not None]
    return ShardResult(distances, rows[chosen], np.hstack(targets)[chosen] if targets else None)


def classes_in(y: Array) -> Classes:
    """Return the classes of one chunk of labels, without the labels themselves."""
    return encode_labels(y).take(np.empty(0, np.intp))


def target_values(kind: Targets, y: Array) -> Array:
    """Check one chunk of targets. Labels are numbered by `kind`, the classes of all chunks."""
    if isinstance(kind, Classes):
        return encode_labels(y).renumbered(kind.classes).values
    return Numbers.of(finite_numbers(y, "y")).values


def count(vote: Vote, kind: Any, output: int | None, found: ShardResult) -> Array:
    """Return the predictions, or the class shares of one `output`."""
    assert found.targets is not None
    places = np.arange(found.rows.size).reshape(found.rows.shape)
    ballots = vote.ballots(Neighbours(found.distances, places))
    targets = replace(kind, values=found.targets.reshape(places.size, -1))
    if output is None:
        return targets.predict(ballots, vote.tie_break)
    return Classes(targets.values[:, [output]], [targets.classes[output]]).shares(ballots)[0]
