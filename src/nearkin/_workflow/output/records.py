"""What the commands return, and all that the summaries and the report are drawn from."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from nearkin._types import Array, FloatArray, IntArray
from nearkin._workflow.scoring.score_records import Scores, Task

if TYPE_CHECKING:
    from nearkin._model.trust.leaks import Leak
    from nearkin._workflow.scoring.scores import Scoring

#: A pyarrow table, or a two-dimensional array for vectors and images.
type RawRows = Any


@dataclass(frozen=True)
class Histogram:
    """Counts of the values between each edge and the next."""

    edges: list[float]
    counts: list[int]


@dataclass(frozen=True)
class ColumnSummary:
    """One column at a glance."""

    name: str
    kind: Literal["number", "date", "text", "empty"]
    missing: int
    distinct: int
    #: The most frequent values with their counts, most frequent first.
    common: list[tuple[str, int]]
    minimum: float | None = None
    median: float | None = None
    mean: float | None = None
    maximum: float | None = None
    histogram: Histogram | None = None
    #: The first and last of a column of dates.
    span: tuple[str, str] | None = None
    #: A value that looks as if it stands for "missing", and how many rows hold it.
    stand_in: float | None = None
    stand_in_rows: int = 0


@dataclass(frozen=True)
class Description:
    """A data file at a glance."""

    source: str
    rows: int
    n_columns: int
    #: Rows that repeat an earlier one in every column.
    duplicate_rows: int
    #: For an array, one summary of all its values in place of one per column.
    columns: list[ColumnSummary]
    #: (height, width) or (height, width, channels) when each row is a flattened image.
    image_shape: tuple[int, ...] | None
    #: What the reader guessed, one sentence each.
    guesses: list[str]


@dataclass(frozen=True)
class ModelColumn:
    """A column that a model uses, and its share of the distance."""

    name: str
    kind: str
    weight: float


@dataclass(frozen=True)
class TargetSummary:
    """What a model predicts: the rows of each class, or the least and the greatest value."""

    name: str
    classes: dict[str, int] | None = None
    span: tuple[float, float] | None = None


@dataclass(frozen=True)
class ModelDescription:
    """A model file at a glance."""

    source: str
    estimator: str
    rows: int
    n_columns: int
    params: dict[str, Any]
    #: The keys of the user's own metadata.
    metadata: list[str]
    #: Those of a matrix are not listed.
    columns: list[ModelColumn] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    #: The columns that name the rows, and whether any two rows have the same ID.
    ids: list[str] = field(default_factory=list)
    ids_repeat: bool = False
    targets: list[TargetSummary] = field(default_factory=list)
    #: What ``train`` measured, each with the ends of its 95% interval.
    test_scores: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Examples:
    """Rows with their known answers."""

    X: RawRows
    #: One value per row, or one column per target.
    y: Array
    #: Where each row sits among the data rows of its file, counted from 0.
    positions: IntArray
    #: A pyarrow table of the columns that name the rows, if there are any.
    ids: Any = None

    def take(self, rows: IntArray) -> "Examples":
        X = self.X.take(rows) if hasattr(self.X, "column_names") else self.X[rows]
        return Examples(X, self.y[rows], self.positions[rows], self.ids and self.ids.take(rows))


@dataclass(frozen=True)
class Baseline:
    """A simple model's scores on the same test rows."""

    #: What it does, such as "always the commonest class" or "logistic regression".
    name: str
    values: dict[str, float]
    #: How it does beside the model, row by row.
    standing: Literal["better", "worse", "alike"]


@dataclass(frozen=True)
class Evaluation:
    """A model's showing on rows it has not seen. ``evaluate`` returns one."""

    task: Task
    targets: list[str]
    #: The file that ``train`` learned from, or that ``evaluate`` scored.
    data: Description
    #: The `Model` that made ``predictions``.
    model: Any
    #: The settings in use, with ``n_neighbors``, as plain values.
    params: dict[str, Any]
    test: Examples
    predictions: Array
    #: Columns follow the model's classes. Classification only.
    probabilities: FloatArray | None
    scoring: "Scoring"
    scores: Scores
    #: "dummy" and "linear"; and "last_known" if the rows are in time order.
    baselines: dict[str, Baseline]
    #: Things the reader should know, one sentence each.
    notes: list[str]


@dataclass(frozen=True)
class Training(Evaluation):
    """The evaluation that ``train`` makes, with what led to it."""

    #: The rows that ``model`` was fitted on, in order. The saved model holds the test rows too,
    #: unless they came from a file of their own.
    train: Examples
    #: How the test rows were chosen, in a sentence.
    split: str
    #: The columns left out, each with its reason.
    set_aside: dict[str, str]
    #: What would have flattered the score, or still does, most important first.
    leaks: list["Leak"]
    #: What flatters it only if new rows are not as expected.
    doubts: list["Leak"]

    @property
    def findings(self) -> list["Leak"]:
        """The leaks and then the doubts, as they are shown."""
        return [*self.leaks, *self.doubts]


@dataclass(frozen=True)
class Predicted:
    """What ``predict`` did. The predictions themselves were written as they came."""

    rows: int
    #: How many rows look unlike the training data.
    unusual_rows: int
