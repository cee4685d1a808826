"""Score a model on rows that it is about to learn, and say whether to train it again."""

import numpy as np

from nearkin._model import Model
from nearkin._sampling import evenly_spaced
from nearkin._workflow.evaluate import scoring_of, try_model
from nearkin._workflow.loading.inputs import take
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.records import Examples
from nearkin._workflow.output.wording import count
from nearkin._workflow.scoring.verdict import SCORES, format_estimate, format_score

#: New rows that are checked for being unlike the training rows: a steady share against time.
CHECKED_ROWS = 2_000
#: About 1% of ordinary rows are called unusual. This share and number are far beyond that.
MANY_UNUSUAL, FEWEST_UNUSUAL = 0.1, 5


def judge(model: Model, new: Examples, progress: Progress) -> list[str]:
    """Return the score, and any reasons to train again, as sentences."""
    n_new = len(new.y)
    predictions, probabilities, n_seen = try_model(model, new, progress)
    scores = scoring_of(model, new).score(predictions, probabilities)
    earlier = model.origin.test_scores
    name = scores.headline if scores.headline in earlier else next(iter(scores.intervals))
    value = scores.values[name]
    (low, high) = scores.intervals[name]
    now = format_estimate(name, value, low, high)
    then = (
        f", against {format_score(name, earlier[name][0])} in training" if name in earlier else ""
    )
    sentences = [f"Before it learned them, its {SCORES[name][0]} on the new rows was {now}{then}."]
    if n_seen:
        sentences.append(f"The model already had {count(n_seen, 'row')} the same as these.")
    far = model.explain(take(new.X, evenly_spaced(n_new, CHECKED_ROWS))).far
    far = np.zeros(1, bool) if far is None else far
    reasons = {
        "they score clearly worse": name in earlier
        and (low > earlier[name][2] if name == "rmse" else high < earlier[name][1]),
        f"{far.mean():.0%} of them are unlike the earlier rows": far.mean() > MANY_UNUSUAL
        and far.sum() >= FEWEST_UNUSUAL,
        "they outnumber the earlier rows": n_new > model.n_rows,
    }
    found = [reason for reason, holds in reasons.items() if holds]
    if found:
        sentences.append(f"Train again on all the rows, as {' and '.join(found)}.")
    return sentences
