"""``nearkin update``: add rows to a model file and remove others, keeping its settings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from nearkin import _persist
from nearkin._io.names import find_columns
from nearkin._io.records import Data, ReadOptions
from nearkin._model import Model
from nearkin._model.targets import Numbers
from nearkin._sampling import evenly_spaced
from nearkin._workflow.inputs import as_table, keeping_text, rows_of, take
from nearkin._workflow.matching import matching_rows
from nearkin._workflow.paths import Source
from nearkin._workflow.progress import Progress
from nearkin._workflow.records import Examples
from nearkin._workflow.saved import Saved
from nearkin._workflow.wording import count

#: New rows that are checked for being unlike the training rows: a steady share against time.
CHECKED_ROWS = 2_000
#: About 1% of ordinary rows are called unusual. This share and number are far beyond that.
MANY_UNUSUAL, FEWEST_UNUSUAL = 0.1, 5


@dataclass(frozen=True)
class Update:
    """What was done to a model."""

    n_removed: int
    n_added: int
    n_rows: int
    #: How the new rows scored before the model had them, and any reasons to train again.
    sentences: list[str]


def update(
    path: Source,
    add: Source | None = None,
    remove: Sequence[str] = (),
    *,
    labels: Source | None = None,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
) -> Update:
    """Remove the rows that match `remove`, add those of a file, and replace the model file."""
    options, progress = options or ReadOptions(), progress or Progress()
    progress.update("Loading the model")
    version, content = _version_of(path), _persist.read(path)
    saved = Saved.of(content, path, to_predict=add is not None)
    n_before, sentences = saved.model.n_rows, list[str]()
    if remove:
        known = saved.show(np.arange(n_before))
        rows = matching_rows(known, remove, saved.reader, loosely=False)
        numbered = saved.model.metadata | {"positions": saved.positions}  # Rows keep their numbers.
        saved = Saved.around(replace(saved.model, metadata=numbered).without(rows))
    model, n_kept = saved.model, saved.model.n_rows
    if add is not None:
        model, sentences = _with_file(saved, add, labels, options, progress)
    progress.update("Saving")
    if _version_of(path) != version:
        raise ValueError(f"{path} was changed by another program meanwhile; run the update again")
    _persist.write(path, content._replace(state={"model": model}, metadata=model.metadata))
    return Update(n_before - n_kept, model.n_rows - n_kept, model.n_rows, sentences)


def _version_of(path: Source) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns


def _with_file(
    saved: Saved, source: Source, labels: Source | None, options: ReadOptions, progress: Progress
) -> tuple[Model, list[str]]:
    # Scores need scikit-learn, which a removal should not wait for.
    from nearkin._estimators.answers import encode_labels
    from nearkin._workflow.evaluate import read_test

    model, ids = saved.model, saved.origin.ids
    if ids and saved.origin.names:
        options = keeping_text(options, *ids.column_names)
    data, new = read_test(saved, source, labels, options, progress, learning=True)
    sentences = _judged(saved, new, progress)
    progress.update("Adding the rows")
    model = model.extended(new.X, (encode_labels if model.classes else Numbers.of)(new.y))
    if ids:
        plain = pa.schema([(name, pa.string()) for name in ids.column_names])
        more = _ids_in(data, ids.column_names).take(new.positions)
        joined = pa.concat_tables([ids.cast(plain), more.cast(plain)])
        model = replace(model, metadata=model.metadata | {"ids": joined})
    return model, sentences


def _ids_in(data: Data, names: list[str]) -> pa.Table:
    if data.files:
        return pa.table(dict.fromkeys(names, data.files))
    table = as_table(rows_of(data))
    return table.select(find_columns(names, table.column_names)).rename_columns(names)


def _judged(saved: Saved, new: Examples, progress: Progress) -> list[str]:
    """Say how the model does on rows that it has yet to learn, and whether to train it again."""
    from nearkin._workflow.evaluate import scoring_of, try_model
    from nearkin._workflow.verdict import SCORES, format_score

    model, n_new = saved.model, len(new.y)
    predictions, probabilities, n_seen = try_model(model, new, progress)
    scores = scoring_of(saved, new).score(predictions, probabilities)
    earlier = saved.origin.test_scores
    name = scores.headline if scores.headline in earlier else next(iter(scores.intervals))
    value, (low, high) = scores.values[name], scores.intervals[name]
    show = partial(format_score, name)
    sentences = [
        f"Before it learned them, its {SCORES[name][0]} on the new rows was {show(value)} (95% "
        f"interval {show(low)} to {show(high)})"
        + (f", against {show(earlier[name][0])} in training." if name in earlier else ".")
    ]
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
    if found := [reason for reason, holds in reasons.items() if holds]:
        sentences.append(f"Train again on all the rows, as {' and '.join(found)}.")
    return sentences
