"""Choose the numbers and words of the report."""

import datetime
import math
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from nearkin._drawing.style import shorten
from nearkin._model.trust.leaks import Leak
from nearkin._workflow.output.records import ColumnSummary, Evaluation, Histogram, Training
from nearkin._workflow.scoring.score_records import ClassScores
from nearkin._workflow.scoring.verdict import (
    SCORES,
    format_number,
    leak_sentences,
    verdict,
    vote_sentences,
    with_the_way_back,
)

# Longer lists are cut to the entries that most need attention.
MAX_CLASSES = 40
MAX_COLUMNS = 100
MAX_CONFUSIONS = 5
MAX_SETTING_LENGTH = 24

SETTING_NAMES = {
    "n_neighbors": "Neighbours (k)",
    "metric": "Distance",
    "p": "Minkowski power",
    "weights": "Vote",
    "scaling": "Scaling",
    "feature_weights": "Column weights",
    "boost": "Weight of boosted trees",
}
SETTING_MEANINGS = {
    "euclidean": "in a straight line",
    "manhattan": "differences added up",
    "cosine": "the angle between rows",
    "uniform": "all count alike",
    **dict.fromkeys(
        ["distance", "inverse_square", "triangular", "gaussian", "softmax"], "nearer counts more"
    ),
    "local_linear": "a trend through them",
    "kriging": "a smooth fit through them",
    "standard": "equal spread",
    "minmax": "equal range",
    "rank": "by order, not size",
    "blend": "half spread, half order",
    "supervised": "stretched where it matters",
    "learned": "from the training rows",
    "rotated": "learned, and mixed",
}


@dataclass(frozen=True)
class Bar:
    """A score beside others. Lengths are shares of the full width."""

    label: str
    score: float
    length: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Alert:
    """A leak, with the score that it flatters beside the one that new rows earn."""

    leak: Leak
    title: str
    sentences: list[str]
    bars: list[Bar]


@dataclass(frozen=True)
class ColumnLine:
    """A line of the table of columns."""

    summary: ColumnSummary
    #: "target", why the model does not use it, or nothing.
    role: str

    @property
    def histogram(self) -> Histogram | None:
        """None where a list of the values says more."""
        return self.summary.histogram if self.summary.distinct > 2 else None

    @property
    def heights(self) -> list[float]:
        """The bars of the histogram or of the commonest values, with the tallest as 1."""
        counts = self.histogram.counts if self.histogram else [n for _, n in self.summary.common]
        return [count / max(*counts, 1) for count in counts]


@dataclass(frozen=True)
class Summary:
    """What the page says, apart from single rows and pictures."""

    file_name: str
    verdict: list[str]
    comparison: list[Bar]
    alerts: list[Alert]
    #: The name, value and meaning of each score.
    scores: list[tuple[str, float, str]]
    classes: list[ClassScores]
    #: The commonest mistakes: actual class, predicted class and count.
    confusions: list[tuple[str, str, int]]
    #: The name, value and meaning of each setting.
    settings: list[tuple[str, str, str]]
    #: What an unusual vote is, in plain words.
    vote: list[str]
    columns: list[ColumnLine]


def summarise(record: Evaluation) -> Summary:
    """Return what the page says about `record`."""
    scores = record.scores
    rivals = {"nearest neighbours": scores.values[scores.headline]}
    rivals |= {
        baseline.name: baseline.values[scores.headline] for baseline in record.baselines.values()
    }
    leaks = record.findings if isinstance(record, Training) else []
    return Summary(
        file_name=PurePath(record.data.source).name or record.data.source,
        verdict=verdict(record),
        comparison=_bars(rivals, scores.headline, scores.interval),
        alerts=[_alert(leak, record) for leak in leaks],
        scores=[(key, value, SCORES[key][1]) for key, value in scores.values.items()],
        classes=_first_by(scores.classes, [entry.f1 for entry in scores.classes], MAX_CLASSES),
        confusions=_confusions(record),
        settings=[
            (title, value.replace("_", " "), SETTING_MEANINGS.get(value, ""))
            for key, title in SETTING_NAMES.items()
            if (value := shorten(record.params.get(key, ""), MAX_SETTING_LENGTH))
        ],
        vote=vote_sentences(record.params),
        columns=_columns(record),
    )


def _alert(leak: Leak, record: Evaluation) -> Alert:
    repeated = f"{record.data.duplicate_rows:,} of {record.data.rows:,} rows repeat an earlier one"
    if not record.data.duplicate_rows:
        repeated = "Rows repeat in the columns that the model uses"
    quick = "A quick model on a random split"
    title, claimed, earned = {
        "duplicates": (repeated, "Claimed by k=1, with the leak", "Earned by k=1 on new rows"),
        "subjects": ("The same subjects come back", quick, "The same on new subjects"),
        "key": ("New values are harder than known ones", quick, "The same on new values"),
        "order": ("Rows side by side are alike", quick, "The same without the rows beside"),
        "time": ("The future is harder than the past", quick, "The same on later dates"),
        "giveaway": ("The table holds the answer", "With the give-away", "Without"),
    }[leak.cause]
    claims = {claimed: leak.naive_score, earned: leak.honest_score}
    if leak.is_heeded and leak.cause != "giveaway" and leak.score in record.scores.values:
        claims["Earned by this model"] = record.scores.values[leak.score]
    return Alert(leak, title, leak_sentences(leak), _bars(claims, leak.score))


def format_value(value: Any) -> str:
    """Return a cell of the data as people write it."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "—"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return (
            f"{value:g}" if abs(value) < 1e4 and round(value, 2) == value else format_number(value)
        )
    return str(value)


def _bars(
    scores: dict[str, float], headline: str, interval: tuple[float, float] | None = None
) -> list[Bar]:
    """Return bars that start at zero. The interval belongs to the first."""
    full = max(*scores.values(), *(interval or ())) or 1.0 if headline == "rmse" else 1.0
    span = interval and (interval[0] / full, interval[1] / full)
    return [
        Bar(label, score, score / full, None if place else span)
        for place, (label, score) in enumerate(scores.items())
    ]


def _first_by(items: list[Any], keys: list[Any], limit: int) -> list[Any]:
    """Return the `limit` items with the smallest keys, in their own order."""
    chosen = sorted(range(len(items)), key=keys.__getitem__)[:limit]
    return [items[place] for place in sorted(chosen)]


def _confusions(record: Evaluation) -> list[tuple[str, str, int]]:
    if record.task != "classification" or len(record.scores.classes) <= 2:
        return []
    wrong = record.test.y != record.predictions
    pairs = np.column_stack([record.test.y[wrong], record.predictions[wrong]]).astype(str)
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_CONFUSIONS]
    return [(str(pairs[at, 0]), str(pairs[at, 1]), int(counts[at])) for at in commonest]


def _columns(record: Evaluation) -> list[ColumnLine]:
    """Return the columns; of too many, the targets, the troubled and the heaviest."""
    set_aside = record.set_aside if isinstance(record, Training) else {}
    roles = {name: f"not used: {with_the_way_back(reason)}" for name, reason in set_aside.items()}
    roles |= dict.fromkeys(record.targets, "target")
    weights = record.model.column_weights
    columns = record.data.columns
    urgency = [
        (roles.get(c.name) != "target", not (c.stand_in_rows or c.missing), -weights.get(c.name, 0))
        for c in columns
    ]
    return [
        ColumnLine(column, roles.get(column.name, ""))
        for column in _first_by(columns, urgency, MAX_COLUMNS)
    ]
