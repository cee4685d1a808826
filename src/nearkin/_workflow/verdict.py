"""The wording that the terminal and the report share."""

from nearkin._workflow.records import Evaluation, Training
from nearkin._workflow.wording import count

SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "exact_match": "all labels right",
    "f1_macro": "macro F1",
    "f1_micro": "micro F1",
    "mcc": "MCC",
    "roc_auc": "ROC AUC",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mse": "MSE",
    "mae": "MAE",
    "r2": "R²",
}
_SHARES = ("accuracy", "balanced_accuracy", "exact_match")
_IN_TARGET_UNITS = ("rmse", "mse", "mae")
#: With fewer test rows, which model comes out ahead is mostly luck.
FEWEST_TO_COMPARE = 10
#: The ROC AUC from which probabilities are worth recommending.
USEFUL_RANKING = 0.75


def format_number(value: float) -> str:
    """Return four significant digits, or all the digits of an everyday whole number."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def format_score(name: str, value: float) -> str:
    """Return a score as people write it."""
    if name in _SHARES:
        return f"{value:.1%}"
    return format_number(value) if name in _IN_TARGET_UNITS else f"{value:.3f}"


def verdict(record: Evaluation) -> list[str]:
    """Return the result in plain words: the headline score, then whether kNN suits the data."""
    scores = record.scores
    value, low, high = (
        format_score(scores.headline, number)
        for number in (scores.values[scores.headline], *scores.interval)
    )
    result = {
        "classification": f"the model is right {value} of the time",
        "multilabel": f"the model gets {value} of the labels right",
        "regression": f"the model is typically off by {value}, measured as RMSE",
    }[record.task]
    rows = count(len(record.test.y), "test row")
    return [f"On {rows} {result} (95% interval: {low} to {high}).", _comparison(record)]


def _comparison(record: Evaluation) -> str:
    """Compare with the baselines. Only a score outside our interval counts as different."""
    if len(record.test.y) < FEWEST_TO_COMPARE:
        return "That is too few test rows to say whether nearest neighbours suit this data."
    headline = record.scores.headline
    sign = -1 if headline == "rmse" else 1
    worst, best = sorted(sign * end for end in record.scores.interval)
    dummy, linear = record.baselines
    plain, fitted = (f"{b.name} ({format_score(headline, b.score)})" for b in (dummy, linear))
    if sign * linear.score > max(best, sign * dummy.score + (best - worst) / 2):
        return f"{fitted[0].upper()}{fitted[1:]} does better, so prefer it to nearest neighbours."
    if sign * dummy.score >= worst:
        return f"That is not clearly better than {plain}, {_advice(record)}."
    if sign * linear.score >= worst:
        return f"That beats {plain}, but is not clearly different from {fitted}."
    return f"That beats both {plain} and {fitted}, so nearest neighbours suit this data."


def _advice(record: Evaluation) -> str:
    """Advise on a model that is no more accurate than the dummy, as is usual with a rare class."""
    area = record.scores.values.get("roc_auc", 0.0)
    if area < USEFUL_RANKING:
        return "so do not rely on this model"
    return f"but its probabilities rank the rows well (ROC AUC {area:.2f}), so use those"


def leak_sentence(record: Training) -> str:
    """Return what repeated rows would have done to a plain random split, or an empty string."""
    leak = record.leak
    if leak is None:
        return ""
    name = record.scores.headline
    return (
        f"A plain random split would leak: {leak.twin_share:.0%} of its test rows have a twin "
        f"among the training rows, and k=1 would claim {SCORE_NAMES[name]} "
        f"{format_score(name, leak.naive_score)} where it earns "
        f"{format_score(name, leak.honest_score)} on new rows."
    )
