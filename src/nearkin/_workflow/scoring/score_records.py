"""The scores of one model on some test rows."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nearkin._types import IntArray

#: "multilabel" is classification with several targets. A regression may have several too.
type Task = Literal["classification", "multilabel", "regression"]


@dataclass(frozen=True)
class ClassScores:
    """How well one class, or one label of a multi-label task, is recognised."""

    label: str
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Threshold:
    """What comes of answering the positive class whenever its probability is this or more."""

    threshold: float
    #: The share of all rows that get that answer.
    flagged: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Scores:
    """How close predictions came to the truth."""

    #: By the names in `verdict.SCORES`. A score that these rows leave undefined is absent.
    values: dict[str, float]
    #: The score that the model is judged by.
    headline: str
    #: 95% intervals: first on the accuracy or the RMSE, then on any other headline.
    intervals: dict[str, tuple[float, float]]
    classes: list[ClassScores] = field(default_factory=list)
    #: True classes down, predicted across, in the order of ``classes``. Classification only.
    confusion: IntArray | None = None
    #: Of two classes, the one that average precision and the thresholds are about.
    positive: str | None = None
    thresholds: list[Threshold] = field(default_factory=list)
    #: What each test row adds to the headline's deviation, as in `confidence.Estimate`.
    terms: Any = None

    @property
    def interval(self) -> tuple[float, float]:
        return self.intervals[self.headline]
