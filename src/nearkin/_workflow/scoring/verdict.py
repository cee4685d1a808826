"""The wording that the terminal and the report share."""

from typing import TYPE_CHECKING, Any

from nearkin._tables import aside
from nearkin._workflow.output.records import Baseline, Evaluation, Training
from nearkin._workflow.output.wording import count

if TYPE_CHECKING:
    from nearkin._model.trust.leaks import Leak

#: The name of each score, and what it means.
SCORES = {
    "accuracy": ("accuracy", "Share of answers that are right"),
    "balanced_accuracy": ("balanced accuracy", "Accuracy if every class were equally common"),
    "exact_match": ("all labels right", "Share of rows with no label wrong"),
    "f1_macro": ("macro F1", "Precision and recall, averaged over classes"),
    "f1_micro": ("micro F1", "Precision and recall, over all answers"),
    "mcc": ("MCC", "1 is perfect, 0 is guessing"),
    "roc_auc": ("ROC AUC", "How well probabilities rank rows; 0.5 is guessing"),
    "average_precision": (
        "average precision",
        "Over all thresholds; guessing gets the class's share",
    ),
    "log_loss": ("log loss", "Cost of misplaced confidence; lower is better"),
    "rmse": ("RMSE", "Root mean squared error, in which large errors count most"),
    "mse": ("MSE", "Mean squared error"),
    "mae": ("MAE", "Average size of an error"),
    "median_ae": ("median error", "Half of the errors are smaller"),
    "median_ape": ("median % error", "The same, as a share of the true value"),
    "r2": ("R²", "Share of the variation explained; 1 is perfect"),
}
_SHARES = ("accuracy", "balanced_accuracy", "exact_match", "median_ape")
_IN_TARGET_UNITS = ("rmse", "mse", "mae", "median_ae")
#: With fewer test rows, which model comes out ahead is mostly luck.
FEWEST_TO_COMPARE = 10
#: The ROC AUC from which probabilities are worth recommending.
USEFUL_RANKING = 0.75

_LOCAL_FITS = {
    "local_linear": "A local linear fit lays a straight trend through the neighbours, and reads "
    "it off at the new row.",
    "kriging": "Kriging is a vote in which neighbours that crowd together split one share, and "
    "those behind them count less.",
}
_NEGATIVE_SHARES = (
    "The shares still add to 1, but some may be negative: such a neighbour pushes the prediction "
    "away from its own answer."
)
_LOG_SCALE = (
    "The target is skewed, so the vote is on a log scale: it goes by ratios, and a dear neighbour "
    "gets a smaller share."
)
_BOOSTED = (
    "Boosted trees help to choose the neighbours: rows are nearer if the trees score them alike."
)


def format_number(value: float) -> str:
    """Return four significant digits, or all the digits of an everyday whole number."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def format_score(name: str, value: float) -> str:
    """Return a score as people write it."""
    if name in _SHARES:
        return f"{value:.1%}"
    return format_number(value) if name in _IN_TARGET_UNITS else f"{value:.3f}"


def vote_sentences(params: dict[str, Any]) -> list[str]:
    """Say what the settings mean, where the vote is more than a weighted mean."""
    fit = _LOCAL_FITS.get(str(params.get("weights")))
    sentences = [f"{fit} {_NEGATIVE_SHARES}"] if fit else []
    extras = {"log_target": _LOG_SCALE, "boost": _BOOSTED}
    return sentences + [sentence for name, sentence in extras.items() if params.get(name)]


def format_estimate(name: str, value: float, low: float, high: float) -> str:
    """Return a score with its 95% interval."""
    interval = f"{format_score(name, low)} to {format_score(name, high)}"
    return f"{format_score(name, value)} (95% interval {interval})"


def with_the_way_back(reason: str) -> str:
    """Add to the reason for setting a column aside how to use it, if that was our own guess."""
    return f"{reason}; --keep uses it" if reason in aside.GUESSES else reason


def verdict(record: Evaluation) -> list[str]:
    """Return the result in plain words: the headline score, then whether kNN suits the data."""
    scores = record.scores
    value, low, high = (
        format_score(scores.headline, number)
        for number in (scores.values[scores.headline], *scores.interval)
    )
    ranked = f'"{scores.positive}" rows' if scores.positive else "the rows of each class"
    result = {
        "accuracy": f"is right {value} of the time",
        "balanced_accuracy": f"finds {value} of the average class",
        "roc_auc": f"ranks {ranked} above the rest with a ROC AUC of {value}",
        "rmse": f"has an RMSE of {value}",
    }[scores.headline]
    if record.task == "multilabel":
        result = f"gets {value} of the labels right"
    rows = count(len(record.test.y), "test row")
    headline = f"On {rows} the model {result} (95% interval: {low} to {high})."
    return [
        headline,
        *_context(record),
        _giveaway(record) or _comparison(record),
        *_against_the_past(record),
        *_doubts(record),
    ]


def _context(record: Evaluation) -> list[str]:
    """Say what the headline score leaves out."""
    scores = record.scores
    shown = {name: format_score(name, value) for name, value in scores.values.items()}
    if scores.headline == "rmse":
        share = f", and half within {shown['median_ape']}" if "median_ape" in shown else ""
        return [f"Half of its predictions are within {shown['median_ae']} of the truth{share}."]
    if scores.headline != "roc_auc":
        return []
    commonest = max(scores.classes, key=lambda scored: scored.rows)
    usual = commonest.rows / len(record.test.y)
    return [
        f"Its accuracy of {shown['accuracy']} says little, as {usual:.1%} of the rows are "
        f'"{commonest.label}".'
    ]


def _giveaway(record: Evaluation) -> str:
    """A score that rests on a give-away says nothing of whether neighbours suit the data."""
    for leak in record.leaks if isinstance(record, Training) else ():
        if leak.cause == "giveaway":
            without = format_score(leak.score, leak.honest_score)
            name = SCORES[leak.score][0]
            return (
                f"But the answer is all but given by {leak.named}; otherwise {name} is {without}."
            )
    return ""


def _comparison(record: Evaluation) -> str:
    """Say how the model stands beside the dummy and the linear model."""
    if len(record.test.y) < FEWEST_TO_COMPARE:
        return "That is too few test rows to say whether nearest neighbours suit this data."
    headline = record.scores.headline
    (low, high) = record.scores.interval
    dummy = record.baselines["dummy"]
    linear = record.baselines["linear"]
    plain = _with_score(dummy, headline)
    fitted = _with_score(linear, headline)
    subject = {"roc_auc": "The ranking", "rmse": "The RMSE"}.get(headline, "That")
    linear_lead = (linear.values[headline] - dummy.values[headline]) * (
        -1 if headline == "rmse" else 1
    )
    if linear.standing == "better" and (
        dummy.standing == "worse" or linear_lead > (high - low) / 2
    ):
        return f"{fitted[0].upper()}{fitted[1:]} does better, so prefer it to nearest neighbours."
    if _only_the_shares_changed(record):
        return (
            f"{subject} beats {plain} only as the classes' shares have changed, {_advice(record)}."
        )
    if dummy.standing != "worse":
        return f"{subject} is not clearly better than {plain}, {_advice(record)}."
    if linear.standing != "worse":
        return f"{subject} beats {plain}, but is not clearly different from {fitted}."
    return f"{subject} beats both {plain} and {fitted}, so nearest neighbours suit this data."


def _only_the_shares_changed(record: Evaluation) -> bool:
    """Whether it beats the commonest class of training, but not that of the test rows."""
    scores = record.scores
    if scores.headline != "accuracy" or record.task != "classification":
        return False
    commonest = max((scored.rows for scored in scores.classes), default=0) / len(record.test.y)
    return record.baselines["dummy"].standing == "worse" and scores.values["accuracy"] < commonest


def _against_the_past(record: Evaluation) -> list[str]:
    """Say so if the model does no better than repeating the previous answer."""
    last = record.baselines.get("last_known")
    if last is None or last.standing == "worse" or len(record.test.y) < FEWEST_TO_COMPARE:
        return []
    how = "better" if last.standing == "better" else "about as well"
    repeating = _with_score(last, record.scores.headline)
    return [f"If each answer is known before the next row, {repeating} does {how}."]


def _doubts(record: Evaluation) -> list[str]:
    """Say where the headline rests on an assumption about new rows."""
    return [
        f"That is for known values of {doubt.named}; new ones are harder."
        if doubt.cause == "key"
        else f"That is for rows that fall among the known ones in {doubt.named}."
        for doubt in (record.doubts if isinstance(record, Training) else ())
    ]


def _with_score(baseline: Baseline, headline: str) -> str:
    return f"{baseline.name} ({format_score(headline, baseline.values[headline])})"


def _advice(record: Evaluation) -> str:
    """Advise on a model that is not clearly better than the dummy."""
    area = record.scores.values.get("roc_auc", 0.0)
    if area < USEFUL_RANKING:
        return "so do not rely on this model"
    if record.scores.headline == "roc_auc":
        return "as the test rows hold too few of a rare class to tell"
    return f"but its probabilities rank the rows well (ROC AUC {area:.2f}), so use those"


def leak_sentences(leak: "Leak") -> list[str]:
    """Return what was found with both figures, then what was done or can be."""
    name = SCORES[leak.score][0]
    naive, honest = (format_score(leak.score, s) for s in (leak.naive_score, leak.honest_score))
    return leak.sentences(name, naive, honest, flags=True)
