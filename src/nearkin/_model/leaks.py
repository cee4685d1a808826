"""What made a score look better than new rows would bear out, and how to say so."""

from typing import NamedTuple

from nearkin._types import IntArray

#: When one class holds this share of the rows, accuracy says little about a model.
DOMINANT_SHARE = 0.8

_SENTENCES = {
    "duplicates": (
        "A plain random split would leak: {twin_share:.0%} of its test rows have a copy among the "
        "training rows, and k=1 would claim {score} {naive} where it earns {honest} on new rows.",
        "So each row and its copies stayed on one side. If new rows will repeat old ones too, "
        "pass {natural}.",
    ),
    "subjects": (
        "Rows that share {named} are of one subject, so a random split would leak: a quick model "
        "claims {score} {naive} there, and earns {honest} on new subjects.",
        "So each subject stayed on one side, and the column was not learned from. If new rows will "
        "be of known subjects, pass {random}.",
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
_ADVICE_IN_PYTHON = {
    "natural": 'duplicates="natural"',
    "random": 'cv="random"',
    "drop": "leave {it} out",
}
_ADVICE_AS_FLAGS = {
    "natural": "--duplicates natural",
    "random": "--cv random",
    "drop": "leave {it} out with --ignore",
}


class Leak(NamedTuple):
    """A cause of flattering scores, with one model's score with it and without."""

    #: "duplicates", "subjects", "time" or "giveaway".
    cause: str
    columns: list[str]
    #: "accuracy", "balanced_accuracy", "roc_auc" or "rmse".
    score: str
    naive_score: float
    honest_score: float
    #: For duplicates: the share of a random split's test rows with a copy in its training rows.
    twin_share: float | None = None

    @property
    def named(self) -> str:
        return " or ".join(f'"{name}"' for name in self.columns)

    def sentences(self, score: str, naive: str, honest: str, *, flags: bool) -> list[str]:
        """Say what was found, with the scores as spelled here, and then what to do about it."""
        words = {"score": score, "naive": naive, "honest": honest, "named": self.named}
        it = "it" if len(self.columns) == 1 else "them"
        advice = _ADVICE_AS_FLAGS if flags else _ADVICE_IN_PYTHON
        words |= {key: text.format(it=it) for key, text in advice.items()}
        return [
            s.format(**words, it=it, twin_share=self.twin_share) for s in _SENTENCES[self.cause]
        ]

    def __str__(self) -> str:
        figures = f"{self.naive_score:.3g}", f"{self.honest_score:.3g}"
        return " ".join(self.sentences(self.score, *figures, flags=False))


def has_rare_classes(counts: IntArray) -> bool:
    """Whether all classes but one are rare, given the rows of each."""
    return bool(counts.max() >= DOMINANT_SHARE * counts.sum())
