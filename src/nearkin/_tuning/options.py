"""The settings that a user can take out of the tuner's hands."""

from typing import Any, NamedTuple


class Options(NamedTuple):
    """The values to try for each setting, or None where it is "auto"."""

    ks: list[int] | None
    #: Pairs of a metric and its Minkowski power, if it has one.
    metrics: list[tuple[str, float | None]] | None
    weights: list[Any] | None
    scalings: list[str] | None
    feature_weights: list[Any] | None
    ridges: list[float] | None
    log_target: bool | None = None
    boosts: list[float] | None = None

    @property
    def spell_out_a_grid(self) -> bool:
        """Whether nothing but k is left to the estimator."""
        return None not in (self.metrics, self.weights, self.scalings, self.feature_weights)

    def are_a_grid_search(self, cv: Any) -> bool:
        """Whether the estimator is to act as `GridSearchCV` would."""
        return self.spell_out_a_grid and cv not in ("auto", "random", None)
