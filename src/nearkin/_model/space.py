"""The map from a table's cells to the points that are searched."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from nearkin._model.boosted import BoostedTrees
from nearkin._sampling import evenly_spaced
from nearkin._tables import Features
from nearkin._tables.features import in_blocks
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
