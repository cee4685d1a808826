"""Turn the answer columns of a file into what an estimator learns from."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.limits import check_bytes
from nearkin._tables.spelling.loose import fold, folded_places, look_alikes, shown
from nearkin._tables.spelling.spellings import as_numbers
from nearkin._types import Array, FloatArray, IntArray
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.output.wording import count, listing

#: Whole numbers with at most this many values are classes. More would mistake counts for classes.
FEW_CLASSES = 20
#: More whole numbers are still classes if they run up from 0 or 1, none this much rarer than usual.
CLASS_IMBALANCE = 3
#: Beyond this, squared errors would overflow when summed.
LARGEST_TARGET = 1e140
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def answered_rows(answers: pa.Table, progress: Progress) -> IntArray:
    """Return the rows that have every answer, and say so if that leaves some out."""
    valid = np.all([column.is_valid().to_numpy() for column in answers.columns], axis=0)
    names = listing(answers.column_names)
    if not valid.any():
        raise ValueError(f"no row has a value for {names}; choose another target")
    if not valid.all():
        progress.note(f"Left out {count(int(np.sum(~valid)), 'row')} with no value for {names}.")
    return np.flatnonzero(valid)


def infer_task(answers: pa.Table, decimal: str) -> str:
    """Return "classification" if every column holds classes, and otherwise "regression"."""
    classes = all(_holds_classes(column, decimal) for column in answers.columns)
    return "classification" if classes else "regression"


def _holds_classes(column: pa.ChunkedArray, decimal: str) -> bool:
    distinct = pc.unique(column)
    if len(distinct) <= 2:
        return True
    numbers = _numbers(column, decimal)
    if numbers is None:
        # Measurements with a stray word among them are a regression, which will name the word.
        numeric = pc.match_substring_regex(distinct, r"^\W*[0-9][0-9.,]*$").true_count
        return numeric <= max(FEW_CLASSES, 0.9 * len(distinct))
    if distinct.type == pa.string() and pc.match_substring_regex(distinct, "^0[0-9]").true_count:
        return True
    values, counts = np.unique(numbers, return_counts=True)
    if (values % 1).any() or len(values) > len(numbers) / 2:
        return False
    codes = values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    is_even = counts.min() * CLASS_IMBALANCE > counts.mean()
    return len(values) <= FEW_CLASSES or bool(codes and is_even)


def _numbers(column: pa.ChunkedArray, decimal: str) -> FloatArray | None:
    numbers = column if column.type == pa.float64() else as_numbers(column, decimal)
    return None if numbers is None else np.asarray(numbers)


def as_targets(answers: pa.Table, task: str, decimal: str) -> Array:
    """Return numbers for a regression and labels otherwise, one column per target if several."""
    if task == "regression":
        columns = [_measurements(name, answers[name], decimal) for name in answers.column_names]
    else:
        columns = [_labels(column) for column in answers.columns]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _measurements(name: str, column: pa.ChunkedArray, decimal: str) -> FloatArray:
    numbers = _numbers(column, decimal)
    if numbers is not None:
        if np.abs(numbers).max() > LARGEST_TARGET:
            raise ValueError(f'target "{name}" passes {LARGEST_TARGET:g}; use a larger unit')
        return numbers
    # Halve the column until only a cell that spoils it is left.
    while len(column) > 1:
        half = len(column) // 2
        column = column[:half] if _numbers(column[:half], decimal) is None else column[half:]
    raise ValueError(
        f'target "{name}": "{column[0]}" is not a number; pass --missing "{column[0]}" to read it '
        "as missing, or --task classification"
    )


def _labels(column: pa.ChunkedArray) -> Array:
    """Return strings, or integers where those are spelled the same and sort more naturally."""
    distinct = pc.unique(column)
    spellings = distinct.cast(pa.string()).to_pylist()
    # NumPy gives each row the room of the longest label, at four bytes a letter.
    longest = max(spellings, key=len)
    check_bytes(
        4 * len(longest) * len(column), column.nbytes, f"shorten the label {shown(longest)}"
    )
    plain = all(_PLAIN_INTEGER.fullmatch(spelling) for spelling in spellings)
    labels = np.array([int(spelling) for spelling in spellings] if plain else spellings)
    return labels[np.asarray(pc.index_in(column, distinct))]


def check_classes(y: Array, names: list[str], progress: Progress) -> None:
    """Refuse labels that nothing can be learned from, and point out likely slips."""
    labels = np.unique(y).tolist()
    if len(labels) == 1:
        raise ValueError(f'every row has "{labels[0]}" for {listing(names)}; choose another target')
    if len(labels) > max(FEW_CLASSES, 0.9 * len(y)):
        raise ValueError(
            f"{listing(names)} has {len(labels):,} different values in {len(y):,} rows, too many "
            "to learn as classes; choose another target"
        )
    alike = look_alikes(map(str, labels))
    if alike:
        progress.note(f"The labels {listing(alike)} look alike but are taken as different classes.")


def in_model_spelling(truth: Array, classes: Array, progress: Progress, *, all_new: bool) -> Array:
    """Spell test labels as the model does, and say which of them it has never seen."""
    labels = classes.tolist()
    exact = {str(label): label for label in labels}
    loose = {key: labels[at] for key, at in folded_places(exact).items() if at is not None}
    distinct, codes = np.unique(truth, return_inverse=True)
    given = [str(label) for label in distinct]
    unseen = [text for text in given if text not in exact and fold(text) not in loose]
    if len(unseen) == len(given) and not all_new:
        raise ValueError(
            f"the model knows the labels {listing(list(exact))} but the test rows have only "
            f"{listing(unseen)}; spell them as in the training data"
        )
    if unseen and not all_new:
        progress.note(f"The model never saw {listing(unseen)}, so such rows count as mistakes.")
    matched = [exact.get(text, loose.get(fold(text), text)) for text in given]
    changed = [at for at, text in enumerate(given) if text != str(matched[at])]
    if changed:
        before, after = (listing([each[at] for at in changed]) for each in (given, matched))
        progress.note(f"Took the test labels {before} to mean {after}.")
    if classes.dtype.kind == "i" and all(map(_PLAIN_INTEGER.fullmatch, unseen)):
        matched = [int(label) for label in matched]
    return np.array(matched)[codes].reshape(truth.shape)
