"""How well pairs of records agree in a single field."""

import re

import numpy as np
import pyarrow.compute as pc

from nearkin._records.distance import fit_part
from nearkin._records.fields import Field
from nearkin._records.kinds import sample_of
from nearkin._records.terms import Texts, products, tf_idf
from nearkin._types import FloatArray, IntArray, Matrix

#: Random pairs that show how rare an agreement is: detail against time.
N_RANDOM_PAIRS = 100_000
#: Cells are unrelated below this cosine, or if this share of strangers' cells are as close.
UNRELATED_COSINE = 0.3
UNRELATED_SHARE = 0.05


def agreement_of(field: Field, left: IntArray, right: IntArray) -> FloatArray:
    """Return two texts' cosine, or how rarely strangers' values are as close; NaN if blank."""
    n_rows = len(field.present)
    if field.kind == "text":
        return _cosines(field.texts, field.vectors, left, right)
    part = fit_part(field, "rank")
    strangers = part.squares(*np.random.default_rng(0).integers(n_rows, size=(2, N_RANDOM_PAIRS)))
    strangers = np.sort(strangers[~np.isnan(strangers)])
    squares = part.squares(left, right)
    share = (strangers.searchsorted(squares, "right") + 1) / (len(strangers) + 1)
    return np.where(np.isnan(squares), np.nan, -np.log(share))


def mixes_digits(field: Field) -> bool:
    """Whether a field's texts have digits among letters, as addresses and product names do."""
    if field.kind != "text":
        return False
    return any(
        re.search(r"\d", text) and re.search(r"[^\W\d]", text) for text in sample_of(field.values)
    )


def agreement_of_digits(field: Field, left: IntArray, right: IntArray) -> FloatArray:
    """Return the cosine of just the numbers in two texts, or NaN if either has none.

    Another model or house number is a small change of spelling, but it makes another thing.
    """
    runs = Texts.of(pc.replace_substring_regex(field.texts.distinct, r"\D+", " "))
    digits = Texts(runs.distinct, runs.codes[field.texts.codes])
    return _cosines(digits, tf_idf(digits, field.n_fitted, trigrams=False), left, right)


def _cosines(texts: Texts, vectors: Matrix, left: IntArray, right: IntArray) -> FloatArray:
    first = texts.codes[left]
    second = texts.codes[right]
    is_blank = (first == texts.blank) | (second == texts.blank)
    return np.where(is_blank, np.nan, products(vectors, first, second))


def are_unrelated(field: Field, left: IntArray, right: IntArray) -> FloatArray:
    """Return 1 where two cells agree no better than strangers' often do, else 0; NaN if blank."""
    agreement = agreement_of(field, left, right)
    limit = UNRELATED_COSINE if field.kind == "text" else -np.log(UNRELATED_SHARE)
    return np.where(np.isnan(agreement), np.nan, agreement < limit)
