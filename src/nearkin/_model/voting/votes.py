"""Who votes, and with what weight."""

from typing import Any, NamedTuple

from nearkin._model.voting.ballots import Ballots
from nearkin._model.voting.local_fits import LOCAL_FITS, fitted_shares
from nearkin._model.voting.skew import floored_shares, geometric_shares, lifted_shares
from nearkin._model.voting.weights import EDGE_WEIGHTS, Weights, nearest_ballots, radius_ballots
from nearkin._types import FloatArray, Matrix, Neighbourhoods, Neighbours


class Vote(NamedTuple):
    """One way to predict: from the `k` nearest rows or, if it has one, those within `radius`."""

    k: int
    #: One of the `Weights`, or with a `ridge` one of the `LOCAL_FITS`.
    weights: Weights = "uniform"
    ridge: float | None = None
    radius: float | None = None
    temperature: float = 1.0
    tie_break: str = "smallest"
    #: For a regression: whether to take a geometric mean, and whether a local fit stops at zero.
    log_target: bool = False
    nonnegative: bool = False
    #: The factor that raises a geometric mean, which by itself falls short of the true total.
    lift: float = 1.0

    @property
    def depends_on_order(self) -> bool:
        """Whether neighbours must come nearest first, so that equal distances give equal sums."""
        return self.weights not in ("uniform", None) or self.tie_break == "nearest"

    def n_needed(self, available: int) -> int:
        """Return how many of the `available` rows to find. Some weights look at one beyond k."""
        looks_on = self.weights in EDGE_WEIGHTS + LOCAL_FITS
        return self.k + 1 if looks_on and self.k < available else self.k

    def ballots(
        self,
        found: Neighbours | Neighbourhoods,
        row_weights: FloatArray | None = None,
        points: tuple[Matrix, Matrix] | None = None,
    ) -> Ballots:
        """Weigh the neighbours. Local fits read the `points` of the reference rows and queries."""
        if isinstance(found, Neighbourhoods):
            assert self.radius is not None
            return radius_ballots(found, self.radius, self.weights, self.temperature, row_weights)
        if self.ridge is None:
            return nearest_ballots(found, self.k, self.weights, self.temperature, row_weights)
        assert points is not None
        shares = fitted_shares(str(self.weights), found, self.k, [self.ridge], points, row_weights)
        return nearest_ballots(found, self.k).with_shares(shares)

    def on_target_scale(self, ballots: Ballots, targets: Any) -> Ballots:
        """Adjust the shares of `k` ballots a query, as `log_target` or `nonnegative` asks."""
        if not (self.log_target or (self.nonnegative and self.ridge is not None)):
            return ballots
        shares = ballots.shares().reshape(-1, self.k)
        values = targets.values[ballots.rows.reshape(-1, self.k)]
        if self.log_target:
            shares = geometric_shares(shares, values[..., 0])
            return ballots.with_shares(lifted_shares(shares, values[..., 0], self.lift))
        return ballots.with_shares(floored_shares(shares, values))
