"""Find which rows a model would take for neighbours, before any is tuned."""

import numpy as np
import scipy.sparse as sp

from nearkin._sampling import evenly_spaced
from nearkin._search import Filter, Searcher
from nearkin._tables import fit_features
from nearkin._tables.encoding.text import fit_tf_idf
from nearkin._tuning.samples import Sample
from nearkin._types import IntArray, Matrix

# Rows whose nearest neighbour is looked up: steadiness against time.
N_ASKED = 500
# A category with this many values may be a key.
MANY_CATEGORIES = 8


def nearest_pairs(sample: Sample, n_jobs: int | None) -> IntArray:
    """Return (2, pair): some rows, and the nearest row to each that is outside its group."""
    asked = evenly_spaced(len(sample), N_ASKED)
    # A category would make the rows that share it neighbours, and so vouch for itself.
    many_valued = {c.name for c in sample.columns if len(c.categories) >= MANY_CATEGORIES}
    if 0 < len(many_valued) < len(sample.columns):
        sample = sample.without(many_valued)
    points, metric = _points(sample)
    others = Filter(groups=sample.groups, query_groups=sample.groups[asked])
    found = Searcher(points, metric, copy=False).nearest(points[asked], 1, n_jobs, where=others)
    return np.array([asked, found.rows[:, 0]])[:, found.rows[:, 0] >= 0]


def _points(sample: Sample) -> tuple[Matrix, str]:
    """Return points with their metric. Texts are slow to compare, so they serve only if alone."""
    if any(column.kind != "text" for column in sample.columns):
        features = fit_features(sample.cells, sample.columns, "standard")
        return features.apply(sample.cells), "euclidean"
    tf_idfs = (fit_tf_idf(sample.cells, at, c.terms) for at, c in enumerate(sample.columns))
    return sp.hstack([tf_idf.apply(sample.cells) for tf_idf in tf_idfs], "csr"), "cosine"
