"""Turn neighbours into weighted ballots.

Every formula takes the distances and a `Scale`, and broadcasts. Weights matter only relative to
the others of the same query, which the formulas use to stay clear of overflow and underflow.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin._model.voting.ballots import Ballots
from nearkin._search import results
from nearkin._types import Array, FloatArray, IntArray, Neighbourhoods, Neighbours

#: A name in `WEIGHTS`, None for "uniform", or a function from distances to weights.
type Weights = str | Callable[[Array], Any] | None


class Scale(NamedTuple):
    """What a query's distances are measured against."""

    nearest: FloatArray
    #: The radius, or the distance of the first row that is not a neighbour.
    edge: FloatArray | float
    temperature: float


def _inverse_power(distances: FloatArray, nearest: FloatArray, power: int) -> FloatArray:
    # Scaling by a power of two is exact, so votes round just as those of 1 / d**power would.
    scaled = np.ldexp(distances, -np.frexp(nearest)[1])
    return np.where(nearest == 0, distances == 0, 1 / scaled**power)


FORMULAS: dict[str, Callable[[FloatArray, Scale], FloatArray]] = {
    "distance": lambda distances, scale: _inverse_power(distances, scale.nearest, 1),
    "inverse_square": lambda distances, scale: _inverse_power(distances, scale.nearest, 2),
    "triangular": lambda distances, scale: 1 - distances / scale.edge,
    "gaussian": lambda distances, scale: np.exp(-2 * (distances / scale.edge) ** 2),
    "softmax": lambda distances, scale: np.exp((scale.nearest - distances) / scale.temperature),
}
WEIGHTS = ("uniform", *FORMULAS)
#: The formulas that read `Scale.edge`. For all others a neighbour's weight is the same for any k.
EDGE_WEIGHTS = ("triangular", "gaussian")


def nearest_ballots(
    found: Neighbours,
    k: int,
    weights: Weights = "uniform",
    temperature: float = 1.0,
    row_weights: FloatArray | None = None,
) -> Ballots:
    """Weigh the first `k` neighbours of each query.

    `found` may be wider than `k`: the `EDGE_WEIGHTS` read the distance of the next neighbour.
    `row_weights` holds a factor for every training row.
    """
    distances = found.distances[:, :k]
    n_queries = len(distances)
    starts = np.arange(0, n_queries * k + 1, k)
    owners = np.arange(n_queries).repeat(k)
    ballots = Ballots(distances.ravel(), found.rows[:, :k].ravel(), None, starts, owners)
    if callable(weights):
        given = _checked(weights(distances.copy()), distances.shape)
        ballots = _with_given_weights(ballots, given.ravel())
    elif weights is not None and weights != "uniform":
        edge = found.distances[:, min(k, found.distances.shape[1] - 1), None]
        scale = Scale(distances[:, :1], edge, temperature)
        ballots = _with_formula(ballots, weights, distances, scale)
    return _with_row_weights(ballots, row_weights)


def radius_ballots(
    found: Neighbourhoods,
    radius: float,
    weights: Weights = "uniform",
    temperature: float = 1.0,
    row_weights: FloatArray | None = None,
) -> Ballots:
    """Weigh the rows within `radius` of each query.

    Unless the weights are uniform, each query's rows must be sorted by distance.
    """
    (distances, rows, starts) = found
    owners = results.owners(found)
    ballots = Ballots(distances, rows, None, starts, owners)
    if callable(weights):
        given = weights(split_by_query(distances.copy(), starts))
        flat = np.concatenate([np.ravel(part) for part in given])
        ballots = _with_given_weights(ballots, _checked(flat, distances.shape))
    elif weights is not None and weights != "uniform":
        scale = Scale(distances[starts[owners]], radius, temperature)
        ballots = _with_formula(ballots, weights, distances, scale)
    return _with_row_weights(ballots, row_weights)


def split_by_query(values: Array, starts: IntArray) -> Array:
    """Return an object array that holds each query's slice of `values`."""
    bounds = starts.tolist()
    parts = map(values.__getitem__, map(slice, bounds, bounds[1:]))
    return np.fromiter(parts, object, len(bounds) - 1)


def _with_formula(ballots: Ballots, name: str, distances: FloatArray, scale: Scale) -> Ballots:
    """Apply a formula. Where it gives no ballot any weight (all at the edge), they weigh alike."""
    with np.errstate(all="ignore"):
        weights = np.fmax(FORMULAS[name](distances, scale), 0.0).ravel()  # fmax turns 0 / 0 into 0
    ballots = ballots._replace(weights=weights)
    if not weights.all():
        weights[(ballots.totals() == 0)[ballots.owners]] = 1.0
    return ballots


def _checked(given: Any, shape: tuple[int, ...]) -> FloatArray:
    weights = np.asarray(given, np.float64)
    if weights.shape != shape:
        raise ValueError(
            f"The weights function must return one weight per distance: got shape "
            f"{weights.shape} for {shape}."
        )
    if not (weights > -np.inf).all():
        raise ValueError("The weights function returned NaN or minus infinity.")
    return weights


def _with_given_weights(ballots: Ballots, weights: FloatArray) -> Ballots:
    """Use a function's weights. Infinite ones, as from 1 / 0, share their query's whole vote."""
    infinite = np.isinf(weights)
    if infinite.any():
        has_infinite = np.bincount(ballots.owners, infinite) > 0
        weights = np.where(has_infinite[ballots.owners], infinite, weights)
    return _countable(ballots._replace(weights=weights))


def _with_row_weights(ballots: Ballots, row_weights: FloatArray | None) -> Ballots:
    if row_weights is None:
        return ballots
    weights = row_weights[ballots.rows]
    if ballots.weights is not None:
        with np.errstate(over="ignore"):
            weights = weights * ballots.weights
    return _countable(ballots._replace(weights=weights))


def _countable(ballots: Ballots) -> Ballots:
    totals = ballots.totals()
    if ((totals == 0) & (ballots.counts > 0)).any():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    if not np.isfinite(totals).all():
        raise ValueError("The vote weights overflow when added: scale them down.")
    return ballots
