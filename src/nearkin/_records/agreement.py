"""How well pairs of records agree in a single field."""

import numpy as np

from nearkin._records.distance import fit_part
from nearkin._records.fields import Field
from nearkin._records.terms import products
from nearkin._types import FloatArray, IntArray

#: Random pairs that show how rare an agreement is: detail against time.
N_RANDOM_PAIRS = 100_000
#: Cells are unrelated below this cosine, or if this share of strangers' cells are as close.
UNRELATED_COSINE = 0.3
UNRELATED_SHARE = 0.05


def agreement_of(field: Field, left: IntArray, right: IntArray) -> FloatArray:
    """Return two texts' cosine, or how rarely strangers' values are as close; NaN if blank."""
    n_rows = len(field.present)
    if field.kind == "text":
        cosines = products(field.vectors, field.texts.codes[left], field.texts.codes[right])
        return np.where(field.present[left] & field.present[right], cosines, np.nan)
    part = fit_part(field, "rank")
    strangers = part.squares(*np.random.default_rng(0).integers(n_rows, size=(2, N_RANDOM_PAIRS)))
    strangers = np.sort(strangers[~np.isnan(strangers)])
    squares = part.squares(left, right)
    share = (strangers.searchsorted(squares, "right") + 1) / (len(strangers) + 1)
    return np.where(np.isnan(squares), np.nan, -np.log(share))


def are_unrelated(field: Field, left: IntArray, right: IntArray) -> FloatArray:
    """Return 1 where two cells agree no better than strangers' often do, else 0; NaN if blank."""
    agreement = agreement_of(field, left, right)
    limit = UNRELATED_COSINE if field.kind == "text" else -np.log(UNRELATED_SHARE)
    return np.where(np.isnan(agreement), np.nan, agreement < limit)
