"""What the commands return, and all that the summaries and the report are drawn from."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from nearkin._types import Array, FloatArray, IntArray

#: "multilabel" is classification with several targets. A regression may have several too.
Task: TypeAlias = Literal["classification", "multilabel", "regression"]
#: A pyarrow table, or a two-dimensional array for vectors and images.
Rows: TypeAlias = Any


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
class Examples:
    """Rows with their known answers."""

    X: Rows
    #: One value per row, or one column per target.
    y: Array
    #: Where each row sits among the data rows of its file, counted from 0.
    positions: IntArray


@dataclass(frozen=True)
class ClassScores:
    """How well one class, or one label of a multi-label task, is recognised."""

    label: str
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Scores:
    """How close predictions came to the truth."""

    #: Classification: accuracy, balanced_accuracy, f1_macro, mcc, roc_auc, log_loss.
    #: Multi-label: accuracy (over all cells), exact_match, f1_macro, f1_micro.
    #: Regression: rmse, mse, mae, r2. A score that these rows leave undefined is absent.
    values: dict[str, float]
    #: "accuracy" or "rmse".
    headline: str
    #: A 95% interval on the headline score.
    interval: tuple[float, float]
    classes: list[ClassScores] = field(default_factory=list)
    #: True classes down, predicted across, in the order of ``classes``. Classification only.
    confusion: IntArray | None = None


@dataclass(frozen=True)
class Baseline:
    """A simple model's headline score on the same test rows."""

    #: What it does, such as "always the commonest class" or "logistic regression".
    name: str
    score: float
    #: How many training rows it was fitted on.
    rows: int


@dataclass(frozen=True)
class Leak:
    """What a plain random split would claim for a table with repeated rows.

    Both scores are headline scores of the same model, one nearest neighbour, which is the one
    that repeated rows flatter most.
    """

    #: The share of a random split's test rows that have a twin among its training rows.
    twin_share: float
    naive_score: float
    honest_score: float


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
    scores: Scores
    #: The dummy model, then the linear one.
    baselines: list[Baseline]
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
    leak: Leak | None


@dataclass(frozen=True)
class Predicted:
    """What ``predict`` did. The predictions themselves were written as they came."""

    rows: int
    #: How many rows look unlike the training data.
    unusual_rows: int
