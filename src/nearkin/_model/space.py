"""The map from a table's cells to the points that are searched."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from nearkin._model.boosted import BoostedTrees, hash_cells
from nearkin._sampling import evenly_spaced
from nearkin._tables import Features
from nearkin._tables.encoding.features import in_blocks
from nearkin._types import Array, FloatArray, Matrix


@dataclass(frozen=True, eq=False)
class Space:
    """Maps cells to points."""

    features: Features
    #: (coordinate, feature). Sparse, so that a row's sums never depend on the rest of its batch.
    mixing: sp.csr_array | None
    #: Their scores follow the mixed coordinates.
    trees: BoostedTrees | None = None

    def embed(self, cells: Matrix) -> Matrix:
        if self.mixing is None:
            return self.features.apply(cells)
        if sp.issparse(cells) and len(self.features.numbers) > len(self.features.medians):
            return self.features.apply(cells) @ self.mixing.T
        cells = cells.toarray() if sp.issparse(cells) else cells
        return in_blocks(self._embed_block, cells, self.features.width)

    def _embed_block(self, cells: Array) -> Array:
        features = np.ascontiguousarray(self.features.apply(cells).T)
        points = self.mixing @ features
        if self.trees is not None:
            points = np.vstack([points, self.trees.scores(features)])
        # The many coordinates of a text are rough anyway, so they take half the memory.
        return points.T.astype(np.float32 if self.features.texts else points.dtype, order="C")

    @property
    def is_counted(self) -> bool:
        """Whether it knows how many rows use each thing that it remembers of single rows."""
        texts_are = all(text.text_uses is not None for text in self.features.texts)
        return texts_are and (self.trees is None or self.trees.known_uses is not None)

    def recounted(self, cells: Matrix, step: int) -> Self:
        """Count rows that come (+1) or go (-1), and forget what no row uses any longer.

        The first count is of all the model's rows. No remaining row's point changes.
        """
        features = self.features
        trees = self.trees
        if trees is None and not features.texts:
            return self
        if trees is not None:
            trees = trees.recounted(hash_cells(cells, features, trees.inputs), step)
        if features.texts:
            features = replace(features, texts=[t.recounted(cells, step) for t in features.texts])
        return replace(self, features=features, trees=trees)

    def compacted(self) -> Self:
        """Return the same map, holding nothing that it has forgotten."""
        features = replace(self.features, texts=[t.compacted() for t in self.features.texts])
        return replace(self, features=features, trees=self.trees and self.trees.compacted())

    def column_weights(self, cells: Matrix) -> FloatArray:
        """Return each column's share of the spread that the points of `cells` have."""
        features = self.features.apply(cells[evenly_spaced(cells.shape[0], 2000)]).astype(
            np.float64
        )
        unit = abs(features).max() or 1.0
        features = features / unit
        if sp.issparse(features):
            variances = np.maximum(features.power(2).mean(axis=0) - features.mean(axis=0) ** 2, 0)
        else:
            variances = features.var(axis=0)
        if self.mixing is not None:
            variances = variances * self.mixing.power(2).sum(axis=0)
        if self.trees is not None:
            variances += self.trees.variances / unit / unit
        spreads = np.sqrt(np.bincount(self.features.sources, variances, cells.shape[1]))
        return spreads / spreads.sum() if spreads.any() else spreads + 1 / len(spreads)
