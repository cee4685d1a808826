"""What made a score look better than new rows would bear out, and how to say so."""

from typing import NamedTuple

from nearkin._types import IntArray

#: When one class holds this share of the rows, accuracy says little about a model.
DOMINANT_SHARE = 0.8

_SENTENCES = {
    "duplicates": (
        "A plain random split would leak: {copied_share:.0%} of its test rows have a copy among "
        "the training rows, and k=1 would claim {score} {naive} where it earns {honest} on new "
        "rows.",
        "So each row and its copies stayed on one side. If new rows will repeat old ones too, "
        "pass {natural}.",
    ),
    "subjects": (
        "Rows that share {named} are of one subject, so a random split would leak: a quick model "
        "claims {score} {naive} there, and earns {honest} on new subjects.",
        "So each subject stayed on one side. If new rows will be of known subjects, pass {random}; "
        "no column is then set aside for naming them.",
    ),
    "key": (
        "Rows that share {named} are alike, so its known values leak their answers: a quick model "
        "earns {score} {naive} on known values, and {honest} on new ones.",
        "The model learns from the column, but its score is for new values. If new rows will have "
        "known ones, pass {random}; if they never will, pass {group}.",
    ),
    "order": (
        "Rows that lie side by side in {named} are alike, so a random split would leak: a quick "
        "model claims {score} {naive} there, and earns {honest} when they are barred.",
        "So each split went forward in that order. If new rows will fall among the known ones, "
        "pass {random}.",
    ),
    "time": (
        "Rows that are close in {named} are alike, so a random split would leak: a quick model "
        "claims {score} {naive} there, and earns {honest} on later dates.",
        "So each split went forward in time. If new rows will fall among known dates, pass "
        "{random}.",
    ),
    "giveaway": (
        "The target can be read from {named} alone: {score} is {naive} with {it}, and {honest} "
        "without.",
        "Unless you will know {it} before the answer, {drop}.",
    ),
}
#: What to do about a doubt, in place of the second sentence.
_DOUBTS = {
    "key": "The score is for known values. For new ones, pass {group}.",
    "order": "The split stayed random. If new rows will follow in that order, pass {time}.",
}
_ADVICE_IN_PYTHON = {
    "group": "it as groups",
    "time": 'cv="time" with the rows so sorted',
    "natural": 'duplicates="natural"',
    "random": 'cv="random"',
    "drop": "leave {it} out",
}
_ADVICE_AS_FLAGS = {
    "group": "it as --group",
    "time": "--cv time, or --time with a column",
    "natural": "--duplicates natural",
    "random": "--cv random",
    "drop": "leave {it} out with --ignore",
}


class Leak(NamedTuple):
    """A cause of flattering scores, with one model's score with it and without."""

    #: "duplicates", "subjects", "key", "time", "order" or "giveaway".
    cause: str
    columns: list[str]
    #: "accuracy", "balanced_accuracy", "roc_auc" or "rmse".
    score: str
    naive_score: float
    honest_score: float
    #: For duplicates: the share of a random split's test rows with a copy in its training rows.
    copied_share: float | None = None
    #: False for a *doubt*: a leak only if new rows are not as expected, which changed no split.
    is_heeded: bool = True

    @property
    def named(self) -> str:
        return " and ".join(f'"{name}"' for name in self.columns) or "the table"

    def sentences(self, score: str, naive: str, honest: str, *, flags: bool) -> list[str]:
        """Say what was found, with the scores as spelled here, and then what to do about it."""
        words = {"score": score, "naive": naive, "honest": honest, "named": self.named}
        it = "it" if len(self.columns) == 1 else "them"
        advice = _ADVICE_AS_FLAGS if flags else _ADVICE_IN_PYTHON
        words |= {key: text.format(it=it) for key, text in advice.items()}
        found, done = _SENTENCES[self.cause]
        sentences = found, done if self.is_heeded else _DOUBTS[self.cause]
        return [each.format(**words, it=it, copied_share=self.copied_share) for each in sentences]

    def __str__(self) -> str:
        figures = f"{self.naive_score:.3g}", f"{self.honest_score:.3g}"
        return " ".join(self.sentences(self.score, *figures, flags=False))


def has_rare_classes(counts: IntArray) -> bool:
    """Whether all classes but one are rare, given the rows of each."""
    return bool(counts.max() >= DOMINANT_SHARE * counts.sum())
