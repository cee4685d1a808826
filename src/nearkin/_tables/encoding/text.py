"""Turn texts into numbers: TF-IDF of their terms, and a linear model's scores for the target.

Terms are hashed, so a model holds no word of a text other than in its stored rows. scikit-learn
is imported only once a text has to be split.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._tables.cells import TextCells
from nearkin._tables.encoding import uses
from nearkin._types import Array, BoolArray, FloatArray, IntArray, PicklesFields

#: Terms are hashed to this many numbers. Saved models depend on it.
N_HASHES = 1 << 20
#: Coordinates that stand for a text's wording: the noise in comparing two texts, which is about
#: 1 / sqrt(this), against memory and time. Saved models depend on it.
WORDING_WIDTH = 512
# A word counts as much as this many runs of letters, which are far more numerous.
WORD_WEIGHT = 2.0
# A text is unknown if under the first share of its weight is on known terms, or on known words.
# From the second share up, its words are not looked at.
MIN_KNOWN_SHARE, SURE_KNOWN_SHARE = 0.1, 0.35
# Texts split at a time: memory against the cost of a call.
BLOCK_TEXTS = 4096
# Training texts are scored in this many parts, each by a model of the others: time against
# scores that resemble those of new texts.
N_PARTS = 5
# The commonest classes get a score each, and the commonest terms a slope for each score: detail
# against time and the size of a model.
MAX_SCORES, MAX_SLOPES = 128, 4_000_000
# The linear models' C and alpha: following the training rows against steadiness.
SVM_C, RIDGE_ALPHA = 0.5, 1.0


@dataclass(frozen=True)
class TfIdf(PicklesFields):
    """Turns the texts of one column into vectors of length 1."""

    column: int
    terms: str
    #: The sorted hashes of the terms seen in training.
    seen: IntArray
    #: The weight of each of those, and last of any other.
    weights: Array

    @cached_property
    def _places(self) -> Array:
        """The place of each hash among `seen`, or the last place."""
        places = np.full(N_HASHES, len(self.seen), np.int32)
        places[self.seen] = np.arange(len(self.seen))
        return places

    def are_unknown(self, cells: TextCells) -> BoolArray:
        """Say which texts have almost no term that training had."""
        shares = self._known_shares(cells)
        unknown = shares < MIN_KNOWN_SHARE
        # Short runs of letters are known in any text of the same script, so words must tell.
        doubtful = np.flatnonzero(shares < SURE_KNOWN_SHARE)
        if self.terms == "letters" and len(doubtful):
            unknown[doubtful] |= self._known_shares(cells[doubtful], "words") < MIN_KNOWN_SHARE
        return unknown

    def _known_shares(self, cells: TextCells, terms: str | None = None) -> FloatArray:
        """Return how much of each text's squared length lies on terms seen in training."""
        vectors, places = self.hashed(cells, terms)
        return np.add.reduceat(vectors.data**2 * (places < len(self.seen)), vectors.indptr[:-1])

    def hashed(self, cells: TextCells, terms: str | None = None) -> tuple[sp.csr_array, Array]:
        """Return vectors with a column for each hash, and each entry's place among `seen`."""
        vectors = _term_counts(cells, self.column, terms or self.terms)
        places = self._places[vectors.indices]
        vectors.data *= self.weights[places]
        lengths = np.sqrt(np.add.reduceat(vectors.data**2, vectors.indptr[:-1]))
        vectors.data /= np.repeat(lengths, np.diff(vectors.indptr))
        return vectors, places

    def apply(self, cells: TextCells) -> sp.csr_array:
        """Return vectors with a column for each term seen in training."""
        return _renumbered(*self.hashed(cells), len(self.seen))


def fit_tf_idf(cells: TextCells, column: int, terms: str, most: int | None = None) -> TfIdf:
    """Weigh each term by its rarity. With `most`, keep that many, and only those that recur."""
    n_texts = np.bincount(_term_counts(cells, column, terms).indices)
    min_texts = 1 if most is None else min(2, int(n_texts.max()))
    seen = np.flatnonzero(n_texts >= min_texts)
    seen = np.sort(seen[np.argsort(-n_texts[seen], kind="stable")[:most]])
    weights = 1 + np.log((1 + len(cells)) / (1 + np.append(n_texts[seen], min_texts - 1)))
    weights = np.ones_like(weights) if terms == "tags" else weights
    return TfIdf(column, terms, seen.astype(np.int32), weights.astype(np.float32))


@dataclass(frozen=True)
class TextModel:
    """Gives each text scores for the target, and coordinates for its wording."""

    tf_idf: TfIdf
    #: (term, score), with a last row of intercepts.
    slopes: Array
    #: The sorted hashes of the training texts, and their scores from models that had not seen
    #: them. A model's scores for its own rows are too good, and would mislead all that follows.
    known: FloatArray
    held_out: Array
    #: How many of the model's rows have each known text, and each term. None until counted.
    text_uses: Array | None = None
    term_uses: Array | None = None

    def apply(self, cells: TextCells) -> tuple[Array, Array]:
        """Return the scores and the wording."""
        vectors, places = self.tf_idf.hashed(cells)
        scores = _renumbered(vectors, places, len(self.tf_idf.seen)) @ self.slopes[:-1]
        scores += self.slopes[-1]
        at = self._places(cells)
        scores[at >= 0] = self.held_out[at[at >= 0]]
        # Adding up terms with random signs keeps the angles between texts, roughly.
        signs, coordinates = np.divmod(vectors.indices, WORDING_WIDTH)
        vectors.data *= 1 - 2 * (signs & 1)
        wording = _renumbered(vectors, coordinates, WORDING_WIDTH).toarray()
        return scores, wording / np.linalg.norm(wording, axis=1, keepdims=True).clip(1e-6)

    def _places(self, cells: TextCells) -> IntArray:
        """Return each text's place among the known ones, or -1. A missing text is never known."""
        return uses.places_of(cells[:, self.tf_idf.column], self.known, self.text_uses)

    def recounted(self, cells: TextCells, step: int) -> Self:
        """Count the texts and terms of rows that come (+1) or go (-1). Unused terms are dropped."""
        tf_idf = self.tf_idf
        blocks = (cells[at : at + BLOCK_TEXTS] for at in range(0, len(cells), BLOCK_TEXTS))
        n_terms = len(tf_idf.seen)
        counts = sum(np.bincount(tf_idf.hashed(b)[1], minlength=n_terms + 1) for b in blocks)
        term_uses = step * np.asarray(counts, np.int32)[:-1]
        term_uses += 0 if self.term_uses is None else self.term_uses
        text_uses = uses.recounted(self.text_uses, len(self.known), self._places(cells), step)
        model = replace(self, text_uses=text_uses, term_uses=term_uses)
        if term_uses.all():
            return model
        kept = np.flatnonzero(term_uses)
        with_last = np.append(kept, n_terms)
        tf_idf = replace(tf_idf, seen=tf_idf.seen[kept], weights=tf_idf.weights[with_last])
        return replace(
            model, tf_idf=tf_idf, slopes=self.slopes[with_last], term_uses=term_uses[kept]
        )

    def compacted(self) -> Self:
        """Return the model without the hashes and scores of texts that no row has."""
        if self.text_uses is None or self.text_uses.all():
            return self
        kept = self.text_uses > 0
        known = self.known[kept]
        held_out = self.held_out[kept]
        text_uses = self.text_uses[kept]
        return replace(self, known=known, held_out=held_out, text_uses=text_uses)


def fit_text_model(cells: TextCells, column: int, terms: str, targets: Array) -> TextModel:
    """Learn from `targets`: a column of class numbers, or of centred floats, for each output."""
    if targets.dtype.kind == "f":
        outputs = [targets]
        n_scores = targets.shape[1]
    else:
        outputs = [_commonest_classes(codes) for codes in targets.T]
        n_scores = sum(int(codes.max()) + 1 for codes in outputs)
    tf_idf = fit_tf_idf(cells, column, terms, MAX_SLOPES // n_scores)
    vectors = tf_idf.apply(cells)

    def fit(rows: Any) -> Array:
        return np.hstack([_linear_model(vectors[rows], y, rows) for y in outputs], dtype=np.float32)

    hashes = np.nan_to_num(cells[:, column], nan=-1)
    known, first, copies = np.unique(hashes, return_index=True, return_inverse=True)
    slopes = fit(slice(None))
    parts = np.arange(len(known)) % N_PARTS
    held_out = np.zeros((len(known), slopes.shape[1]), np.float32)
    for part in range(min(N_PARTS, len(known)) if len(known) > 1 else 0):
        others = fit(parts[copies] != part)
        held_out[parts == part] = vectors[first[parts == part]] @ others[:-1] + others[-1]
    spread = np.sqrt(held_out[copies].var(axis=0).sum()) or np.float32(1)
    return TextModel(tf_idf, slopes / spread, known, held_out / spread)


def _commonest_classes(codes: IntArray) -> IntArray:
    """Number classes by how common they are, with one last number for all the rare ones."""
    _, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return np.argsort(-counts, kind="stable").argsort().clip(max=MAX_SCORES - 1)[codes]


def _linear_model(vectors: sp.csr_array, targets: Array, rows: Any) -> Array:
    """Fit the `rows` of `targets`. Return (term, score), with a last row of intercepts."""
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    y = targets[rows]
    if targets.dtype.kind == "f":
        ridge = Ridge(RIDGE_ALPHA, solver="lsqr", tol=1e-3).fit(vectors, y)
        return np.vstack([np.atleast_2d(ridge.coef_).T, ridge.intercept_])
    slopes = np.zeros((vectors.shape[1] + 1, targets.max() + 1))
    slopes[-1] = np.where(np.bincount(y, minlength=slopes.shape[1]), 1, -1)
    if y.min() < y.max():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of slow convergence, or of many classes
            svm = LinearSVC(C=SVM_C, dual=True, tol=0.1, max_iter=50, random_state=0)
            fitted = np.vstack([svm.fit(vectors, y).coef_.T, svm.intercept_])
        slopes[:, svm.classes_] = fitted if fitted.shape[1] > 1 else fitted * [-1, 1]
    return slopes[:, 1:] if slopes.shape[1] == 2 else slopes


def _renumbered(vectors: sp.csr_array, columns: Array, width: int) -> sp.csr_array:
    """Move each entry to its one of `columns`, dropping those at `width`."""
    parts = (vectors.data, columns, vectors.indptr)
    return sp.csr_array(parts, (vectors.shape[0], width + 1))[:, :width]


def _term_counts(cells: TextCells, column: int, terms: str) -> sp.csr_array:
    """Return a fresh matrix of the logarithms of term counts. No row is empty."""
    texts = cells.texts[column]
    split = cells.split.setdefault(terms, {})
    new = [text for text in dict.fromkeys(texts) if text not in split]
    for start in range(0, len(new), BLOCK_TEXTS):
        block = new[start : start + BLOCK_TEXTS]
        counts = _split([text or "" for text in block], terms)
        by_row = (np.split(part, counts.indptr[1:-1]) for part in (counts.indices, counts.data))
        split.update(zip(block, zip(*by_row, strict=True), strict=True))
    hashes, counts = zip(*(split[text] for text in texts), strict=True)
    starts = np.cumsum([0, *map(len, hashes)])
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    parts = (np.concatenate(counts), np.concatenate(hashes), starts)
    return sp.csr_array(parts, (len(texts), N_HASHES))


def _split(texts: list[str], terms: str) -> sp.csr_array:
    from sklearn.feature_extraction.text import HashingVectorizer

    def counted(**how: Any) -> sp.csr_array:
        fixed = {"n_features": N_HASHES, "norm": None, "alternate_sign": False, "dtype": np.float32}
        counts = HashingVectorizer(strip_accents="unicode", **fixed, **how).transform(texts)
        counts.data = 1 + np.log(counts.data)
        return sp.csr_array(counts)

    if terms == "tags":
        counts = counted(token_pattern=r"[^|\s](?:[^|]*[^|\s])?", binary=True)
    else:
        counts = counted(token_pattern=r"[\u3040-\u9fff]|\w+", ngram_range=(1, 2)) * WORD_WEIGHT
    if terms == "letters":
        counts += counted(analyzer="char_wb", ngram_range=(2, 4))
    # Blank texts get a term of their own. At the origin they would be near to every other text.
    (blank,) = np.nonzero(np.diff(counts.indptr) == 0)
    places = (blank.astype(np.int32), np.zeros(len(blank), np.int32))
    return counts + sp.csr_array((np.ones(len(blank), np.float32), places), counts.shape)
