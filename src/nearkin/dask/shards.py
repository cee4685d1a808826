"""What runs on the workers: build a shard, search it, merge the answers, and vote."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from nearkin._estimators.inputs import finite_numbers
from nearkin._estimators.labels import Labels, declare_classes, encode_labels
from nearkin._estimators.unsupervised import NearestNeighbors
from nearkin._search import merge_nearest
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours
from nearkin._voting import Ballots, Weights, mean_targets, nearest_ballots


@dataclass(frozen=True, eq=False)
class Shard:
    """Consecutive training rows, from `first_row` on."""

    model: NearestNeighbors
    targets: Array | None
    first_row: int

    def __sizeof__(self) -> int:
        # Dask moves the lighter input of a task to the heavier one, and spills by this weight.
        return 2 * sizeof(self.model._fit_X) + sizeof(self.targets)


class Found(NamedTuple):
    """Each query's nearest rows so far, and their targets."""

    distances: FloatArray
    rows: IntArray
    targets: Array | None


class Poll(NamedTuple):
    """How the neighbours' votes are weighed."""

    k: int
    weights: Weights
    temperature: float

    def ballots(self, found: Found) -> tuple[Ballots, Array]:
        """Return the ballots, and the short table of targets that they point into."""
        assert found.targets is not None
        places = np.arange(found.rows.size).reshape(found.rows.shape)
        voters = Neighbours(found.distances, places)
        ballots = nearest_ballots(voters, self.k, self.weights, temperature=self.temperature)
        return ballots, found.targets.reshape(places.size, *found.targets.shape[2:])


def build_shard(
    options: dict[str, Any], encode: Callable[[Array], Array], first_row: int, rows: Matrix, y: Any
) -> Shard:
    """Fit a local model on one chunk of rows."""
    model = NearestNeighbors(**options).fit(rows)
    return Shard(model, None if y is None else encode(y), first_row)


def shard_rows(shard: Shard) -> Matrix:
    """Return a shard's rows, to be asked of the other shards."""
    return shard.model._fit_X


def search_shard(shard: Shard, queries: Matrix | None, k: int) -> Found:
    """Return up to `k` rows per query. With None, the shard's own rows ask for the others."""
    distances, rows = shard.model.kneighbors(queries, k)
    targets = None if shard.targets is None else shard.targets[rows]
    return Found(distances, rows + shard.first_row, targets)


def merge_found(k: int, *parts: Found) -> Found:
    """Keep the `k` nearest of `parts`, which must come in the order of their shards."""
    rows = np.hstack([part.rows for part in parts])
    # Among equal distances, places are in the same order as rows, and they find the targets too.
    placed, start = [], 0
    for part in parts:
        stop = start + part.rows.shape[1]
        placed.append(Neighbours(part.distances, np.tile(np.arange(start, stop), (len(rows), 1))))
        start = stop
    distances, places = merge_nearest(placed, min(k, start))
    chosen = np.arange(len(rows))[:, None], places
    targets = [part.targets for part in parts if part.targets is not None]
    return Found(distances, rows[chosen], np.hstack(targets)[chosen] if targets else None)


def classes_in(y: Array) -> Labels:
    """Return the classes of one chunk of labels, without the labels themselves."""
    classes, codes = encode_labels(y)
    return Labels(classes, codes[:0].copy())


def label_codes(classes: Any, y: Array) -> IntArray:
    """Number one chunk of labels by the classes of all chunks."""
    return declare_classes(encode_labels(y), classes).codes


def target_numbers(y: Array) -> FloatArray:
    """Check one chunk of regression targets."""
    return finite_numbers(y, "y")


def winning_labels(poll: Poll, classes: Any, tie_break: str, found: Found) -> Array:
    """Return each query's winning label."""
    ballots, codes = poll.ballots(found)
    return Labels(classes, codes).vote(ballots, tie_break)


def label_shares(poll: Poll, classes: Any, output: int, found: Found) -> FloatArray:
    """Return each class's share of the vote, for one output."""
    ballots, codes = poll.ballots(found)
    return Labels(*Labels(classes, codes).outputs()[output]).shares(ballots)[0]


def mean_target(poll: Poll, found: Found) -> FloatArray:
    """Return each query's weighted mean target."""
    return mean_targets(*poll.ballots(found))
